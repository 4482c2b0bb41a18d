//! What is stored for MQTT. A session's row has no meaning here, beyond what it is looked up by.

use bytes::Bytes;
use postern_catalog::Id;
use postern_protocol::{Message, MessageId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionKey {
    pub vhost: Id,
    pub client_id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SessionRow {
    pub version: u64,
    pub record: Bytes,
    pub handshakes: Bytes,
}

#[derive(Clone)]
pub struct SessionChange {
    pub holder_run: Option<u64>,
    pub due_at: Option<Timestamp>,
    /// `None` leaves it as it is.
    pub record: Option<Bytes>,
    pub handshakes: Bytes,
}

/// All of it happens, or none, and only once.
#[derive(Clone)]
pub struct SessionWrite {
    pub key: SessionKey,
    /// The version that the row must have. `None` if there must be no row.
    pub expected: Option<u64>,
    pub version: u64,
    /// `None` deletes the row.
    pub change: Option<SessionChange>,
    /// In order, each with its topic. One with an empty body removes the topic's message.
    pub retained: Vec<(String, Message)>,
    /// For the inbox of this vhost.
    pub posted: (String, Vec<Message>),
}

/// Of topics in UTF-8, without its end.
pub type TopicRange = std::ops::Range<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RetainedTopic {
    pub topic: String,
    pub message_id: MessageId,
    pub size: usize,
}
