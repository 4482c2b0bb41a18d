//! What the registry keeps of a queue, so that it outlives the queue's actor.

use postern_queue::rules::BatchLimit;
use postern_queue::{Levels, Totals};
use postern_store::StoreError;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueStats {
    /// False while the queue is being loaded, when `levels` are the last known.
    pub is_serving: bool,
    pub levels: Levels,
    pub totals: Totals,
    pub(super) recovery: Recovery,
}

/// What one actor leaves for the next, under the same epoch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Recovery {
    /// Its deletion may be under way, so it must take nothing more.
    pub is_being_deleted: bool,
    must_recount: bool,
    pub unserved_since: Option<Instant>,
    batch_limit: BatchLimit,
}

impl Recovery {
    /// The next actor must not simply do the same again.
    pub fn note_failure(&mut self, error: &StoreError, batch_limit: BatchLimit) {
        self.batch_limit = batch_limit;
        match error {
            StoreError::Miscounted => self.must_recount = true,
            StoreError::NotOwner | StoreError::PrimaryChanged => {}
            _ => self.batch_limit.shrink(),
        }
    }

    /// Returns whether the rows must be counted again.
    pub fn note_loading(&mut self) -> bool {
        self.unserved_since.get_or_insert_with(Instant::now);
        self.must_recount
    }

    /// Returns the limit to start with.
    pub fn note_loaded(&mut self) -> BatchLimit {
        self.must_recount = false;
        self.unserved_since = None;
        self.batch_limit
    }
}
