//! A value that stays in the bytes it arrived in, and is decoded only as far as it is asked for.

use std::borrow::Cow;

use super::{Encode, Encoding, SyntaxError, json, msgpack};
use crate::{Table, Value};

const MAX_SCALAR_BYTES: usize = 64;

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
        self.to_scalar()?.as_bool()
    }

    pub fn as_u64(self) -> Option<u64> {
        self.to_scalar()?.as_whole_number()?.try_into().ok()
    }

    /// Keeps a huge array, sent in place of a number, from being decoded.
    fn to_scalar(self) -> Option<Value> {
        (self.bytes.len() <= MAX_SCALAR_BYTES).then(|| self.to_value())?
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
            Encoding::Json => Some(Value::from(
                serde_json::from_slice::<serde_json::Value>(self.bytes).ok()?,
            )),
            Encoding::MessagePack => msgpack::to_value(self.bytes),
        }
    }
}

impl Encode for Raw<'_> {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        if self.encoding() == encoding {
            out.extend_from_slice(self.bytes());
        } else {
            self.to_value().encode(out, encoding);
        }
    }
}
