//! What one run of a queue's actor leaves for the next, under the same epoch.

use tokio::time::Instant;

use postern_queue::rules::BatchLimit;
use postern_store::StoreError;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memo {
    /// Its deletion may be under way, so it must take nothing more.
    pub is_being_deleted: bool,
    pub must_recount: bool,
    pub unserved_since: Option<Instant>,
    batch_limit: BatchLimit,
}

impl Memo {
    /// The next run must not simply do the same again.
    pub fn note_failure(&mut self, error: &StoreError, batch_limit: Option<BatchLimit>) {
        self.batch_limit = batch_limit.unwrap_or(self.batch_limit);
        match error {
            StoreError::Miscounted => self.must_recount = true,
            StoreError::NotOwner | StoreError::PrimaryChanged => {}
            _ => self.batch_limit.shrink(),
        }
    }

    /// Returns the limit to start with.
    pub fn note_loaded(&mut self) -> BatchLimit {
        self.must_recount = false;
        self.unserved_since = None;
        self.batch_limit
    }
}
