//! Messages on their way from one queue to others. They travel as handoff rows with a return address.

use bytes::Bytes;
use postern_catalog::QueueId;
use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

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
    /// Otherwise a full queue hands it back, even one that would drop another message for it.
    #[serde(default)]
    pub may_drop: bool,
}

/// Stored by position: add fields at the end, with a default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveProgress {
    pub move_id: u64,
    pub moved: u64,
    pub refused_by: Option<QueueId>,
    /// Those that were sent to a full queue, to push out older ones.
    #[serde(default)]
    pub displacing: u64,
}

impl MoveProgress {
    pub fn begun(move_id: u64) -> Self {
        Self {
            move_id,
            ..Self::default()
        }
    }
}
