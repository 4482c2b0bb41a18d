//! What a node does in the background for as long as it runs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use postern_catalog::Command;
use postern_catalog::QueueId;
use postern_cluster::IncomingLink;
use postern_protocol::Timestamp;
use tokio::sync::mpsc::Receiver;
use tokio::time::{sleep, timeout};

use super::{DRAINED, Node};
use crate::admin::moves;
use crate::engine::inbox;
use crate::engine::links;
use postern_store::StoreError;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const JANITOR_PAUSE: Duration = Duration::from_millis(20);
const MAX_QUEUES_PER_REAPING: usize = 256;
/// Long enough that an election drops nobody.
const LEASELESS_LIMIT: Duration = Duration::from_secs(10);
const LEASE_CHECK_INTERVAL: Duration = Duration::from_millis(250);

impl Node {
    pub async fn do_duties(self: Arc<Self>, links: Receiver<IncomingLink>) {
        tokio::join!(
            self.store.watch_health(),
            self.store.vacuum_for_ever(),
            self.queues.supervise(&self),
            self.queues.hand_over_for_ever(&self),
            self.close_connections_when_drained(),
            self.close_connections_when_taken_for_gone(),
            self.exchanges.prune(&self.cluster),
            links::accept_links(&self, links),
            self.dead_letters.route_for_ever(&self),
            inbox::route_for_ever(&self),
            moves::run_for_ever(&self),
            self.history.sample_for_ever(&self),
            poll("forget old deduplication keys", async || self
                .forget_expired_keys()
                .await),
            poll("sweep handoffs", async || self.sweep_handoffs().await),
            poll("remove a deleted queue's rows", async || self
                .reap_deleted_queues()
                .await),
            self.delete_abandoned_queues(),
            self.connections.close_expelled(&self.cluster),
            self.close_connections_without_lease(),
        );
    }

    /// One query per node finds what a dead origin or a lost request has left, however many queues there are.
    async fn sweep_handoffs(self: &Arc<Self>) -> Result<(), StoreError> {
        let due = self
            .store
            .queues_with_due_handoffs(&self.cluster.live_runs())
            .await?;
        let (known, unknown): (Vec<_>, Vec<_>) = due
            .into_iter()
            .partition(|id| self.cluster.owner_of(*id).is_some());
        known
            .into_iter()
            .for_each(|queue| self.queues.sweep(self, queue));
        if unknown.is_empty() || !self.cluster.is_leader() {
            return Ok(());
        }
        // A publish that raced with its queue's deletion leaves rows after the reaping.
        self.reap(&self.store.already_reaped(&unknown).await?).await
    }

    async fn forget_expired_keys(&self) -> Result<(), StoreError> {
        if self.cluster.is_leader() {
            self.store.forget_expired_keys(Timestamp::now()).await
        } else {
            Ok(())
        }
    }

    async fn reap_deleted_queues(&self) -> Result<(), StoreError> {
        while self.cluster.is_leader() {
            let deleted: Vec<_> = self
                .cluster
                .catalog()
                .deleted_queues()
                .iter()
                .take(MAX_QUEUES_PER_REAPING)
                .copied()
                .collect();
            // Were the rows to go first, a backup could bring the queue back without them.
            if deleted.is_empty() || timeout(POLL_INTERVAL, self.cluster.copied()).await.is_err() {
                break;
            }
            self.reap(&deleted).await?;
            _ = self.cluster.propose(Command::ForgetQueues(deleted)).await;
        }
        Ok(())
    }

    async fn reap(&self, queues: &[QueueId]) -> Result<(), StoreError> {
        self.store
            .reap(queues, |count| {
                self.metrics.deleted_queue_messages.inc_by(count)
            })
            .await
    }

    /// An exclusive queue goes with its connection.
    async fn delete_abandoned_queues(&self) {
        let (mut changes, mut departures) = (self.cluster.changes(), self.connections.departures());
        loop {
            join_all(
                self.abandoned_queues()
                    .into_iter()
                    .map(|id| self.cluster.propose(Command::DeleteQueue(id))),
            )
            .await;
            sleep(JANITOR_PAUSE).await;
            tokio::select! {
                _ = changes.changed() => {}
                _ = departures.changed() => {}
            }
        }
    }

    fn abandoned_queues(&self) -> Vec<QueueId> {
        let catalog = self.cluster.catalog();
        let abandoned = catalog.queues().filter(|placed| {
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
            self.cluster
                .catalog()
                .nodes()
                .get(&self.cluster.node())
                .map(|me| me.times_gone)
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

async fn poll(task: &str, work: impl AsyncFn() -> Result<(), StoreError>) {
    loop {
        if let Err(error) = work().await {
            tracing::debug!(%error, "cannot {task} yet");
        }
        sleep(POLL_INTERVAL).await;
    }
}
