//! Durations in Go's syntax. The `humantime` crate has another, with days and spaces but without `.1s` or `+2s`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::MAX_EXPIRY_MILLIS;

const NANOSECONDS_IN: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// A duration as Go writes it, such as `500ms`, `1m30s` or `1.5h`. It is rounded up to milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct GoDuration(pub Duration);

impl TryFrom<String> for GoDuration {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let millis = nanoseconds(text.trim()).map(|nanoseconds| nanoseconds.div_ceil(1_000_000));
        let millis = millis.filter(|millis| *millis <= MAX_EXPIRY_MILLIS);
        let rule =
            "must be a duration with its unit, such as 500ms, 1m30s or 1.5h, from 0s to ten years";
        Ok(Self(Duration::from_millis(millis.ok_or(rule)?)))
    }
}

fn nanoseconds(text: &str) -> Option<u64> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut total = 0_u64;
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, length) = NANOSECONDS_IN.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.get(..18).unwrap_or(fraction);
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let part = digits.checked_mul((*length).into())? / 10_u128.pow(fraction.len() as u32);
        total = total.checked_add(part.try_into().ok()?)?;
        rest = tail;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads_and_nothing_negative() {
        let millis = |text: &str| {
            let read = GoDuration::try_from(text.to_owned()).ok()?;
            Some(read.0.as_millis())
        };
        for (text, expected) in [
            ("0", 0),
            ("500ms", 500),
            ("1m30s", 90_000),
            ("5m0s", 300_000),
            ("1.5h", 5_400_000),
            ("250µs", 1),
            ("250μs", 1),
            (".1s", 100),
            ("+2.s", 2000),
            ("1h0m0.001s", 3_600_001),
        ] {
            assert_eq!(millis(text), Some(expected), "{text}");
        }
        let malformed = ["", "5", "s", ".s", "1d", "1 s", "1.2.3s", "1m30", "1e3s"];
        let out_of_range = ["-1s", "87601h", &"9".repeat(50)];
        for text in malformed.into_iter().chain(out_of_range) {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
