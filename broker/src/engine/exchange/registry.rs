//! The exchange actors on this node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use parking_lot::Mutex;
use postern_catalog::Id;
use postern_cluster::Cluster;
use postern_protocol::{Draft, Message, MessageId, Timestamp};
use postern_routing::{Destinations, route_by_queue_name};
use tokio::time::sleep;

use super::actor::{ExchangeActor, Name, Reach, Route};
use crate::engine::Arbiters;

const PRUNE_PAUSE: Duration = Duration::from_secs(1);

/// Every node routes for itself, with an actor per exchange that its clients have used.
pub struct Exchanges {
    cluster: Cluster,
    arbiters: Arc<Arbiters>,
    actors: Mutex<BTreeMap<Id, (Name, Addr<ExchangeActor>)>>,
}

impl Exchanges {
    pub fn new(cluster: Cluster, arbiters: Arc<Arbiters>) -> Self {
        Self {
            cluster,
            arbiters,
            actors: Mutex::default(),
        }
    }

    /// One list of destinations per message, or `None` if there is no such exchange.
    pub async fn route(
        &self,
        vhost: &str,
        exchange: &str,
        messages: impl Iterator<Item = &Message>,
    ) -> Option<Vec<Destinations>> {
        if exchange.is_empty() {
            let catalog = self.cluster.catalog();
            return Some(route_by_queue_name(&catalog, vhost, messages));
        }
        let actor = self.actor(vhost, exchange)?;
        actor.send(Route(messages.cloned().collect())).await.ok()?
    }

    /// For each routing key, all the queues that a message with it could reach. `None` stands for any key, except on
    /// the default exchange. Returns `None` if that is not known.
    pub async fn reach(
        &self,
        vhost: &str,
        exchange: &str,
        keys: Vec<Option<String>>,
    ) -> Option<Vec<Destinations>> {
        let sample = |routing_key: &str| {
            Message::new(
                MessageId::from_random(0),
                Timestamp(0),
                Draft {
                    routing_key,
                    ..Draft::default()
                },
            )
        };
        let samples = Vec::from_iter(keys.iter().map(|key| key.as_deref().map(sample)));
        let reach = if exchange.is_empty() {
            self.route(vhost, exchange, samples.iter().flatten())
                .await?
        } else if let Some(actor) = self.actor(vhost, exchange) {
            actor.send(Reach(samples)).await.ok()?
        } else {
            vec![Destinations::default(); keys.len()]
        };
        (reach.len() == keys.len()).then_some(reach)
    }

    /// Started now if need be.
    fn actor(&self, vhost: &str, exchange: &str) -> Option<Addr<ExchangeActor>> {
        let catalog = self.cluster.catalog();
        let id = catalog.exchange(vhost, exchange)?.exchange.id;
        drop(catalog);
        if let Some((_, actor)) = self.actors.lock().get(&id)
            && actor.connected()
        {
            return Some(actor.clone());
        }
        let name = Name {
            vhost: vhost.to_owned(),
            exchange: exchange.to_owned(),
        };
        let cluster = self.cluster.clone();
        let own_name = name.clone();
        let actor = self
            .arbiters
            .start(|| ExchangeActor::new(cluster, own_name));
        self.actors.lock().insert(id, (name, actor.clone()));
        Some(actor)
    }

    /// Lets the actors of deleted exchanges stop.
    pub async fn prune(&self) {
        let mut changes = self.cluster.changes();
        while changes.changed().await.is_ok() {
            sleep(PRUNE_PAUSE).await;
            let catalog = self.cluster.catalog();
            self.actors.lock().retain(|id, (name, _)| {
                let bound = catalog.exchange(&name.vhost, &name.exchange);
                bound.is_some_and(|bound| bound.exchange.id == *id)
            });
        }
    }
}
