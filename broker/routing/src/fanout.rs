//! Routes to everything that is bound.

use postern_protocol::Message;

use crate::router::{Bound, Destinations, Route, Router};

#[derive(Default)]
pub struct Fanout(Bound);

impl Router for Fanout {
    fn add(&mut self, route: &Route) {
        self.0.add(route.to);
    }

    fn remove(&mut self, route: &Route) {
        self.0.remove(route.to);
    }

    fn route(&self, _: &str, _: &Message) -> Destinations {
        self.0.destinations().clone()
    }

    fn uses_keys(&self) -> bool {
        false
    }
}
