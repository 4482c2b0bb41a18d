//! What a session and a queue say to each other, within a node or over a link.
//!
//! A session first attaches to one run of the queue's actor. Operations are answered in order. When anything
//! is lost, the whole attachment is, and the session sends what is unanswered again under a new one. So the
//! queue never sees a gap.

mod inspection;
mod visibility;

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
pub use inspection::*;
use postern_catalog::Id;
use postern_protocol::{Message, SizeLimit, StreamStart, Timestamp};
use serde::{Deserialize, Serialize};
pub use visibility::*;

use crate::{HandoffId, Location, MoveProgress, Payload, Seq};

const MESSAGE_OVERHEAD: usize = 96;

/// What a message costs in memory, for credit and caches.
pub fn weight(message: &Message) -> usize {
    message.size() + MESSAGE_OVERHEAD
}

/// An outline weighs what its message does, so that credit and caches reach no further ahead for it.
pub fn payload_weight(payload: &Payload) -> usize {
    payload.size() + MESSAGE_OVERHEAD
}

/// What it takes of this node's memory.
pub fn held_bytes(payload: &Payload) -> usize {
    payload.whole().map_or(0, Message::size) + MESSAGE_OVERHEAD
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttachmentId(pub u64);

/// A consumer, among those of one session.
pub type ConsumerNumber = u64;
/// Counts the messages that one run of a queue has put in flight.
pub type DeliveryNumber = u64;
/// Stands for the consumer of a message that was fetched.
pub const NO_CONSUMER: ConsumerNumber = 0;
/// The one consumer of an attachment that polls.
pub const POLLER: ConsumerNumber = ConsumerNumber::MAX;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Publish(Vec<Arrival>),
    Settle {
        settlements: Vec<Settlement>,
        /// The row to delete in the commit that carries these out.
        handoff: Option<HandoffId>,
    },
    /// Also changes the prefetch of a consumer that is there.
    Subscribe(Subscription),
    /// The consumer's deliveries after the last that its client has seen go back as if they had never been made.
    Cancel {
        consumer: ConsumerNumber,
        last_seen: Option<(AttachmentId, DeliveryNumber)>,
    },
    /// A message that was delivered in outline is too large for these frames, and no client has seen it.
    Misfit {
        seq: Seq,
        frames: SizeLimit,
    },
    /// Takes one message without a consumer.
    Fetch,
    /// Takes and hides what is ready, or else waits as a consumer until its first deliveries.
    Poll(Poll),
    #[serde(rename = "OnLease")]
    OnVisibility(VisibilityRequest),
    /// Stores again a message that its worker has acked and then given back. Its key makes a repeat harmless.
    Restore {
        message: Message,
        failures: u32,
        expires_at: Option<Timestamp>,
    },
    Survey(SurveyRequest),
    /// Deletes a dead or delayed message, and with `keeps` adds it to the ready ones.
    Revise {
        location: Location,
        keeps: bool,
    },
    /// Those that are still ready go, in the commit that writes their handoff rows.
    MoveOut {
        move_id: u64,
        departures: Vec<Departure>,
    },
    /// How much more the queue would take before it refuses.
    #[serde(rename = "Room")]
    Capacity,
    Count,
    Purge,
    /// Unless it objects, the queue takes nothing more, and awaits its removal from the catalog.
    Delete {
        if_unused: bool,
        if_empty: bool,
    },
    /// Not answered.
    Credit {
        consumer: ConsumerNumber,
        bytes: usize,
        /// Replaces the subscription's.
        credit: u32,
    },
    /// Not answered.
    Detach(Parting),
}

impl Operation {
    pub fn is_answered(&self) -> bool {
        !matches!(self, Self::Credit { .. } | Self::Detach(_))
    }

    pub fn message_bytes(&self) -> usize {
        match self {
            Self::Publish(arrivals) => arrivals.iter().map(|each| weight(&each.message)).sum(),
            Self::Restore { message, .. } => weight(message),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub message: Message,
    /// The row to delete in the commit that stores the message.
    pub handoff: Option<HandoffId>,
}

/// Stored by field name, in a transaction's handoff rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settlement {
    pub seq: Seq,
    pub verdict: Verdict,
    /// It counts only while this attachment holds the message. `None`, as for an ack, counts wherever that is.
    pub delivered_by: Option<AttachmentId>,
}

impl Settlement {
    pub fn encode_all(settlements: &[Self]) -> Bytes {
        // Nothing in a settlement can fail to encode.
        rmp_serde::to_vec_named(settlements)
            .unwrap_or_default()
            .into()
    }

    pub fn decode_all(encoded: &[u8]) -> Result<Vec<Self>, rmp_serde::decode::Error> {
        rmp_serde::from_slice(encoded)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Ack,
    Discard,
    /// Goes to the dead-letter target, or else is discarded.
    Reject,
    /// Uses up one delivery attempt.
    Requeue,
    /// The same, with this delay in place of the queue's back-off.
    RequeueAfter(Duration),
    /// Goes back with its attempts as they were.
    Release,
    /// Stands for any verdict on a delivery that put nothing in flight.
    FreeSlot(ConsumerNumber),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parting {
    /// The client went away, which counts against what it held. What a poll has taken stays invisible.
    ClientLeft,
    /// A node or a link did, and the client may be back.
    Interrupted,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub consumer: ConsumerNumber,
    /// How many bytes of deliveries the session may hold before it has passed any on. A large message beyond that
    /// comes in outline, and the session reads its row.
    pub credit: u32,
    pub terms: Terms,
    /// The consumer was subscribed under an attachment that has been lost.
    pub is_resumed: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub prefetch: u32,
    pub priority: i64,
    /// It must be the queue's only consumer.
    pub exclusive: bool,
    /// `None` takes a message of any size.
    pub frames: Option<SizeLimit>,
    /// In a stream; `None` is its end.
    pub start: Option<StreamStart>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Attached,
    /// The oldest unanswered operation is committed.
    Done(Answer),
    Deliveries(Vec<Delivery>),
    /// From a node itself, and not from a queue.
    Report(Bytes),
    Lost,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Noted,
    Published(Vec<Admission>),
    /// Where the reader starts, in a form that would mean the same to a later owner.
    Reading(StreamStart),
    Settled(Vec<Fate>),
    Fetched {
        delivery: Option<Delivery>,
        left: u64,
    },
    /// If it is empty, a poll that waits is now a consumer.
    Polled(Vec<Delivery>),
    /// Whether the message was there.
    Found(bool),
    /// The message is not invisible. If it is in the queue at all, it is in one of these spans.
    Search(Vec<Range<Seq>>),
    Survey(Survey),
    Moved(MoveProgress),
    #[serde(rename = "Room")]
    Capacity(Capacity),
    Counts(Counts),
    /// The deletion is to be proposed under this epoch, since a later owner might object.
    Deleting {
        messages: u64,
        epoch: Id,
    },
    Objection(Objection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Admission {
    Taken,
    /// The queue has seen its key.
    Duplicate,
    /// The queue is full.
    Refused,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Those that are ready, or that a purge removed.
    pub messages: u64,
    pub consumers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Objection {
    #[error("is in exclusive use, or has consumers that rule out an exclusive one")]
    ExclusiveUse,
    #[error("is in use")]
    InUse,
    #[error("is not empty")]
    NotEmpty,
    #[error("is full")]
    Full,
    #[error("has as many invisible messages as it allows; ack some first")]
    #[serde(rename = "TooManyLeases")]
    TooManyInvisible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Removed,
    Requeued,
    DeadLettered,
    KeptAsDead,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Delivery<M = Payload> {
    pub consumer: ConsumerNumber,
    pub seq: Seq,
    /// One at first, and one more after each failed delivery.
    pub count: u32,
    pub redelivered: bool,
    pub expires_at: Option<Timestamp>,
    pub kind: DeliveryKind,
    pub message: M,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeliveryKind {
    /// The message is this consumer's alone until it is settled.
    #[serde(rename = "Claim")]
    InFlight {
        number: DeliveryNumber,
        /// The queue limits or delays retries, or is a quorum queue.
        counts_failures: bool,
    },
    /// From a stream, where `seq` is the offset.
    Read,
    Broadcast,
}

impl<M> Delivery<M> {
    pub fn carrying<N>(&self, message: N) -> Delivery<N> {
        Delivery {
            consumer: self.consumer,
            seq: self.seq,
            count: self.count,
            redelivered: self.redelivered,
            expires_at: self.expires_at,
            kind: self.kind,
            message,
        }
    }

    pub fn offset(&self) -> Option<Seq> {
        (self.kind == DeliveryKind::Read).then_some(self.seq)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueEvent {
    pub attachment: AttachmentId,
    pub reply: Reply,
}
