//! What the clients did and saw in one round of a fault run. Times count from the start of the round.

use std::collections::{BTreeMap, BTreeSet};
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

    /// In a queue that is [ordered by key](History::ordered_by_key).
    pub fn key(self) -> usize {
        (self.number % 4) as usize
    }

    pub fn from_body(body: u64) -> Self {
        Self {
            flow: body / Self::FLOW_LENGTH,
            number: body % Self::FLOW_LENGTH,
        }
    }
}

/// No client sends a message twice, unless with a deduplication key, so every repeat is the broker's.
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
    /// Answered, with the news that there is no such queue.
    Unrouted(Duration),
    /// Or refused by a full queue.
    RolledBack,
}

impl Outcome {
    pub fn is_confirmed(self) -> bool {
        matches!(self, Self::Confirmed(_))
    }
}

/// A queue has one reader at a time, unless it is [shared](History::shared).
#[derive(Clone, Debug)]
pub struct Seen {
    pub id: MessageId,
    pub queue: &'static str,
    pub at: Duration,
    /// The connection; a later one has a higher number. A stream's last reads all of it.
    pub reader: u64,
    /// `None` where the protocol does not say.
    pub is_redelivered: Option<bool>,
    /// One at first, and one more after each failed delivery. `None` where the protocol does not say.
    pub count: Option<u32>,
    /// Whether the client has sent it back, to be delivered again.
    pub is_requeued: bool,
    /// In a stream.
    pub offset: Option<u64>,
    pub ack_answered_at: Option<Duration>,
    /// When an ack over HTTP failed, and its status if it got one. It excuses nothing, but explains a repeat.
    pub failed_ack: Option<(Duration, Option<u16>)>,
}

/// A native or AMQP connection.
#[derive(Clone, Copy, Debug)]
pub struct Connection {
    pub node: usize,
    pub closed_at: Option<Duration>,
}

/// A change that one node has answered, and whether another then acted on it.
#[derive(Clone, Debug)]
pub struct Probe {
    pub change: String,
    pub was_visible: bool,
}

/// One consumer on one connection. It takes and settles all that it is sent.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    pub consumer: &'static str,
    pub node: usize,
    pub queue: &'static str,
    /// Its prefetch, and the most deliveries that it has had unsettled at once.
    pub prefetch: usize,
    pub most_held: usize,
    /// When the broker accepted it.
    pub since: Duration,
    pub last_served: Option<Duration>,
    /// When it was told that its queue is gone.
    pub cancelled_at: Option<Duration>,
    /// For how long after that its connection went on answering.
    pub open_after_cancel: Duration,
    /// `None` if it lasted to the end of the round.
    pub until: Option<Duration>,
}

/// What ends a queue that no client deletes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    AutoDelete,
    Exclusive,
}

/// A delivered body that its consumer compared with the one sent.
#[derive(Clone, Debug)]
pub struct Inspection {
    pub id: MessageId,
    pub bytes: usize,
    pub was_whole: bool,
}

/// The backends of the broker's role on one server.
#[derive(Clone, Debug)]
pub struct BackendCount {
    pub at: Duration,
    pub backends: usize,
    /// The members, and the processes that the present fault has ended.
    pub nodes: usize,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub sent: BTreeMap<MessageId, Sent>,
    pub seen: Vec<Seen>,
    /// By their numbers.
    pub connections: BTreeMap<u64, Connection>,
    pub probes: Vec<Probe>,
    pub subscriptions: Vec<Subscription>,
    pub inspections: Vec<Inspection>,
    pub backend_counts: Vec<BackendCount>,
    /// How long the round has lasted so far.
    pub length: Duration,
    /// When the latest fault was mended.
    pub mended_at: Duration,
    /// The clients that the run gave up waiting for, with no fault under way.
    pub unserved: Vec<&'static str>,
    /// Whether the queues have been drained, and the stream read once more.
    pub is_complete: bool,
    /// Each from its start until all clients were served again.
    pub faults: Vec<Range<Duration>>,
    /// Those of them in which the database alone was away, for all nodes.
    pub outages: Vec<Range<Duration>>,
    /// The nodes that a fault may have kept from reaching a queue's owner while they lived, each with that fault's time.
    pub severed: Vec<(usize, Range<Duration>)>,
    /// When a firewall made a running node look dead, so that a queue's old and new owners may both have delivered.
    pub false_deaths: Vec<Range<Duration>>,
    /// When a native or AMQP client lost its connection or was refused.
    pub failures: Vec<(Duration, &'static str)>,
    /// The queues that are read only after the last fault, so that their rows alone can vouch for them.
    pub read_last: &'static [&'static str],
    /// The queues that hold dead letters, whose order is not promised.
    pub unordered: &'static [&'static str],
    /// The queues with several readers at once, who cannot tell in which order they were served.
    pub shared: BTreeSet<&'static str>,
    /// Those of them with a single active consumer.
    pub single_active: BTreeSet<&'static str>,
    /// The queues that do not last.
    pub lifetimes: BTreeMap<&'static str, Lifetime>,
    /// The queues that keep each key's messages in order, and when a consumer first sent an ack for each message.
    pub ordered_by_key: &'static [&'static str],
    pub acks_sent: BTreeMap<MessageId, Duration>,
    /// The queues whose messages must be worked on exactly once, each with a message for each time that one has been.
    pub worked_once: BTreeMap<&'static str, Vec<MessageId>>,
    /// What a schedule with an interval of a second has delivered: each tick in milliseconds, with its message's id.
    pub ticks: BTreeSet<(u64, String)>,
}

impl History {
    pub(crate) fn was_severed(&self, node: usize, during: Range<Duration>) -> bool {
        let overlaps =
            |time: &Range<Duration>| time.start <= during.end && during.start <= time.end;
        self.severed
            .iter()
            .any(|(victim, time)| *victim == node && overlaps(time))
    }
}
