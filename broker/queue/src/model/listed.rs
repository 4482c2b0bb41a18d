//! A message as an operator sees it, wherever its queue keeps it.

use postern_protocol::{Message, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Seq, TimeKey};

/// Where a message is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Queued(Seq),
    Dead(Seq),
    Delayed(TimeKey),
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub location: Location,
    pub failures: u32,
    pub expires_at: Option<Timestamp>,
    pub appended_at: Option<Timestamp>,
    pub dead_reason: Option<String>,
    pub message: Message,
}

/// A page always has its first message, however large.
#[derive(Clone, Copy)]
pub struct PageSize {
    pub count: usize,
    pub bytes: usize,
}
