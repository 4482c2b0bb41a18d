//! The connections that are open on this node.

use std::collections::HashMap;
use std::sync::Arc;

use actix::Recipient;
use parking_lot::Mutex;
use postern_cluster::ConnectionId;
use prometheus::IntGauge;
use tokio::sync::watch;

use crate::node::Node;

#[derive(actix::Message)]
#[rtype(result = "()")]
pub struct Close(pub &'static str);

#[derive(Default)]
pub struct Connections {
    actors: Mutex<HashMap<u64, Recipient<Close>>>,
    departures: watch::Sender<()>,
}

/// Keeps a connection listed for as long as its actor lives.
pub struct Registration {
    pub id: ConnectionId,
    node: Arc<Node>,
    gauge: IntGauge,
}

impl Registration {
    pub fn new(node: Arc<Node>, actor: Recipient<Close>, gauge: IntGauge) -> Self {
        let id = ConnectionId { node: node.cluster.node(), number: node.unique_number() };
        node.connections.actors.lock().insert(id.number, actor);
        gauge.inc();
        Self { id, node, gauge }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.gauge.dec();
        self.node.connections.actors.lock().remove(&self.id.number);
        self.node.connections.departures.send_replace(());
    }
}

impl Connections {
    pub fn count(&self) -> usize {
        self.actors.lock().len()
    }

    pub fn contains(&self, number: u64) -> bool {
        self.actors.lock().contains_key(&number)
    }

    /// Changes whenever a connection has ended.
    pub fn departures(&self) -> watch::Receiver<()> {
        self.departures.subscribe()
    }

    pub fn close_all(&self, reason: &'static str) {
        self.actors.lock().values().for_each(|actor| actor.do_send(Close(reason)));
    }

    pub async fn all_closed(&self) {
        _ = self.departures().wait_for(|()| self.count() == 0).await;
    }
}
