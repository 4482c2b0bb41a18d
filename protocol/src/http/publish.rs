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
        (id, now): (MessageId, Timestamp),
        topic: &Topic,
        headers: impl Iterator<Item = (&'a str, &'a [u8])>,
        payload: &[u8],
    ) -> Result<Message, Unreadable> {
        let (mut kept, mut key, mut content_type) = (Table::new(), None, None);
        for (name, value) in
            headers.filter(|(name, value)| name.starts_with("x-mq-") || !value.is_empty())
        {
            match name {
                "idempotency-key" => key = Some(DeduplicationKey::new(value, true)),
                "content-type" if value != UNSTATED_CONTENT_TYPE && value.len() <= 255 => {
                    content_type = Some(value)
                }
                _ if name.starts_with("x-mq-") => keep(&mut kept, name, value)?,
                _ => {}
            }
        }
        if self.idempotency.is_some() {
            let digest: String = Sha256::digest(payload)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            key = Some(DeduplicationKey::new(digest.as_bytes(), true));
        }
        let handling = Handling {
            key,
            ..self.handling()?
        };
        if payload.is_empty() {
            return Err(Unreadable("the payload is empty".into()));
        }
        let ttl = self.ttl.map(|ttl| ttl.0.as_millis().to_string());
        let (priority, expiration) = (Some(self.priority as u8), ttl.as_deref().map(str::as_bytes));
        let basic_properties = &Properties {
            content_type,
            priority,
            expiration,
            ..Properties::default()
        }
        .encode();
        let draft = Draft {
            routing_key: topic,
            handling,
            basic_properties,
            body: payload,
            ..Draft::default()
        };
        Ok(with_headers((id, now), draft, &kept))
    }

    fn handling(&self) -> Result<Handling, Unreadable> {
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
        let (is_broadcast, ages_while_delayed) = (self.broadcast, self.ttl.is_some());
        let handling = Handling {
            delay,
            is_broadcast,
            key: None,
            ages_while_delayed,
        };
        fault.map_or(Ok(handling), |fault| Err(Unreadable(fault.into())))
    }
}

pub(super) fn with_headers(
    (id, created_at): (MessageId, Timestamp),
    draft: Draft<'_>,
    headers: &Table,
) -> Message {
    let mut json = Vec::new();
    headers.encode(&mut json, Encoding::Json);
    let headers = (!headers.is_empty()).then(|| Raw::trusted(Encoding::Json, &json));
    Message::new(id, created_at, Draft { headers, ..draft })
}

/// Names are capitalised as Go does it, which is how TinyMQ's consumers look them up.
fn keep(kept: &mut Table, name: &str, value: &[u8]) -> Result<(), Unreadable> {
    let follows_dash = |index: usize| index == 0 || name.as_bytes()[index - 1] == b'-';
    let name: String = name
        .char_indices()
        .map(|(index, c)| {
            if follows_dash(index) {
                c.to_ascii_uppercase()
            } else {
                c
            }
        })
        .collect();
    let value = str::from_utf8(value)
        .map_err(|_| Unreadable(format!("the header {name} is not valid UTF-8")))?;
    let earlier = kept.get(&name).and_then(Value::as_text);
    let joined = earlier.map_or_else(|| value.to_owned(), |earlier| format!("{earlier}, {value}"));
    kept.insert(name, Value::Text(joined));
    Ok(())
}
