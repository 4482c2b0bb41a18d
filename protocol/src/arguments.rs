//! The `x-` arguments of a queue, which every protocol shares.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::topology::check_text;
use crate::{MAX_NAME_CHARS, Table, Value};

/// The arguments of a queue, an exchange or a binding are kept in every node's memory.
pub const MAX_ARGUMENT_BYTES: usize = 8 << 10;
/// Ten years.
pub const MAX_EXPIRY_MILLIS: u64 = 315_360_000_000;
/// A quorum queue's `x-delivery-limit` unless it has its own.
const QUORUM_DELIVERY_LIMIT: i64 = 20;

pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const DELIVERY_LIMIT: &str = "x-delivery-limit";
const DEAD_LETTER_KEY: &str = "x-dead-letter-routing-key";
const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid arg '{name}': it must be {rule}")]
pub struct InvalidArgument {
    pub name: &'static str,
    pub rule: String,
}

/// What a full queue does with one more message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishDlx,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueArguments {
    pub is_quorum: bool,
    pub message_ttl: Option<Duration>,
    pub expires: Option<Duration>,
    pub max_length: Option<u64>,
    pub max_length_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_routing_key: Option<String>,
    pub max_priority: u8,
    pub single_active_consumer: bool,
    pub consumer_timeout: Option<Duration>,
    /// How often a message may come back. Below zero, without end.
    redeliveries: Option<i64>,
}

type Reader = fn(&mut QueueArguments, &Value) -> Result<(), String>;

const READERS: [(&str, Reader); 13] = [
    // It has no effect, here or in RabbitMQ.
    ("x-queue-mode", |_, value| choice(value, [("default", ()), ("lazy", ())])),
    (QUEUE_TYPE, |all, value| {
        choice(value, [("classic", false), ("quorum", true)]).map(|is_quorum| all.is_quorum = is_quorum)
    }),
    ("x-message-ttl", |all, value| millis(value, 0).map(|ttl| all.message_ttl = Some(ttl))),
    ("x-expires", |all, value| millis(value, 1).map(|time| all.expires = Some(time))),
    ("x-max-length", |all, value| count(value).map(|count| all.max_length = Some(count))),
    ("x-max-length-bytes", |all, value| count(value).map(|bytes| all.max_length_bytes = Some(bytes))),
    ("x-overflow", |all, value| {
        let modes = [
            ("drop-head", Overflow::DropHead),
            ("reject-publish", Overflow::RejectPublish),
            ("reject-publish-dlx", Overflow::RejectPublishDlx),
        ];
        choice(value, modes).map(|mode| all.overflow = mode)
    }),
    ("x-dead-letter-exchange", |all, value| name(value).map(|name| all.dead_letter_exchange = Some(name))),
    (DEAD_LETTER_KEY, |all, value| name(value).map(|key| all.dead_letter_routing_key = Some(key))),
    ("x-max-priority", |all, value| integer(value, 0..=255).map(|top| all.max_priority = top as u8)),
    ("x-single-active-consumer", |all, value| match *value {
        Value::Bool(flag) => Ok(flag).map(|flag| all.single_active_consumer = flag),
        _ => Err("true or false".into()),
    }),
    (CONSUMER_TIMEOUT, |all, value| millis(value, 1).map(|time| all.consumer_timeout = Some(time))),
    (DELIVERY_LIMIT, |all, value| {
        integer(value, i32::MIN.into()..=i32::MAX.into()).map(|limit| all.redeliveries = Some(limit))
    }),
];

impl QueueArguments {
    /// Other keys are ignored, as RabbitMQ ignores them.
    pub fn parse(table: &Table) -> Result<Self, InvalidArgument> {
        let mut arguments = Self::default();
        for (name, read) in READERS {
            if let Some(value) = table.get(name) {
                read(&mut arguments, value).map_err(|rule| InvalidArgument { name, rule })?;
            }
        }
        if arguments.dead_letter_routing_key.is_some() && arguments.dead_letter_exchange.is_none() {
            return Err(InvalidArgument {
                name: DEAD_LETTER_KEY,
                rule: "given with x-dead-letter-exchange".into(),
            });
        }
        Ok(arguments)
    }

    /// How many failed deliveries make a dead letter, which is one more than `x-delivery-limit` says.
    pub fn delivery_limit(&self) -> Option<u32> {
        let redeliveries = self.redeliveries.or(self.is_quorum.then_some(QUORUM_DELIVERY_LIMIT))?;
        u32::try_from(redeliveries).ok().map(|redeliveries| redeliveries + 1)
    }

    pub fn states_delivery_limit(table: &Table) -> bool {
        table.contains_key(DELIVERY_LIMIT)
    }

    /// The arguments whose values a redeclare must repeat.
    pub(crate) fn compared() -> impl Iterator<Item = &'static str> {
        READERS
            .iter()
            .map(|(name, _)| *name)
            .filter(|name| ![CONSUMER_TIMEOUT, DELIVERY_LIMIT].contains(name))
    }
}

/// What a consumer may say about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConsumerArguments {
    pub priority: i64,
}

impl ConsumerArguments {
    pub fn parse(table: &Table) -> Result<Self, InvalidArgument> {
        let name = "x-priority";
        let priority = table.get(name).map_or(Ok(0), |value| integer(value, i64::MIN..=i64::MAX));
        Ok(Self { priority: priority.map_err(|rule| InvalidArgument { name, rule })? })
    }
}

fn integer(value: &Value, allowed: RangeInclusive<i64>) -> Result<i64, String> {
    match value {
        Value::Int(number) if allowed.contains(number) => Ok(*number),
        _ => Err(format!("an integer from {} to {}", allowed.start(), allowed.end())),
    }
}

fn count(value: &Value) -> Result<u64, String> {
    integer(value, 0..=i64::MAX).map(i64::cast_unsigned)
}

fn millis(value: &Value, least: i64) -> Result<Duration, String> {
    let millis = integer(value, least..=MAX_EXPIRY_MILLIS.cast_signed());
    millis
        .map(|millis| Duration::from_millis(millis.cast_unsigned()))
        .map_err(|rule| rule + " (milliseconds)")
}

pub(crate) fn name(value: &Value) -> Result<String, String> {
    let text = value.as_text().filter(|text| check_text(text, MAX_NAME_CHARS).is_ok());
    text.map(str::to_owned).ok_or_else(|| format!("a string of at most {MAX_NAME_CHARS} characters"))
}

fn choice<T: Copy, const N: usize>(value: &Value, choices: [(&str, T); N]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| value.as_text() == Some(name));
    found
        .map(|(_, choice)| *choice)
        .ok_or_else(|| format!("one of {}", choices.map(|(name, _)| name).join(", ")))
}
