//! Shows clients what arrives in topics, without taking it.
//!
//! ```text
//! queue actor ─► tap ─ link ─► feed ─► readers
//! ```
//! A node has one feed for each pattern that its clients watch, with a tap on every node. So a watch needs nothing of
//! a queue: it covers those that are created later, and those that change their owner.

mod feed;
mod feeds;
mod taps;

pub use feed::{Reader, Sighting};
pub use feeds::{Feeds, TooManyFeeds};
pub use taps::{OpenTap, Taps};
