//! What a queue stores so that work which is sent again is not done twice. All of it is stored by position.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A session relies on the queue to know a repeat for this long. What it sends later is flagged as a second copy.
pub const REPEAT_WINDOW: Duration = Duration::from_secs(300);

/// One session's side of one queue, through all its attachments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallerId(pub u64);

/// The calls that a queue has carried out, and whose answers their caller may not have heard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerRecord {
    pub caller: CallerId,
    /// It has carried out this call, and all before it.
    pub last_call: u64,
    /// By call, the answers that were not the usual one. Each is a list of results, with how often each came in a row.
    pub unusual: Vec<(u64, Vec<(Recorded, u32)>)>,
    /// How many minutes owners have run since the caller last called.
    pub age: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recorded {
    Admission(Admission),
    Fate(Fate),
}

/// No handoff of this origin with a higher number has left a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandoffMark {
    pub origin: u64,
    pub number: u64,
    /// How many minutes owners have run since it was set.
    pub age: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Admission {
    Taken,
    /// The queue has seen its key.
    Duplicate,
    /// The queue is full.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Removed,
    Requeued,
    DeadLettered,
    KeptAsDead,
}
