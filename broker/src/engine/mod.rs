//! The actors that run queues and exchanges, and what carries messages between them.

pub mod dead_letters;
pub mod exchange;
pub mod inbox;
pub mod links;
pub mod metrics;
pub mod queue;
