//! A message as HTTP clients see it, and as they send it back.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Topic;
use super::publish::with_headers;
use crate::amqp::content::HISTORY;
use crate::death;
use crate::lenient::Unreadable;
use crate::receipt::{RECEIPT_HEADER, Receipt};
use crate::{
    DeduplicationKey, Draft, Handling, LARGEST_BODY_BYTES, Message, MessageId, Table, Timestamp,
    Value,
};

const MAX_RETURNED_HEADER_BYTES: usize = 1 << 20;

/// What a queue knows of a message, beyond the message itself.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub failures: u32,
    pub expires_at: Option<Timestamp>,
    /// Set while it is delayed.
    pub due_at: Option<Timestamp>,
    pub receipt: Option<Receipt>,
    /// Set if it is read from a stream.
    pub offset: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct JsonMessage {
    /// A UUID, which stays the same through retries and dead-lettering.
    id: String,
    pub topic: Topic,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
    /// Always `base64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_encoding: Option<String>,
    /// The payload again, if it is valid UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_text: Option<String>,
    /// When it was published, in RFC 3339.
    timestamp: Option<String>,
    /// How often its delivery has failed.
    #[serde(default)]
    retry_count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deliver_at: Option<String>,
    /// A value from another protocol that is no string is given as JSON.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    /// Where it stands in a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    /// It was never stored, and needs no ack.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    broadcast: bool,
}

/// A message that a worker has failed at, and gives back.
pub struct Returned {
    /// Its key stands for this failure, and makes a repeat harmless.
    pub message: Message,
    /// As of its delivery.
    pub failures: u32,
    pub expires_at: Option<Timestamp>,
}

impl JsonMessage {
    /// All but the payload, which is rendered piece by piece.
    pub(super) fn envelope(topic: &Topic, message: &Message, standing: Standing) -> Self {
        let mut headers = message.headers();
        headers.extend(
            standing
                .receipt
                .map(|receipt| (RECEIPT_HEADER.into(), Value::Text(receipt.to_string()))),
        );
        let handling = message.handling();
        let delayed_until = (!handling.delay.is_zero()).then(|| message.due_at());
        let deliver_at = standing.due_at.or(delayed_until);
        let earlier_failures = failures_before(topic, &headers);
        let as_text = |(name, value): (String, Value)| (name, value.to_plain_text());
        Self {
            id: message.id().to_string(),
            topic: topic.clone(),
            payload: None,
            payload_encoding: Some("base64".into()),
            payload_text: None,
            timestamp: Some(message.created_at().to_string()),
            retry_count: standing.failures.saturating_add(earlier_failures),
            expires_at: standing.expires_at.map(|time| time.to_string()),
            deliver_at: deliver_at.map(|time| time.to_string()),
            headers: headers.into_iter().map(as_text).collect(),
            offset: standing.offset,
            broadcast: handling.is_broadcast,
        }
    }

    pub fn returned(&self, now: Timestamp) -> Result<Returned, Unreadable> {
        let id = MessageId::parse(&self.id)
            .ok_or_else(|| invalid("id must be the UUID of a consumed message"))?;
        let pairs = self.headers.iter();
        let sizes = pairs.clone().map(|(name, value)| name.len() + value.len());
        if sizes.sum::<usize>() > MAX_RETURNED_HEADER_BYTES {
            return Err(invalid("headers must take at most 1 MiB"));
        }
        let mut headers =
            Table::from_iter(pairs.map(|(name, text)| (name.clone(), (&**text).into())));
        let history = self.headers.get(HISTORY).map_or("", String::as_str);
        if let Ok(entries @ serde_json::Value::Array(_)) = serde_json::from_str(history) {
            headers.insert(HISTORY.into(), entries.into());
        }
        let earlier_failures = failures_before(&self.topic, &headers);
        let failures = self.retry_count.saturating_sub(earlier_failures);
        // Without its history, a dead letter's count is not its row's, so no ack could take the key back.
        let is_count_known =
            !history.is_empty() || Topic::source_of_dead_letters(&self.topic).is_none();
        let handling = Handling {
            key: is_count_known.then(|| DeduplicationKey::of_requeue(id, failures)),
            ..Handling::default()
        };
        let draft = Draft {
            routing_key: &self.topic,
            handling,
            body: &self.payload()?,
            ..Draft::default()
        };
        // Go writes a time that was never set as the year 1.
        let created_at = time("timestamp", &self.timestamp)?.filter(|time| time.0 > 0);
        Ok(Returned {
            message: with_headers(id, created_at.unwrap_or(now), draft, &headers),
            failures,
            expires_at: time("expires_at", &self.expires_at)?,
        })
    }

    fn payload(&self) -> Result<Vec<u8>, Unreadable> {
        let missing = "payload is missing; send the message as it was consumed";
        let payload = match (&self.payload, &self.payload_text) {
            (Some(encoded), _) => BASE64_STANDARD
                .decode(encoded)
                .map_err(|_| invalid("payload must be base64"))?,
            (None, Some(text)) => text.clone().into(),
            (None, None) => return Err(invalid(missing)),
        };
        if payload.len() > LARGEST_BODY_BYTES {
            return Err(invalid("payload must take at most 32 MiB"));
        }
        Ok(payload)
    }
}

/// A dead letter's count starts again in its row, but TinyMQ's clients see it go on.
fn failures_before(topic: &str, headers: &Table) -> u32 {
    match (Topic::source_of_dead_letters(topic), headers.get(HISTORY)) {
        (Some(source), Some(Value::Array(history))) => history
            .last()
            .and_then(|entry| death::failures_in(entry, source))
            .unwrap_or(0),
        _ => 0,
    }
}

fn time(field: &str, text: &Option<String>) -> Result<Option<Timestamp>, Unreadable> {
    let Some(text) = text else { return Ok(None) };
    let time = Timestamp::parse(text).or(text.starts_with("0001-").then(Timestamp::default));
    let rule = || format!("{field} must be a time such as 2026-01-31T12:00:00Z");
    time.map(Some).ok_or_else(|| Unreadable(rule()))
}

fn invalid(cause: &str) -> Unreadable {
    Unreadable(cause.to_owned())
}
