//! The `x-` arguments of a queue, which every protocol shares.

use std::time::Duration;

use crate::argument_values::{choice, count, flag, integer, interval, millis, number, optional};
use crate::topology::name;
use crate::{InvalidArgument, MAX_DELAY_MILLIS, MAX_EXPIRY_MILLIS, OrderedBy, Table, Value};

/// A quorum queue's `x-delivery-limit` unless it has its own.
const QUORUM_DELIVERY_LIMIT: i64 = 20;
const DEFAULT_RETRY_MULTIPLIER: f64 = 2.0;
const DEFAULT_LONGEST_RETRY: Duration = Duration::from_secs(3600);

pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const DELIVERY_LIMIT: &str = "x-delivery-limit";
const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
const DEAD_LETTER_KEY: &str = "x-dead-letter-routing-key";
const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";
const RETRY_MIN: &str = "x-delayed-retry-min";
const RETRY_MAX: &str = "x-delayed-retry-max";
const RETRY_MULTIPLIER: &str = "x-delayed-retry-multiplier";
const MAX_PRIORITY: &str = "x-max-priority";
const ORDERED_BY: &str = "x-ordered-by";
const SINGLE_ACTIVE: &str = "x-single-active-consumer";

/// The first of each pair means nothing without the second.
const DEPENDENCIES: [(&str, &str); 3] = [
    (DEAD_LETTER_KEY, DEAD_LETTER_EXCHANGE),
    (RETRY_MAX, RETRY_MIN),
    (RETRY_MULTIPLIER, RETRY_MIN),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueKind {
    #[default]
    Classic,
    Quorum,
    Stream,
}

impl QueueKind {
    pub const ALL: [Self; 3] = [Self::Classic, Self::Quorum, Self::Stream];

    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

/// What a full queue does with one more message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishDlx,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueArguments {
    pub kind: QueueKind,
    pub message_ttl: Option<Duration>,
    pub expires: Option<Duration>,
    pub max_length: Option<u64>,
    pub max_length_bytes: Option<u64>,
    pub max_age: Option<Duration>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_routing_key: Option<String>,
    pub max_priority: u8,
    /// The priority of a message that states none.
    pub default_priority: u8,
    /// Whether `message_ttl` holds only for a message that has none of its own.
    pub is_ttl_a_default: bool,
    /// Whether overflow drops the lowest priority, and not the message that would go next.
    pub drops_lowest_priority: bool,
    pub single_active_consumer: bool,
    pub ordered_by: Option<OrderedBy>,
    pub consumer_timeout: Option<Duration>,
    /// How often a message may come back. Below zero, without end.
    pub redeliveries: Option<i64>,
    pub shortest_retry: Option<Duration>,
    pub longest_retry: Option<Duration>,
    pub retry_multiplier: Option<f64>,
    /// Whether the header `x-deduplication-header` counts.
    pub deduplicates: bool,
    pub deduplication_window: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum For {
    Queues,
    Streams,
    Both,
}

/// An argument's name, the kind of queue that takes it, and the reader of its value.
pub(crate) struct Argument(
    pub &'static str,
    For,
    fn(&mut QueueArguments, &Value) -> Result<(), String>,
);

pub(crate) const ARGUMENTS: [Argument; 20] = [
    Argument(QUEUE_TYPE, For::Both, |all, value| {
        choice(value, QueueKind::ALL.map(|kind| (kind.name(), kind))).map(|kind| all.kind = kind)
    }),
    // It has no effect, here or in RabbitMQ.
    Argument("x-queue-mode", For::Queues, |_, value| {
        choice(value, [("default", ()), ("lazy", ())])
    }),
    Argument("x-message-ttl", For::Queues, |all, value| {
        millis(value, 0..=MAX_EXPIRY_MILLIS).map(|ttl| all.message_ttl = Some(ttl))
    }),
    Argument("x-expires", For::Queues, |all, value| {
        time(value).map(|time| all.expires = Some(time))
    }),
    Argument("x-max-length", For::Queues, |all, value| {
        count(value).map(|count| all.max_length = Some(count))
    }),
    Argument("x-max-length-bytes", For::Both, |all, value| {
        count(value).map(|bytes| all.max_length_bytes = Some(bytes))
    }),
    Argument("x-max-age", For::Streams, |all, value| {
        interval(value).map(|age| all.max_age = Some(age))
    }),
    Argument("x-overflow", For::Queues, |all, value| {
        let modes = [
            ("drop-head", Overflow::DropHead),
            ("reject-publish", Overflow::RejectPublish),
            ("reject-publish-dlx", Overflow::RejectPublishDlx),
        ];
        choice(value, modes).map(|mode| all.overflow = mode)
    }),
    Argument(DEAD_LETTER_EXCHANGE, For::Queues, |all, value| {
        name(value).map(|name| all.dead_letter_exchange = Some(name))
    }),
    Argument(DEAD_LETTER_KEY, For::Queues, |all, value| {
        name(value).map(|key| all.dead_letter_routing_key = Some(key))
    }),
    Argument(MAX_PRIORITY, For::Queues, |all, value| {
        integer(value, 0..=255).map(|top| all.max_priority = top as u8)
    }),
    Argument(SINGLE_ACTIVE, For::Queues, |all, value| {
        flag(value).map(|flag| all.single_active_consumer = flag)
    }),
    Argument(ORDERED_BY, For::Queues, |all, value| {
        OrderedBy::parse(value).map(|by| all.ordered_by = Some(by))
    }),
    Argument(CONSUMER_TIMEOUT, For::Both, |all, value| {
        time(value).map(|time| all.consumer_timeout = Some(time))
    }),
    Argument(DELIVERY_LIMIT, For::Queues, |all, value| {
        integer(value, i32::MIN.into()..=i32::MAX.into())
            .map(|limit| all.redeliveries = Some(limit))
    }),
    Argument(RETRY_MIN, For::Queues, |all, value| {
        delay(value).map(|delay| all.shortest_retry = Some(delay))
    }),
    Argument(RETRY_MAX, For::Queues, |all, value| {
        delay(value).map(|delay| all.longest_retry = Some(delay))
    }),
    Argument(RETRY_MULTIPLIER, For::Queues, |all, value| {
        number(value, 1.0..=1000.0).map(|factor| all.retry_multiplier = Some(factor))
    }),
    Argument("x-message-deduplication", For::Both, |all, value| {
        flag(value).map(|flag| all.deduplicates = flag)
    }),
    Argument("x-cache-ttl", For::Both, |all, value| {
        time(value).map(|time| all.deduplication_window = Some(time))
    }),
];

fn time(value: &Value) -> Result<Duration, String> {
    millis(value, 1..=MAX_EXPIRY_MILLIS)
}

fn delay(value: &Value) -> Result<Duration, String> {
    millis(value, 1..=MAX_DELAY_MILLIS)
}

impl Argument {
    pub(crate) fn suits(&self, kind: QueueKind) -> bool {
        self.1 == For::Both || (self.1 == For::Streams) == (kind == QueueKind::Stream)
    }

    /// Whether a live queue can take a new value.
    pub(crate) fn can_change(&self) -> bool {
        ![QUEUE_TYPE, MAX_PRIORITY, SINGLE_ACTIVE, ORDERED_BY].contains(&self.0)
    }
}

impl QueueArguments {
    /// Other keys are ignored, as RabbitMQ ignores them.
    pub fn parse(table: &Table) -> Result<Self, InvalidArgument> {
        let arguments = Self::read(table)?;
        let has = |name| table.contains_key(name);
        for argument in ARGUMENTS {
            if has(argument.0) && !argument.suits(arguments.kind) {
                let rule = format!("omitted when {QUEUE_TYPE} is {}", arguments.kind.name());
                return Err(InvalidArgument::new(argument.0, rule));
            }
        }
        for (name, needed) in DEPENDENCIES {
            if has(name) && !has(needed) {
                return Err(InvalidArgument::new(
                    name,
                    format!("given together with {needed}"),
                ));
            }
        }
        if arguments.ordered_by.is_some() && arguments.max_priority > 0 {
            let rule = format!(
                "omitted when {ORDERED_BY} is set, since a priority would overtake earlier messages with the same key"
            );
            return Err(InvalidArgument::new(MAX_PRIORITY, rule));
        }
        arguments.check_retry().map(|()| arguments)
    }

    /// For arguments that were checked when their queue was declared. The first release took any `x-ordered-by` and
    /// ignored it, so one that would be refused today is still ignored.
    pub(crate) fn of_declared(table: &Table) -> Self {
        let is_sound = |all: &Self| all.ordered_by.is_none() || all.max_priority == 0;
        Self::read(table).ok().filter(is_sound).unwrap_or_else(|| {
            let mut table = table.clone();
            table.remove(ORDERED_BY);
            Self::read(&table).unwrap_or_default()
        })
    }

    /// Checks each argument by itself.
    pub(crate) fn read(table: &Table) -> Result<Self, InvalidArgument> {
        let mut arguments = Self::default();
        for Argument(name, _, read) in ARGUMENTS {
            optional(table, name, |value| read(&mut arguments, value))?;
        }
        Ok(arguments)
    }

    pub(crate) fn check_retry(&self) -> Result<(), InvalidArgument> {
        match self.shortest_retry.zip(self.longest_retry) {
            Some((shortest, longest)) if longest < shortest => Err(InvalidArgument::new(
                RETRY_MAX,
                format!("at least the minimum of {}", shortest.as_millis()),
            )),
            _ => Ok(()),
        }
    }

    /// How many failed deliveries make a dead letter, which is one more than `x-delivery-limit` says.
    pub fn delivery_limit(&self) -> Option<u32> {
        let default = (self.kind == QueueKind::Quorum).then_some(QUORUM_DELIVERY_LIMIT);
        let redeliveries = u32::try_from(self.redeliveries.or(default)?).ok()?;
        Some(redeliveries + 1)
    }

    /// How long a message waits after this many failed deliveries.
    pub fn retry_delay(&self, failures: u32) -> Duration {
        let Some(shortest) = self.shortest_retry else {
            return Duration::ZERO;
        };
        let multiplier = self.retry_multiplier.unwrap_or(DEFAULT_RETRY_MULTIPLIER);
        let growth = multiplier.powf(f64::from(failures) - 1.0);
        let grown = Duration::from_micros((shortest.as_micros() as f64 * growth) as u64);
        let longest = self.longest_retry.unwrap_or(DEFAULT_LONGEST_RETRY);
        grown.min(longest).max(shortest)
    }

    /// For arguments that a person has typed: known names in any letter case, and values in quotes.
    /// `prefix` is what the names leave out, as a policy's do.
    pub fn tidied(table: Table, prefix: &str) -> Table {
        let tidy = |(name, value): (String, Value)| {
            let is_meant = |each: &&Argument| {
                let known = each.0.strip_prefix(prefix);
                known.is_some_and(|known| known.eq_ignore_ascii_case(name.trim()))
            };
            let Some(Argument(known, _, read)) = ARGUMENTS.iter().find(is_meant) else {
                return (name, value);
            };
            let mut readings = vec![value.clone(), value.unquoted()];
            let text = value.as_text().map(str::trim);
            readings.extend(text.map(|text| Value::Text(text.to_ascii_lowercase())));
            let is_valid = |reading: &Value| read(&mut Self::default(), reading).is_ok();
            let value = readings.into_iter().find(is_valid).unwrap_or(value);
            (known[prefix.len()..].to_owned(), value)
        };
        table.into_iter().map(tidy).collect()
    }

    pub fn knows(name: &str) -> bool {
        ARGUMENTS.iter().any(|each| each.0 == name)
    }

    pub fn states_delivery_limit(table: &Table) -> bool {
        table.contains_key(DELIVERY_LIMIT)
    }

    /// The arguments whose values a redeclare must repeat.
    pub(crate) fn compared() -> impl Iterator<Item = &'static str> {
        let names = ARGUMENTS.iter().map(|each| each.0);
        names.filter(|name| ![CONSUMER_TIMEOUT, DELIVERY_LIMIT].contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table;

    #[test]
    fn retries_grow_from_the_minimum_to_the_maximum() {
        let delays = |table| {
            let arguments = QueueArguments::parse(&table).unwrap();
            [1, 2, 3, 4, u32::MAX].map(|failures| arguments.retry_delay(failures).as_millis())
        };
        assert_eq!(delays(table([])), [0; 5]);
        let doubling = table([(RETRY_MIN, Value::Int(100))]);
        assert_eq!(delays(doubling), [100, 200, 400, 800, 3_600_000]);
        let tuned = [
            (RETRY_MIN, Value::Int(100)),
            (RETRY_MAX, Value::Int(300)),
            (RETRY_MULTIPLIER, Value::Float(1.5)),
        ];
        assert_eq!(delays(table(tuned)), [100, 150, 225, 300, 300]);
    }
}
