//! What operators do, in no protocol's words.

mod audit;
mod browsing;
mod cluster_stats;
mod masks;
mod mover;
mod moves;
mod readiness;

pub use audit::AuditTrail;
pub use browsing::{Browser, MessageTools, Shelf};
pub use cluster_stats::{ClusterStats, Figures, History, Report, Sample, Summary};
pub use masks::Masks;
pub use mover::{Mover, Step};
pub use moves::MoveRunner;
pub use readiness::Readiness;
