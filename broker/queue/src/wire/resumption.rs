//! How a session carries on under a new attachment, so that its client notices nothing.

use serde::{Deserialize, Serialize};

use super::ids::{AttachmentId, ConsumerNumber};
use super::subscription::Subscription;
use crate::{CallerId, Seq};

/// A delivery that a client has seen, and whose settlement the queue has not answered.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Holding {
    pub seq: Seq,
    pub consumer: ConsumerNumber,
    /// These two tell it from other deliveries of the message.
    pub delivered_by: AttachmentId,
    pub failures: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resumption {
    pub caller: CallerId,
    /// The attachments that this one replaces. The queue may not know yet that they are lost.
    pub earlier: Vec<AttachmentId>,
    /// Those that a queue has accepted. The last to have been the single active consumer comes first.
    pub subscriptions: Vec<Subscription>,
    pub activated: Option<Activation>,
}

/// When a consumer became the single active one. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Activation {
    pub fence: i64,
    pub number: u64,
}
