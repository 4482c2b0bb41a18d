//! Carries messages that wait in the database to their queues, when no session is going to.

mod dead_letters;
mod handoffs;
mod inbox;
mod overtaking;

pub use dead_letters::DeadLetterRelay;
pub use handoffs::HandoffRelay;
pub use inbox::InboxRelay;
