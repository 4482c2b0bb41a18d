//! Finds the queues that a dead letter reaches.

use std::sync::Arc;

use postern_catalog::PlacedQueue;
use postern_cluster::Cluster;
use postern_protocol::Message;
use postern_protocol::death::{Death, Reason, Target, cycle_queues};
use postern_routing::Destinations;

use crate::engine::Exchanges;

/// The messages that it is given have been stamped with their death.
pub struct DeadLetterRouter<'a> {
    pub cluster: &'a Cluster,
    pub exchanges: &'a Exchanges,
}

impl DeadLetterRouter<'_> {
    pub async fn route(&self, death: &Death, messages: &[Message]) -> Vec<Destinations> {
        let for_all = |queues: Destinations| vec![queues; messages.len()];
        match &death.target {
            Target::Queue(name) => {
                let catalog = self.cluster.catalog();
                let placed = catalog.queue_named(&death.vhost, name);
                for_all(placed.iter().map(|placed| placed.queue.id).collect())
            }
            Target::Topic(name) => {
                let catalog = self.cluster.catalog();
                let topic = catalog.queue_named(&death.vhost, name);
                let groups = catalog.groups_of(&death.vhost, name).into_iter();
                let all = groups.chain(topic.map(|placed| &*placed.queue));
                for_all(all.map(|queue| queue.id).collect())
            }
            Target::Exchange { name, .. } => {
                let routing = self.exchanges.route(&death.vhost, name, messages.iter());
                routing.await.unwrap_or_else(|| for_all(Arc::default()))
            }
        }
    }

    pub fn without_cycles(
        &self,
        death: &Death,
        message: &Message,
        routed: &Destinations,
    ) -> Destinations {
        if death.reason == Reason::Rejected || death.is_native() {
            return routed.clone();
        }
        let closed = cycle_queues(message);
        let catalog = self.cluster.catalog();
        let is_closed = |placed: &PlacedQueue| closed.contains(&placed.queue.name);
        let is_open = |id: &_| !catalog.queue(*id).is_some_and(is_closed);
        routed.iter().copied().filter(is_open).collect()
    }
}
