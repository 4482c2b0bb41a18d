//! Claims a queue, and counts its rows again if its stored state cannot be trusted.

use super::QueueResources;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Id;
use postern_catalog::Queue;
use tokio::time::sleep;

use postern_queue::QueueState;
use postern_store::{Fence, QueueWrite, StoreError};

/// A new queue's fence row appears a few milliseconds after the queue does.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Loading {
    pub resources: Arc<QueueResources>,
    pub queue: Arc<Queue>,
    pub epoch: Id,
    pub must_recount: bool,
}

impl Loading {
    pub async fn until_done(self) -> (Fence, QueueState) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.attempt().await {
                Ok(loaded) => return loaded,
                Err(error) => {
                    tracing::debug!(queue = %self.queue.id, %error, "cannot claim a queue yet")
                }
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn attempt(&self) -> Result<(Fence, QueueState), StoreError> {
        let store = &self.resources.store;
        let (fence, stored) = store.claim(self.queue.id, self.epoch).await?;
        let is_unchecked = stored.messages > 0 && !stored.positions.has_checked_cursors;
        if self.must_recount
            || (is_unchecked
                && store
                    .has_passed_rows(self.queue.id, &stored.positions.priorities)
                    .await?)
        {
            return Ok((fence, self.recount(fence, &stored).await?));
        }
        Ok((fence, stored))
    }

    async fn recount(&self, fence: Fence, stored: &QueueState) -> Result<QueueState, StoreError> {
        let state = self.resources.store.recount(self.queue.id, stored).await?;
        let write = QueueWrite {
            queue: self.queue.clone(),
            fence,
            state: state.clone(),
            changes: Arc::default(),
        };
        self.resources.store.commit(write).await?;
        self.resources.metrics.queue_recounts.inc();
        tracing::error!(
            vhost = self.queue.vhost,
            queue = self.queue.name,
            counted = stored.messages + stored.delayed,
            found = state.messages + state.delayed,
            "a queue's count and its rows disagreed; it now goes by the rows"
        );
        Ok(state)
    }
}
