//! The leader removes the rows that are no longer needed: a deleted queue's, unused bodies and old deduplication keys.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, QueueId};
use postern_cluster::Cluster;
use postern_seams::Clock;
use postern_store::{Cleaner, StoreError};
use prometheus::IntCounter;
use tokio::time::{sleep, timeout};

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_QUEUES_PER_REAPING: usize = 256;

pub struct Upkeep {
    pub cluster: Cluster,
    pub store: Arc<dyn Cleaner>,
    pub clock: Clock,
    pub reaped_messages: IntCounter,
}

impl Upkeep {
    pub async fn run(&self) {
        tokio::join!(
            every_second("forget old deduplication keys", || self.forget_keys()),
            every_second("remove unused bodies", || self.remove_bodies()),
            every_second("remove a deleted queue's rows", || self.reap_deleted()),
        );
    }

    /// A publish that raced with its queue's deletion leaves rows after the first reaping.
    pub(super) async fn reap_again(&self, queues: &[QueueId]) -> Result<(), StoreError> {
        self.reap(&self.store.already_reaped(queues).await?).await
    }

    async fn forget_keys(&self) -> Result<(), StoreError> {
        if !self.cluster.is_leader() {
            return Ok(());
        }
        self.store.forget_expired_keys(self.clock.now()).await
    }

    async fn remove_bodies(&self) -> Result<(), StoreError> {
        if !self.cluster.is_leader() {
            return Ok(());
        }
        self.store.remove_unused_bodies().await
    }

    async fn reap_deleted(&self) -> Result<(), StoreError> {
        while self.cluster.is_leader() {
            let deleted: Vec<_> = {
                let catalog = self.cluster.catalog();
                let all = catalog.deleted_queues().iter().copied();
                all.take(MAX_QUEUES_PER_REAPING).collect()
            };
            // Were the rows to go first, a backup could bring the queue back without them.
            if deleted.is_empty() || timeout(INTERVAL, self.cluster.copied()).await.is_err() {
                break;
            }
            self.reap(&deleted).await?;
            _ = self.cluster.propose(Command::ForgetQueues(deleted)).await;
        }
        Ok(())
    }

    async fn reap(&self, queues: &[QueueId]) -> Result<(), StoreError> {
        let count = |count| self.reaped_messages.inc_by(count);
        self.store.reap(queues, &count).await
    }
}

pub(super) async fn every_second(task: &str, work: impl AsyncFn() -> Result<(), StoreError>) {
    loop {
        if let Err(error) = work().await {
            tracing::debug!(%error, "cannot {task} yet");
        }
        sleep(INTERVAL).await;
    }
}
