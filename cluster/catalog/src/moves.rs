//! The moves that operators have ordered. How far each has come is in its source's state.

use postern_protocol::Timestamp;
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveOrder {
    pub target: MoveTarget,
    /// Where each priority of the source ended at the start, and how many messages were ready then.
    pub ends: Vec<u64>,
    pub total: u64,
    /// Otherwise it stops at a message that a masking rule covers.
    pub takes_masked: bool,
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
