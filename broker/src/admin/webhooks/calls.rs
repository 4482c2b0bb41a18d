//! What a node remembers of the calls that it has made. The next owner of a webhook's queue starts afresh.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use postern_catalog::QueueId;
use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

pub type CallRecords = Mutex<BTreeMap<QueueId, CallRecord>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CallRecord {
    pub failures_in_a_row: u64,
    pub last_success_at: Option<Timestamp>,
    /// With its cause.
    pub last_failure: Option<(Timestamp, String)>,
    /// The endpoint seems to be down, and gets one call at a time.
    pub is_slowed: bool,
}
