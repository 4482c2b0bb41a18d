//! Routes to everything that is bound.

use postern_protocol::Message;

use crate::router::{Destinations, Route, Router, distinct};

pub struct Fanout(Destinations);

impl Fanout {
    pub fn new(routes: &[Route]) -> Self {
        Self(distinct(routes.iter().map(|route| route.to)))
    }
}

impl Router for Fanout {
    fn route(&self, _: &str, _: &Message) -> Destinations {
        self.0.clone()
    }

    fn uses_keys(&self) -> bool {
        false
    }
}
