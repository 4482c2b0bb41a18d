//! Between AMQP content and a [`Message`].

use std::borrow::Cow;

use super::wire::{Short, Writer};
use super::{Code, Failure, FieldTable, Properties};
use crate::{Draft, Handling, MAX_EXPIRY_MILLIS, Message, MessageId, Table, Timestamp, Value};

pub(crate) const CC: &str = "CC";
const BCC: &str = "BCC";
/// The delivery mode of a message that must survive a restart.
pub const PERSISTENT: u8 = 2;

/// A `basic.publish` and its content.
pub struct Published<'a> {
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub properties: Properties<'a>,
    pub body: &'a [u8],
}

impl Published<'_> {
    /// The `CC` and `BCC` headers become routing keys, and `BCC` is removed. All else keeps its bytes.
    pub fn into_message(self, id: MessageId, now: Timestamp) -> Result<Message, Failure> {
        let Self {
            exchange,
            routing_key,
            properties,
            body,
        } = self;
        if properties.expiration.is_some() && properties.time_to_live().is_none() {
            let cause = format_args!(
                "invalid expiration: it must be 0 to {MAX_EXPIRY_MILLIS} milliseconds"
            );
            return Err(Code::PreconditionFailed.because(cause));
        }
        let headers = properties.headers.unwrap_or_default();
        let (mut other_keys, mut without_bcc, mut handling) =
            (Vec::new(), None, Handling::default());
        let invalid = |error| Code::PreconditionFailed.because(error);
        for entry in headers.entries()? {
            let is_named = |name: &&str| name.as_bytes() == entry.key;
            if let Some(name) = Handling::HEADERS.into_iter().find(is_named) {
                handling
                    .note_header(name, &entry.value())
                    .map_err(invalid)?;
            }
            if ![CC, BCC].iter().any(is_named) {
                continue;
            }
            let Value::Array(keys) = entry.value() else {
                return Err(
                    Code::PreconditionFailed.because("invalid message: CC and BCC must be arrays")
                );
            };
            for key in keys
                .iter()
                .filter_map(Value::as_text)
                .filter(|key| key.len() <= u8::MAX.into())
            {
                Writer::new(&mut other_keys).write(Short(key.as_bytes()));
            }
            if entry.key == BCC.as_bytes() {
                without_bcc.get_or_insert_with(|| headers.edited(&Table::new(), &[BCC]));
            }
        }
        let headers = without_bcc
            .as_deref()
            .map(FieldTable)
            .or(properties.headers);
        let draft = Draft {
            exchange,
            routing_key,
            other_keys: &other_keys,
            handling: handling.checked().map_err(invalid)?,
            basic_properties: &Properties {
                headers,
                ..properties
            }
            .encode(),
            body,
            is_from_amqp: true,
            ..Draft::default()
        };
        Ok(Message::new(id, now, draft))
    }
}

/// The encoded properties that an AMQP consumer gets, with one more header if the queue has a `note` for it.
pub fn delivered_properties<'a>(message: &'a Message, note: Option<(&str, u64)>) -> Cow<'a, [u8]> {
    if message.is_from_amqp() && note.is_none() {
        return message.draft().basic_properties.into();
    }
    let stored = message.basic_properties();
    let stored_headers = stored.headers.unwrap_or_default();
    let mut added = message
        .raw_headers()
        .and_then(|headers| headers.to_table())
        .unwrap_or_default();
    for entry in stored_headers.entries().into_iter().flatten() {
        added.remove(&*String::from_utf8_lossy(entry.key));
    }
    added.extend(note.map(|(name, number)| (name.to_owned(), number.into())));
    let (headers, id) = (stored_headers.edited(&added, &[]), message.id().to_string());
    let mut properties = Properties {
        headers: Some(FieldTable(&headers)),
        ..stored
    };
    if !message.is_from_amqp() {
        properties.content_type = stored
            .content_type
            .or(message.draft().body_is_json.then_some(b"application/json"));
        properties.delivery_mode = Some(PERSISTENT);
        properties.message_id.get_or_insert(id.as_bytes());
        properties
            .timestamp
            .get_or_insert(message.created_at().seconds());
    }
    properties.encode().into()
}
