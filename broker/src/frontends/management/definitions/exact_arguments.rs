//! JSON has no bytes and no timestamps. Arguments that hold any stand in a file a second time, with their types.

use postern_protocol::Table;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::frontends::management::input::{Arguments, in_json};

pub const FIELD: &str = "typed_arguments";

pub fn add_to(mut entry: Value, arguments: &Table) -> Value {
    if Arguments::try_from(in_json(arguments)).is_ok_and(|Arguments(read)| read != *arguments) {
        entry[FIELD] = json!(arguments);
    }
    entry
}

/// If someone has edited the plain ones since, those count.
pub fn restore(arguments: &mut Table, entry: &Value) {
    if let Some(typed) = entry
        .get(FIELD)
        .and_then(|typed| Table::deserialize(typed).ok())
        && in_json(&typed) == in_json(arguments)
    {
        *arguments = typed;
    }
}
