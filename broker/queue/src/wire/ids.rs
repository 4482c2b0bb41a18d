//! The numbers by which a session and a queue name things to each other.

use serde::{Deserialize, Serialize};

use crate::CallerId;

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

/// A call keeps this when it is sent again. A caller's numbers rise from one.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CallId {
    pub caller: CallerId,
    pub number: u64,
}
