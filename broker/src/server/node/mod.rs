//! One running node: the parts that its actors share.

mod arbiters;
mod duties;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use postern_cluster::Cluster;

use arbiters::Arbiters;
use tokio::sync::watch;

use crate::admin::cluster_stats::History;
use crate::engine::dead_letters::DeadLetters;
use crate::engine::exchange::Exchanges;
use crate::engine::links::{Links, Replies};
use crate::engine::metrics::Metrics;
use crate::engine::queue::Queues;
use crate::frontends::connection::Connections;
use crate::server::settings::Settings;
use crate::session::auth::Authenticator;
use postern_memory::Memory;
use postern_store::Store;

const DRAINED: &str = "this node is drained; connect to another";

pub struct Node {
    pub settings: Settings,
    pub cluster: Cluster,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub authenticator: Authenticator,
    pub arbiters: Arbiters,
    pub connections: Connections,
    pub exchanges: Exchanges,
    pub queues: Queues,
    pub links: Links,
    pub replies: Replies,
    pub dead_letters: DeadLetters,
    pub history: History,
    pub memory: Memory,
    pub started: Instant,
    next_number: AtomicU64,
    is_stopping: watch::Sender<bool>,
}

impl Node {
    pub fn new(
        settings: Settings,
        cluster: Cluster,
        store: Arc<Store>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        Arc::new(Self {
            authenticator: Authenticator::new(cluster.clone(), &settings),
            arbiters: Arbiters::one_per_core(),
            connections: Connections::default(),
            exchanges: Exchanges::default(),
            queues: Queues::default(),
            links: Links::default(),
            replies: Replies::default(),
            dead_letters: DeadLetters::default(),
            history: History::default(),
            next_number: AtomicU64::new(rand::random::<u64>() >> 1),
            memory: Memory::new(settings.message_memory, settings.incoming_memory),
            started: Instant::now(),
            is_stopping: watch::Sender::new(false),
            settings,
            cluster,
            store,
            metrics,
        })
    }

    /// Counts from a random start, so that no other node or run gives out the same.
    pub fn unique_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// Why it could not confirm a publish now.
    pub fn obstacle_to_serving(&self) -> Option<&'static str> {
        let obstacles = [
            (self.is_stopping(), "stopping"),
            (self.cluster.is_drained(), DRAINED),
            (
                !self.cluster.holds_lease(),
                "no lease: this node cannot reach a majority",
            ),
            (
                !self.store.health().is_up(),
                "the database is not taking commits",
            ),
            (
                self.queues.is_any_stuck(),
                "a queue of this node cannot be loaded from the database",
            ),
        ];
        obstacles
            .into_iter()
            .find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    /// Why it would close a new connection.
    pub fn obstacle_to_connecting(&self) -> Option<&'static str> {
        let is_full = self.connections.count() >= self.settings.max_connections;
        let full =
            is_full.then_some("this node has as many connections as its max_connections allows");
        full.or(self.cluster.is_drained().then_some(DRAINED))
    }

    pub fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    pub async fn stopping(&self) {
        _ = self
            .is_stopping
            .subscribe()
            .wait_for(|is_stopping| *is_stopping)
            .await;
    }

    pub fn begin_stopping(&self) {
        self.is_stopping.send_replace(true);
    }
}
