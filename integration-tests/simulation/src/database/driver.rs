//! A node's way to the database. It sends statements to the server that it last found to be the primary.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use postern_protocol::Timestamp;
use postern_store::{Gathering, HandoffIds, Health, PrimaryNumber, QueueStore, Store, StoreError};
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::server::{Database, Incarnation, Lock, connection_lost};
use super::tables::Tables;
use crate::process::Process;
use crate::socket::Host;

const DEADLINE: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const CHECK_DEADLINE: Duration = Duration::from_secs(3);

/// The load is light, so with the real one no commits would overlap.
const OVERLAP_WEIGHTS: [usize; 3] = [100, 500, 32 << 10];

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Driver {
    database: Arc<Database>,
    host: Host,
    process: Process,
    pub(super) ids: Arc<HandoffIds>,
    pub(super) gathering: Arc<Gathering>,
    /// The last primary, and whether the last search for it failed.
    found: Arc<Mutex<(Incarnation, bool)>>,
}

impl Driver {
    /// It looks for the primary only when a statement fails, or when it is told to.
    pub fn new(
        database: &Arc<Database>,
        host: Host,
        process: Process,
        run_id: u64,
        now: Timestamp,
    ) -> Self {
        Self {
            gathering: Arc::new(Gathering::new(database.chance.pick(&OVERLAP_WEIGHTS))),
            database: database.clone(),
            host,
            process,
            ids: Arc::new(HandoffIds::new(run_id, now)),
            found: Arc::new(Mutex::new((
                database.look(|state| state.incarnation),
                false,
            ))),
        }
    }

    /// With the monitor, which looks twice a second.
    pub fn start(
        database: &Arc<Database>,
        host: Host,
        process: Process,
        run_id: u64,
        now: Timestamp,
    ) -> Self {
        let driver = Self::new(database, host, process, run_id, now);
        let monitor = driver.clone();
        spawn_local(async move {
            loop {
                _ = monitor.look_for_primary().await;
                sleep(CHECK_INTERVAL).await;
            }
        });
        driver
    }

    pub fn store(&self) -> Store {
        let this = Arc::new(self.clone());
        Store {
            queues: QueueStore {
                commits: this.clone(),
                messages: this.clone(),
                browser: this.clone(),
                handoffs: this.clone(),
            },
            dead_letters: this.clone(),
            inbox: this.clone(),
            outbox: this.clone(),
            receipts: this.clone(),
            schedules: this.clone(),
            cancellations: this.clone(),
            mqtt: this.clone(),
            audit: this.clone(),
            health: this.clone(),
            cleaner: this,
        }
    }

    pub(super) fn primary(&self) -> PrimaryNumber {
        PrimaryNumber(self.found.lock().0)
    }

    pub(super) fn has_lost_primary(&self) -> bool {
        self.found.lock().1
    }

    pub(super) async fn look_for_primary(&self) -> Result<()> {
        self.database.chance.lag().await;
        let is_reachable = timeout(CHECK_DEADLINE, self.until_connected())
            .await
            .is_ok();
        let primary = self
            .database
            .look(|state| state.primary())
            .filter(|_| is_reachable);
        let mut found = self.found.lock();
        *found = (primary.unwrap_or(found.0), primary.is_none());
        primary
            .map(drop)
            .ok_or_else(|| StoreError::Unreachable("no server is the primary".into()))
    }

    async fn until_connected(&self) {
        self.database
            .until(|state| state.cut_off.get(&self.host).is_none_or(|cuts| *cuts == 0))
            .await;
    }

    pub(super) fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Tables, Timestamp) -> T + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let Self { database, .. } = self.clone();
        let session = self.primary().0;
        self.send(async move { database.read(session, read).await })
    }

    /// Unless it finds nothing, it goes on to wait for the standby as a write does.
    pub(super) async fn read_durable<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Tables) -> Vec<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let primary = self.primary();
        let found = self.read(|tables, _| read(tables)).await?;
        if !found.is_empty() {
            self.write_in(primary, Lock::None, |_, _| ()).await?;
        }
        Ok(found)
    }

    /// Begins at once. After an error it may or may not have happened, or may yet.
    pub(super) fn write<T: Send + 'static>(
        &self,
        lock: Lock,
        write: impl FnOnce(&mut Tables, Timestamp) -> T + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        self.write_in(self.primary(), lock, write)
    }

    pub(super) fn write_in<T: Send + 'static>(
        &self,
        PrimaryNumber(session): PrimaryNumber,
        lock: Lock,

        write: impl FnOnce(&mut Tables, Timestamp) -> T + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let Self {
            database, process, ..
        } = self.clone();
        self.send(async move { database.write(session, &process, lock, write).await })
    }

    fn send<T: Send + 'static>(
        &self,
        statement: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        // An actor still handles its mailbox while it is dropped.
        if self.process.has_ended() {
            return Box::pin(std::future::pending());
        }
        let (sender, answer) = oneshot::channel();
        let driver = self.clone();
        self.database.thread.spawn(async move {
            let Self { database, host, .. } = &driver;
            database.chance.lag().await;
            driver.until_connected().await;
            let result = statement.await;
            database.chance.note((host, result.is_ok()));
            driver.until_connected().await;
            let is_at_risk = database.look(|state| state.losing_answers.get(host) > Some(&0));
            let is_lost = is_at_risk && database.chance.one_in(2);
            _ = sender.send(if is_lost {
                Err(connection_lost())
            } else {
                result
            });
        });
        let driver = self.clone();
        Box::pin(async move {
            let result = match timeout(DEADLINE, answer).await {
                Ok(answer) => answer.unwrap_or_else(|_| Err(connection_lost())),
                Err(_) => Err(StoreError::TimedOut(DEADLINE)),
            };
            if result.is_err() {
                _ = driver.look_for_primary().await;
            }
            result
        })
    }
}

impl Health for Driver {
    fn is_up(&self) -> bool {
        !self.has_lost_primary() && !self.database.look(|state| state.is_stalled())
    }

    fn has_synchronous_standby(&self) -> bool {
        true
    }
}
