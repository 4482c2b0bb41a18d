//! Whether the database can take a commit now.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::Row;
use tokio::time::{Instant, sleep, timeout};

use crate::database::{AWAIT_DURABILITY, DbPool, Request, STALL_LIMIT};
use crate::error::{Result, StoreError};
use crate::outbox::{self, OutboxLevels};
use crate::usage::Usage;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// How long a node goes without proof that the standby answers.
const TRIAL_INTERVAL: Duration = Duration::from_secs(2);

const OUTBOX_INTERVAL: Duration = Duration::from_secs(2);
/// Counting a large outbox takes time, so the pause is at least this many times as long.
const OUTBOX_PAUSE: u32 = 50;

pub trait Health: Send + Sync {
    fn is_up(&self) -> bool;

    fn has_synchronous_standby(&self) -> bool;

    /// `None` until it has been measured.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// `None` unless the last attempt to measure it has succeeded.
    fn outbox(&self) -> Option<OutboxLevels> {
        None
    }
}

#[derive(Default)]
pub struct PgHealth {
    reachable: AtomicBool,
    /// Unlike the lack of `reachable`, this takes a check that has failed.
    away: AtomicBool,
    synchronous_standby: AtomicBool,
    writes: Mutex<Writes>,
    pub(super) usage: Mutex<Option<Usage>>,
    outbox: Mutex<Option<OutboxLevels>>,
}

#[derive(Default)]
struct Writes {
    /// When the write that is under way began, for each [`Writer`].
    began: HashMap<Writer, Instant>,
    last_success: Option<Instant>,
    has_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Writer {
    Queues(usize),
    Trial,
}

impl Health for PgHealth {
    fn is_up(&self) -> bool {
        let writes = self.writes.lock();
        let mut under_way = writes.began.values();
        let is_stalled = under_way.any(|began| began.elapsed() >= STALL_LIMIT);
        self.reachable.load(Ordering::Relaxed) && !writes.has_failed && !is_stalled
    }

    fn has_synchronous_standby(&self) -> bool {
        self.synchronous_standby.load(Ordering::Relaxed)
    }

    fn usage(&self) -> Option<Usage> {
        *self.usage.lock()
    }

    fn outbox(&self) -> Option<OutboxLevels> {
        *self.outbox.lock()
    }
}

impl PgHealth {
    pub(super) fn is_away(&self) -> bool {
        self.away.load(Ordering::Relaxed)
    }

    pub(super) async fn observe<T>(
        &self,
        writer: Writer,
        write: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.writes.lock().began.insert(writer, Instant::now());
        let outcome = write.await;
        let mut writes = self.writes.lock();
        writes.began.remove(&writer);
        writes.has_failed = outcome.is_err();
        if outcome.is_ok() {
            writes.last_success = Some(Instant::now());
        }
        outcome
    }

    /// An idle node has no commit of its own to show that writes work.
    fn wants_trial(&self) -> bool {
        let writes = self.writes.lock();
        let is_idle = writes
            .last_success
            .is_none_or(|time| time.elapsed() > TRIAL_INTERVAL);
        writes.has_failed || (is_idle && self.has_synchronous_standby())
    }

    fn note_check(&self, checked: Result<()>) {
        let was_away = self.away.swap(checked.is_err(), Ordering::Relaxed);
        match &checked {
            Ok(()) if was_away => tracing::info!("the database is back"),
            Err(error) if !was_away => {
                tracing::error!(%error, "the database is unavailable; clients wait until it is back")
            }
            _ => {}
        }
        self.reachable.store(checked.is_ok(), Ordering::Relaxed);
    }

    /// Runs for as long as the node serves.
    pub(super) async fn watch(&self, pool: &DbPool) {
        tokio::join!(
            self.check_for_ever(pool),
            self.try_writes_for_ever(pool),
            self.measure_outbox_for_ever(pool)
        );
    }

    async fn measure_outbox_for_ever(&self, pool: &DbPool) {
        loop {
            let began = Instant::now();
            let levels = outbox::measure(pool).await.ok();
            *self.outbox.lock() = levels;
            let pause = levels.map_or(Duration::ZERO, |_| OUTBOX_PAUSE * began.elapsed());
            sleep(pause.clamp(OUTBOX_INTERVAL, 15 * OUTBOX_INTERVAL)).await;
        }
    }

    async fn check_for_ever(&self, pool: &DbPool) {
        loop {
            let mut checking = pin!(self.check(pool));
            let checked = match timeout(STALL_LIMIT, &mut checking).await {
                Ok(checked) => checked,
                // It may yet find the primary on a later host.
                Err(_) => {
                    self.note_check(Err(StoreError::TimedOut(STALL_LIMIT)));
                    checking.await
                }
            };
            self.note_check(checked);
            sleep(CHECK_INTERVAL).await;
        }
    }

    async fn check(&self, pool: &DbPool) -> Result<()> {
        for row in pool.database.ask_monitor(Request::Serve).await? {
            let has_one = row.try_get(0)?;
            self.synchronous_standby.store(has_one, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn try_writes_for_ever(&self, pool: &DbPool) {
        loop {
            if self.wants_trial() {
                let trial = pool.fetch(sqlx::query(AWAIT_DURABILITY));
                if let Err(StoreError::TimedOut(_)) = self.observe(Writer::Trial, trial).await {
                    _ = pool.database.ask_monitor(Request::EndOrphans).await;
                }
            }
            sleep(CHECK_INTERVAL).await;
        }
    }
}
