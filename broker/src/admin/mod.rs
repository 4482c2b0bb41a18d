//! What operators do, in no protocol's words.

mod audit;
mod browsing;
mod cluster_stats;
mod consequences;
mod dead_ends;
mod deletions;
mod error;
mod import;
mod moves;
mod problems;
mod readiness;
mod search;
mod sql_requests;
mod viewer;
mod watch;
mod watch_source;
mod webhooks;
mod words;

pub use audit::forget_old_audit_records;
pub use browsing::{Browser, MessageState, MessageTools};
pub use cluster_stats::{ClusterStats, Figures, History, Report, Sample, Summary};
pub use consequences::{Consequence, Effect, Foresight};
pub use deletions::Deletion;
pub use error::{AdminError, Fault};
pub use import::{ImportStep, Imported, Item, Plan, PlannedBinding, Skipped};
pub use moves::{MoveRunner, Mover, Preview, Step, confine, preview};
pub use problems::problems_of;
pub use readiness::Readiness;
pub use search::{Match, Place, Search};
pub use sql_requests::SqlRequests;
pub use viewer::{Masking, View, Viewer};
pub use watch::{Event, Interest, Seen, Watch};
pub use watch_source::Beginning;
pub use webhooks::{CallRecord, CallRecords, ShownWebhook, show_webhooks};
pub use words::{counted, named};

pub use postern_catalog::Masks;

pub use crate::session::{ActionOutcome, AuditTrail, Auditor, Entry};
