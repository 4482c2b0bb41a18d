//! The headers that tell a dead letter's history.

use crate::encoding::{Encoding, Raw, write_object};
use crate::{Message, Table, Timestamp, Value};

/// Older entries are dropped, so that a message that is replayed again and again stays small.
const MAX_HISTORY: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    DeliveryLimit,
    TooLarge,
}

impl Reason {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::DeliveryLimit, Self::TooLarge].into_iter().find(|reason| reason.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::DeliveryLimit => "max-delivery-count",
            Self::TooLarge => "too-large",
        }
    }
}

pub fn last_reason(message: &Message) -> Option<Reason> {
    Reason::parse(&message.raw_headers()?.pick(["x-last-death-reason"])?[0]?.as_text()?)
}

pub struct Death<'a> {
    pub queue: &'a str,
    pub reason: Reason,
    pub count: u32,
    pub time: Timestamp,
}

impl Death<'_> {
    /// The same message with this death recorded. Other header values keep their exact bytes.
    pub fn stamp(&self, message: &Message) -> Message {
        let changes = self.header_changes(message.headers());
        let original = message.raw_headers();
        let encoding = original.map_or(Encoding::Json, Raw::encoding);
        let mut headers = Vec::new();
        write_object(&mut headers, encoding, |object| {
            if let Some(original) = original {
                original.visit_fields(|key, value| {
                    if !changes.contains_key(key) {
                        object.field(key, value);
                    }
                });
            }
            for (key, value) in &changes {
                object.field(key, value);
            }
        });
        message.with_headers(Raw::trusted(encoding, &headers))
    }

    fn header_changes(&self, mut headers: Table) -> Table {
        let mut history = match headers.remove("x-death") {
            Some(Value::Array(entries)) => entries,
            _ => Vec::new(),
        };
        history.push(Value::Table(table([
            ("queue", self.queue.into()),
            ("reason", self.reason.name().into()),
            ("count", Value::Int(self.count.into())),
            ("time", Value::Text(self.time.to_string())),
        ])));
        history.drain(..history.len().saturating_sub(MAX_HISTORY));
        table([
            ("x-death", Value::Array(history)),
            ("x-first-death-queue", headers.remove("x-first-death-queue").unwrap_or(self.queue.into())),
            ("x-last-death-queue", self.queue.into()),
            ("x-last-death-reason", self.reason.name().into()),
        ])
    }
}

fn table<const N: usize>(fields: [(&str, Value); N]) -> Table {
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Draft, MessageId};

    #[test]
    fn history_is_bounded_and_other_headers_keep_their_bytes() {
        let headers = Raw::parse(Encoding::Json, br#"{"big":123456789012345678901234567890}"#).ok();
        let mut message =
            Message::new(MessageId::from_random(1), Timestamp(0), Draft { headers, ..Draft::default() });
        for queue in (0..40).map(|number| format!("q{number}")) {
            message = Death { queue: &queue, reason: Reason::TooLarge, count: 1, time: Timestamp(0) }
                .stamp(&message);
        }
        let headers = message.headers();
        assert!(matches!(&headers["x-death"], Value::Array(history) if history.len() == MAX_HISTORY));
        assert_eq!(headers["x-first-death-queue"], "q0".into());
        assert_eq!(headers["x-last-death-queue"], "q39".into());
        assert!(
            message.raw_headers().unwrap().bytes().starts_with(br#"{"big":123456789012345678901234567890,"#)
        );
    }
}
