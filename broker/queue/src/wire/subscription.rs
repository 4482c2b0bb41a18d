//! What a consumer asks of its queue.

use postern_protocol::{SizeLimit, StreamStart};
use serde::{Deserialize, Serialize};

use super::ids::ConsumerNumber;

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
