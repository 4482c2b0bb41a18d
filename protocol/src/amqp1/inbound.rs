//! Turns sections into a [`Message`], with the properties that RabbitMQ gives it for AMQP 0-9-1.

use std::borrow::Cow;

use super::address::{Address, queue_in};
use super::condition::{Condition, Failure};
use super::item::{Item, fields};
use super::performative::{is_set, optional, uint};
use super::sections::{ENCODED_BODY, Sections};
use crate::amqp::content::{BCC, CC, PERSISTENT, Published, TRANSIENT};
use crate::amqp::{self, FieldTable, encode_entries};
use crate::{Message, MessageId, Timestamp, Value};

/// For what AMQP 0-9-1 has no property for, or no room in it.
pub(super) const MESSAGE_ID: &str = "x-message-id";
pub(super) const CORRELATION_ID: &str = "x-correlation-id";
/// The annotation for AMQP 0-9-1's property `type`.
pub(super) const BASIC_TYPE: &str = "x-basic-type";
const COPIES: &str = "x-cc";
const MAX_SHORT_STRING: usize = u8::MAX as usize;

fn short(text: Option<&str>) -> Option<&[u8]> {
    text.map(str::as_bytes)
        .filter(|text| text.len() <= MAX_SHORT_STRING)
}

/// `None` if it must go in a header.
fn id_as_text(id: Item<'_>) -> Option<Cow<'_, str>> {
    let made = || {
        id.unsigned()
            .map(|number| number.to_string())
            .or_else(|| Some(id.uuid()?.urn().to_string()))
    };
    id.text()
        .filter(|text| text.len() <= MAX_SHORT_STRING)
        .map(Cow::from)
        .or_else(|| made().map(Cow::from))
}

impl Sections<'_> {
    pub fn to_message(
        &self,
        address: &Address,
        id: MessageId,
        now: Timestamp,
    ) -> Result<Message, Failure> {
        let (given, [durable, priority, ttl]) = (self.properties()?, fields(self.header)?);
        let [message_id, correlation_id] = [given.message_id, given.correlation_id].map(id_as_text);
        let mut headers = self.headers()?;
        for (name, id, text) in [
            (MESSAGE_ID, given.message_id, &message_id),
            (CORRELATION_ID, given.correlation_id, &correlation_id),
        ] {
            if text.is_none() && !id.is_null() {
                headers.push((name, id.to_value()?));
            }
        }
        let headers = encode_entries(headers.into_iter());
        let reply_queue = given.reply_to.text().and_then(queue_in);
        let expiration = optional(ttl, "ttl", uint)?.map(|millis| millis.to_string());
        let properties = amqp::Properties {
            content_type: short(given.content_type.text()),
            content_encoding: short(given.content_encoding.text()),
            headers: (!headers.is_empty()).then_some(FieldTable(&headers)),
            delivery_mode: Some(if is_set(durable, "durable")? {
                PERSISTENT
            } else {
                TRANSIENT
            }),
            priority: optional(priority, "priority", |item| {
                item.unsigned()?.try_into().ok()
            })?,
            correlation_id: short(correlation_id.as_deref()),
            reply_to: short(reply_queue.as_deref().or(given.reply_to.text())),
            expiration: short(expiration.as_deref()),
            message_id: short(message_id.as_deref()),
            timestamp: given
                .creation_time
                .timestamp()
                .and_then(|millis| (millis / 1000).try_into().ok()),
            kind: self
                .is_body_encoded
                .then_some(ENCODED_BODY)
                .or(short(self.annotations.get(BASIC_TYPE).text())),
            user_id: given
                .user_id
                .binary()
                .filter(|id| (1..=MAX_SHORT_STRING).contains(&id.len())),
            app_id: short(given.group_id.text()),
            cluster_id: None,
        };
        let body = match Vec::from_iter(self.body_parts())[..] {
            [only] => Cow::from(only),
            ref parts => parts.concat().into(),
        };
        let published = Published {
            exchange: &address.exchange,
            routing_key: &address.routing_key,
            properties,
            body: &body,
        };
        published
            .into_message_with(&self.stored(), id, now)
            .map_err(|failure| Condition::InvalidField.because(failure.cause))
    }

    /// The application properties, and the annotations whose names start with `x-`.
    fn headers(&self) -> Result<Vec<(&str, Value)>, Failure> {
        let mut headers = Vec::new();
        for (map, is_annotation) in [
            (self.application_properties, false),
            (self.annotations, true),
        ] {
            for entry in map.entries()? {
                let (key, value) = entry?;
                match key.text().filter(|name| name.len() <= MAX_SHORT_STRING) {
                    Some(COPIES) if is_annotation => headers.push((CC, value.to_value()?)),
                    // In AMQP 0-9-1 these would route the message.
                    Some(CC | BCC) => {}
                    Some(name)
                        if !is_annotation || (name.starts_with("x-") && name != BASIC_TYPE) =>
                    {
                        headers.push((name, value.to_value()?))
                    }
                    _ => {}
                }
            }
        }
        Ok(headers)
    }
}
