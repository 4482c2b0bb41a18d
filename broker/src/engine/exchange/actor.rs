//! The actor that routes batches for one exchange.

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
