//! Routes to what is bound with exactly the message's key.

use std::collections::HashMap;

use postern_protocol::Message;

use crate::router::{Bound, Destinations, Route, Router};

#[derive(Default)]
pub struct Direct(HashMap<String, Bound>);

impl Router for Direct {
    fn add(&mut self, Route { to, binding, .. }: &Route) {
        self.0
            .entry(binding.routing_key.clone())
            .or_default()
            .add(*to);
    }

    fn remove(&mut self, Route { to, binding, .. }: &Route) {
        if let Some(bound) = self.0.get_mut(&binding.routing_key) {
            bound.remove(*to);
            if bound.is_empty() {
                self.0.remove(&binding.routing_key);
            }
        }
    }

    fn route(&self, key: &str, _: &Message) -> Destinations {
        self.0
            .get(key)
            .map(Bound::destinations)
            .cloned()
            .unwrap_or_default()
    }
}
