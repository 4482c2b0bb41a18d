//! The actor that routes batches for one exchange.

use std::cell::LazyCell;

use actix::{Actor, Context, Handler};
use postern_cluster::Cluster;
use postern_protocol::Message;
use postern_routing::{Destinations, Network};

#[derive(Clone)]
pub struct Name {
    pub vhost: String,
    pub exchange: String,
}

pub struct ExchangeActor {
    cluster: Cluster,
    name: Name,
    network: Network,
}

impl ExchangeActor {
    pub fn new(cluster: Cluster, name: Name) -> Self {
        Self {
            cluster,
            name,
            network: Network::default(),
        }
    }
}

impl Actor for ExchangeActor {
    type Context = Context<Self>;
}

#[derive(actix::Message)]
#[rtype(result = "Option<Vec<Destinations>>")]
pub struct Route(pub Vec<Message>);

impl Handler<Route> for ExchangeActor {
    type Result = Option<Vec<Destinations>>;

    fn handle(&mut self, Route(messages): Route, _: &mut Context<Self>) -> Self::Result {
        // actix drains the mailbox of an actor that is unwinding, where a second panic would end the process.
        if std::thread::panicking() {
            return None;
        }
        let Name { vhost, exchange } = &self.name;
        let catalog = || self.cluster.catalog();
        self.network.refresh(catalog, vhost, exchange);
        self.network.route(exchange, &messages)
    }
}

/// For each of these messages, all the queues that one with its routing key could reach. `None` stands for any key.
#[derive(actix::Message)]
#[rtype(result = "Vec<Destinations>")]
pub struct Reach(pub Vec<Option<Message>>);

impl Handler<Reach> for ExchangeActor {
    type Result = Vec<Destinations>;

    fn handle(&mut self, Reach(samples): Reach, _: &mut Context<Self>) -> Self::Result {
        if std::thread::panicking() {
            return Vec::new();
        }
        let Name { vhost, exchange } = &self.name;
        self.network
            .refresh(|| self.cluster.catalog(), vhost, exchange);
        let all = LazyCell::new(|| {
            self.network
                .reachable_queues(&self.cluster.catalog(), vhost)
        });
        let goes_by_key = self.network.goes_by_key();
        let reach = |sample: Option<Message>| {
            let routed = sample
                .filter(|_| goes_by_key)
                .and_then(|sample| self.network.route(exchange, &[sample])?.pop());
            routed.unwrap_or_else(|| all.clone())
        };
        samples.into_iter().map(reach).collect()
    }
}
