//! A point in wall-clock time, as messages and rows carry it.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A wall-clock time, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    const END_OF_YEAR_9999: u64 = 253_402_300_799_999_999;

    /// Reads the system clock. Code that a simulation runs takes its time from `postern_seams::Clock` instead.
    pub fn now() -> Self {
        Self::default().plus(UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    pub fn from_seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    /// From RFC 3339. The `humantime` crate reads only UTC, so another zone's offset is applied here.
    pub fn parse(text: &str) -> Option<Self> {
        let in_utc = |text: &str| {
            let time = humantime::parse_rfc3339(text).ok()?;
            Some(Self::default().plus(time.duration_since(UNIX_EPOCH).ok()?))
        };
        let (local, zone) = text.split_at_checked(text.len().checked_sub("+01:00".len())?)?;
        let Some(offset) = zone.strip_prefix(['+', '-']) else {
            return in_utc(text);
        };
        let offset = Duration::from_micros(in_utc(&format!("1970-01-01T{offset}:00Z"))?.0);
        let local = in_utc(&format!("{local}Z"))?;
        Some(if zone.starts_with('+') {
            local.minus(offset)
        } else {
            local.plus(offset)
        })
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_micros() as u64))
    }

    pub fn seconds(self) -> u64 {
        self.0 / 1_000_000
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros() as u64))
    }

    /// Zero if `earlier` is in fact later, as it can be between two nodes' clocks.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// ISO 8601 in UTC, with milliseconds.
impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = UNIX_EPOCH + Duration::from_micros(self.0.min(Self::END_OF_YEAR_9999));
        humantime::format_rfc3339_millis(time).fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_any_zone() {
        for text in [
            "1970-01-02T00:00:00.5Z",
            "1970-01-02T05:30:00.5+05:30",
            "1970-01-01T23:00:00.500000000-01:00",
        ] {
            assert_eq!(Timestamp::parse(text), Some(Timestamp(86_400_500_000)));
        }
        let wrong = ["", "yesterday", "1970-01-02T00:00:00+1é:0"];
        assert_eq!(wrong.map(Timestamp::parse), [None; 3]);
    }
}
