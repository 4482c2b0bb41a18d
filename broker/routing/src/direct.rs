use std::collections::HashMap;

use postern_protocol::Message;

use super::{Destinations, Route, Router, distinct};

/// Routes to what is bound with exactly the message's key.
pub struct Direct(HashMap<String, Destinations>);

impl Direct {
    pub fn new(routes: &[Route]) -> Self {
        let mut by_key = HashMap::<&str, Vec<_>>::new();
        for Route { to, binding } in routes {
            by_key.entry(&binding.routing_key).or_default().push(*to);
        }
        Self(
            by_key
                .into_iter()
                .map(|(key, ids)| (key.to_owned(), distinct(ids)))
                .collect(),
        )
    }
}

impl Router for Direct {
    fn route(&self, key: &str, _: &Message) -> Destinations {
        self.0.get(key).cloned().unwrap_or_default()
    }
}
