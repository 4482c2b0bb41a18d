//! What a session and a queue say to each other, within a node or over a link.
//!
//! A session first attaches to one run of the queue's actor. Operations are answered in order. When anything
//! is lost, the whole attachment is, and the session sends what is unanswered again under a new one. So the
//! queue never sees a gap.

use postern_protocol::Message;
use postern_protocol::native::FrameLimit;
use serde::{Deserialize, Serialize};

use crate::store::{HandoffId, Seq};

/// What a message costs in memory, for credit and caches.
pub fn weight(message: &Message) -> usize {
    message.size() + 96
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttachmentId(pub u64);

/// A consumer, among those of one session.
pub type ConsumerNumber = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Publish(Vec<Arrival>),
    Settle(Vec<Settlement>),
    Subscribe(Subscription),
    Cancel(ConsumerNumber),
    /// Not answered.
    Credit {
        consumer: ConsumerNumber,
        bytes: usize,
    },
    /// Not answered.
    Detach(Parting),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub message: Message,
    /// The row to delete in the commit that stores the message.
    pub handoff: Option<HandoffId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settlement {
    pub seq: Seq,
    pub verdict: Verdict,
    /// An ack counts whichever attachment delivered the message; any other verdict needs the current one.
    pub delivered_by: AttachmentId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Ack,
    Discard,
    /// Uses up one delivery attempt.
    Requeue,
    /// Goes back with its attempts as they were.
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parting {
    /// The client went away, which counts against what it held.
    ClientLeft,
    /// A node or a link did, and the client may be back.
    Interrupted,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub consumer: ConsumerNumber,
    pub prefetch: u32,
    /// How many bytes of deliveries the session may hold before it has passed any on.
    pub credit: u32,
    pub frames: FrameLimit,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Attached,
    /// The oldest unanswered operation is committed. A `Settle` gets one fate per message.
    Done(Vec<Fate>),
    Deliveries(Vec<Delivery>),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Removed,
    Requeued,
    DeadLettered,
    KeptAsDead,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub consumer: ConsumerNumber,
    pub seq: Seq,
    /// One at first, and one more after each failed delivery.
    pub count: u32,
    pub redelivered: bool,
    pub message: Message,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueEvent {
    pub attachment: AttachmentId,
    pub reply: Reply,
}

/// The way back to a session. Dropping it reports the attachment lost, so that no failure goes untold.
pub struct ReplyTo {
    pub attachment: AttachmentId,
    deliver: Box<dyn Fn(QueueEvent) + Send>,
}

impl ReplyTo {
    pub fn new(attachment: AttachmentId, deliver: impl Fn(QueueEvent) + Send + 'static) -> Self {
        Self { attachment, deliver: Box::new(deliver) }
    }

    pub fn send(&self, reply: Reply) {
        (self.deliver)(QueueEvent { attachment: self.attachment, reply });
    }
}

impl Drop for ReplyTo {
    fn drop(&mut self) {
        self.send(Reply::Lost);
    }
}

#[derive(actix::Message)]
#[rtype(result = "()")]
pub enum ToQueue {
    Attach(ReplyTo),
    Perform(AttachmentId, Operation),
    /// There may be handoff rows to fetch.
    Sweep,
    /// Finish the commits in hand, mark the stop as clean, and end.
    Close,
}
