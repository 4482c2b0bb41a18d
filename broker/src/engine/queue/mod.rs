//! Queues: their rules, the actor that drives them, and the registry of those that this node owns.

mod actor;
mod commits;
mod lifetime;
mod loading;
mod look_ups;
mod mailbox;
mod memo;
mod operations;
mod registry;
mod retries;
mod running;
mod stats;
mod supply;
mod sweep;
mod sweeping;

pub use actor::QueueActor;
pub use mailbox::{ReplyTo, ToQueue};
pub use registry::Queues;
pub use stats::QueueStats;
