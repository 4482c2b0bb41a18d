//! Dead letters: where they go, and the headers that tell their history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::amqp::FieldTable;
use crate::amqp::content::{CC, HISTORY};
use crate::{Draft, Handling, Message, Table, Timestamp, Value, table};

pub(crate) const ROUTING_KEYS: &str = "routing-keys";
pub(crate) const FIRST_QUEUE: &str = "x-first-death-queue";
const LAST_QUEUE: &str = "x-last-death-queue";
const LAST_REASON: &str = "x-last-death-reason";
/// Older entries are dropped, so that a message that is replayed again and again stays small.
const MAX_HISTORY: usize = 32;
/// What the native protocol calls [`Reason::DeliveryLimit`].
const MAX_DELIVERY_COUNT: &str = "max-delivery-count";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
    TooLarge,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
            Self::TooLarge => "too-large",
        }
    }

    pub fn was_the_last_of(self, message: &Message) -> bool {
        message.headers().get(LAST_REASON).and_then(Value::as_text) == Some(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// The message keeps its exchange and its routing key.
    Queue(String),
    Exchange {
        name: String,
        /// `None` keeps the message's own keys.
        routing_key: Option<String>,
    },
    /// An HTTP topic's: a queue that is made when it is first needed.
    Topic(String),
}

impl Target {
    /// As in TinyMQ, a topic drops what expires or overflows.
    pub fn takes(&self, reason: Reason) -> bool {
        !matches!(self, Self::Topic(_)) || !matches!(reason, Reason::Expired | Reason::MaxLength)
    }
}

/// Stored by field name, while its message is on the way to the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Death {
    pub vhost: String,
    pub queue: String,
    pub target: Target,
    pub reason: Reason,
    pub failures: u32,
    pub time: Timestamp,
}

impl Death {
    /// The message as the target gets it. Other header values keep their exact bytes.
    pub fn stamp(&self, message: &Message) -> Message {
        let changes = if self.is_native() {
            self.native_headers(message.headers(), message.has_died())
        } else {
            self.amqp_headers(message.headers(), message)
        };
        let mut properties = message.basic_properties();
        let headers = properties.headers.unwrap_or_default().edited(&changes, &[]);
        properties.headers = Some(FieldTable(&headers));
        properties.expiration = None;
        let properties = properties.encode();
        let mut draft = Draft {
            basic_properties: &properties,
            handling: Handling::default(),
            has_died: true,
            ..message.draft()
        };
        if let Target::Exchange { name, routing_key } = &self.target {
            draft.exchange = name;
            if let Some(key) = routing_key {
                draft.routing_key = key;
                draft.other_keys = &[];
            }
        }
        message.redrafted(draft)
    }

    /// Whether it is one of the two deaths that the native protocol defines, with headers of its own.
    pub fn is_native(&self) -> bool {
        matches!(self.target, Target::Queue(_) | Target::Topic(_))
            && matches!(self.reason, Reason::DeliveryLimit | Reason::TooLarge)
    }

    fn native_headers(&self, mut headers: Table, has_died: bool) -> Table {
        let reason = match self.reason {
            Reason::DeliveryLimit => MAX_DELIVERY_COUNT,
            other => other.name(),
        };
        let queue = Value::from(self.queue.as_str());
        let mut history = take_history(&mut headers);
        // A replay trusts an entry that has an address, so none may be the publisher's.
        history.retain(|entry| has_died || address_in(entry).is_none());
        history.push(Value::Table(table([
            ("queue", queue.clone()),
            ("reason", reason.into()),
            ("count", Value::Int(self.failures.into())),
            ("time", Value::Text(self.time.to_string())),
        ])));
        history.drain(..history.len().saturating_sub(MAX_HISTORY));
        let first_queue = headers.remove(FIRST_QUEUE);
        table([
            (HISTORY, Value::Array(history)),
            (FIRST_QUEUE, first_queue.unwrap_or(queue.clone())),
            (LAST_QUEUE, queue),
            (LAST_REASON, reason.into()),
        ])
    }

    /// One entry per queue and reason, the latest first. A history that the publisher supplied is dropped.
    fn amqp_headers(&self, mut headers: Table, message: &Message) -> Table {
        let has_died = message.has_died();
        let mut history = take_history(&mut headers);
        if !has_died {
            history.clear();
        }
        let is_same = |entry: &Value| queue_and_reason(entry) == (&self.queue, self.reason.name());
        let same = history.iter().position(is_same);
        let mut entry = match same.map(|index| history.remove(index)) {
            Some(Value::Table(entry)) => entry,
            _ => self.first_entry(message, &headers),
        };
        let count = entry.get("count").and_then(Value::as_whole_number);
        let count = count.unwrap_or(0) as i64;
        entry.insert("count".into(), Value::Int(count.saturating_add(1)));
        history.insert(0, Value::Table(entry));
        history.truncate(MAX_HISTORY);

        let mut changes = table([(HISTORY, Value::Array(history))]);
        for (part, value) in [
            ("queue", &*self.queue),
            ("reason", self.reason.name()),
            ("exchange", message.exchange()),
        ] {
            let first = format!("x-first-death-{part}");
            if !has_died || !headers.contains_key(&first) {
                changes.insert(first, value.into());
            }
            changes.insert(format!("x-last-death-{part}"), value.into());
        }
        changes
    }

    fn first_entry(&self, message: &Message, headers: &Table) -> Table {
        let mut keys = vec![message.routing_key().into()];
        if let (Some(Value::Array(copies)), Some(_)) =
            (headers.get(CC), message.other_keys().next())
        {
            keys.extend(copies.iter().filter(|key| key.as_text().is_some()).cloned());
        }
        let mut entry = table([
            ("queue", self.queue.as_str().into()),
            ("reason", self.reason.name().into()),
            ("time", Value::Timestamp(self.time.seconds())),
            ("exchange", message.exchange().into()),
            (ROUTING_KEYS, Value::Array(keys)),
        ]);
        if let Some(ttl) = message.basic_properties().time_to_live() {
            let millis = Value::Text(ttl.as_millis().to_string());
            entry.insert("original-expiration".into(), millis);
        }
        entry
    }
}

/// The queues that a stamped message must not reach: it would go round for ever with no consumer's help.
pub fn cycle_queues(message: &Message) -> Vec<String> {
    let history = take_history(&mut message.headers());
    let is_automatic = |reason| ![Reason::Rejected.name(), MAX_DELIVERY_COUNT].contains(&reason);
    let deaths = history.iter().map(queue_and_reason);
    let recent = deaths.take_while(|(_, reason)| is_automatic(reason));
    recent.map(|(queue, _)| queue.to_owned()).collect()
}

/// The queues that a message has left as a dead letter.
pub fn former_queues(message: &Message) -> Vec<String> {
    former_places(message)
        .into_iter()
        .map(|(queue, _)| queue)
        .collect()
}

/// The same, each with the exchange that it came through, or "".
pub fn former_places(message: &Message) -> Vec<(String, String)> {
    let place = |entry: &Value| {
        let (exchange, _) = address_in(entry).unwrap_or_default();
        (queue_and_reason(entry).0.to_owned(), exchange.to_owned())
    };
    take_history(&mut message.headers())
        .iter()
        .map(place)
        .collect()
}

/// Where a dead letter died, and the address that it first had there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct LastDeath {
    pub queue: String,
    pub reason: String,
    pub exchange: String,
    pub routing_key: String,
}

impl LastDeath {
    /// For a message that is now in the queue `here`, which is therefore passed over.
    /// A history that only its publisher vouches for counts as none.
    pub fn of(message: &Message, here: &str) -> Option<Self> {
        let mut headers = message.has_died().then(|| message.headers())?;
        let history = take_history(&mut headers);
        let text = |name| headers.get(name).and_then(Value::as_text);
        let latest = text(LAST_QUEUE).zip(text(LAST_REASON));
        let addressed = history.iter().filter(|entry| address_in(entry).is_some());
        let mut deaths = latest.into_iter().chain(addressed.map(queue_and_reason));
        let (queue, reason) = deaths.find(|(queue, _)| ![here, ""].contains(queue))?;
        let there = history
            .iter()
            .filter(|entry| queue_and_reason(entry).0 == queue);
        let first_address = there.rev().find_map(address_in);
        let reason = match reason {
            MAX_DELIVERY_COUNT => Reason::DeliveryLimit.name(),
            other => other,
        };
        let mut death = Self::in_place(message, queue, reason);
        if let Some((exchange, routing_key)) = first_address {
            death.exchange = exchange.to_owned();
            death.routing_key = routing_key.to_owned();
        }
        Some(death)
    }

    /// For a death that did not change the message's address.
    pub fn in_place(message: &Message, queue: &str, reason: &str) -> Self {
        Self {
            queue: queue.to_owned(),
            reason: reason.to_owned(),
            exchange: message.exchange().to_owned(),
            routing_key: message.routing_key().to_owned(),
        }
    }
}

/// An imported history may hold anything, and a delivery has room for only 255 bytes of each.
fn address_in(entry: &Value) -> Option<(&str, &str)> {
    let Value::Table(entry) = entry else {
        return None;
    };
    let Value::Array(keys) = entry.get(ROUTING_KEYS)? else {
        return None;
    };
    let address = (entry.get("exchange")?.as_text()?, keys.first()?.as_text()?);
    (address.0.len().max(address.1.len()) <= 255).then_some(address)
}

/// The failures that an entry of the history records, if they reached the delivery limit of `queue`.
pub(crate) fn failures_in(entry: &Value, queue: &str) -> Option<u32> {
    let Value::Table(fields) = entry else {
        return None;
    };
    let count = fields.get("count")?.as_whole_number()?.try_into().ok();
    count.filter(|_| queue_and_reason(entry) == (queue, MAX_DELIVERY_COUNT))
}

fn take_history(headers: &mut Table) -> Vec<Value> {
    match headers.remove(HISTORY) {
        Some(Value::Array(entries)) => entries,
        _ => Vec::new(),
    }
}

fn queue_and_reason(entry: &Value) -> (&str, &str) {
    let Value::Table(entry) = entry else {
        return ("", "");
    };
    let text = |key| entry.get(key).and_then(Value::as_text).unwrap_or_default();
    (text("queue"), text("reason"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MessageId;
    use crate::encoding::{Encoding, Raw};

    fn die(message: &Message, queue: &str, reason: Reason, target: Target) -> Message {
        Death {
            vhost: "/".into(),
            queue: queue.into(),
            target,
            reason,
            failures: 1,
            time: Timestamp(0),
        }
        .stamp(message)
    }

    #[test]
    fn history_is_bounded_and_other_headers_keep_their_bytes() {
        let big = br#"{"big":123456789012345678901234567890}"#;
        let draft = Draft {
            headers: Raw::parse(Encoding::Json, big).ok(),
            ..Draft::default()
        };
        for reason in [Reason::TooLarge, Reason::Expired] {
            let mut message = Message::new(MessageId::from_random(1), Timestamp(0), draft);
            for number in 0..40 {
                let next = Target::Queue("next".into());
                message = die(&message, &format!("q{number}"), reason, next);
            }
            let headers = message.headers();
            assert!(
                matches!(&headers[HISTORY], Value::Array(history) if history.len() == MAX_HISTORY)
            );
            assert_eq!(headers["x-first-death-queue"], "q0".into());
            assert_eq!(headers["x-last-death-queue"], "q39".into());
            assert_eq!(message.raw_headers().unwrap().bytes(), big);
        }
    }

    #[test]
    fn a_rejection_breaks_a_cycle() {
        let target = || Target::Exchange {
            name: "x".into(),
            routing_key: None,
        };
        let mut message = Message::new(MessageId::from_random(1), Timestamp(0), Draft::default());
        for (queue, reason, closed) in [
            ("a", Reason::Expired, &["a"][..]),
            ("b", Reason::MaxLength, &["b", "a"]),
            ("c", Reason::Rejected, &[]),
            ("a", Reason::Expired, &["a"]),
        ] {
            message = die(&message, queue, reason, target());
            assert_eq!(cycle_queues(&message), closed);
        }
    }
}
