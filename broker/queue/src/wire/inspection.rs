//! For operators, who look at a queue's messages and move them. They read the rows themselves.

use std::ops::Range;

use bytes::Bytes;
use postern_catalog::QueueId;
use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Levels, ReturnAddress, Seq};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SurveyRequest {
    /// Instead of the ready ones.
    pub in_flight: bool,
    /// The last of the previous page.
    pub after: Option<Seq>,
    /// From an earlier survey. What has become ready since then is left out.
    pub ends: Option<Vec<Seq>>,
    pub count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// In the order of delivery. Their first live rows are the messages that were asked for.
    pub spans: Vec<Range<Seq>>,
    /// Where each priority, or a stream, ends now.
    pub ends: Vec<Seq>,
    pub ready: u64,
    /// Of a stream's newest messages.
    pub last_appended_at: Timestamp,
    pub levels: Levels,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Departure {
    pub seq: Seq,
    /// With none, the message is deleted.
    pub queues: Vec<QueueId>,
    /// One of them is full, and will drop another message for it.
    pub is_displacing: bool,
    /// As those queues get them.
    pub properties: Bytes,
    pub return_address: ReturnAddress,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Capacity {
    pub messages: u64,
    pub bytes: u64,
    /// Beyond that the queue drops its oldest messages, instead of refusing new ones.
    pub drops: bool,
}

impl Capacity {
    /// For one more message, with a body of this size.
    pub fn fits(&self, bytes: u64) -> bool {
        self.messages > 0 && self.bytes >= bytes
    }
}
