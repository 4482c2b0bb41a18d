//! Moves, replays and deletions of many messages. The leader's `runner` has a `mover` for each, which reads the
//! `candidates`, has the `planner` find where they go, and asks the `source` to let them go.

mod candidates;
mod mover;
mod planner;
mod preview;
mod runner;
mod source;

pub use mover::{Mover, Step};
pub use preview::{Preview, confine, preview};
pub use runner::MoveRunner;
