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
mod relay_requests;
mod resources;
mod running;
mod stats;
mod supply;
mod sweep;
mod sweeping;

pub use actor::QueueActor;
pub use mailbox::{ReplyTo, ToQueue};
pub use registry::Queues;
pub use relay_requests::RelayRequests;
pub use resources::QueueResources;
pub use stats::QueueStats;
