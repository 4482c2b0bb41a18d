//! Closes connections when the node can no longer serve them, and deletes the exclusive queues of those that ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use postern_catalog::{Command, QueueId};
use postern_cluster::{Cluster, QueueCursor};
use tokio::time::{sleep, timeout};

use super::Connections;

pub const DRAINED: &str = "this node is drained; connect to another";
const SCAN_PAUSE: Duration = Duration::from_millis(20);
/// Long enough that an election drops nobody.
const LEASELESS_LIMIT: Duration = Duration::from_secs(10);
const LEASE_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct Watchdog {
    pub cluster: Cluster,
    pub connections: Arc<Connections>,
}

impl Watchdog {
    pub async fn run(self) {
        tokio::join!(
            self.close_connections_when_drained(),
            self.close_connections_when_taken_for_gone(),
            self.delete_abandoned_queues(),
            self.connections.close_expelled(&self.cluster),
            self.close_connections_without_lease(),
        );
    }

    /// An exclusive queue goes with its connection.
    async fn delete_abandoned_queues(&self) {
        let mut changes = self.cluster.changes();
        let mut departures = self.connections.departures();
        let mut cursor = QueueCursor::default();
        loop {
            let abandoned = self.abandoned_queues(&mut cursor).into_iter();
            let deletions =
                join_all(abandoned.map(|id| self.cluster.propose(Command::DeleteQueue(id)))).await;
            if deletions.iter().any(Result::is_err) {
                cursor = QueueCursor::default();
            }
            sleep(SCAN_PAUSE).await;
            tokio::select! {
                _ = changes.changed() => {}
                _ = departures.changed() => {}
            }
        }
    }

    /// A queue may be declared after its connection has ended.
    fn abandoned_queues(&self, cursor: &mut QueueCursor) -> BTreeSet<QueueId> {
        let (declared, departed) = (
            self.cluster.changed_queues(cursor),
            self.connections.take_departed(),
        );
        let catalog = self.cluster.catalog();
        let suspects: Vec<_> = match declared.zip(departed) {
            Some((declared, departed)) => {
                let of_departed = departed
                    .into_iter()
                    .flat_map(|id| catalog.exclusive_queues_of(id));
                of_departed
                    .chain(declared)
                    .filter_map(|id| catalog.queue(id))
                    .collect()
            }
            None => catalog.queues().collect(),
        };
        let abandoned = suspects.into_iter().filter(|placed| {
            let holder = placed.queue.connection;
            holder.is_some_and(|id| {
                id.node == self.cluster.node() && !self.connections.contains(id.number)
            })
        });
        abandoned.map(|placed| placed.queue.id).collect()
    }

    async fn close_connections_when_drained(&self) {
        let mut changes = self.cluster.changes();
        while changes.changed().await.is_ok() {
            if self.cluster.is_drained() {
                self.connections.close_all(DRAINED);
            }
        }
    }

    /// The others have deleted its exclusive queues. A node that was paused has had no time to close by itself.
    async fn close_connections_when_taken_for_gone(&self) {
        let times_gone = || {
            let catalog = self.cluster.catalog();
            Some(catalog.nodes().get(&self.cluster.node())?.times_gone)
        };
        let mut changes = self.cluster.changes();
        let mut known = times_gone();
        while changes.changed().await.is_ok() {
            let latest = times_gone();
            if latest > known {
                self.connections.close_all(
                    "this node was out of touch with its cluster for too long; connect again",
                );
            }
            known = latest;
        }
    }

    async fn close_connections_without_lease(&self) {
        loop {
            sleep(LEASE_CHECK_INTERVAL).await;
            if timeout(LEASELESS_LIMIT, self.cluster.leased())
                .await
                .is_err()
            {
                tracing::error!(
                    "no lease for {LEASELESS_LIMIT:?}: this node cannot reach a majority of the cluster"
                );
                self.connections
                    .close_all("this node cannot reach a majority of its cluster; use another");
            }
        }
    }
}
