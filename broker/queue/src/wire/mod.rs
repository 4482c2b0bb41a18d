//! What a session and a queue say to each other, within a node or over a link.
//!
//! A session first attaches to one run of the queue's actor. Operations are answered in order. When anything
//! is lost, the whole attachment is, and the session sends what is unanswered again under a new one. So the
//! queue never sees a gap, and it knows a repeat by its number.

mod ids;
mod inspection;
mod resumption;
mod subscription;
mod visibility;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use ids::*;
pub use inspection::*;
use postern_catalog::{Id, QueueId};
use postern_protocol::{Message, SizeLimit, StreamStart, Timestamp};
pub use resumption::*;
use serde::{Deserialize, Serialize};
pub use subscription::*;
pub use visibility::*;

use crate::{
    Admission, CallerId, Fate, HandoffId, Location, MoveProgress, Payload, Seq, StuckKey, TimeKey,
};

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Publish {
        call: CallId,
        arrivals: Vec<Arrival>,
        /// All the queues that are sent these very messages, if no handoff rows have been written for them.
        shared_with: Option<Arc<[QueueId]>>,
    },
    Settle {
        call: CallId,
        settlements: Vec<Settlement>,
        /// The row to delete in the commit that carries these out.
        handoff: Option<HandoffId>,
    },
    /// These two come first under an attachment that replaces another. The consumers keep what they hold.
    Hold(Vec<Holding>),
    Resume(Resumption),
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
    /// Acks messages that an application has acked in SQL, and tells the sessions that hold them.
    AckFromSql(Vec<Seq>),
    /// Deletes those of these delayed messages that are still there. They have been cancelled, or else acked in SQL.
    RemoveDelayed {
        keys: Vec<TimeKey>,
        are_acked: bool,
    },
    /// The oldest so many.
    StuckKeys(usize),
    /// Those that are still ready, or else still dead, go in the commit that writes their handoff rows.
    MoveOut {
        move_id: u64,
        is_of_dead: bool,
        departures: Vec<Departure>,
    },
    /// How much more the queue would take before it refuses or drops any.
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
    /// Not answered. The caller will not send this call again, nor any before it.
    Heard(CallId),
    /// Not answered.
    Detach(Parting),
}

impl Operation {
    pub fn publish(arrivals: Vec<Arrival>) -> Self {
        let call = CallId::default();
        Self::Publish {
            call,
            arrivals,
            shared_with: None,
        }
    }

    pub fn settle(settlements: Vec<Settlement>, handoff: Option<HandoffId>) -> Self {
        Self::Settle {
            call: CallId::default(),
            settlements,
            handoff,
        }
    }

    /// The others do no harm when they are repeated, and need no number.
    pub fn number(&mut self, id: CallId) {
        if let Self::Publish { call, .. } | Self::Settle { call, .. } = self {
            *call = id;
        }
    }

    pub fn is_resuming(&self) -> bool {
        matches!(self, Self::Hold(_) | Self::Resume(_))
    }

    pub fn is_answered(&self) -> bool {
        !matches!(self, Self::Credit { .. } | Self::Heard(_) | Self::Detach(_))
    }

    pub fn message_bytes(&self) -> usize {
        match self {
            Self::Publish { arrivals, .. } => {
                arrivals.iter().map(|each| weight(&each.message)).sum()
            }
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
    /// An attempt to write that row had no answer, and may yet succeed after the row has been deleted.
    pub may_row_return: bool,
    /// Its body is large, and was stored with that row.
    pub is_body_stored: bool,
}

impl Arrival {
    pub fn new(message: Message, handoff: Option<HandoffId>) -> Self {
        Self {
            message,
            handoff,
            may_row_return: false,
            is_body_stored: false,
        }
    }
}

/// Stored by field name, in a transaction's handoff rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settlement {
    pub seq: Seq,
    pub verdict: Verdict,
    /// It counts only while this attachment's delivery is in flight. `None`, as for an ack, counts wherever the message is.
    pub delivered_by: Option<AttachmentId>,
    /// Tells that delivery from a later one by the same attachment.
    #[serde(default)]
    pub failures: Option<u32>,
}

impl Settlement {
    pub fn wherever(seq: Seq, verdict: Verdict) -> Self {
        Self {
            seq,
            verdict,
            delivered_by: None,
            failures: None,
        }
    }

    pub fn concerns(&self, delivered_by: AttachmentId, failures: u32) -> bool {
        self.delivered_by
            .is_none_or(|by| by == delivered_by && self.failures.is_none_or(|own| own == failures))
    }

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
    /// Goes to the dead-letter target, or else is kept as dead.
    DeadLetter,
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

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Attached,
    /// The oldest unanswered operation is committed.
    Done(Answer),
    Deliveries(Vec<Delivery>),
    /// The queue no longer counts these messages as the session's, though the session has not settled them.
    Gone(Vec<Seq>),
    Activated(ConsumerNumber, Activation),
    /// These two are from a node itself, and not from a queue.
    Report(Bytes),
    Consuming(Vec<CallerId>),
    Lost,
    /// These two are for a node that watches topics: what has arrived in one, and that some arrivals were left out.
    Arrived(QueueId, Vec<Message>, #[serde(skip)] UntilWritten),
    Missed(#[serde(skip)] UntilWritten),
}

/// What a reply holds of its link's quota.
pub type UntilWritten = Option<Box<dyn Any + Send>>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Noted,
    Published(Vec<Admission>),
    /// Where the reader starts, in a form that would mean the same to a later owner.
    Reading(StreamStart),
    Settled(Vec<Fate>),
    /// With the consumers that an exclusive one now rules out.
    Resumed(Vec<ConsumerNumber>),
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
    StuckKeys {
        oldest: Vec<StuckKey>,
        total: u64,
    },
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

impl Answer {
    /// Whether the queue keeps it until it is told that it has been [heard](Operation::Heard).
    pub fn is_recorded(&self) -> bool {
        match self {
            Self::Published(_) => true,
            Self::Settled(fates) => fates.iter().any(|fate| *fate != Fate::Removed),
            _ => false,
        }
    }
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
    #[error("has reached its limit of unacknowledged (invisible) messages; ack some first")]
    #[serde(rename = "TooManyLeases")]
    TooManyInvisible,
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
        /// By the owner's clock.
        at: Timestamp,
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
