//! What is valid in a definitions file, and yet is more likely a slip of whoever typed it.

use postern_protocol::QueueArguments;
use postern_protocol::lenient::spelled_as;
use postern_protocol::policy::is_without_effect;
use postern_protocol::routing::ARGUMENTS;
use serde_json::Value;

/// Of queues, exchanges and bindings.
const FIELDS: [&str; 15] = [
    super::exact_arguments::FIELD,
    "name",
    "vhost",
    "type",
    "durable",
    "auto_delete",
    "internal",
    "arguments",
    "postern",
    "source",
    "destination",
    "destination_type",
    "routing_key",
    "properties_key",
    "native",
];
const PATTERNS: [&str; 4] = ["configure", "write", "read", "pattern"];
const NAMES: [&str; 2] = ["name", "routing_key"];

/// Each completes "it is imported, but …".
pub fn about(section: &str, entry: &Value) -> Vec<String> {
    let is_topology = ["queues", "exchanges", "bindings"].contains(&section);
    let mut warnings = Vec::new();
    for (field, value) in entry.as_object().into_iter().flatten() {
        if is_topology && spelled_as(&FIELDS, field).is_none() {
            warnings.push(format!("its field {field:?} has no effect"));
        } else if spelled_as(if is_topology { &NAMES } else { &PATTERNS }, field).is_some() {
            warnings.extend(about_spaces(field, value));
        } else if spelled_as(&["arguments", "definition"], field).is_some() {
            let arguments = value.as_object().into_iter().flatten();
            warnings
                .extend(arguments.filter_map(|(key, value)| about_argument(section, key, value)));
        }
    }
    warnings
}

fn about_argument(section: &str, key: &str, value: &Value) -> Option<String> {
    let plain = key.trim().to_ascii_lowercase();
    if section == "policies" && is_without_effect(&plain) {
        return Some(format!(
            "its key {key} has no effect: PostgreSQL keeps the messages and their copies"
        ));
    }
    let meant = match section {
        "queues" => Some(format!("x-{plain}")).filter(|prefixed| QueueArguments::knows(prefixed)),
        "exchanges" | "bindings" => spelled_as(&ARGUMENTS, key)
            .filter(|known| *known != key)
            .map(str::to_owned),
        _ => None,
    };
    match meant {
        Some(meant) => Some(format!(
            "its argument {key:?} is not recognised; did you mean {meant:?}?"
        )),
        None if plain.ends_with("exchange") || plain.ends_with("routing-key") => {
            about_spaces(key, value)
        }
        None => None,
    }
}

fn about_spaces(what: &str, value: &Value) -> Option<String> {
    let text = value.as_str().filter(|text| *text != text.trim())?;
    let what = what.trim();
    Some(format!(
        "the white space in its {what} {text:?} is kept as part of the value; remove it if it is a mistake"
    ))
}
