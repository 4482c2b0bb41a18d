//! JSON and MessagePack behind one interface.
//!
//! Values are read in place and written straight to the output, because a body must pass through byte for
//! byte and is by far the largest part of a frame.

mod json;
mod msgpack;
mod write;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Table, Value};
pub(crate) use json::outside_strings;
pub use write::{Binary, Encode, ObjectWriter, Text, write_object};

/// How deeply a frame may nest arrays and objects.
pub const MAX_DEPTH: usize = 100;
const MAX_SCALAR_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    #[default]
    Json,
    MessagePack,
}

impl Encoding {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Json, Self::MessagePack]
            .into_iter()
            .find(|encoding| encoding.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::MessagePack => "msgpack",
        }
    }
}

/// Never quotes the input, which may hold a password or a body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("it is not valid UTF-8 (at byte {0})")]
    NotUtf8(usize),
    #[error("it is not valid JSON (at line {line}, column {column})")]
    NotJson { line: usize, column: usize },
    #[error("it is not one complete MessagePack value without extension types")]
    NotMessagePack,
    #[error("it nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

/// One well-formed value, still encoded.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    encoding: Encoding,
    bytes: &'a [u8],
}

impl<'a> Raw<'a> {
    pub fn parse(encoding: Encoding, bytes: &'a [u8]) -> Result<Self, SyntaxError> {
        match encoding {
            Encoding::Json => json::check(bytes)?,
            Encoding::MessagePack => msgpack::check(bytes)?,
        }
        Ok(Self { encoding, bytes })
    }

    /// Parses and picks in one pass where the encoding allows. `None` if the value is not an object.
    pub fn parse_and_pick<const N: usize>(
        encoding: Encoding,
        bytes: &'a [u8],
        keys: [&str; N],
    ) -> Result<Option<[Option<Self>; N]>, SyntaxError> {
        if encoding == Encoding::Json
            && json::check_depth(bytes).is_ok()
            && let Some(picked) = Self::trusted(encoding, bytes).pick(keys)
        {
            return Ok(Some(picked));
        }
        Ok(Self::parse(encoding, bytes)?.pick(keys))
    }

    pub(crate) fn trusted(encoding: Encoding, bytes: &'a [u8]) -> Self {
        Self { encoding, bytes }
    }

    pub fn encoding(self) -> Encoding {
        self.encoding
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The values of these keys, or `None` if this is not an object. Other keys are ignored.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> Option<[Option<Self>; N]> {
        let mut picked = [None; N];
        let is_object = self.visit_fields(|key, value| {
            if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
                picked[index] = Some(value);
            }
        });
        is_object.then_some(picked)
    }

    /// Returns false if this is not an object with text keys.
    pub fn visit_fields(self, mut visit: impl FnMut(&str, Self)) -> bool {
        let visit = |key: &str, bytes: &'a [u8]| visit(key, Self::trusted(self.encoding, bytes));
        match self.encoding {
            Encoding::Json => json::visit_fields(self.bytes, visit),
            Encoding::MessagePack => msgpack::visit_fields(self.bytes, visit),
        }
        .is_some()
    }

    pub fn is_object(self) -> bool {
        match self.encoding {
            Encoding::Json => self.bytes.trim_ascii_start().starts_with(b"{"),
            Encoding::MessagePack => msgpack::is_map(self.bytes),
        }
    }

    pub fn is_null(self) -> bool {
        match self.encoding {
            Encoding::Json => self.bytes == b"null",
            Encoding::MessagePack => self.bytes == [rmp::Marker::Null.to_u8()],
        }
    }

    pub fn as_text(self) -> Option<Cow<'a, str>> {
        match self.encoding {
            Encoding::Json => json::text(self.bytes),
            Encoding::MessagePack => msgpack::text(self.bytes).map(Cow::Borrowed),
        }
    }

    /// The contents of a MessagePack `bin`. JSON has no such type.
    pub fn as_binary(self) -> Option<&'a [u8]> {
        match self.encoding {
            Encoding::Json => None,
            Encoding::MessagePack => msgpack::binary(self.bytes),
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        match self.to_scalar()? {
            Value::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn as_u64(self) -> Option<u64> {
        self.to_scalar()?.as_whole_number()?.try_into().ok()
    }

    /// Keeps a huge array, sent in place of a number, from being decoded.
    fn to_scalar(self) -> Option<Value> {
        Some(self)
            .filter(|raw| raw.bytes.len() <= MAX_SCALAR_BYTES)?
            .to_value()
    }

    /// The keys and values inside, at every level, which is what decoding costs.
    pub fn count_items(self) -> usize {
        match self.encoding {
            Encoding::Json => json::count_items(self.bytes),
            Encoding::MessagePack => msgpack::count_items(self.bytes),
        }
    }

    /// `None` for what has no [`Value`].
    pub fn to_json(self) -> Option<Cow<'a, [u8]>> {
        let mut json = Vec::new();
        match self.encoding {
            Encoding::Json => Some(self.bytes.into()),
            Encoding::MessagePack => {
                msgpack::write_as_json(&mut &*self.bytes, &mut json).map(|()| json.into())
            }
        }
    }

    pub fn to_table(self) -> Option<Table> {
        match self.to_value()? {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }

    /// `None` for what has no [`Value`]: a number that is not finite, broken text, a key that is not text.
    pub fn to_value(self) -> Option<Value> {
        match self.encoding {
            Encoding::Json => serde_json::from_slice::<serde_json::Value>(self.bytes)
                .ok()
                .map(Value::from),
            Encoding::MessagePack => msgpack::to_value(self.bytes),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
