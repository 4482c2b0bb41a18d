use postern_protocol::Message;

use super::{Destinations, Route, Router, distinct};

/// Routes to everything that is bound.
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
