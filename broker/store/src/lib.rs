//! Everything that Postern asks of PostgreSQL, as one small part for each job.
//!
//! The engine and the sessions know their parts only as traits, so that something else can stand behind them.

mod audit;
mod batch;
mod bodies;
mod browse;
mod cancellations;
mod catalog_copy;
mod commit;
mod database;
mod dead_letters;
mod doctor;
mod error;
mod handoff;
mod handoff_rows;
mod hazards;
mod health;
mod inbox;
mod messages;
mod migrate;
mod mqtt;
mod online_migrations;
mod outbox;
mod parameters;
mod receipts;
mod restore;
mod rows;
mod schedules;
mod segments;
mod servers;
mod store;
mod upkeep;
mod usage;

pub use audit::{AuditFilter, AuditLog, AuditOutcome, AuditRecord};
pub use browse::BrowseStore;
pub use cancellations::{CancellationStore, Cancelled};
pub use commit::{
    CommitMetrics, CommitSession, CommitStore, Fence, Gathering, GroupCommit, Overlap, Progress,
    QueueWrite, WriterKind,
};
pub use database::PrimaryNumber;
pub use dead_letters::DeadLetterStore;
pub use doctor::{Examination, Finding, Severity};
pub use error::StoreError;
pub use handoff::{HANDOFF_PATIENCE, HandoffStore, Ids as HandoffIds};
pub use health::Health;
pub use inbox::{Address, InboxStore, MAX_NUMBERS_PER_ADDRESS, MAX_POSTED, Posted, Undelivered};
pub use messages::{MAX_SUMMARIES, MessageStore};
pub use mqtt::{
    MQTT_PAGE, MqttStore, RetainedTopic, SessionChange, SessionKey, SessionRow, SessionWrite,
    TopicRange,
};
pub use online_migrations::{OnlineMigration, ReleaseManifest, SchemaChange};
pub use outbox::{FailedPublish, FailedSelection, OutboxLevels, OutboxStore};
pub use receipts::{MAX_ACKS, PendingAck, ReceiptLifetime, ReceiptStore};
pub use restore::{RestoreError, Restored, restore};
pub use schedules::{LastRun, ScheduleStore, Tick};
pub use store::{PgStore, QueueStore, Store, StoreOptions};
pub use upkeep::{Cleaner, Counter};
pub use usage::Usage;
