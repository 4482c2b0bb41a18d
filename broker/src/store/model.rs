//! What the store takes and returns.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_cluster::QueueId;
use postern_cluster::catalog::Queue;
use postern_protocol::Message;
use postern_protocol::death::Reason;
use serde::{Deserialize, Serialize};

/// A message's place in its queue.
pub type Seq = u64;

/// A queue as of one commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueState {
    pub version: u64,
    pub next_seq: Seq,
    /// No live message is before this.
    pub first_seq: Seq,
    /// Ready and unacknowledged, but not dead.
    pub messages: u64,
    /// The size of those messages' bodies.
    pub bytes: u64,
    pub dead: u64,
    /// No consumer has seen a message from here on. Known only after a clean stop.
    pub unseen_seq: Option<Seq>,
}

/// The right to write to a queue, until someone claims it again.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub(super) token: i64,
    /// The state rows before this version were left by earlier owners.
    pub(super) first_version: u64,
    /// After another failure the database may be a standby that lags behind the owner's memory.
    pub(super) failed_writes: u64,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub seq: Seq,
    pub failures: u32,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HandoffId {
    pub number: u64,
    /// The run of the node that wrote the row.
    pub origin: u64,
}

/// A message that is to reach all of `queues`, or none.
#[derive(Clone)]
pub struct Handoff {
    pub id: HandoffId,
    pub message: Message,
    pub queues: Arc<[QueueId]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedRow {
    pub failures: u32,
    /// Set when the message is kept as dead.
    pub dead: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    pub seq: Seq,
    pub target: QueueId,
    pub reason: Reason,
    pub deliveries: u32,
}

/// What one commit does to one queue. No row is both failed and deleted.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// These take the sequences just below the new state's `next_seq`.
    pub inserts: Vec<Message>,
    pub deletes: Vec<Seq>,
    pub failed: BTreeMap<Seq, FailedRow>,
    /// Each is in `deletes` too.
    pub dead_letters: Vec<DeadLetter>,
    pub taken: Vec<HandoffId>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.inserts.is_empty() && self.deletes.is_empty() && self.failed.is_empty() && self.taken.is_empty()
    }
}

pub struct QueueWrite {
    pub queue: Arc<Queue>,
    pub fence: Fence,
    pub state: QueueState,
    pub changes: Arc<Changes>,
}
