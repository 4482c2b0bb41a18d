//! Turns AMQP content into a [`Message`], and a message back into the properties that a consumer gets.

use std::borrow::Cow;

use super::wire::{Short, Writer};
use super::{Code, Failure, FieldTable, Properties};
use crate::{
    DeduplicationKey, Draft, Handling, MAX_EXPIRY_MILLIS, Message, MessageId, Table, Timestamp,
    Value,
};

pub(crate) const CC: &str = "CC";
pub(crate) const BCC: &str = "BCC";
pub(crate) const HISTORY: &str = "x-death";
/// The delivery mode of a message that must survive a restart.
pub const PERSISTENT: u8 = 2;
pub const TRANSIENT: u8 = 1;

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
        self.read(id, now, &Handling::HEADERS, None, |_| {})
    }

    /// The same, for a message that came as these sections of AMQP 1.0.
    pub(crate) fn into_message_with(
        self,
        sections: &[u8],
        id: MessageId,
        now: Timestamp,
    ) -> Result<Message, Failure> {
        self.read(id, now, &Handling::HEADERS, Some(sections), |_| {})
    }

    /// For a message that another broker has routed and queued. It is not delayed or broadcast again, and its
    /// `x-death` counts as a broker's own work.
    pub fn into_imported_message(
        self,
        id: MessageId,
        now: Timestamp,
        key: Option<DeduplicationKey>,
    ) -> Result<Message, Failure> {
        let mut headers = self.properties.headers.unwrap_or_default().entries()?;
        let has_died = headers.any(|entry| entry.key == HISTORY.as_bytes());
        self.read(id, now, &[], None, |draft| {
            draft.has_died = has_died;
            draft.handling.key = key;
        })
    }

    fn read(
        self,
        id: MessageId,
        now: Timestamp,
        obeyed: &[&'static str],
        sections: Option<&[u8]>,
        amend: impl FnOnce(&mut Draft<'_>),
    ) -> Result<Message, Failure> {
        let properties = self.properties;
        if properties.expiration.is_some() && properties.time_to_live().is_none() {
            let cause =
                format!("invalid expiration: it must be 0 to {MAX_EXPIRY_MILLIS} milliseconds");
            return Err(Code::PreconditionFailed.because(cause));
        }
        let headers = properties.headers.unwrap_or_default();
        let mut other_keys = Vec::new();
        let mut without_bcc = None;
        let mut handling = Handling::default();
        let invalid = |error| Code::PreconditionFailed.because(error);
        for entry in headers.entries()? {
            let is_named = |name: &&str| name.as_bytes() == entry.key;
            if let Some(name) = obeyed.iter().copied().find(is_named) {
                let value = entry.value();
                handling.note_amqp_header(name, &value).map_err(invalid)?;
            }
            if ![CC, BCC].iter().any(is_named) {
                continue;
            }
            let Value::Array(keys) = entry.value() else {
                let cause = "invalid message: CC and BCC must be arrays";
                return Err(Code::PreconditionFailed.because(cause));
            };
            let keys = keys.iter().filter_map(Value::as_text);
            for key in keys.filter(|key| key.len() <= u8::MAX.into()) {
                Writer::new(&mut other_keys).write(Short(key.as_bytes()));
            }
            if entry.key == BCC.as_bytes() {
                without_bcc.get_or_insert_with(|| headers.edited(&Table::new(), &[BCC]));
            }
        }
        let mut kept = properties;
        kept.headers = without_bcc.as_deref().map(FieldTable).or(kept.headers);
        let mut draft = Draft {
            exchange: self.exchange,
            routing_key: self.routing_key,
            other_keys: &other_keys,
            handling: handling.checked().map_err(invalid)?,
            basic_properties: &kept.encode(),
            body: self.body,
            sections,
            is_from_amqp: true,
            ..Draft::default()
        };
        amend(&mut draft);
        Ok(Message::new(id, now, draft))
    }
}

/// The encoded properties that an AMQP consumer gets, with one more header if the queue has a `note` for it.
pub fn delivered_properties<'a>(message: &'a Message, note: Option<(&str, u64)>) -> Cow<'a, [u8]> {
    let notes = note.map(|(name, number)| (name.to_owned(), number.into()));
    delivered_properties_with(message, notes.into_iter().collect())
}

/// The same, with any headers. They replace the publisher's.
pub fn delivered_properties_with(message: &Message, notes: Table) -> Cow<'_, [u8]> {
    if message.is_from_amqp() && notes.is_empty() {
        return message.draft().basic_properties.into();
    }
    let mut properties = message.basic_properties();
    let stored_headers = properties.headers.unwrap_or_default();
    let mut added = message.own_headers();
    for entry in stored_headers.entries().into_iter().flatten() {
        added.remove(&*String::from_utf8_lossy(entry.key));
    }
    added.extend(notes);
    let headers = stored_headers.edited(&added, &[]);
    let id = message.id().to_string();
    properties.headers = Some(FieldTable(&headers));
    if !message.is_from_amqp() {
        if message.draft().body_is_json {
            properties.content_type.get_or_insert(b"application/json");
        }
        properties.delivery_mode = Some(PERSISTENT);
        properties.message_id.get_or_insert(id.as_bytes());
        let created_at = message.created_at().seconds();
        properties.timestamp.get_or_insert(created_at);
    }
    properties.encode().into()
}
