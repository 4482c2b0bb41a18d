//! Opens the database, and puts the store's parts together.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::RunId;
use postern_protocol::receipt::ReceiptKey;
use postern_seams::{Clock, Random};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::audit::{AuditLog, PgAuditLog};
use crate::browse::{BrowseStore, PgBrowsing};
use crate::cancellations::{CancellationStore, PgCancellations};
use crate::catalog_copy::PgCatalogCopy;
use crate::commit::{CommitMetrics, CommitStore, Gathering, OVERLAP_WEIGHT, PgCommits, Writers};
use crate::database::{Database, DbPool};
use crate::dead_letters::{DeadLetterStore, PgDeadLetters};
use crate::error::Result;
use crate::handoff::{HandoffStore, Ids, PgHandoffs};
use crate::hazards::Hazards;
use crate::health::{Health, PgHealth};
use crate::inbox::{InboxStore, PgInbox};
use crate::messages::{MessageStore, PgMessages};
use crate::migrate;
use crate::mqtt::{MqttStore, PgMqtt};
use crate::online_migrations::ReleaseManifest;
use crate::outbox::{OutboxStore, PgOutbox};
use crate::receipts::{self, PgReceipts, ReceiptStore};
use crate::schedules::{PgSchedules, ScheduleStore};
use crate::segments::Segments;
use crate::upkeep::{Cleaner, PgCleaner};

const OPENING_PAUSE: Duration = Duration::from_millis(250);
const REMINDER_INTERVAL: Duration = Duration::from_secs(5);

pub struct StoreOptions<'a> {
    pub url: &'a str,
    pub manifest: ReleaseManifest,
    pub deadline: Duration,
    pub max_sessions: usize,
    pub allows_publication: bool,
    pub clock: Clock,
    pub random: Random,
}

/// The parts that reach a queue's rows.
#[derive(Clone)]
pub struct QueueStore {
    pub commits: Arc<dyn CommitStore>,
    pub messages: Arc<dyn MessageStore>,
    pub browser: Arc<dyn BrowseStore>,
    pub handoffs: Arc<dyn HandoffStore>,
}

/// Only the server's wiring holds this. It hands each user the parts that it needs.
#[derive(Clone)]
pub struct Store {
    pub queues: QueueStore,
    pub dead_letters: Arc<dyn DeadLetterStore>,
    pub inbox: Arc<dyn InboxStore>,
    pub outbox: Arc<dyn OutboxStore>,
    pub receipts: Arc<dyn ReceiptStore>,
    pub schedules: Arc<dyn ScheduleStore>,
    pub cancellations: Arc<dyn CancellationStore>,
    pub mqtt: Arc<dyn MqttStore>,
    pub audit: Arc<dyn AuditLog>,
    pub health: Arc<dyn Health>,
    pub cleaner: Arc<dyn Cleaner>,
}

/// The store on PostgreSQL.
pub struct PgStore {
    pub parts: Store,
    pub catalog: Arc<PgCatalogCopy>,
    cleaner: Arc<PgCleaner>,
    vacuum_wanted: Arc<Notify>,
    manifest: ReleaseManifest,
    deadline: Duration,
}

impl PgStore {
    /// Waits for the database, brings the schema up to date, and starts the writers on the current runtime.
    pub async fn open(
        options: StoreOptions<'_>,
        run_id: RunId,
        metrics: CommitMetrics,
    ) -> Result<Self> {
        let random = options.random.clone();
        let database = Arc::new(Database::new(options.url, options.deadline, random)?);
        let pool = Arc::new(DbPool::new(database, options.max_sessions));
        let (hazards, key) = prepare_patiently(&pool, &options).await?;
        hazards.warn();
        let handoff_ids = Arc::new(Ids::new(run_id, options.clock.now()));
        let health = Arc::<PgHealth>::default();
        let mut writers = Writers {
            gathering: Gathering::new(OVERLAP_WEIGHT),
            pool: pool.clone(),
            handoff_ids: handoff_ids.clone(),
            health: health.clone(),
            metrics,
            turnover: Default::default(),
        };
        let vacuum_wanted = writers.turnover.get_mut().vacuum_wanted.clone();
        let cleaner = Arc::new(PgCleaner::new(pool.clone()));
        let parts = Store {
            queues: QueueStore {
                commits: Arc::new(PgCommits::start(pool.clone(), writers)),
                messages: Arc::new(PgMessages(pool.clone())),
                browser: Arc::new(PgBrowsing(pool.clone())),
                handoffs: Arc::new(PgHandoffs::start(pool.clone(), handoff_ids)),
            },
            dead_letters: Arc::new(PgDeadLetters(pool.clone())),
            inbox: Arc::new(PgInbox(pool.clone())),
            outbox: Arc::new(PgOutbox(pool.clone())),
            receipts: Arc::new(PgReceipts {
                pool: pool.clone(),
                key,
            }),
            schedules: Arc::new(PgSchedules(pool.clone())),
            cancellations: Arc::new(PgCancellations(pool.clone())),
            mqtt: Arc::new(PgMqtt::start(pool.clone())),
            audit: Arc::new(PgAuditLog(pool.clone())),
            health: health.clone(),
            cleaner: cleaner.clone(),
        };
        Ok(Self {
            parts,
            catalog: Arc::new(PgCatalogCopy { pool, health }),
            cleaner,
            vacuum_wanted,
            manifest: options.manifest,
            deadline: options.deadline,
        })
    }

    /// Watches the database's health and keeps the tables small, for as long as the node serves.
    pub async fn run(self, is_leader: impl Fn() -> bool) {
        let health = &self.catalog.health;
        tokio::join!(
            health.watch(&self.cleaner.pool),
            self.manifest
                .contract_schema(&self.cleaner.pool, self.deadline),
            self.cleaner.vacuum_for_ever(&self.vacuum_wanted),
            Segments::new(self.cleaner.clone(), health.clone()).run(is_leader),
        );
    }
}

async fn prepare_patiently(
    pool: &DbPool,
    options: &StoreOptions<'_>,
) -> Result<(Hazards, ReceiptKey)> {
    let mut last_reminder: Option<Instant> = None;
    loop {
        match prepare(pool, options).await {
            Err(error) if error.may_pass() => {
                if last_reminder.is_none_or(|time| time.elapsed() > REMINDER_INTERVAL) {
                    tracing::warn!("waiting for the database: {error}");
                    last_reminder = Some(Instant::now());
                }
                sleep(OPENING_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

async fn prepare(pool: &DbPool, options: &StoreOptions<'_>) -> Result<(Hazards, ReceiptKey)> {
    let hazards = Hazards::find(pool).await?;
    hazards.refuse(options.allows_publication)?;
    migrate::run(pool, options.deadline).await?;
    options
        .manifest
        .expand_schema(pool, options.deadline)
        .await?;
    Ok((hazards, receipts::read_key(pool).await?))
}
