//! The actor that runs a queue, and the registry of the queues that this node owns.
//!
//! A publish arrives in the `mailbox`, and the `actor` adds it to what is `pending`. Once the mailbox has drained,
//! `running` flushes: `look_ups` finds what the rules must know, `operations` applies the publish to them, and
//! `commits` stores the changes and then answers. Only then does `deliveries` send the message to a consumer.

mod actor;
mod commits;
mod deliveries;
mod due_handoffs;
mod host;
mod lifetime;
mod loading;
mod look_ups;
mod mailbox;
mod operations;
mod owned;
mod pending;
mod policy;
mod publishing;
mod read_ahead;
mod registry;
mod relay_requests;
mod roll_call;
mod running;
mod stats;
mod sweeper;

pub use actor::QueueActor;
pub use mailbox::{ReplyTo, ToQueue};
pub use owned::QueueResources;
pub use policy::model_death;
pub use registry::Queues;
pub use relay_requests::RelayRequests;
pub use stats::QueueStats;
