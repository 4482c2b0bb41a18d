//! Where a node gets the time of day, random numbers and its threads. All are handed in, so that a test can supply its own.
//!
//! Intervals and timers need no handle: they use tokio's clock, which a test can pause and advance.

#![expect(
    clippy::disallowed_methods,
    reason = "these are the reads that all others go through"
)]

mod clock;
mod random;
mod thread;

pub use clock::Clock;
pub use random::{Random, secret};
pub use thread::Thread;
