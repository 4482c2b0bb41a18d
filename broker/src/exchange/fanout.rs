use std::sync::Arc;

use postern_cluster::catalog::Binding;
use postern_protocol::Message;

use super::{Destinations, Router, distinct};

/// Routes to every bound queue.
pub struct Fanout(Destinations);

impl Fanout {
    pub fn new(bindings: &[Arc<Binding>]) -> Self {
        Self(distinct(bindings.iter().map(|binding| binding.queue)))
    }
}

impl Router for Fanout {
    fn route(&self, _: &Message) -> Destinations {
        self.0.clone()
    }
}
