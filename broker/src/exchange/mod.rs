//! Exchanges: an actor each, which routes batches by a table compiled from the catalog's bindings.

mod actor;
mod default;
mod direct;
mod fanout;
mod headers;
mod network;
mod topic;

use std::sync::Arc;

use postern_cluster::Id;
use postern_cluster::catalog::Binding;
use postern_protocol::{ExchangeKind, Message};

pub use actor::Exchanges;
pub use headers::has_known_mode;

/// The queues that get a copy, each once. From a [`Router`], the exchanges too.
pub type Destinations = Arc<[Id]>;

/// A binding, and the id of the queue or exchange that it leads to.
#[derive(Clone)]
struct Route {
    to: Id,
    binding: Arc<Binding>,
}

trait Router {
    fn route(&self, key: &str, message: &Message) -> Destinations;

    fn uses_keys(&self) -> bool {
        true
    }
}

fn compile(kind: ExchangeKind, routes: &[Route]) -> Box<dyn Router> {
    match kind {
        ExchangeKind::Direct => Box::new(direct::Direct::new(routes)),
        ExchangeKind::Fanout => Box::new(fanout::Fanout::new(routes)),
        ExchangeKind::Topic => Box::new(topic::Topic::new(routes)),
        ExchangeKind::Headers => Box::new(headers::Headers::new(routes)),
    }
}

fn distinct(queues: impl IntoIterator<Item = Id>) -> Destinations {
    let mut queues: Vec<_> = queues.into_iter().collect();
    queues.sort_unstable();
    queues.dedup();
    queues.into()
}
