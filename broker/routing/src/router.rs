//! What every type of exchange has in common: bindings in, and destinations out.

use std::sync::Arc;

use postern_catalog::{Binding, Id};
use postern_protocol::Message;

/// The queues that get a copy, each once. From a router, the exchanges too.
pub type Destinations = Arc<[Id]>;

/// A binding, and the id of the queue or exchange that it leads to.
#[derive(Clone)]
pub struct Route {
    pub to: Id,
    pub binding: Arc<Binding>,
}

pub trait Router {
    fn route(&self, key: &str, message: &Message) -> Destinations;

    fn uses_keys(&self) -> bool {
        true
    }
}

pub fn distinct(queues: impl IntoIterator<Item = Id>) -> Destinations {
    let mut queues: Vec<_> = queues.into_iter().collect();
    queues.sort_unstable();
    queues.dedup();
    queues.into()
}
