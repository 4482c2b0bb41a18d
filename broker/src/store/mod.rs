//! Everything that Postern asks of PostgreSQL.

mod audit;
mod batch;
mod browse;
mod catalog_copy;
mod claim;
mod columns;
mod commit;
mod database;
mod dead_letters;
mod delayed;
mod error;
mod handoff;
mod health;
mod inbox;
mod lane;
mod migrate;
mod model;
mod moves;
mod read;
mod reap;
mod recount;
mod rows;
mod seen_keys;
mod servers;
mod vacuum;

use std::sync::Arc;
use std::time::Duration;

pub use audit::AuditRecord;
use batch::Batcher;
pub use browse::{Listed, PageSize, Spot};
pub use commit::CommitMetrics;
use database::Database;
pub use error::StoreError;
pub use health::Health;
pub use inbox::{Posted, Undelivered};
use lane::{Lane, Pool};
pub use model::*;
pub use moves::{Forward, MoveProgress, MoveTicket};
pub use read::MAX_STUBS;

pub struct Store {
    database: Arc<Database>,
    readers: Pool,
    catalog_lane: tokio::sync::Mutex<Lane>,
    reaper_lane: tokio::sync::Mutex<Lane>,
    inbox_lane: tokio::sync::Mutex<Lane>,
    claims: Batcher<claim::Claimer>,
    commits: Batcher<commit::Writer>,
    handoffs: Batcher<handoff::Writer>,
    handoff_ids: Arc<handoff::Ids>,
    health: Arc<Health>,
    vacuum_wanted: Arc<tokio::sync::Notify>,
}

impl Store {
    /// Connects, brings the schema up to date, and starts the writers on the current runtime.
    pub async fn open(
        url: &str,
        deadline: Duration,
        boot: u64,
        metrics: CommitMetrics,
    ) -> Result<Self, StoreError> {
        let database = Arc::new(Database::new(url, deadline)?);
        migrate::run(&database).await?;
        let (handoff_ids, health) = (Arc::new(handoff::Ids::new(boot)), Arc::<Health>::default());
        let lane = || Lane::new(database.clone());
        let writer = commit::Writer {
            lane: lane(),
            handoff_ids: handoff_ids.clone(),
            health: health.clone(),
            metrics,
            turnover: vacuum::Turnover::default(),
        };
        Ok(Self {
            readers: Pool::new(&database),
            catalog_lane: lane().into(),
            reaper_lane: lane().into(),
            inbox_lane: lane().into(),
            claims: Batcher::spawn(claim::Claimer { lane: lane(), health: health.clone() }),
            vacuum_wanted: writer.turnover.vacuum_wanted.clone(),
            commits: Batcher::spawn(writer),
            handoffs: Batcher::spawn(handoff::Writer(lane())),
            handoff_ids,
            health,
            database,
        })
    }
}
