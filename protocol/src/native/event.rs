//! Writes events, and says whether a delivery fits a consumer's frames.

use serde::{Deserialize, Serialize};

use super::{Failure, Tag, frame, properties};
use crate::encoding::{Binary, Encoding, ObjectWriter, Text, write_object};
use crate::receipt::{RECEIPT_HEADER, Receipt};
use crate::{Message, Value};

/// Covers the parts of a delivery that do not depend on the message, with a receipt and the longest queue name.
const DELIVERY_OVERHEAD: usize = 2048;
/// Covers the field names around a message's own parts, its id and its time.
const MESSAGE_OVERHEAD: usize = 512;
/// Covers the headers that record a first death, in a queue with the longest plain name.
const DEATH_OVERHEAD: usize = 2048;
/// No byte grows more in either encoding: a control character becomes `\u00XX`.
const WORST_GROWTH: usize = 6;

pub struct Delivered<'a> {
    pub consumer_tag: Tag,
    pub delivery_tag: Tag,
    pub queue: &'a str,
    pub delivery_count: u32,
    pub redelivered: bool,
    /// Its place in a stream.
    pub offset: Option<u64>,
    pub message: &'a Message,
}

impl Delivered<'_> {
    pub fn write(&self, out: &mut Vec<u8>, encoding: Encoding) {
        self.write_with(None, out, encoding);
    }

    pub fn write_with(&self, receipt: Option<&Receipt>, out: &mut Vec<u8>, encoding: Encoding) {
        write_event(out, encoding, "MESSAGE_DELIVERED", |payload| {
            payload
                .field("consumerTag", Text(self.consumer_tag))
                .field("queueName", self.queue)
                .field("deliveryTag", Text(self.delivery_tag))
                .field("deliveryCount", self.delivery_count)
                .field("redelivered", self.redelivered);
            if let Some(offset) = self.offset {
                payload.field("offset", offset);
            }
            if self.message.handling().is_broadcast {
                payload.field("broadcast", true);
            }
            write_message(payload, self.message, receipt);
        });
    }
}

fn write_message(payload: &mut ObjectWriter<'_>, message: &Message, receipt: Option<&Receipt>) {
    payload
        .field("messageId", Text(message.id()))
        .field("createdAt", Text(message.created_at()))
        .field("exchangeName", message.exchange())
        .field("routingKey", message.routing_key());
    write_headers(payload, message, receipt);
    properties::write(payload, message.basic_properties());
    if payload.encoding() == Encoding::MessagePack {
        payload.field("body", Binary(message.body()));
    } else if let Some(json) = message.json_body() {
        payload.field("body", json);
    } else {
        payload.field("body", Binary(message.body()));
        payload.field("bodyEncoding", "base64");
    }
}

fn write_headers(payload: &mut ObjectWriter<'_>, message: &Message, receipt: Option<&Receipt>) {
    let mut amqp_headers = message.amqp_headers();
    amqp_headers
        .extend(receipt.map(|receipt| (RECEIPT_HEADER.into(), Value::Text(receipt.to_string()))));
    match message.raw_headers() {
        Some(own) if amqp_headers.is_empty() => payload.field("headers", own),
        own => payload.object("headers", |headers| {
            if let Some(own) = own {
                own.visit_fields(|key, value| {
                    if !amqp_headers.contains_key(key) {
                        headers.field(key, value);
                    }
                });
            }
            for (key, value) in &amqp_headers {
                headers.field(key, value);
            }
        }),
    };
}

pub fn write_consumer_cancelled(out: &mut Vec<u8>, encoding: Encoding, tag: Tag, reason: &str) {
    write_event(out, encoding, "CONSUMER_CANCELLED", |payload| {
        payload.field("consumerTag", Text(tag));
        payload.field("reason", reason);
    });
}

pub fn write_error_event(out: &mut Vec<u8>, encoding: Encoding, failure: &Failure) {
    write_event(out, encoding, "ERROR", |payload| failure.write(payload));
}

fn write_event(
    out: &mut Vec<u8>,
    encoding: Encoding,
    name: &str,
    fill: impl FnOnce(&mut ObjectWriter<'_>),
) {
    frame::write(out, encoding, "EVENT", |envelope| {
        _ = envelope.field("event", name).object("payload", fill)
    });
}

/// The frames that one connection can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameLimit {
    pub encoding: Encoding,
    pub max_size: usize,
}

impl Default for FrameLimit {
    fn default() -> Self {
        Self {
            encoding: Encoding::Json,
            max_size: frame::DEFAULT_MAX_SIZE,
        }
    }
}

impl FrameLimit {
    /// Whether a new message can be delivered, from its queue or as a dead letter.
    pub fn admits_new(self, message: &Message) -> bool {
        let max_size = self.max_size.saturating_sub(DEATH_OVERHEAD);
        Self { max_size, ..self }.admits(message)
    }

    /// Whether a delivery of this message, from any queue, fits in one frame.
    pub fn admits(self, message: &Message) -> bool {
        let available = self.max_size.saturating_sub(DELIVERY_OVERHEAD);
        if MESSAGE_OVERHEAD + WORST_GROWTH * message.size() <= available {
            return true;
        }
        let mut encoded = Vec::new();
        write_object(&mut encoded, self.encoding, |payload| {
            write_message(payload, message, None)
        });
        encoded.len() <= available
    }
}
