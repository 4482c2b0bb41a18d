//! What operators do, in no protocol's words.

mod audit;
mod browsing;
mod cluster_stats;
mod error;
mod import;
mod masks;
mod mover;
mod moves;
mod readiness;
mod viewer;

pub use audit::{AuditTrail, Auditor, Entry};
pub use browsing::{Browser, MessageState, MessageTools};
pub use cluster_stats::{ClusterStats, Figures, History, Report, Sample, Summary};
pub use error::{AdminError, Fault};
pub use import::{ImportStep, Imported, Item, Plan, PlannedBinding, Skipped};
pub use masks::Masks;
pub use mover::{Mover, Step};
pub use moves::MoveRunner;
pub use readiness::Readiness;
pub use viewer::{Masking, Viewer};
