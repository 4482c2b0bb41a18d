//! Readers of one argument's value. Each fails with the rule that the value breaks.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{Table, Value};

/// The arguments of a queue, an exchange or a binding are kept in every node's memory.
pub const MAX_ARGUMENT_BYTES: usize = 8 << 10;
/// Ten years.
pub const MAX_EXPIRY_MILLIS: u64 = 315_360_000_000;
/// A leap year.
pub const MAX_DELAY_MILLIS: u64 = 31_622_400_000;

const SECONDS_IN: [(char, u64); 6] = [
    ('s', 1),
    ('m', 60),
    ('h', 3600),
    ('D', 86_400),
    ('M', 30 * 86_400),
    ('Y', 365 * 86_400),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid arg '{name}': it must be {rule}")]
pub struct InvalidArgument {
    pub name: &'static str,
    pub rule: String,
}

impl InvalidArgument {
    pub fn new(name: &'static str, rule: impl Into<String>) -> Self {
        let rule = rule.into();
        Self { name, rule }
    }
}

pub fn optional<T>(
    table: &Table,
    name: &'static str,
    read: impl FnOnce(&Value) -> Result<T, String>,
) -> Result<Option<T>, InvalidArgument> {
    let read = table.get(name).map(read).transpose();
    read.map_err(|rule| InvalidArgument { name, rule })
}

pub fn flag(value: &Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| "true or false".into())
}

pub fn integer(value: &Value, allowed: RangeInclusive<i64>) -> Result<i64, String> {
    let (least, most) = allowed.into_inner();
    match *value {
        Value::Int(number) if (least..=most).contains(&number) => Ok(number),
        _ => Err(format!("an integer from {least} to {most}")),
    }
}

pub fn number(value: &Value, allowed: RangeInclusive<f64>) -> Result<f64, String> {
    let number = match *value {
        Value::Int(number) => number as f64,
        Value::Float(number) => number,
        _ => f64::NAN,
    };
    let rule = || format!("a number from {} to {}", allowed.start(), allowed.end());
    allowed.contains(&number).then_some(number).ok_or_else(rule)
}

pub fn count(value: &Value) -> Result<u64, String> {
    integer(value, 0..=i64::MAX).map(i64::cast_unsigned)
}

pub fn millis(value: &Value, allowed: RangeInclusive<u64>) -> Result<Duration, String> {
    let allowed = allowed.start().cast_signed()..=allowed.end().cast_signed();
    let millis = integer(value, allowed).map_err(|rule| rule + " (milliseconds)")?;
    Ok(Duration::from_millis(millis.cast_unsigned()))
}

/// In RabbitMQ's form, such as `7D`.
pub fn interval(value: &Value) -> Result<Duration, String> {
    let seconds = |(unit, length): &(char, u64)| {
        let count: u32 = value.as_text()?.strip_suffix(*unit)?.parse().ok()?;
        Some(u64::from(count) * length)
    };
    let longest = 100 * SECONDS_IN[5].1;
    let seconds = SECONDS_IN.iter().find_map(seconds);
    seconds
        .filter(|seconds| (1..=longest).contains(seconds))
        .map(Duration::from_secs)
        .ok_or_else(|| {
            "a number followed by a unit (s, m, h, D, M or Y), such as 7D, from 1s to 100Y".into()
        })
}

pub fn choice<T: Clone, const N: usize>(
    value: &Value,
    choices: [(&str, T); N],
) -> Result<T, String> {
    let text = value.as_text();
    match choices.iter().find(|(name, _)| text == Some(name)) {
        Some((_, choice)) => Ok(choice.clone()),
        None => Err(format!(
            "one of {}",
            choices.map(|(name, _)| name).join(", ")
        )),
    }
}
