//! Acquires a queue, and counts its rows again if its stored state cannot be trusted.

use std::sync::Arc;
use std::time::Duration;

use postern_queue::QueueState;
use postern_store::{Fence, QueueWrite, StoreError};
use tokio::time::sleep;

use super::owned::OwnedQueue;

/// A new queue's fence row appears a few milliseconds after the queue does.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Tries until it succeeds.
pub(super) async fn load(owned: Arc<OwnedQueue>, must_recount: bool) -> (Fence, QueueState) {
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt(&owned, must_recount).await {
            Ok(loaded) => return loaded,
            Err(error) => {
                tracing::debug!(queue = %owned.queue.id, %error, "cannot acquire a queue yet")
            }
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

async fn attempt(
    owned: &OwnedQueue,
    must_recount: bool,
) -> Result<(Fence, QueueState), StoreError> {
    let store = &owned.resources.store.commits;
    let id = owned.queue.id;
    let (fence, stored) = store.acquire(id, owned.epoch).await?;
    let is_unchecked = stored.messages > 0 && !stored.positions.has_checked_cursors;
    let priorities = &stored.positions.priorities;
    if !(must_recount || (is_unchecked && store.has_passed_rows(id, priorities).await?)) {
        return Ok((fence, stored));
    }
    let state = store.recount(id, &stored).await?;
    let write = QueueWrite {
        queue: owned.queue.clone(),
        fence,
        state: state.clone(),
        changes: Arc::default(),
        after: None,
    };
    store.commit_alone(write).await?;
    owned.resources.metrics.queue_recounts.inc();
    tracing::error!(
        vhost = owned.queue.vhost,
        queue = owned.queue.name,
        counted = stored.messages + stored.delayed,
        found = state.messages + state.delayed,
        "a queue's stored message count did not match its rows in the database; the count has been corrected"
    );
    Ok((fence, state))
}
