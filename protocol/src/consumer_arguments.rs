//! The arguments of a consumer: its priority, where it starts in a stream, and whether it gets receipts.

use serde::{Deserialize, Serialize};

use crate::argument_values::{flag, integer, interval, optional};
use crate::{InvalidArgument, Table, Timestamp, Value};

/// The argument that says where to start, and the header that says where a message stands.
pub const STREAM_OFFSET: &str = "x-stream-offset";
pub const RECEIPTS: &str = "x-receipts";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConsumerArguments {
    pub priority: i64,
    pub start: Option<StreamStart>,
    pub wants_receipts: bool,
}

impl ConsumerArguments {
    pub fn parse(table: &Table, now: Timestamp) -> Result<Self, InvalidArgument> {
        let any_integer = |value: &Value| integer(value, i64::MIN..=i64::MAX);
        Ok(Self {
            priority: optional(table, "x-priority", any_integer)?.unwrap_or(0),
            start: optional(table, STREAM_OFFSET, |value| StreamStart::parse(value, now))?,
            wants_receipts: optional(table, RECEIPTS, |value| flag(&value.unquoted()))?
                .unwrap_or(false),
        })
    }
}

/// Where a reader begins in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamStart {
    /// At this offset, or else at the first after it that retention has left.
    Offset(u64),
    /// The earliest message that was not appended before this.
    Time(Timestamp),
    /// The newest commit's messages.
    Last,
    Next,
}

impl StreamStart {
    /// Fails with the rule that the value breaks.
    pub fn parse(value: &Value, now: Timestamp) -> Result<Self, String> {
        let time = || {
            Timestamp::parse(value.as_text()?)
                .or_else(|| interval(value).ok().map(|age| now.minus(age)))
        };
        let start = match (value, value.as_text()) {
            (_, Some("first")) => Some(Self::Offset(0)),
            (_, Some("last")) => Some(Self::Last),
            (_, Some("next")) => Some(Self::Next),
            (Value::Int(offset), _) => u64::try_from(*offset).ok().map(Self::Offset),
            (Value::Timestamp(seconds), _) => Some(Self::Time(Timestamp::from_seconds(*seconds))),
            _ => time().map(Self::Time),
        };
        start.ok_or_else(|| {
            "first, last, next, an offset from 0, a UTC time such as 2026-01-31T12:00:00Z, or an interval from 1s to 100Y".into()
        })
    }
}
