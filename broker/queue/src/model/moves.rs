//! Messages on their way from one queue to others. They travel as handoff rows with a ticket.

use bytes::Bytes;
use postern_catalog::QueueId;
use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

use super::Contents;

/// What it takes to put a message back as it was. Stored by field name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReturnAddress {
    pub move_id: u64,
    pub source: QueueId,
    pub properties: Bytes,
    pub failures: u32,
    pub expires_at: Option<Timestamp>,
    /// Set on the way back.
    pub refused_by: Option<QueueId>,
}

/// A handoff row that a queue's commit writes.
#[derive(Clone, Debug)]
pub struct Forward {
    pub to: QueueId,
    pub return_address: ReturnAddress,
    pub properties: Bytes,
    pub body: Contents,
}

/// Stored by position: add fields at the end, with a default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveProgress {
    pub move_id: u64,
    pub moved: u64,
    pub refused_by: Option<QueueId>,
}
