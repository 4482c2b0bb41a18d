//! What the clients of a fault run did and saw. Times count from the start of the run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// A message's body. Those of one flow, which is one publisher's connection, count up in the order sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessageId {
    pub flow: u64,
    pub number: u64,
}

impl MessageId {
    const FLOW_LENGTH: u64 = 100_000_000;

    pub fn body(self) -> u64 {
        self.flow * Self::FLOW_LENGTH + self.number
    }

    pub fn from_body(body: u64) -> Self {
        Self { flow: body / Self::FLOW_LENGTH, number: body % Self::FLOW_LENGTH }
    }
}

/// No client sends a message twice, so every repeat is the broker's.
#[derive(Clone, Debug)]
pub struct Sent {
    /// All of them must get it, or none.
    pub queues: &'static [&'static str],
    pub at: Duration,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Unknown,
    Confirmed(Duration),
    RolledBack,
}

/// Each queue has one reader at a time.
#[derive(Clone, Debug)]
pub struct Seen {
    pub id: MessageId,
    pub queue: &'static str,
    pub at: Duration,
    /// The connection; a later one has a higher number. A stream's last reads all of it.
    pub reader: u64,
    /// `None` where the protocol does not say.
    pub is_redelivered: Option<bool>,
    /// In a stream.
    pub offset: Option<u64>,
    pub ack_answered_at: Option<Duration>,
}

/// A change that one node has answered, and whether another then acted on it.
#[derive(Clone, Debug)]
pub struct Probe {
    pub change: String,
    pub was_visible: bool,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub sent: BTreeMap<MessageId, Sent>,
    pub seen: Vec<Seen>,
    pub probes: Vec<Probe>,
    /// Each from its start until all clients were served again.
    pub faults: Vec<Range<Duration>>,
    /// Those of them in which the database alone was away, for all nodes.
    pub outages: Vec<Range<Duration>>,
    /// When a native or AMQP client lost its connection or was refused.
    pub failures: Vec<(Duration, &'static str)>,
    /// The queues that are read only after the last fault, so that their rows alone can vouch for them.
    pub read_last: &'static [&'static str],
    /// The queues that hold dead letters, whose order is not promised.
    pub unordered: &'static [&'static str],
}
