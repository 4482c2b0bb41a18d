//! Queues: their rules, the actor that drives them, and the registry of those that this node owns.

mod actor;
mod commits;
mod lifetime;
mod loading;
mod look_ups;
mod memo;
mod operations;
mod registry;
mod retries;
mod rules;
mod running;
mod stats;
mod supply;
mod sweep;
mod sweeping;
mod wire;

pub use actor::QueueActor;
pub use registry::Queues;
pub use stats::{Levels, QueueStats, Totals};
pub use wire::*;
