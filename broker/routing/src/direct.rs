//! Routes to what is bound with exactly the message's key.

use std::collections::HashMap;

use postern_protocol::Message;

use crate::router::{Destinations, Route, Router, distinct};

pub struct Direct(HashMap<String, Destinations>);

impl Direct {
    pub fn new(routes: &[Route]) -> Self {
        let mut by_key = HashMap::<&str, Vec<_>>::new();
        for Route { to, binding } in routes {
            by_key.entry(&binding.routing_key).or_default().push(*to);
        }
        let compile = |(key, ids): (&str, _)| (key.to_owned(), distinct(ids));
        Self(by_key.into_iter().map(compile).collect())
    }
}

impl Router for Direct {
    fn route(&self, key: &str, _: &Message) -> Destinations {
        self.0.get(key).cloned().unwrap_or_default()
    }
}
