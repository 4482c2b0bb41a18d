//! The actors that run queues and exchanges, and what carries messages between them.

pub mod dead_letters;
pub mod exchange;
pub mod forward;
pub mod inbox;
pub mod metrics;
pub mod queue;
