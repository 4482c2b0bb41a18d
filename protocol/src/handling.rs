//! What a publisher can ask of the queues for one message, in any protocol.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::argument_values::{flag, millis};
use crate::{InvalidArgument, MAX_DELAY_MILLIS, MessageId, Table, Value};

const DELAY: &str = "x-delay";
const BROADCAST: &str = "x-broadcast";
const DEDUPLICATION: &str = "x-deduplication-header";

const IS_BROADCAST: u8 = 1;
const HAS_KEY: u8 = 2;
const IS_KEY_UNIVERSAL: u8 = 4;
const AGES_WHILE_DELAYED: u8 = 8;

/// The start of a key's SHA-256, so that a key of any length costs the same.
pub type KeyDigest = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeduplicationKey {
    pub digest: KeyDigest,
    /// It counts in every queue, and not only in those declared with `x-message-deduplication`.
    pub is_universal: bool,
}

impl DeduplicationKey {
    pub fn new(key: &[u8], is_universal: bool) -> Self {
        let digest = Sha256::digest(key);
        Self {
            digest: std::array::from_fn(|index| digest[index]),
            is_universal,
        }
    }

    /// Keeps a client that sends a message back twice from storing it twice.
    pub fn of_requeue(id: MessageId, failures: u32) -> Self {
        Self::new(format!("requeue {id} {failures}").as_bytes(), true)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handling {
    pub delay: Duration,
    pub is_broadcast: bool,
    pub key: Option<DeduplicationKey>,
    /// Its time to live counts from the publish, and not from when it becomes ready.
    pub ages_while_delayed: bool,
}

impl Handling {
    pub(crate) const HEADERS: [&str; 3] = [DELAY, BROADCAST, DEDUPLICATION];

    pub fn from_headers(headers: &Table) -> Result<Self, InvalidArgument> {
        let mut handling = Self::default();
        for name in Self::HEADERS {
            if let Some(value) = headers.get(name) {
                handling.note_header(name, value)?;
            }
        }
        Ok(handling)
    }

    /// `name` is one of [`Self::HEADERS`].
    pub(crate) fn note_header(
        &mut self,
        name: &'static str,
        value: &Value,
    ) -> Result<(), InvalidArgument> {
        let noted = match name {
            _ if *value == Value::Null => Ok(()),
            // RabbitMQ's plugin negates the header of a message that has waited.
            DELAY
                if value
                    .unquoted()
                    .as_whole_number()
                    .is_some_and(i128::is_negative) =>
            {
                Ok(())
            }
            DELAY => {
                millis(&value.unquoted(), 0..=MAX_DELAY_MILLIS).map(|delay| self.delay = delay)
            }
            BROADCAST => flag(&value.unquoted()).map(|flag| self.is_broadcast = flag),
            _ => value
                .as_key()
                .map(|key| self.key = Some(DeduplicationKey::new(&key, false)))
                .ok_or_else(|| "a string or an integer".into()),
        };
        noted.map_err(|rule| InvalidArgument { name, rule })
    }

    /// An AMQP application may have such a header for its own ends, and RabbitMQ would carry it. So here only a delay
    /// that is no number or too long, and a key that may have been rounded, are refused.
    pub(crate) fn note_amqp_header(
        &mut self,
        name: &'static str,
        value: &Value,
    ) -> Result<(), InvalidArgument> {
        match (name, value.unquoted()) {
            (DELAY, Value::Float(millis)) => self.note_header(name, &Value::Float(millis.ceil())),
            (BROADCAST, value) if value.as_bool().is_none() => Ok(()),
            (DEDUPLICATION, _)
                if value.as_key().is_none()
                    && value.as_whole_number().is_none()
                    && *value != Value::Null =>
            {
                self.note_header(name, &Value::Text(value.to_json().to_string()))
            }
            _ => self.note_header(name, value),
        }
    }

    pub fn checked(self) -> Result<Self, InvalidArgument> {
        if self.is_broadcast && !self.delay.is_zero() {
            let rule = "omitted for a delayed message, since a broadcast is not stored";
            return Err(InvalidArgument::new("broadcast", rule));
        }
        Ok(self)
    }

    /// Empty for a plain message. Otherwise a byte of flags, the delay in milliseconds, any key's digest, and `rules`.
    pub(crate) fn encode_with(self, rules: &[u64]) -> Vec<u8> {
        if self == Self::default() && rules.is_empty() {
            return Vec::new();
        }
        let key_flags = self.key.map_or(0, |key| {
            HAS_KEY + IS_KEY_UNIVERSAL * u8::from(key.is_universal)
        });
        let age_flag = AGES_WHILE_DELAYED * u8::from(self.ages_while_delayed);
        let mut encoded = vec![key_flags + age_flag + IS_BROADCAST * u8::from(self.is_broadcast)];
        encoded.extend((self.delay.as_millis() as u64).to_be_bytes());
        encoded.extend(self.key.iter().flat_map(|key| key.digest));
        encoded.extend(rules.iter().flat_map(|rule| rule.to_be_bytes()));
        encoded
    }

    pub(crate) fn rules_after(encoded: &[u8]) -> Vec<u64> {
        let own = Self::decode(encoded)
            .key
            .map_or(9, |key| 9 + key.digest.len());
        let (rules, _) = encoded.get(own..).unwrap_or_default().as_chunks();
        rules.iter().copied().map(u64::from_be_bytes).collect()
    }

    pub(crate) fn decode(encoded: &[u8]) -> Self {
        let Some((&[flags, delay @ ..], digest)) = encoded.split_first_chunk::<9>() else {
            return Self::default();
        };
        let digest = digest.first_chunk().copied();
        let key = |digest| DeduplicationKey {
            digest,
            is_universal: flags & IS_KEY_UNIVERSAL != 0,
        };
        Self {
            delay: Duration::from_millis(u64::from_be_bytes(delay)),
            is_broadcast: flags & IS_BROADCAST != 0,
            ages_while_delayed: flags & AGES_WHILE_DELAYED != 0,
            key: digest.filter(|_| flags & HAS_KEY != 0).map(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table;

    #[test]
    fn headers_are_read_in_any_form_and_stored_in_one() {
        let read = |name, value| {
            Handling::from_headers(&table([(name, value)]))
                .map(|handling| handling.encode_with(&[]))
        };
        for delay in [Value::Int(258), Value::Float(258.0), " 258".into()] {
            assert_eq!(read(DELAY, delay).unwrap(), [0, 0, 0, 0, 0, 0, 0, 1, 2]);
        }
        for wrong in [
            Value::Float(0.5),
            "soon".into(),
            Value::from(MAX_DELAY_MILLIS + 1),
        ] {
            assert_eq!(read(DELAY, wrong).unwrap_err().name, DELAY);
        }
        assert!(read(DELAY, Value::Int(-3000)).unwrap().is_empty());
        let mut jittered = Handling::default();
        jittered
            .note_amqp_header(DELAY, &Value::Float(257.5))
            .unwrap();
        assert_eq!(jittered.delay, Duration::from_millis(258));
        let broadcast = read(BROADCAST, "true".into()).unwrap();
        assert_eq!(broadcast, [1, 0, 0, 0, 0, 0, 0, 0, 0]);
        assert!(read(BROADCAST, Value::Bool(false)).unwrap().is_empty());
        let keyed = read(DEDUPLICATION, "abc".into()).unwrap();
        assert_eq!(keyed[0], 2);
        assert_eq!(keyed[9..13], [0xba, 0x78, 0x16, 0xbf]);
        let key = DeduplicationKey::new(b"abc", false);
        assert_eq!(Handling::decode(&keyed).key, Some(key));
        let from_number = read(DEDUPLICATION, Value::Int(7));
        assert_eq!(from_number, read(DEDUPLICATION, "7".into()));
    }
}
