//! Turns SEND into a [`Message`], and a message into the headers of MESSAGE.

use super::destination::{self, Destination};
use super::failure::Failure;
use super::frame::{Frame, MAX_SHORT_BYTES};
use super::sender::Sender;
use super::version::Version;
use crate::amqp::content::{PERSISTENT, Published, delivered_properties_with};
use crate::amqp::{FieldTable, Properties, encode_entries};
use crate::{Message, MessageId, Table, Timestamp, Value};

/// These stand for a property, or are about one frame. No header of a message's own has such a name.
const OWN_HEADERS: [&str; 20] = [
    "ack",
    "amqp-message-id",
    "app-id",
    "content-encoding",
    "content-length",
    "content-type",
    "correlation-id",
    "destination",
    "expiration",
    "message-id",
    "persistent",
    "priority",
    "receipt",
    "redelivered",
    "reply-to",
    "subscription",
    "timestamp",
    "transaction",
    "type",
    "user-id",
];

impl Frame<'_> {
    /// `reply_queue` replaces the header `reply-to`.
    pub fn to_message(
        &self,
        destination: &Destination,
        reply_queue: Option<&str>,
        id: MessageId,
        now: Timestamp,
    ) -> Result<Message, Failure> {
        if self.header("message-id").is_some() {
            return Err(Failure::invalid_header(
                "message-id",
                "omitted; put the message's own id in amqp-message-id",
            ));
        } else if self.headers.keys().any(|name| name.len() > MAX_SHORT_BYTES) {
            return Err(Failure::bad_frame(format_args!(
                "a header's name may take at most {MAX_SHORT_BYTES} bytes"
            )));
        }
        let headers = self
            .headers
            .iter()
            .filter(|(name, _)| !OWN_HEADERS.contains(&name.as_ref()));
        let headers = encode_entries(
            headers.map(|(name, value)| (name.as_ref(), Value::from(value.as_ref()))),
        );
        let short = |name| self.short(name).map(|text| text.map(str::as_bytes));
        let properties = Properties {
            content_type: short("content-type")?,
            content_encoding: short("content-encoding")?,
            headers: Some(FieldTable(&headers)),
            delivery_mode: (self.flag("persistent")? == Some(true)).then_some(PERSISTENT),
            priority: self.number("priority", "0 to 255")?,
            correlation_id: short("correlation-id")?,
            reply_to: reply_queue.map(str::as_bytes).or(short("reply-to")?),
            expiration: short("expiration")?,
            message_id: short("amqp-message-id")?,
            timestamp: self.number("timestamp", "a whole number of seconds")?,
            kind: short("type")?,
            user_id: short("user-id")?,
            app_id: short("app-id")?,
            cluster_id: None,
        };
        let (exchange, routing_key) = destination.route();
        let published = Published {
            exchange,
            routing_key,
            properties,
            body: self.body,
        };
        published
            .into_message(id, now)
            .map_err(|failure| Failure::new("precondition_failed", failure.cause))
    }
}

/// What a subscriber is told beside the message.
#[derive(Default)]
pub struct Standing<'a> {
    pub subscription: Option<&'a str>,
    /// Of this delivery.
    pub id: &'a str,
    pub needs_ack: bool,
    pub is_redelivered: bool,
    /// Further headers, from the queue.
    pub notes: Table,
}

impl Sender<'_> {
    /// All that comes before the body.
    pub fn begin_message(&mut self, message: &Message, standing: Standing<'_>) {
        let encoded = delivered_properties_with(message, standing.notes);
        let properties = Properties::parse(&encoded).unwrap_or_default();
        let destination = destination::of_route(message.exchange(), message.routing_key());
        let reply_to = text(properties.reply_to).map(destination::of_reply_to);
        let [priority, timestamp, length] = [
            properties.priority.map(u64::from),
            properties.timestamp,
            Some(message.body().len() as u64),
        ]
        .map(|number| number.map(|number| number.to_string()));
        let own = [
            ("subscription", standing.subscription),
            ("destination", Some(destination.as_str())),
            ("message-id", Some(standing.id)),
            (
                "ack",
                Some(standing.id).filter(|_| standing.needs_ack && self.version == Version::V1_2),
            ),
            (
                "redelivered",
                Some(if standing.is_redelivered {
                    "true"
                } else {
                    "false"
                }),
            ),
            ("content-length", length.as_deref()),
            ("content-type", text(properties.content_type)),
            ("content-encoding", text(properties.content_encoding)),
            (
                "persistent",
                properties
                    .delivery_mode
                    .map(|mode| if mode == PERSISTENT { "true" } else { "false" }),
            ),
            ("priority", priority.as_deref()),
            ("correlation-id", text(properties.correlation_id)),
            ("reply-to", reply_to.as_deref()),
            ("expiration", text(properties.expiration)),
            ("amqp-message-id", text(properties.message_id)),
            ("timestamp", timestamp.as_deref()),
            ("type", text(properties.kind)),
            ("user-id", text(properties.user_id)),
            ("app-id", text(properties.app_id)),
        ];
        self.begin("MESSAGE", &own);
        for entry in properties
            .headers
            .unwrap_or_default()
            .entries()
            .into_iter()
            .flatten()
        {
            if let Some(name) = str::from_utf8(entry.key)
                .ok()
                .filter(|name| !OWN_HEADERS.contains(name))
            {
                match entry.value() {
                    Value::Text(text) => self.header(name, &text),
                    other => self.header(name, &other.to_plain_text()),
                }
            }
        }
        self.output.push(b'\n');
    }
}

fn text(bytes: Option<&[u8]>) -> Option<&str> {
    str::from_utf8(bytes?).ok()
}
