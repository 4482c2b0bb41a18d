//! Everything that Postern asks of PostgreSQL, as one small part for each job.
//!
//! The engine and the sessions know their parts only as traits, so that something else can stand behind them.

mod audit;
mod batch;
mod browse;
mod catalog_copy;
mod commit;
mod database;
mod dead_letters;
mod error;
mod handoff;
mod hazards;
mod health;
mod inbox;
mod messages;
mod migrate;
mod rows;
mod servers;
mod store;
mod upkeep;

pub use audit::{AuditLog, AuditRecord};
pub use browse::BrowseStore;
pub use commit::{CommitMetrics, CommitStore, Fence, QueueWrite};
pub use database::PrimaryNumber;
pub use dead_letters::DeadLetterStore;
pub use error::StoreError;
pub use handoff::{HANDOFF_PATIENCE, HandoffStore, Ids as HandoffIds};
pub use health::Health;
pub use inbox::{InboxStore, Posted, Undelivered};
pub use messages::{MAX_SUMMARIES, MessageStore};
pub use store::{PgStore, QueueStore, Store, StoreOptions};
pub use upkeep::{Cleaner, Counter};
