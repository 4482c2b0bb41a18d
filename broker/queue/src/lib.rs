//! What a queue is and how it behaves, with no I/O, clock or randomness.

mod model;
pub mod rules;
mod stats;
mod wire;

pub use model::*;
pub use stats::Totals;
pub use wire::*;
