//! What operators do, in no protocol's words.

pub mod cluster_stats;
pub mod moves;
