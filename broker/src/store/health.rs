//! Whether the database can take a commit now.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::Row;
use tokio::time::{sleep, timeout};

use super::{Lane, Store, StoreError};

/// Every serving node shares this advisory lock, and founding a cluster needs it alone.
pub const SERVING_LOCK: i64 = i64::from_be_bytes(*b"postern\0");
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// A commit or a check that takes longer than this means that the database is not keeping up.
const STALL_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Health {
    reachable: AtomicBool,
    /// Unlike the lack of `reachable`, this takes a check that has failed.
    away: AtomicBool,
    synchronous_standby: AtomicBool,
    writing_since: Mutex<Option<Instant>>,
    write_failed: AtomicBool,
    failed_writes: AtomicU64,
}

impl Health {
    pub fn is_up(&self) -> bool {
        self.reachable.load(Ordering::Relaxed)
            && !self.write_failed.load(Ordering::Relaxed)
            && self.writing_since.lock().is_none_or(|since| since.elapsed() < STALL_LIMIT)
    }

    pub(super) fn is_away(&self) -> bool {
        self.away.load(Ordering::Relaxed)
    }

    pub fn has_synchronous_standby(&self) -> bool {
        self.synchronous_standby.load(Ordering::Relaxed)
    }

    /// Each ended the writer's connection.
    pub(super) fn failed_writes(&self) -> u64 {
        self.failed_writes.load(Ordering::Relaxed)
    }

    pub(super) fn write_began(&self) {
        *self.writing_since.lock() = Some(Instant::now());
    }

    pub(super) fn write_ended(&self, succeeded: bool) {
        self.write_failed.store(!succeeded, Ordering::Relaxed);
        self.failed_writes.fetch_add((!succeeded).into(), Ordering::Relaxed);
        *self.writing_since.lock() = None;
    }

    async fn check(&self, lane: &mut Lane) -> Result<(), StoreError> {
        let look = sqlx::query(
            "SELECT current_setting('synchronous_standby_names') <> '', pg_try_advisory_lock_shared($1)",
        );
        let row = timeout(STALL_LIMIT, lane.fetch_one(look.bind(SERVING_LOCK))).await;
        let row = row.map_err(|_| StoreError::TimedOut(STALL_LIMIT))??;
        self.synchronous_standby.store(row.try_get(0)?, Ordering::Relaxed);
        if self.write_failed.load(Ordering::Relaxed) {
            // An idle node has no commit of its own to show that writes work again.
            lane.fetch(sqlx::query("UPDATE postern.cluster SET position = position")).await?;
            self.write_failed.store(false, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl Store {
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Runs for as long as the node serves.
    pub async fn watch_health(&self) {
        let mut lane = Lane::new(self.database.clone());
        loop {
            let checked = self.health.check(&mut lane).await;
            let was_away = self.health.away.swap(checked.is_err(), Ordering::Relaxed);
            match &checked {
                Ok(()) if was_away => tracing::info!("the database is back"),
                Err(error) if !was_away => {
                    tracing::error!(%error, "the database is away; clients are held")
                }
                _ => {}
            }
            self.health.reachable.store(checked.is_ok(), Ordering::Relaxed);
            sleep(CHECK_INTERVAL).await;
        }
    }
}
