//! Reads JSON and query strings as people write them: in UTF-8 or UTF-16, with keys and choices in any letter
//! case, and with numbers and booleans in quotes. An error names the field, and never quotes its value.

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::Value;

use crate::Timestamp;
use crate::encoding::outside_strings;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

/// In memory a value can take a hundred times the bytes of its text.
pub const MAX_VALUES: usize = 1 << 16;

/// An upper bound on the number of values, which is at most twice too high.
pub fn count_values(json: &[u8]) -> usize {
    let starts = outside_strings(json).filter(|byte| b"[{,".contains(byte));
    starts.count() + 1
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    from_large_json(bytes, MAX_VALUES)
}

pub fn from_large_json<T: DeserializeOwned>(
    bytes: &[u8],
    max_values: usize,
) -> Result<T, Unreadable> {
    let refuse = |problem| Err(Unreadable(format!("the body {problem}")));
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let name = encoding.name();
        return refuse(format!("is not valid {name}; save it as UTF-8"));
    }
    if count_values(text.as_bytes()) > max_values {
        return refuse(format!("must hold at most {max_values} values"));
    }
    match serde_json::from_str(&text) {
        Ok(value) => from_value(value),
        Err(error) => refuse(format!("cannot be read as JSON: {error}{}", hint(&text))),
    }
}

/// Names what editors and other formats put into JSON.
fn hint(text: &str) -> &'static str {
    let stray = outside_strings(text.as_bytes()).find_map(|byte| match byte {
        0 => Some("; UTF-16 needs a byte order mark"),
        b'/' | b'#' => Some("; JSON has no comments"),
        b'\'' | 0x80.. => Some("; JSON takes only straight double quotes, and plain spaces"),
        _ => None,
    });
    stray.unwrap_or_default()
}

/// A parameter with an empty value counts as absent, and one without `=` is true.
pub fn from_query<T: DeserializeOwned>(query: &str) -> Result<T, Unreadable> {
    let mut fields = serde_json::Map::new();
    for pair in query.split('&') {
        let Some((name, value)) = form_urlencoded::parse(pair.as_bytes()).next() else {
            continue;
        };
        let value = if pair.contains('=') {
            value.into()
        } else {
            Value::Bool(true)
        };
        if value != "" && fields.insert(name.to_string(), value).is_some() {
            return Err(Unreadable(format!("{name} is given twice")));
        }
    }
    from_value(fields.into())
}

pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, Unreadable> {
    serde_path_to_error::deserialize(Lenient(value)).map_err(|error| {
        let path = error.path().to_string();
        let rule = error.into_inner().to_string();
        Unreadable(match (path.as_str(), rule.starts_with("must")) {
            (".", true) => format!("the body {rule}"),
            (".", false) => rule,
            (_, true) => format!("{path} {rule}"),
            (_, false) => format!("{path}: {rule}"),
        })
    })
}

/// For a field of a request, which may be absent.
pub fn time(name: &str, text: Option<&str>) -> Result<Option<Timestamp>, Unreadable> {
    let unreadable = || {
        Unreadable(format!(
            "{name} must be a time such as 2026-01-31T12:00:00Z"
        ))
    };
    text.map(|text| Timestamp::parse(text).ok_or_else(unreadable))
        .transpose()
}

pub fn spelled_as(names: &[&'static str], spelling: &str) -> Option<&'static str> {
    let plain = |name: &str| name.trim().to_ascii_lowercase().replace('-', "_");
    let mut names = names.iter().copied();
    names.find(|name| *name == spelling || plain(name) == plain(spelling))
}

struct Lenient(Value);

impl Lenient {
    fn unquoted(self) -> crate::Value {
        crate::Value::from(self.0).unquoted()
    }

    fn whole_number<T: TryFrom<i128>>(self) -> Option<T> {
        self.unquoted().as_whole_number()?.try_into().ok()
    }
}

impl IntoDeserializer<'_> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $rule:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.whole_number().ok_or_else(|| Error::custom(concat!("must be a whole number", $rule)))?)
        }
    )*};
}

macro_rules! of_one_type {
    ($($method:ident $is_right:ident $rule:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            if self.0.$is_right() { self.deserialize_any(visitor) } else { Err(Error::custom($rule)) }
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Self)))
            }
            Value::Object(fields) => visitor.visit_map(MapDeserializer::new(
                fields.into_iter().map(|(key, value)| (key, Self(value))),
            )),
            scalar => scalar.deserialize_any(visitor).map_err(Error::custom),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let flag = self.unquoted().as_bool();
        visitor.visit_bool(flag.ok_or_else(|| Error::custom("must be true or false"))?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// A field that is null counts as absent.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let fields = match self.0 {
            Value::Object(fields) => fields,
            // Erlang writes an empty object as an empty array.
            Value::Array(items) if items.is_empty() => Default::default(),
            _ => return Err(Error::custom("must be a JSON object")),
        };
        let respell = |(key, value): (String, _)| {
            let key = spelled_as(names, &key).map_or(key, str::to_owned);
            (key, Self(value))
        };
        let present = fields.into_iter().filter(|(_, value)| !value.is_null());
        visitor.visit_map(MapDeserializer::new(present.map(respell)))
    }

    /// Only for enums without data.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name = self.0.as_str().and_then(|text| spelled_as(names, text));
        let name =
            name.ok_or_else(|| Error::custom(format_args!("must be one of {}", names.join(", "))))?;
        visitor.visit_enum(name.into_deserializer())
    }

    whole_numbers! {
        deserialize_u8 visit_u8 " from 0 to 255",
        deserialize_u32 visit_u32 " from 0 to 4294967295",
        deserialize_u64 visit_u64 " from 0",
        deserialize_i64 visit_i64 "",
    }

    of_one_type! {
        deserialize_str is_string "must be a string",
        deserialize_string is_string "must be a string",
        deserialize_seq is_array "must be an array",
        deserialize_map is_object "must be a JSON object",
    }

    forward_to_deserialize_any! {
        i8 i16 i32 u16 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Mode {
        DropOldest,
    }

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Sample {
        user_name: String,
        count: Option<u32>,
        #[serde(default)]
        durable: bool,
        #[serde(default)]
        modes: Vec<Mode>,
    }

    #[test]
    fn other_spellings_read_like_clean_ones() {
        let clean = Sample {
            user_name: "é".into(),
            count: Some(7),
            durable: true,
            modes: vec![Mode::DropOldest],
        };
        let typed = "\u{feff}\r\n{\"User-Name\":\"é\", \"COUNT\":\" 7\", \"durable\":\"True\", \"modes\":[\"Drop_Oldest \"]}";
        let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(from_json(typed.as_bytes()).as_ref(), Ok(&clean));
        assert_eq!(from_json(&utf16).as_ref(), Ok(&clean));
        let query = "user_name=%C3%A9&count=7&durable&x=";
        let modes = vec![];
        assert_eq!(from_query(query), Ok(Sample { modes, ..clean }));
    }

    #[test]
    fn values_are_counted_before_they_are_built() {
        assert_eq!(count_values(br#"{"a,\"[":[1,2],"\\":{"b":3}}"#), 6);
        let many = format!("[{}0]", "0,".repeat(MAX_VALUES));
        let Unreadable(error) = from_json::<Value>(many.as_bytes()).unwrap_err();
        assert!(error.contains("at most 65536 values"));
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        for (json, message) in [
            (r#"["secret"]"#, "the body must be a JSON object"),
            ("{}", "missing field `user_name`"),
            (r#"{"user_name":1234}"#, "user_name must be a string"),
            (
                r#"{"user_name":"","count":"secret"}"#,
                "count must be a whole number from 0 to 4294967295",
            ),
            (
                r#"{"user_name":"","modes":["secret"]}"#,
                "modes[0] must be one of drop-oldest",
            ),
            (
                r#"{"user_name":"","USER_NAME":""}"#,
                "duplicate field `user_name`",
            ),
        ] {
            let read = from_json::<Sample>(json.as_bytes());
            assert_eq!(read, Err(Unreadable(message.into())));
        }
    }
}
