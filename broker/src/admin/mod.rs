//! What operators do, in no protocol's words.

pub mod census;
pub mod moves;
