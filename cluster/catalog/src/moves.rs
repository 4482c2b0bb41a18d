//! The moves that operators have ordered. How far each has come is in its source's state.

use std::collections::BTreeSet;

use postern_protocol::Timestamp;
use postern_protocol::filter::MessageFilter;
use serde::{Deserialize, Serialize};

use crate::QueueId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub vhost: String,
    pub name: String,
    pub source: QueueId,
    pub order: MoveOrder,
    /// As they were named at the start.
    pub source_name: String,
    pub target_vhost: String,
    pub target_name: String,
    pub user: String,
    pub reason: String,
    pub started_at: Timestamp,
    pub end: Option<MoveEnd>,
    /// The audit record that is to get its outcome.
    #[serde(default)]
    pub audit_id: Option<u64>,
    /// Set soon after its end, since its source remembers only its latest moves.
    #[serde(default)]
    pub result: Option<MoveResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveResult {
    pub moved: u64,
    pub displacing: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveOrder {
    pub target: MoveTarget,
    /// Where each priority of the source ended at the start, and how many messages it had to choose from.
    pub ends: Vec<u64>,
    pub total: u64,
    /// Otherwise it stops at a message that a masking rule covers.
    pub takes_masked: bool,
    #[serde(default)]
    pub selection: Selection,
    /// Otherwise it stops before a full queue would drop a message to make room.
    #[serde(default)]
    pub may_drop: bool,
}

/// Which of the source's messages a move takes. By default, all that are ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// Those that are kept as dead, instead of the ready ones.
    pub is_of_dead: bool,
    pub seqs: Option<BTreeSet<u64>>,
    /// A new condition needs a new level: an older node would skip it, and move too much.
    #[serde(default, deserialize_with = "postern_protocol::filter::read_stored")]
    pub filter: Option<MessageFilter>,
    /// The filter sees the real values of what is masked.
    pub sees_unmasked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MoveTarget {
    Queue(QueueId),
    Exchange {
        vhost: String,
        name: String,
        /// `None` routes each message by the keys that it carries.
        routing_key: Option<String>,
    },
    /// The queue in which each message died.
    Origin,
    /// The messages are deleted.
    Nowhere,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveEnd {
    pub cause: EndCause,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EndCause {
    Done,
    Cancelled,
    /// It stays listed, with this reason, until someone dismisses it.
    Stopped(String),
}

impl Move {
    pub fn is_listed(&self) -> bool {
        let cause = self.end.as_ref().map(|end| &end.cause);
        matches!(cause, None | Some(EndCause::Stopped(_)))
    }
}
