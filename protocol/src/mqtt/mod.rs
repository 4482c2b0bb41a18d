//! MQTT 3.1, 3.1.1 and 5. One set of types serves all three: an earlier version's packet has no properties.

mod connect;
mod incoming;
pub mod message;
mod outgoing;
mod properties;
mod reason;
pub mod topic;
mod wire;

pub use connect::{Connect, Will};
pub use incoming::{Frame, Incoming, Publish, SubscriptionOptions};
pub use outgoing::{Acknowledgement, Sender};
pub use properties::Properties;
pub use reason::{Failure, Reason};
pub use wire::{PacketId, Qos, Version};

#[cfg(test)]
mod tests;
