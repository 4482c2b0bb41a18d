//! STOMP 1.0 to 1.2, with RabbitMQ's destinations and headers.

mod connect;
mod decoder;
mod destination;
mod failure;
mod frame;
mod message;
mod sender;
mod subscribe;
mod version;

pub use connect::{Connect, Heartbeats};
pub use decoder::Decoder;
pub use destination::Destination;
pub use failure::Failure;
pub use frame::{Command, Frame};
pub use message::Standing;
pub use sender::{FRAME_END, Sender};
pub use subscribe::{AckMode, Declaration, Subscribe, SubscriptionKey};
pub use version::Version;

#[cfg(test)]
mod tests;
