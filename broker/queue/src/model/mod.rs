//! A queue as it is stored: its rows, its state, and what one commit changes.

mod bodies;
mod levels;
mod listed;
mod moves;
mod order;
mod payload;
mod repeats;
mod seq;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use bodies::{PART_BYTES, bytes_in_parts, bytes_to_write};
use bytes::Bytes;
pub use levels::Levels;
pub use listed::{Listed, Location, PageSize};
pub use moves::{MoveProgress, ReturnAddress};
pub use order::{Order, StuckKey};
pub use payload::{CachedRow, Payload};
use postern_catalog::QueueId;
use postern_protocol::death::{Death, Reason};
use postern_protocol::{BodyKey, KeyDigest, Message, MessageId, Timestamp};
pub use repeats::*;
use seq::PRIORITY_SHIFT;
pub use seq::{Seq, priority_of};
use serde::{Deserialize, Serialize};

/// A queue as of one commit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueState {
    pub version: u64,
    pub positions: Positions,
    /// Ready and unacknowledged, but not dead.
    pub messages: u64,
    /// The size of those messages' bodies.
    pub bytes: u64,
    pub dead: u64,
    pub delayed: u64,
}

/// Stored by position: add fields at the end, with a default. An earlier release skips a new field only if it is
/// stored by name, so a release that adds one stores this by name until the cluster level has risen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Positions {
    /// One for each priority that has ever had a message.
    pub priorities: Vec<PriorityState>,
    pub next_delay_number: u64,
    /// Of a stream's newest messages.
    pub last_appended_at: Timestamp,
    /// The latest moves out of this queue.
    #[serde(default)]
    pub moves: Vec<MoveProgress>,
    /// Written only at a clean stop.
    #[serde(default)]
    pub invisible: Vec<Visibility>,
    /// False if the first release wrote this, which could move a cursor past rows that it had not seen.
    #[serde(default)]
    pub has_checked_cursors: bool,
    #[serde(default)]
    pub callers: Vec<CallerRecord>,
    #[serde(default)]
    pub handoff_marks: Vec<HandoffMark>,
}

impl Positions {
    /// That of this message's priority, which is added if it is new.
    pub fn level_of(&mut self, seq: Seq) -> &mut PriorityState {
        let priority = priority_of(seq);
        let levels = &mut self.priorities;
        let known = levels
            .iter()
            .position(|level| priority_of(level.next_seq) == priority);
        let index = known.unwrap_or_else(|| {
            levels.push(PriorityState::unused(priority));
            levels.len() - 1
        });
        &mut levels[index]
    }
}

/// Until when a polled message is invisible. Stored by position, as is its summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visibility {
    pub id: MessageId,
    pub summary: RowSummary,
    pub until: Timestamp,
}

/// Stored by position: add fields at the end, with a default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorityState {
    /// No live message is before this.
    pub first_seq: Seq,
    pub next_seq: Seq,
    /// What the first release wrote at a clean stop, in place of a horizon.
    pub unseen_seq: Option<Seq>,
    /// No message from here on is delivered until a later commit moves this, so the next owner need flag none of them.
    #[serde(default)]
    pub horizon: Option<Seq>,
}

impl PriorityState {
    pub fn unused(priority: u8) -> Self {
        let first_seq = Seq::from(priority) << PRIORITY_SHIFT;
        Self {
            first_seq,
            next_seq: first_seq,
            unseen_seq: None,
            horizon: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Row<M = Message> {
    pub seq: Seq,
    pub failures: u32,
    pub expires_at: Option<Timestamp>,
    pub order: Order,
    pub message: M,
}

/// A row without its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowSummary {
    pub seq: Seq,
    pub failures: u32,
    /// Of the body.
    pub size: u32,
    pub expires_at: Option<Timestamp>,
    /// What its age counts from. Known in a stream, and otherwise only if the contents have been seen.
    pub since: Option<Timestamp>,
    #[serde(default)]
    pub properties_size: u32,
    #[serde(default)]
    pub order: Order,
}

impl RowSummary {
    pub fn stored_bytes(&self) -> usize {
        self.size as usize + self.properties_size as usize
    }
}

/// A place in the order in which a queue's messages expire, or in which their delays end.
pub type TimeKey = (Timestamp, u64);

/// A message that waits for the time in its key.
#[derive(Clone, Debug)]
pub struct Delayed<C> {
    pub key: TimeKey,
    /// Zero unless it waits to be retried, when it keeps the expiry that it had.
    pub failures: u32,
    pub expires_at: Option<Timestamp>,
    pub contents: C,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HandoffId {
    pub number: u64,
    /// The run of the node that wrote the row.
    pub origin: u64,
}

impl HandoffId {
    /// The origin of publishes from SQL. Their numbers are their ids in the inbox, whichever leader routes them.
    pub const INBOX: u64 = 0;

    /// Of a large body that was first stored with this handoff.
    pub fn body_key(self) -> BodyKey {
        BodyKey {
            origin: self.origin,
            number: self.number,
        }
    }
}

/// Bounds what a wide fan-out multiplies a batch of messages into.
pub const MAX_COPY_BYTES: usize = 8 << 20;

/// Work that is to reach all of `queues`, or none.
#[derive(Clone)]
pub struct Handoff {
    pub id: HandoffId,
    pub contents: HandoffContents,
    pub queues: Arc<[QueueId]>,
}

impl Handoff {
    pub fn destinations(&self) -> impl Iterator<Item = QueueId> {
        self.queues.iter().copied()
    }

    pub fn bytes_to_write(&self) -> usize {
        match &self.contents {
            HandoffContents::Message(message) => bytes_to_write(message, self.queues.len()),
            HandoffContents::Settlements(encoded) => encoded.len() * self.queues.len(),
        }
    }
}

/// Messages that a session has sent straight to several queues, which are to store them in one commit.
/// If some miss that commit, it writes handoff rows for them.
#[derive(Clone, Debug)]
pub struct FanOut {
    pub caller: CallerId,
    /// The messages' handoffs are numbered on from this.
    pub first: HandoffId,
    pub messages: Vec<Message>,
    pub queues: Arc<[QueueId]>,
}

impl FanOut {
    pub fn handoffs_to(&self, queues: Arc<[QueueId]>) -> impl Iterator<Item = Handoff> {
        let numbered = (self.first.number..).zip(&self.messages);
        numbered.map(move |(number, message)| Handoff {
            id: HandoffId {
                number,
                ..self.first
            },
            contents: HandoffContents::Message(message.clone()),
            queues: queues.clone(),
        })
    }
}

#[derive(Clone)]
pub enum HandoffContents {
    Message(Message),
    /// A transaction's acks and rejections, encoded.
    Settlements(Bytes),
}

impl HandoffContents {
    pub fn size(&self) -> usize {
        let (properties, body) = self.properties_and_body();
        properties.len() + body.len()
    }

    pub fn properties_and_body(&self) -> (&[u8], &[u8]) {
        match self {
            Self::Message(message) => (message.properties(), message.body()),
            Self::Settlements(encoded) => (&[], encoded),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedRow {
    pub failures: u32,
    /// Set when the message is kept as dead.
    pub dead: Option<Reason>,
    pub retry_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub contents: Contents,
    pub death: Death,
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// A row that the same commit deletes.
    Stored(RowSummary),
    AtHand(Message),
}

impl Contents {
    pub fn at_hand(&self) -> Option<&Message> {
        match self {
            Self::Stored(_) => None,
            Self::AtHand(message) => Some(message),
        }
    }
}

/// A handoff row that a queue's commit writes.
#[derive(Clone, Debug)]
pub struct Forward {
    pub to: QueueId,
    pub return_address: ReturnAddress,
    pub properties: Bytes,
    pub body: Contents,
}

/// What one commit does to one queue. No row is both failed and deleted.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub inserts: Vec<Row>,
    pub deletes: Vec<Seq>,
    /// Those of the deleted rows that may have parts.
    pub large_deletes: Vec<Seq>,
    pub failed: BTreeMap<Seq, FailedRow>,
    pub dead_letters: Vec<DeadLetter>,
    pub taken: Vec<HandoffId>,
    pub fan_outs: Vec<FanOut>,
    /// Of the inserts, in a stream.
    pub appended_at: Option<Timestamp>,
    pub delayed: Vec<Delayed<Contents>>,
    /// The delayed rows to delete.
    pub woken: Vec<TimeKey>,
    /// Each with the end of its window.
    pub seen_keys: BTreeMap<KeyDigest, Timestamp>,
    /// Publishes from SQL that the queue turned away, whose publisher cannot be told.
    pub undelivered: Vec<Message>,
    pub forwards: Vec<Forward>,
    /// The weight of what the statement copies, rewrites or deletes within the database.
    pub stored_bytes: usize,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.deletes.is_empty() && self.only_deletes()
    }

    pub fn only_deletes(&self) -> bool {
        self.inserts.is_empty()
            && !self.has_failures_or_handoffs()
            && !self.has_delays_keys_or_moves()
    }

    /// This and the next say which optional sections of the commit's statement are needed.
    pub fn has_failures_or_handoffs(&self) -> bool {
        !(self.failed.is_empty() && self.dead_letters.is_empty() && self.taken.is_empty())
    }

    pub fn has_delays_keys_or_moves(&self) -> bool {
        !(self.delayed.is_empty()
            && self.woken.is_empty()
            && self.seen_keys.is_empty()
            && self.undelivered.is_empty()
            && self.forwards.is_empty())
    }

    /// Of the rows that it writes to other tables than `messages`.
    pub fn contents(&self) -> impl Iterator<Item = &Contents> {
        let dead = self.dead_letters.iter().map(|letter| &letter.contents);
        let delayed = self.delayed.iter().map(|delayed| &delayed.contents);
        let forwarded = self.forwards.iter().map(|each| &each.body);
        dead.chain(delayed).chain(forwarded)
    }

    /// All that the statement must carry.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        let new = self.inserts.iter().map(|row| &row.message);
        new.chain(self.contents().filter_map(Contents::at_hand))
            .chain(&self.undelivered)
    }
}
