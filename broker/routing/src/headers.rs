//! Routes by comparing a binding's arguments with the message's headers.

use std::collections::BTreeMap;

use postern_catalog::{Binding, Id};
use postern_protocol::routing::MATCH_MODE;
use postern_protocol::{Dialect, Message, Table, Value};

use crate::router::{Destinations, Route, Router, distinct};

#[derive(Default)]
pub struct Headers(BTreeMap<Id, Route>);

impl Router for Headers {
    fn add(&mut self, route: &Route) {
        self.0.insert(route.id, route.clone());
    }

    fn remove(&mut self, route: &Route) {
        self.0.remove(&route.id);
    }

    fn route(&self, _: &str, message: &Message) -> Destinations {
        let headers = message.headers();
        let is_match = |route: &&Route| matches(&route.binding, &headers);
        distinct(self.0.values().filter(is_match).map(|route| route.to))
    }

    fn uses_keys(&self) -> bool {
        false
    }
}

/// An AMQP binding skips `x-` arguments unless its mode says otherwise.
/// A native one compares all as they are, and matches everything if it has no criteria.
fn matches(binding: &Binding, headers: &Table) -> bool {
    let arguments = &binding.arguments;
    let mode = arguments.get(MATCH_MODE).and_then(Value::as_text);
    let mode = mode.unwrap_or("all");
    let is_amqp = binding.dialect == Dialect::Amqp;
    let is_skipped = |key: &str| {
        key == MATCH_MODE || (is_amqp && key.starts_with("x-") && !mode.ends_with("-with-x"))
    };
    let mut criteria = arguments
        .iter()
        .filter(|(key, _)| !is_skipped(key))
        .peekable();
    let is_met = |(key, wanted): (_, &Value)| match headers.get(key) {
        Some(value) if is_amqp => meets(value, wanted),
        found => found == Some(wanted),
    };
    if mode.starts_with("any") {
        (!is_amqp && criteria.peek().is_none()) || criteria.any(is_met)
    } else {
        criteria.all(is_met)
    }
}

/// Compares as RabbitMQ does: no value stands for any value, a float is no integer, and text is its bytes.
fn meets(value: &Value, wanted: &Value) -> bool {
    match (value, wanted) {
        (_, Value::Null) => true,
        (Value::Float(_), Value::Int(_)) | (Value::Int(_), Value::Float(_)) => false,
        (Value::Bytes(bytes), Value::Text(text)) | (Value::Text(text), Value::Bytes(bytes)) => {
            bytes == text.as_bytes()
        }
        _ => value == wanted,
    }
}
