//! Whether this node can serve, and if not, why.

use std::sync::Arc;

use postern_cluster::Cluster;
use postern_store::{Health, OutboxLevels, Usage};
use tokio_util::sync::CancellationToken;

use crate::engine::Queues;
use crate::session::{Connections, DRAINED};

pub struct Readiness {
    pub cluster: Cluster,
    pub database: Arc<dyn Health>,
    pub queues: Arc<Queues>,
    pub connections: Arc<Connections>,
    pub max_connections: usize,
    pub stopping: CancellationToken,
}

impl Readiness {
    /// Why it could not confirm a publish now.
    pub fn obstacle_to_serving(&self) -> Option<&'static str> {
        if self.stopping.is_cancelled() {
            Some("stopping")
        } else if self.cluster.is_drained() {
            Some(DRAINED)
        } else if !self.cluster.holds_lease() {
            Some("no lease: this node cannot reach a majority")
        } else if !self.is_database_up() {
            Some("the database is not accepting commits")
        } else if self.queues.is_any_stuck() {
            Some("a queue of this node cannot be loaded from the database")
        } else {
            None
        }
    }

    /// Why publishes that it has taken are held up.
    pub fn obstacle_to_confirming(&self) -> Option<&'static str> {
        if !self.is_database_up() {
            Some("the database is not accepting commits")
        } else if !self.cluster.holds_lease() {
            Some("this node cannot reach a majority of its cluster")
        } else {
            None
        }
    }

    /// Why it would close a new connection.
    pub fn obstacle_to_connecting(&self) -> Option<&'static str> {
        let full = self
            .is_full()
            .then_some("this node has as many connections as its max_connections allows");
        full.or(self.cluster.is_drained().then_some(DRAINED))
    }

    pub fn is_database_up(&self) -> bool {
        self.database.is_up()
    }

    pub fn has_synchronous_standby(&self) -> bool {
        self.database.has_synchronous_standby()
    }

    pub fn database_usage(&self) -> Option<Usage> {
        self.database.usage().filter(|_| self.database.is_up())
    }

    pub fn outbox(&self) -> Option<OutboxLevels> {
        self.database.outbox().filter(|_| self.database.is_up())
    }

    pub fn is_full(&self) -> bool {
        self.connections.count() >= self.max_connections
    }
}
