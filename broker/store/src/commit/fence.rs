//! A queue's commit, and the proof that its writer is still the owner.

use std::sync::Arc;

use postern_catalog::Queue;
use postern_queue::{Changes, QueueState};

use crate::database::PrimaryNumber;

/// The right to write to a queue, until someone acquires it again.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub token: i64,
    /// The state rows before this version were left by earlier owners.
    pub first_version: u64,
    /// Any other server may be a standby that lagged behind the owner's memory.
    pub primary: PrimaryNumber,
}

impl Fence {
    pub fn is_first(self) -> bool {
        self.token == 1
    }
}

pub struct QueueWrite {
    pub queue: Arc<Queue>,
    pub fence: Fence,
    pub state: QueueState,
    pub changes: Arc<Changes>,
}
