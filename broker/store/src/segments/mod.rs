//! Keeps the tables small while an old snapshot keeps vacuum from cleaning them.
//!
//! A table's new rows then go to a segment: a table that inherits from it, so that reads and deletes reach it unasked.
//! The leader opens another when one is full, moves the few rows that stay in the old one, and truncates that. The
//! old snapshot never could see those rows. Once it has ended, the segments are dropped.

mod ring;
mod snapshots;
mod statements;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use ring::Ring;
use snapshots::{Pressure, Snapshots};
use survey::Survey;
use tokio::time::{Instant, sleep};

use crate::database::{DbPool, TABLES};
use crate::error::Result;
use crate::health::PgHealth;
use crate::upkeep::PgCleaner;
use crate::usage::Usage;

const QUIET_INTERVAL: Duration = Duration::from_secs(1);
const BUSY_INTERVAL: Duration = Duration::from_millis(250);
const USAGE_INTERVAL: Duration = Duration::from_secs(5);

/// Every node watches the snapshots and the targets. Only the leader changes anything.
pub struct Segments {
    pool: Arc<DbPool>,
    cleaner: Arc<PgCleaner>,
    health: Arc<PgHealth>,
    snapshots: Snapshots,
    rings: [Ring; TABLES.len()],
    usage: Option<(Instant, Usage)>,
    last_bytes: u64,
    has_warned: bool,
}

impl Segments {
    pub fn new(cleaner: Arc<PgCleaner>, health: Arc<PgHealth>) -> Self {
        Self {
            pool: cleaner.pool.clone(),
            cleaner,
            health,
            snapshots: Snapshots::new(Instant::now()),
            rings: Default::default(),
            usage: None,
            last_bytes: 0,
            has_warned: false,
        }
    }

    pub async fn run(mut self, is_leader: impl Fn() -> bool) {
        loop {
            let pause = self.look(is_leader()).await.unwrap_or_else(|error| {
                tracing::debug!(%error, "cannot maintain the message tables' segments; will retry");
                *self.health.usage.lock() = None;
                QUIET_INTERVAL
            });
            sleep(pause).await;
        }
    }

    /// Returns when to look again.
    async fn look(&mut self, is_leader: bool) -> Result<Duration> {
        let sight = self.snapshots.look(&self.pool).await?;
        self.pool.database.set_targets(sight.targets);
        self.cleaner
            .note_old_snapshot(sight.pressure == Pressure::Old);
        self.report(sight.oldest).await?;
        if !is_leader || !(sight.has_segments || sight.is_aging) {
            self.rings = Default::default();
            return Ok(if sight.has_segments {
                BUSY_INTERVAL
            } else {
                QUIET_INTERVAL
            });
        }
        let survey = Survey::take(&self.pool, sight.targets, sight.pressure).await?;
        if survey.is_published
            && sight.pressure == Pressure::Old
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "an old snapshot, such as a long transaction's, keeps vacuum from cleaning Postern's \
                 tables, so they will grow until it ends. Postern cannot switch to new table \
                 segments, because a publication includes the tables and its subscribers would not \
                 have the new segments"
            );
        }
        for (index, ring) in self.rings.iter_mut().enumerate() {
            ring.tend(index, &survey, &self.pool).await?;
        }
        let is_changing =
            std::mem::replace(&mut self.last_bytes, survey.bytes()) != self.last_bytes;
        Ok(if is_changing || sight.has_segments {
            BUSY_INTERVAL
        } else {
            QUIET_INTERVAL
        })
    }

    async fn report(&mut self, oldest_snapshot: Duration) -> Result<()> {
        if self
            .usage
            .is_none_or(|(time, _)| time.elapsed() >= USAGE_INTERVAL)
            && let Some(usage) = Usage::measure(&self.pool).await?
        {
            self.usage = Some((Instant::now(), usage));
        }
        *self.health.usage.lock() = self.usage.map(|(_, usage)| Usage {
            oldest_snapshot,
            ..usage
        });
        Ok(())
    }
}
