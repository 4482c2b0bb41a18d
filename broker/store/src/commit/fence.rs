//! A queue's commit, and the proof that its writer is still the owner.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use postern_catalog::Queue;
use postern_queue::{Changes, QueueState};
use tokio::sync::watch;

use crate::database::PrimaryNumber;
use crate::error::Result;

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

#[derive(Clone)]
pub struct QueueWrite {
    pub queue: Arc<Queue>,
    pub fence: Fence,
    pub state: QueueState,
    pub changes: Arc<Changes>,
    /// The queue's last commit, if that is still under way.
    pub after: Option<Predecessor>,
}

/// Becomes true when that commit has succeeded, and closes if it fails.
#[derive(Clone)]
pub struct Predecessor(pub(super) watch::Receiver<bool>);

impl Predecessor {
    pub(super) fn has_succeeded(&self) -> bool {
        *self.0.borrow()
    }

    pub(super) async fn succeeds(mut self) -> bool {
        self.0
            .wait_for(|has_succeeded| *has_succeeded)
            .await
            .is_ok()
    }
}

pub enum Progress {
    /// A large commit is under way that touches nothing which a later one could. The future brings its outcome.
    Begun(Overlap, BoxFuture<'static, Result<Progress>>),
    Committed,
}

/// The terms on which a queue may begin its next commit at once.
pub struct Overlap {
    /// Of new messages. For less, a further commit does not pay.
    pub least_bytes: usize,
    pub after: Predecessor,
}
