//! Parts that several requests, and a definitions file, have in common.

use postern_protocol::http::Topic;
use postern_protocol::{MAX_ARGUMENT_BYTES, MAX_NAME_CHARS, RESERVED_PREFIX, Table, clean_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admin::Fault;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
#[schemars(with = "serde_json::Map<String, Value>")]
pub struct Arguments(pub Table);

impl TryFrom<Value> for Arguments {
    type Error = String;

    fn try_from(json: Value) -> Result<Self, String> {
        if json.to_string().len() > MAX_ARGUMENT_BYTES {
            return Err(format!("must take at most {MAX_ARGUMENT_BYTES} bytes"));
        }
        match json.into() {
            postern_protocol::Value::Table(table) => Ok(Self(table)),
            // Erlang writes an empty object so.
            postern_protocol::Value::Array(items) if items.is_empty() => Ok(Self::default()),
            _ => Err("must be a JSON object".into()),
        }
    }
}

impl From<Arguments> for Value {
    fn from(Arguments(table): Arguments) -> Self {
        postern_protocol::Value::Table(table).to_json()
    }
}

pub fn in_json(table: &Table) -> Value {
    Arguments(table.clone()).into()
}

pub fn new_name(name: &str) -> Result<String, Fault> {
    clean_name(name, MAX_NAME_CHARS)
        .map(str::to_owned)
        .map_err(|error| Fault::Invalid(format!("the name {error}")))
}

/// Of a queue or an exchange. It is not trimmed, since AMQP clients will ask for it as it is.
pub fn check_object_name(name: &str) -> Result<(), Fault> {
    // The longest topic has a dead-letter topic too.
    let source = Topic::source_of_dead_letters(name).filter(|_| name.len() > MAX_NAME_CHARS);
    new_name(source.unwrap_or(name))?;
    if name.starts_with(RESERVED_PREFIX) {
        Err(Fault::Unsupported(format!(
            "names that start with {RESERVED_PREFIX:?} are the broker's own"
        )))
    } else {
        Ok(())
    }
}

pub fn yes() -> bool {
    true
}
