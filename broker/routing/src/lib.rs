//! Decides which queues get a message. Each exchange's bindings are compiled into a router for its type.

mod consistent_hash;
mod default;
mod direct;
mod fanout;
mod headers;
mod network;

mod topic;

use std::sync::Arc;

use postern_catalog::Binding;
use postern_catalog::Id;
use postern_protocol::Message;
use postern_protocol::routing::Routing;

pub use default::route as route_by_queue_name;
pub use network::Network;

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

fn compile(routing: Routing, routes: &[Route]) -> Box<dyn Router> {
    match routing {
        Routing::Direct => Box::new(direct::Direct::new(routes)),
        Routing::Fanout => Box::new(fanout::Fanout::new(routes)),
        Routing::Topic => Box::new(topic::Topic::new(routes)),
        Routing::Headers => Box::new(headers::Headers::new(routes)),
        Routing::ConsistentHash(hashed) => {
            Box::new(consistent_hash::ConsistentHash::new(hashed, routes))
        }
    }
}

fn distinct(queues: impl IntoIterator<Item = Id>) -> Destinations {
    let mut queues: Vec<_> = queues.into_iter().collect();
    queues.sort_unstable();
    queues.dedup();
    queues.into()
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
