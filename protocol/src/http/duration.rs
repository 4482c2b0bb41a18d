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
        millis
            .map(|millis| Self(Duration::from_millis(millis)))
            .ok_or(rule)
    }
}

fn nanoseconds(text: &str) -> Option<u64> {
    let (mut rest, mut total) = (text.strip_prefix('+').unwrap_or(text), 0_u64);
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
        (rest, total) = (tail, total.checked_add(part.try_into().ok()?)?);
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
            GoDuration::try_from(text.to_owned())
                .ok()
                .map(|read| read.0.as_millis())
        };
        let texts = [
            "0",
            "500ms",
            "1m30s",
            "5m0s",
            "1.5h",
            "250µs",
            "250μs",
            ".1s",
            "+2.s",
            "1h0m0.001s",
        ];
        assert_eq!(
            texts.map(millis),
            [
                0, 500, 90_000, 300_000, 5_400_000, 1, 1, 100, 2000, 3_600_001
            ]
            .map(Some)
        );
        for text in [
            "",
            "5",
            "s",
            ".s",
            "-1s",
            "1d",
            "1 s",
            "1.2.3s",
            "1m30",
            "1e3s",
            "87601h",
            &"9".repeat(50),
        ] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
