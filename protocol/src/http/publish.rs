//! From a publish request to a [`Message`].

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{GoDuration, Topic};
use crate::amqp::Properties;
use crate::encoding::{Encode, Encoding, Raw};
use crate::lenient::Unreadable;
use crate::{
    DeduplicationKey, Draft, Handling, MAX_DELAY_MILLIS, Message, MessageId, Table, Timestamp,
    Value,
};

pub const MAX_PAYLOAD_BYTES: usize = 2 << 20;
pub const NORMAL_PRIORITY: u8 = Priority::Normal as u8;
/// What curl sends when it has been told nothing.
const UNSTATED_CONTENT_TYPE: &[u8] = b"application/x-www-form-urlencoded";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PublishQuery {
    /// The message expires this long after the publish.
    ttl: Option<GoDuration>,
    /// The message is held back for this long after the publish.
    delay: Option<GoDuration>,
    /// Goes to every consumer that waits at this moment, and is not stored.
    broadcast: bool,
    priority: Priority,
    /// Takes the payload's SHA-256 as the `Idempotency-Key`.
    idempotency: Option<Idempotency>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Idempotency {
    Auto,
}

impl PublishQuery {
    /// The names in `headers` are in lower case.
    pub fn message<'a>(
        &self,
        stamp: (MessageId, Timestamp),
        topic: &Topic,
        headers: impl Iterator<Item = (&'a str, &'a [u8])>,
        payload: &[u8],
    ) -> Result<Message, Unreadable> {
        self.message_to(stamp, ("", topic), headers, payload)
    }

    /// The same, for an exchange and a routing key.
    pub fn message_to<'a>(
        &self,
        (id, now): (MessageId, Timestamp),
        (exchange, routing_key): (&str, &str),
        headers: impl Iterator<Item = (&'a str, &'a [u8])>,
        payload: &[u8],
    ) -> Result<Message, Unreadable> {
        let mut kept = Table::new();
        let mut key = None;
        let mut content_type = None;
        for (name, value) in headers {
            match name {
                _ if name.starts_with("x-mq-") => keep(&mut kept, name, value)?,
                _ if value.is_empty() => {}
                "idempotency-key" => key = Some(DeduplicationKey::new(value, true)),
                "content-type" if value != UNSTATED_CONTENT_TYPE && value.len() <= 255 => {
                    content_type = Some(value)
                }
                _ => {}
            }
        }
        if self.idempotency.is_some() {
            let digest = hex::encode(Sha256::digest(payload));
            key = Some(DeduplicationKey::new(digest.as_bytes(), true));
        }
        let handling = self.handling(key)?;
        if payload.is_empty() {
            return Err(Unreadable("the payload is empty".into()));
        }
        let ttl = self.ttl.map(|ttl| ttl.0.as_millis().to_string());
        let properties = Properties {
            content_type,
            priority: Some(self.priority as u8),
            expiration: ttl.as_deref().map(str::as_bytes),
            ..Properties::default()
        };
        let draft = Draft {
            exchange,
            routing_key,
            handling,
            basic_properties: &properties.encode(),
            body: payload,
            ..Draft::default()
        };
        Ok(with_headers(id, now, draft, &kept))
    }

    fn handling(&self, key: Option<DeduplicationKey>) -> Result<Handling, Unreadable> {
        let delay = self.delay.map_or(Duration::ZERO, |delay| delay.0);
        let fault = match self.ttl {
            _ if delay.is_zero() => None,
            _ if self.broadcast => Some("a broadcast cannot have a delay, since it is not stored"),
            _ if delay.as_millis() > MAX_DELAY_MILLIS.into() => {
                Some("delay must be at most 366 days")
            }
            Some(ttl) if ttl.0 <= delay => {
                Some("ttl must be longer than delay, since both count from the publish")
            }
            _ => None,
        };
        let handling = Handling {
            delay,
            is_broadcast: self.broadcast,
            key,
            ages_while_delayed: self.ttl.is_some(),
        };
        fault.map_or(Ok(handling), |fault| Err(Unreadable(fault.into())))
    }
}

pub(super) fn with_headers(id: MessageId, at: Timestamp, draft: Draft, headers: &Table) -> Message {
    let mut json = Vec::new();
    headers.encode(&mut json, Encoding::Json);
    let headers = (!headers.is_empty()).then(|| Raw::trusted(Encoding::Json, &json));
    Message::new(id, at, Draft { headers, ..draft })
}

/// Names are capitalised as Go does it, which is how TinyMQ's consumers look them up.
fn keep(kept: &mut Table, name: &str, value: &[u8]) -> Result<(), Unreadable> {
    let capitalised = |word: &str| match word.split_at_checked(1) {
        Some((first, rest)) => first.to_ascii_uppercase() + rest,
        None => word.to_owned(),
    };
    let name: String = name.split_inclusive('-').map(capitalised).collect();
    let value = str::from_utf8(value)
        .map_err(|_| Unreadable(format!("the header {name} is not valid UTF-8")))?;
    let earlier = kept.get(&name).and_then(Value::as_text);
    let joined = earlier.map_or_else(|| value.to_owned(), |earlier| format!("{earlier}, {value}"));
    kept.insert(name, Value::Text(joined));
    Ok(())
}
