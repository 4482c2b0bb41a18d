use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr, Context, Handler};
use parking_lot::Mutex;
use postern_cluster::{Cluster, Id};
use postern_protocol::Message;
use tokio::time::sleep;

use super::{Destinations, Router, compile, default};
use crate::node::Node;

const PRUNE_PAUSE: Duration = Duration::from_secs(1);

/// Every node routes for itself, with an actor per exchange that its clients have used.
#[derive(Default)]
pub struct Exchanges(Mutex<HashMap<Id, (Name, Addr<ExchangeActor>)>>);

#[derive(Clone)]
struct Name {
    vhost: String,
    exchange: String,
}

impl Exchanges {
    /// One list of destinations per message, or `None` if there is no such exchange.
    pub async fn route(
        &self,
        node: &Node,
        vhost: &str,
        exchange: &str,
        messages: impl Iterator<Item = &Message>,
    ) -> Option<Vec<Destinations>> {
        if exchange.is_empty() {
            return Some(default::route(&node.cluster.catalog(), vhost, messages));
        }
        let id = node.cluster.catalog().exchange(vhost, exchange)?.exchange.id;
        let running = self.0.lock().get(&id).map(|(_, actor)| actor.clone()).filter(Addr::connected);
        let actor = running.unwrap_or_else(|| {
            let name = Name { vhost: vhost.to_owned(), exchange: exchange.to_owned() };
            let (cluster, own_name) = (node.cluster.clone(), name.clone());
            let start = |_: &mut _| ExchangeActor { cluster, name: own_name, compiled: None };
            let actor = ExchangeActor::start_in_arbiter(&node.arbiters.next(), start);
            self.0.lock().insert(id, (name, actor.clone()));
            actor
        });
        actor.send(Route(messages.cloned().collect())).await.ok()?
    }

    /// Lets the actors of deleted exchanges stop.
    pub async fn prune(&self, cluster: &Cluster) {
        let mut changes = cluster.changes();
        while changes.changed().await.is_ok() {
            sleep(PRUNE_PAUSE).await;
            let catalog = cluster.catalog();
            self.0.lock().retain(|id, (name, _)| {
                catalog.exchange(&name.vhost, &name.exchange).is_some_and(|bound| bound.exchange.id == *id)
            });
        }
    }
}

struct ExchangeActor {
    cluster: Cluster,
    name: Name,
    /// With the exchange's id and revision at the time.
    compiled: Option<((Id, u64), Box<dyn Router>)>,
}

impl Actor for ExchangeActor {
    type Context = Context<Self>;
}

#[derive(actix::Message)]
#[rtype(result = "Option<Vec<Destinations>>")]
struct Route(Vec<Message>);

impl Handler<Route> for ExchangeActor {
    type Result = Option<Vec<Destinations>>;

    fn handle(&mut self, Route(messages): Route, _: &mut Context<Self>) -> Self::Result {
        // actix drains the mailbox of an actor that is unwinding, where a second panic would end the process.
        if std::thread::panicking() {
            return None;
        }
        let router = self.router()?;
        Some(messages.iter().map(|message| router.route(message)).collect())
    }
}

impl ExchangeActor {
    /// Looks at the catalog for every batch, so a binding counts from the moment it is applied.
    fn router(&mut self) -> Option<&dyn Router> {
        let catalog = self.cluster.catalog();
        let bound = catalog.exchange(&self.name.vhost, &self.name.exchange)?;
        let (version, kind) = ((bound.exchange.id, bound.revision), bound.exchange.kind);
        if self.compiled.as_ref().is_none_or(|(compiled, _)| *compiled != version) {
            let bindings: Vec<Arc<_>> =
                bound.bindings.values().flat_map(|each| each.values().cloned()).collect();
            drop(catalog);
            self.compiled = Some((version, compile(kind, &bindings)));
        }
        self.compiled.as_ref().map(|(_, router)| &**router)
    }
}
