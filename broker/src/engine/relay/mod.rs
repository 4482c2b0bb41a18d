//! Carries messages that wait in the database to their queues, when no session is going to.

mod dead_letter_routes;
mod dead_letters;
mod handoffs;
mod inbox;
mod known_masks;
mod overtaking;

pub use dead_letter_routes::DeadLetterRouter;
pub use dead_letters::DeadLetterRelay;
pub use handoffs::HandoffRelay;
pub use inbox::InboxRelay;
pub use known_masks::KnownMasks;
