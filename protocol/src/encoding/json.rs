//! Checks JSON, and finds its fields in place.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{MAX_DEPTH, SyntaxError};

pub fn check(bytes: &[u8]) -> Result<(), SyntaxError> {
    let text = str::from_utf8(bytes).map_err(|error| SyntaxError::NotUtf8(error.valid_up_to()))?;
    check_depth(bytes)?;
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(IgnoredAny) => Ok(()),
        Err(error) => Err(SyntaxError::NotJson {
            line: error.line(),
            column: error.column(),
        }),
    }
}

/// serde_json limits the depth of what it builds, but not of what it skips or keeps raw.
pub fn check_depth(bytes: &[u8]) -> Result<(), SyntaxError> {
    let brackets = bytes.iter().filter(|byte| matches!(byte, b'[' | b'{'));
    if brackets.count() <= MAX_DEPTH {
        return Ok(());
    }
    let mut depth = 0_usize;
    for byte in outside_strings(bytes) {
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return Err(SyntaxError::TooDeep),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// An empty array or object counts one too many.
pub fn count_items(bytes: &[u8]) -> usize {
    outside_strings(bytes)
        .filter(|byte| matches!(byte, b'[' | b'{' | b',' | b':'))
        .count()
}

pub fn outside_strings(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let mut in_string = false;
    let mut escaped = false;
    bytes.iter().copied().filter(move |byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ => {}
        }
        !in_string
    })
}

#[derive(Deserialize)]
struct MaybeBorrowed<'a>(#[serde(borrow)] Cow<'a, str>);

pub fn text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let MaybeBorrowed(text) = serde_json::from_slice(bytes).ok()?;
    Some(text)
}

pub fn visit_fields<'a>(bytes: &'a [u8], visit: impl FnMut(&str, &'a [u8])) -> Option<()> {
    let mut deserializer = serde_json::Deserializer::from_str(str::from_utf8(bytes).ok()?);
    deserializer.deserialize_map(Fields(visit)).ok()?;
    deserializer.end().ok()
}

struct Fields<F>(F);

impl<'a, F: FnMut(&str, &'a [u8])> Visitor<'a> for Fields<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<MaybeBorrowed<'a>, &'a RawValue>()? {
            (self.0)(&key.0, value.get().as_bytes());
        }
        Ok(())
    }
}
