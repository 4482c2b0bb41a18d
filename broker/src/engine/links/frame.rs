//! What one node sends to another over a link.

use std::collections::BTreeSet;

use postern_catalog::{Limit, Limited, QueueId};
use postern_protocol::Message;
use postern_protocol::http::TopicPattern;
use postern_queue::{AttachmentId, Operation, Seq};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;

use super::ReplyAddress;

/// From a session's node to an owner. What comes back is a `QueueEvent`.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    Attach(QueueId, AttachmentId),
    Perform(AttachmentId, Operation),
    Sweep(QueueId),
    /// Holds its share of the link's reply quota until it has been written.
    #[serde(rename = "Reply")]
    DirectReply(
        ReplyAddress,
        Message,
        #[serde(skip)] Option<OwnedSemaphorePermit>,
    ),
    /// Answered by `Attached` if a session listens there, and then by `Lost`.
    Probe(ReplyAddress, AttachmentId),
    /// Answered by `Report`, and then by `Lost`.
    Inquire(Question, AttachmentId),
    /// Answered by `Consuming`, and then by `Lost`.
    RollCall(QueueId, AttachmentId),
    /// Answered by `Attached`, and then by `Arrived` and `Missed` until the tap is closed.
    OpenTap(Watched, AttachmentId),
    CloseTap(AttachmentId),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Watched {
    pub vhost: String,
    pub pattern: TopicPattern,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SoughtMessages {
    pub queue: QueueId,
    pub seqs: BTreeSet<Seq>,
}

/// What a node is asked about itself.
#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    Summary,
    Queues,
    /// With its history.
    Queue(QueueId),
    /// All, or those with a consumer on this queue of this vhost.
    Connections(Option<(String, String)>),
    /// The connections that hold any of these messages.
    Holders(SoughtMessages),
    CloseConnection {
        number: u64,
        reason: String,
    },
    /// Closes all of a user's connections.
    CloseConnectionsOf {
        user: String,
        reason: String,
    },
    /// How many connections or channels it has of each. The answer is only those numbers.
    Seats(Vec<(Limited, Limit)>),
    /// As `Queues`, and how its webhooks' calls have gone.
    Webhooks,
}
