use std::sync::Arc;

use postern_cluster::catalog::Binding;
use postern_protocol::{Message, Table, Value};

use super::{Destinations, Router, distinct};

const MODE: &str = "x-match";

/// Routes by comparing a binding's arguments with the message's headers.
pub struct Headers(Vec<Arc<Binding>>);

impl Headers {
    pub fn new(bindings: &[Arc<Binding>]) -> Self {
        Self(bindings.to_vec())
    }
}

impl Router for Headers {
    fn route(&self, message: &Message) -> Destinations {
        let headers = message.headers();
        distinct(
            self.0
                .iter()
                .filter(|binding| matches(&binding.arguments, &headers))
                .map(|binding| binding.queue),
        )
    }
}

/// A binding with no criteria matches everything, in either mode.
fn matches(arguments: &Table, headers: &Table) -> bool {
    let mut criteria = arguments.iter().filter(|(key, _)| *key != MODE).peekable();
    let is_met = |(key, wanted)| headers.get(key) == Some(wanted);
    if arguments.get(MODE).and_then(Value::as_text) == Some("any") {
        criteria.peek().is_none() || criteria.any(is_met)
    } else {
        criteria.all(is_met)
    }
}
