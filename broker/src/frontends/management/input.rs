//! Parts that several requests, and a definitions file, have in common.

use postern_protocol::http::Topic;
use postern_protocol::{MAX_ARGUMENT_BYTES, MAX_NAME_CHARS, RESERVED_PREFIX, Table, clean_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admin::Fault;

const MAX_TAGS: usize = 64;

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
        match as_object(json).into() {
            postern_protocol::Value::Table(table) => Ok(Self(table)),
            _ => Err("must be a JSON object".into()),
        }
    }
}

impl From<Arguments> for Value {
    fn from(Arguments(table): Arguments) -> Self {
        postern_protocol::Value::Table(table).to_json()
    }
}

/// Erlang writes an object as a list of pairs in some places, and an empty one as `[]`.
pub fn as_object(json: Value) -> Value {
    let pair = |item: &Value| match item.as_array()?.as_slice() {
        [Value::String(name), value] => Some((name.clone(), value.clone())),
        _ => None,
    };
    let pairs = json
        .as_array()
        .and_then(|items| items.iter().map(pair).collect());
    pairs.map_or(json, Value::Object)
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "must be a list of strings, or one string with commas"
)]
pub enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl Tags {
    pub fn clean(self) -> Result<Vec<String>, Fault> {
        let joined = match self {
            Self::List(tags) => tags.join(","),
            Self::Joined(tags) => tags,
        };
        let tags = joined.split(',').filter(|tag| !tag.trim().is_empty());
        let tags = tags.map(|tag| clean_name(tag, MAX_NAME_CHARS).map(str::to_owned));
        match tags.collect::<Result<Vec<_>, _>>() {
            Ok(tags) if tags.len() <= MAX_TAGS => Ok(tags),
            Ok(_) => Err(Fault::Invalid(format!(
                "there may be at most {MAX_TAGS} tags"
            ))),
            Err(error) => Err(Fault::Invalid(format!("a tag {error}"))),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DryRun {
    /// Only say what would happen.
    pub dry_run: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WithRights {
    /// Also say what the caller may do.
    pub rights: bool,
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
