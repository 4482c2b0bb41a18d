//! Exchanges: an actor each, which routes batches by a table compiled from the catalog's bindings.

mod actor;
mod default;
mod direct;
mod fanout;
mod headers;
mod topic;

use std::sync::Arc;

use postern_cluster::QueueId;
use postern_cluster::catalog::Binding;
use postern_protocol::{ExchangeKind, Message};

pub use actor::Exchanges;

/// The queues that get a copy, each once.
pub type Destinations = Arc<[QueueId]>;

trait Router {
    fn route(&self, message: &Message) -> Destinations;
}

fn compile(kind: ExchangeKind, bindings: &[Arc<Binding>]) -> Box<dyn Router> {
    match kind {
        ExchangeKind::Direct => Box::new(direct::Direct::new(bindings)),
        ExchangeKind::Fanout => Box::new(fanout::Fanout::new(bindings)),
        ExchangeKind::Topic => Box::new(topic::Topic::new(bindings)),
        ExchangeKind::Headers => Box::new(headers::Headers::new(bindings)),
    }
}

fn distinct(queues: impl IntoIterator<Item = QueueId>) -> Destinations {
    let mut queues: Vec<_> = queues.into_iter().collect();
    queues.sort_unstable();
    queues.dedup();
    queues.into()
}
