//! Which part of a message is its key, in a queue that keeps each key's messages in order.

use std::num::NonZeroU64;

use sha2::{Digest, Sha256};

use crate::{Message, Value};

/// The start of a key's SHA-256, so that a key of any length costs the same. It is stored.
pub type OrderKey = NonZeroU64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderedBy {
    RoutingKey,
    /// Its letter case does not count, since HTTP changes that.
    Header(String),
}

impl OrderedBy {
    /// Fails with the rule that the value breaks.
    pub(crate) fn parse(value: &Value) -> Result<Self, String> {
        let text = value.as_text().unwrap_or_default();
        match text.strip_prefix("header:").map(str::trim) {
            Some(name) if (1..=255).contains(&name.len()) => Ok(Self::Header(name.to_owned())),
            _ if text == "routing-key" => Ok(Self::RoutingKey),
            _ => Err("routing-key, or header: followed by a header's name".into()),
        }
    }

    /// `None` if the message has no key, or an empty one.
    pub fn key_of(&self, message: &Message) -> Option<OrderKey> {
        let key = match self {
            Self::RoutingKey => message.routing_key().as_bytes().to_vec(),
            Self::Header(name) => match header(message, name)? {
                Value::Null => return None,
                value => value
                    .as_key()
                    .unwrap_or_else(|| value.to_plain_text().into()),
            },
        };
        (!key.is_empty()).then(|| OrderKey::new(short_digest(&key)).unwrap_or(OrderKey::MIN))
    }
}

pub(crate) fn short_digest(bytes: &[u8]) -> u64 {
    let digest = Sha256::digest(bytes);
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// Decodes no other header.
fn header(message: &Message, name: &str) -> Option<Value> {
    let mut entries = message
        .basic_properties()
        .headers
        .unwrap_or_default()
        .entries()
        .ok()?;
    if let Some(entry) = entries.find(|entry| entry.key.eq_ignore_ascii_case(name.as_bytes())) {
        return Some(entry.value());
    }
    let mut found = None;
    message.raw_headers()?.visit_fields(|key, value| {
        if found.is_none() && key.eq_ignore_ascii_case(name) {
            found = value.to_value();
        }
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amqp::{FieldTable, Properties, encode_table};
    use crate::encoding::{Encoding, Raw};
    use crate::{Draft, MessageId, Timestamp, table};

    fn key(by: &str, draft: Draft<'_>) -> Option<u64> {
        let message = Message::new(MessageId::from_random(0), Timestamp(0), draft);
        OrderedBy::parse(&by.into())
            .unwrap()
            .key_of(&message)
            .map(OrderKey::get)
    }

    #[test]
    fn a_key_is_the_same_in_every_protocol_and_release() {
        let of_seven = Some(0x7902_699b_e42c_8a8e);
        let in_json = |json: &str| {
            let headers = Raw::parse(Encoding::Json, json.as_bytes()).ok();
            key(
                "header:account",
                Draft {
                    headers,
                    ..Draft::default()
                },
            )
        };
        assert_eq!(
            [r#"{"account":7}"#, r#"{"Account":"7"}"#].map(in_json),
            [of_seven; 2]
        );
        assert_eq!(
            ["{}", r#"{"account":null}"#, r#"{"account":""}"#].map(in_json),
            [None; 3]
        );

        let headers = encode_table(&table([("account", Value::Int(7))]));
        let properties = Properties {
            headers: Some(FieldTable(&headers)),
            ..Properties::default()
        }
        .encode();
        assert_eq!(
            key(
                "header:account",
                Draft {
                    basic_properties: &properties,
                    ..Draft::default()
                }
            ),
            of_seven
        );
        assert_eq!(
            key(
                "routing-key",
                Draft {
                    routing_key: "7",
                    ..Draft::default()
                }
            ),
            of_seven
        );
        assert_eq!(key("routing-key", Draft::default()), None);
    }
}
