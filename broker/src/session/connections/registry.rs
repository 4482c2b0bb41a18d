//! The connections that are open on this node.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use actix::Recipient;
use parking_lot::Mutex;
use postern_catalog::{ConnectionId, Id, NodeId};
use postern_cluster::Cluster;
use prometheus::IntGauge;
use tokio::sync::{oneshot, watch};

use super::ConnectionReport;
use crate::engine::{SoughtMessages, UniqueNumbers};

const MAX_DEPARTED: usize = 16_384;

#[derive(actix::Message)]
#[rtype(result = "()")]
pub enum ToConnection {
    Close(Cow<'static, str>),
    /// Not answered before the client has logged in.
    Report(
        Option<Arc<SoughtMessages>>,
        oneshot::Sender<ConnectionReport>,
    ),
}

struct Entry {
    actor: Recipient<ToConnection>,
    /// The vhost and the user whose deletion ends it.
    needs: Vec<Id>,
}

impl Entry {
    fn close(&self, reason: impl Into<Cow<'static, str>>) {
        self.actor.do_send(ToConnection::Close(reason.into()));
    }
}

pub struct Connections {
    node: NodeId,
    numbers: Arc<UniqueNumbers>,
    actors: Mutex<BTreeMap<u64, Entry>>,
    departures: watch::Sender<()>,
    /// The numbers of those that have ended since the last look, or `None` if they are too many.
    departed: Mutex<Option<Vec<u64>>>,
}

/// Keeps a connection listed for as long as its actor lives.
pub struct Registration {
    pub id: ConnectionId,
    connections: Arc<Connections>,
    gauge: IntGauge,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.gauge.dec();
        self.connections.actors.lock().remove(&self.id.number);
        let mut departed = self.connections.departed.lock();
        departed.take_if(|numbers| {
            numbers.push(self.id.number);
            numbers.len() > MAX_DEPARTED
        });
        drop(departed);
        self.connections.departures.send_replace(());
    }
}

impl Connections {
    pub fn new(node: NodeId, numbers: Arc<UniqueNumbers>) -> Self {
        Self {
            node,
            numbers,
            actors: Mutex::default(),
            departures: watch::Sender::default(),
            departed: Mutex::default(),
        }
    }

    pub fn register(
        self: &Arc<Self>,
        actor: Recipient<ToConnection>,
        gauge: IntGauge,
    ) -> Registration {
        let id = ConnectionId {
            node: self.node,
            number: self.numbers.next(),
        };
        self.actors.lock().insert(
            id.number,
            Entry {
                actor,
                needs: Vec::new(),
            },
        );
        gauge.inc();
        Registration {
            id,
            connections: self.clone(),
            gauge,
        }
    }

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

    /// Those that have ended since the last call. `None` if that is not known.
    pub fn take_departed(&self) -> Option<Vec<ConnectionId>> {
        let numbers = self.departed.lock().replace(Vec::new())?;
        let node = self.node;
        Some(
            numbers
                .into_iter()
                .map(|number| ConnectionId { node, number })
                .collect(),
        )
    }

    pub fn close_all(&self, reason: &'static str) {
        for entry in self.actors.lock().values() {
            entry.close(reason);
        }
    }

    pub fn close(&self, number: u64, reason: String) {
        if let Some(entry) = self.actors.lock().get(&number) {
            entry.close(reason);
        }
    }

    pub async fn reports(&self, sought: Option<Arc<SoughtMessages>>) -> Vec<ConnectionReport> {
        let ask = |entry: &Entry| {
            let (sender, receiver) = oneshot::channel();
            entry
                .actor
                .do_send(ToConnection::Report(sought.clone(), sender));
            receiver
        };
        let asked: Vec<_> = self.actors.lock().values().map(ask).collect();
        let mut reports = Vec::new();
        for receiver in asked {
            reports.extend(receiver.await);
        }
        reports
    }

    pub fn depend_on(&self, number: u64, needs: Vec<Id>) {
        self.actors
            .lock()
            .entry(number)
            .and_modify(|entry| entry.needs = needs);
    }

    /// Looks at the connections only when the vhosts or the users have changed.
    pub async fn close_expelled(&self, cluster: &Cluster) {
        let mut changes = cluster.changes();
        let mut known = BTreeSet::new();
        loop {
            let (present, newest) = {
                let catalog = cluster.catalog();
                let users = catalog.users().values().map(|user| user.id);
                let vhosts = catalog.vhosts().values().map(|vhost| vhost.id);
                (users.chain(vhosts).collect(), catalog.next_id())
            };
            if known != present {
                known = present;
                let is_deleted = |id: &Id| *id < newest && !known.contains(id);
                for entry in self.actors.lock().values() {
                    if entry.needs.iter().any(is_deleted) {
                        entry.close("the vhost or the user has been deleted");
                    }
                }
            }
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    pub async fn all_closed(&self) {
        _ = self.departures().wait_for(|()| self.count() == 0).await;
    }
}
