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
mod fence;
mod handoff;
mod hazards;
mod health;
mod inbox;
mod migrate;
mod moves;

mod read;
mod reap;
mod recount;
mod rows;
mod seen_keys;
mod servers;
mod vacuum;

use postern_catalog::RunId;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::postgres::PgRow;

pub use audit::AuditRecord;
use batch::Batcher;

pub use commit::CommitMetrics;
use database::{Database, Errand, Lane, Pool, Statement};
pub use error::StoreError;
pub use fence::{Fence, QueueWrite};
pub use handoff::HANDOFF_PATIENCE;
use hazards::Hazards;
pub use health::Health;
pub use inbox::{Posted, Undelivered};
pub use read::MAX_SUMMARIES;

const OPENING_PAUSE: Duration = Duration::from_millis(250);
const REMINDER_INTERVAL: Duration = Duration::from_secs(5);

pub struct StoreOptions<'a> {
    pub url: &'a str,
    pub deadline: Duration,
    pub max_sessions: usize,
    pub allows_publication: bool,
}

pub struct Store {
    database: Arc<Database>,
    pool: Arc<Pool>,
    /// Vacuuming and deleting take turns, and leave the rest of the pool to what clients wait for.
    chores: tokio::sync::Mutex<()>,
    claims: Batcher<claim::Claimer>,
    commits: Batcher<commit::Writer>,
    handoffs: Batcher<handoff::Writer>,
    handoff_ids: Arc<handoff::Ids>,
    health: Arc<Health>,
    vacuum_wanted: Arc<tokio::sync::Notify>,
}

impl Store {
    /// Waits for the database, brings the schema up to date, and starts the writers on the current runtime.
    pub async fn open(
        options: StoreOptions<'_>,
        run_id: RunId,
        metrics: CommitMetrics,
    ) -> Result<Self, StoreError> {
        let database = Arc::new(Database::new(
            options.url,
            options.deadline,
            options.max_sessions,
        )?);
        let pool = Arc::new(Pool::new(&database));
        prepare_patiently(&pool, &options).await?.warn();
        let handoff_ids = Arc::new(handoff::Ids::new(run_id));
        let health = Arc::<Health>::default();
        let writer = commit::Writer {
            lane: Lane::new(database.clone()),
            handoff_ids: handoff_ids.clone(),
            health: health.clone(),
            metrics,
            turnover: vacuum::Turnover::default(),
        };
        Ok(Self {
            chores: Default::default(),
            claims: Batcher::spawn(claim::Claimer(pool.clone())),
            vacuum_wanted: writer.turnover.vacuum_wanted.clone(),
            commits: Batcher::spawn(writer),
            handoffs: Batcher::spawn(handoff::Writer(pool.clone())),
            pool,
            handoff_ids,
            health,
            database,
        })
    }

    async fn do_chore(
        &self,
        statement: impl Into<Statement<'_>>,
    ) -> Result<Vec<PgRow>, StoreError> {
        let _turn = self.chores.lock().await;
        self.pool.fetch(statement).await
    }
}

async fn prepare_patiently(pool: &Pool, options: &StoreOptions<'_>) -> Result<Hazards, StoreError> {
    let mut last_reminder: Option<Instant> = None;
    loop {
        match prepare(pool, options).await {
            Err(error) if error.may_pass() => {
                if last_reminder.is_none_or(|time| time.elapsed() > REMINDER_INTERVAL) {
                    tracing::warn!("waiting for the database: {error}");
                    last_reminder = Some(Instant::now());
                }
                tokio::time::sleep(OPENING_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

async fn prepare(pool: &Pool, options: &StoreOptions<'_>) -> Result<Hazards, StoreError> {
    let hazards = Hazards::find(pool).await?;
    hazards.refuse(options.allows_publication)?;
    migrate::run(pool, options.deadline).await?;
    Ok(hazards)
}
