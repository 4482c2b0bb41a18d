//! What the store takes and returns.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use postern_cluster::QueueId;
use postern_cluster::catalog::Queue;
use postern_protocol::death::{Death, Reason};
use postern_protocol::{Message, Timestamp};
use serde::{Deserialize, Serialize};

/// A message's place in its queue. The top bits are its priority, so the primary key orders each priority.
pub type Seq = u64;

const PRIORITY_SHIFT: u32 = 55;

pub fn priority_of(seq: Seq) -> u8 {
    (seq >> PRIORITY_SHIFT) as u8
}

/// A queue as of one commit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueState {
    pub version: u64,
    /// One for each priority that has ever had a message.
    pub lanes: Vec<LaneState>,
    /// Ready and unacknowledged, but not dead.
    pub messages: u64,
    /// The size of those messages' bodies.
    pub bytes: u64,
    pub dead: u64,
}

/// Stored by position: add fields at the end, with a default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneState {
    /// No live message is before this.
    pub first_seq: Seq,
    pub next_seq: Seq,
    /// No consumer has seen a message from here on. Known only after a clean stop.
    pub unseen_seq: Option<Seq>,
}

impl LaneState {
    pub fn unused(priority: u8) -> Self {
        let first_seq = Seq::from(priority) << PRIORITY_SHIFT;
        Self { first_seq, next_seq: first_seq, unseen_seq: None }
    }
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
    pub expires_at: Option<Timestamp>,
    pub message: Message,
}

impl Row {
    pub fn stub(&self) -> Stub {
        let Self { seq, failures, expires_at, ref message } = *self;
        Stub {
            seq,
            failures,
            expires_at,
            size: message.body().len() as u32,
            created_at: Some(message.created_at()),
        }
    }
}

/// A row without its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub {
    pub seq: Seq,
    pub failures: u32,
    /// Of the body.
    pub size: u32,
    pub expires_at: Option<Timestamp>,
    /// Known only if the contents have been seen.
    pub created_at: Option<Timestamp>,
}

/// A place in the order in which a queue's messages expire.
pub type ExpiryKey = (Timestamp, Seq);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HandoffId {
    pub number: u64,
    /// The run of the node that wrote the row.
    pub origin: u64,
}

/// Work that is to reach all of `queues`, or none.
#[derive(Clone)]
pub struct Handoff {
    pub id: HandoffId,
    pub cargo: Cargo,
    pub queues: Arc<[QueueId]>,
}

#[derive(Clone)]
pub enum Cargo {
    Message(Message),
    /// A transaction's acks and rejections, encoded.
    Settlements(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedRow {
    pub failures: u32,
    /// Set when the message is kept as dead.
    pub dead: Option<Reason>,
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub contents: Contents,
    pub death: Death,
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// A row that the same commit deletes.
    Stored(Seq),
    /// A message that the queue turned away.
    Refused(Message),
}

impl Contents {
    pub(super) fn refused(&self) -> Option<&Message> {
        match self {
            Self::Stored(_) => None,
            Self::Refused(message) => Some(message),
        }
    }
}

/// What one commit does to one queue. No row is both failed and deleted.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub inserts: Vec<Row>,
    pub deletes: Vec<Seq>,
    pub failed: BTreeMap<Seq, FailedRow>,
    pub dead_letters: Vec<DeadLetter>,
    pub taken: Vec<HandoffId>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        let Self { inserts, deletes, failed, dead_letters, taken } = self;
        inserts.is_empty()
            && deletes.is_empty()
            && failed.is_empty()
            && dead_letters.is_empty()
            && taken.is_empty()
    }
}

pub struct QueueWrite {
    pub queue: Arc<Queue>,
    pub fence: Fence,
    pub state: QueueState,
    pub changes: Arc<Changes>,
}
