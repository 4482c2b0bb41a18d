//! The decoded value of a header or an argument, the same in every protocol.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::encoding::{Binary, Encode, Encoding, Text, write_object};

/// Headers or arguments, decoded.
pub type Table = BTreeMap<String, Value>;

pub fn table<const N: usize>(fields: [(&str, Value); N]) -> Table {
    Table::from(fields.map(|(key, value)| (key.to_owned(), value)))
}

/// A header or argument value, whichever encoding it arrived in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// Only for numbers above `i64::MAX`.
    UInt(u64),
    Float(f64),
    Text(String),
    Bytes(bytes::Bytes),
    Array(Vec<Value>),
    Table(Table),
    /// Seconds since 1970.
    Timestamp(u64),
}

impl Value {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    /// The value of a whole number, however it was written.
    pub fn as_whole_number(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::UInt(number) => Some(number.into()),
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 1e30 => {
                Some(number as i128)
            }
            _ => None,
        }
    }

    /// What a string or a whole number is hashed as, so that every protocol gives the same key.
    pub fn as_key(&self) -> Option<Vec<u8>> {
        match self {
            Self::Text(text) => Some(text.clone().into()),
            Self::Bytes(bytes) => Some(bytes.to_vec()),
            // Two different keys may have been rounded to it.
            Self::Float(number) if number.abs() >= 2_f64.powi(53) => None,
            _ => Some(self.as_whole_number()?.to_string().into()),
        }
    }

    /// Many clients can only send a header as a string, or a number as a float.
    pub fn unquoted(&self) -> Self {
        let parsed = self.as_text().and_then(|text| {
            serde_json::from_str::<serde_json::Value>(&text.to_ascii_lowercase()).ok()
        });
        let value = parsed.map_or_else(|| self.clone(), Self::from);
        let integer = value.as_whole_number().and_then(|n| n.try_into().ok());
        integer.map_or(value, Self::Int)
    }

    /// A string as it is, and anything else as JSON.
    pub fn to_plain_text(&self) -> String {
        match self.to_json() {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        let mut json = Vec::new();
        self.encode(&mut json, Encoding::Json);
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub fn contains_nul(&self) -> bool {
        match self {
            Self::Text(text) => text.contains('\0'),
            Self::Array(items) => items.iter().any(Self::contains_nul),
            Self::Table(table) => table
                .iter()
                .any(|(key, value)| key.contains('\0') || value.contains_nul()),
            _ => false,
        }
    }
}

/// Deep equality without coercion. Numbers are one type, so `1` equals `1.0` but not `"1"`.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Float(left), Self::Float(right)) => left == right,
            (Self::Timestamp(left), Self::Timestamp(right)) => left == right,
            (Self::Text(left), Self::Text(right)) => left == right,
            (Self::Bytes(left), Self::Bytes(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => left == right,
            (Self::Table(left), Self::Table(right)) => left == right,
            _ => self
                .as_whole_number()
                .is_some_and(|number| Some(number) == other.as_whole_number()),
        }
    }
}

impl Encode for Table {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        write_object(out, encoding, |object| {
            for (key, value) in self {
                object.field(key, value);
            }
        });
    }
}

impl Encode for Value {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        match self {
            Self::Null => ().encode(out, encoding),
            Self::Bool(flag) => flag.encode(out, encoding),
            Self::Int(number) => number.encode(out, encoding),
            Self::UInt(number) => number.encode(out, encoding),
            Self::Float(number) => number.encode(out, encoding),
            Self::Timestamp(seconds) => {
                Text(Timestamp::from_seconds(*seconds)).encode(out, encoding)
            }
            Self::Text(text) => text.encode(out, encoding),
            Self::Bytes(bytes) => Binary(bytes).encode(out, encoding),
            Self::Array(items) => items.encode(out, encoding),
            Self::Table(table) => table.encode(out, encoding),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::UInt(number), Self::Int)
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => (number.as_i64().map(Self::Int))
                .or(number.as_u64().map(Self::UInt))
                .or(number.as_f64().map(Self::Float))
                .unwrap_or(Self::Null),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Json::Object(fields) => {
                Self::Table(fields.into_iter().map(|(k, v)| (k, v.into())).collect())
            }
        }
    }
}
