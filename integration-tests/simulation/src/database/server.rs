//! A primary and its synchronous standby.
//!
//! A statement takes effect at one instant. A write first waits for its locks and then for the standby, and no
//! one sees it before that, unless its wait is cut short. Then it is visible, and the standby lacks it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postern_catalog::QueueId;
use postern_protocol::Timestamp;
use postern_seams::Thread;
use postern_store::StoreError;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::tables::Tables;
use crate::chance::Chance;
use crate::clock::WallClock;
use crate::process::Process;
use crate::socket::Host;

/// How long a takeover waits before it ends the sessions that block it.
const BLOCKER_PATIENCE: Duration = Duration::from_millis(250);
const PAUSE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// On queues' fence rows.
#[derive(Clone)]
pub enum Lock {
    None,
    Share(Vec<QueueId>),
    Takeover(QueueId),
}

impl Lock {
    fn conflicts_with(&self, held: &Self) -> bool {
        match (self, held) {
            (Self::Takeover(a), Self::Takeover(b)) => a == b,
            (Self::Takeover(queue), Self::Share(all))
            | (Self::Share(all), Self::Takeover(queue)) => all.contains(queue),
            _ => false,
        }
    }
}

/// Counts restarts and promotions. A session belongs to one.
pub type Incarnation = u64;

pub struct Database {
    pub clock: WallClock,
    pub(super) chance: Chance,
    /// Statements run here, so that they go on when their node is paused or dead.
    pub(super) thread: Thread,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub tables: Tables,
    pub incarnation: Incarnation,
    /// What the standby has, if that is less.
    standby: Option<Tables>,
    /// The former primary of a switchover. It is still up, and read-only.
    pub old_host: Option<(Incarnation, Tables)>,
    /// The incarnation that the last promotion began.
    promoted: Incarnation,
    /// The writes that have their locks, and whether each has been told to end.
    writes: BTreeMap<u64, (Lock, bool)>,
    last_write: u64,
    /// Each of these counts the faults that cause it.
    downs: usize,
    stalls: usize,
    table_locks: usize,
    pub cut_off: BTreeMap<Host, usize>,
    pub losing_answers: BTreeMap<Host, usize>,
}

impl State {
    /// `None` while there is none.
    pub fn primary(&self) -> Option<Incarnation> {
        (self.downs == 0).then_some(self.incarnation)
    }

    pub fn is_stalled(&self) -> bool {
        self.stalls + self.table_locks > 0
    }
}

pub fn connection_lost() -> StoreError {
    StoreError::Failed("the connection has been lost".into())
}

impl Database {
    pub fn new(chance: &Chance) -> Arc<Self> {
        Arc::new(Self {
            clock: WallClock::new(chance),
            chance: chance.clone(),
            thread: Thread::current(),
            state: Mutex::default(),
            changed: Notify::new(),
        })
    }

    pub(super) fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// At what the primary has, from outside the simulation.
    pub fn inspect<T>(&self, look: impl FnOnce(&Tables) -> T) -> T {
        self.look(|state| look(&state.tables))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    pub(super) async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !self.look(&holds) {
            self.changed.notified().await;
        }
    }

    pub(super) async fn read<T>(
        &self,
        session: Incarnation,
        read: impl FnOnce(&Tables, Timestamp) -> T,
    ) -> Result<T, StoreError> {
        self.until(|state| state.table_locks == 0 || state.primary() != Some(session))
            .await;
        self.look(|state| match &state.old_host {
            Some((old, tables)) if *old == session => Ok(read(tables, self.clock.now())),
            _ if state.primary() == Some(session) => Ok(read(&state.tables, self.clock.now())),
            _ => Err(connection_lost()),
        })
    }

    /// A `client` that is paused has not sent the end of its statement, which keeps its locks meanwhile.
    pub(super) async fn write<T>(
        &self,
        session: Incarnation,
        client: &Process,
        lock: Lock,

        write: impl FnOnce(&mut Tables, Timestamp) -> T,
    ) -> Result<T, StoreError> {
        let number = self.take_lock(session, lock).await?;
        let is_over = |state: &State| state.primary() != Some(session) || state.writes[&number].1;
        self.chance.lag().await;
        while client.is_paused() && !client.has_ended() && !self.look(is_over) {
            _ = timeout(PAUSE_CHECK_INTERVAL, self.until(is_over)).await;
        }
        let is_in_log = !self.look(is_over);
        self.until(|state| state.stalls == 0 || is_over(state))
            .await;
        self.change(|state| {
            let was_cut_short = is_over(state);
            state.writes.remove(&number);
            if !is_in_log || state.promoted > session {
                return Err(connection_lost());
            }
            if state.stalls > 0 {
                state.standby.get_or_insert_with(|| state.tables.clone());
            }
            let result = write(&mut state.tables, self.clock.now());
            match was_cut_short {
                true => Err(StoreError::Warned(
                    "the wait for the standby was cut short".into(),
                )),
                false => Ok(result),
            }
        })
    }

    async fn take_lock(&self, session: Incarnation, lock: Lock) -> Result<u64, StoreError> {
        let is_free = |state: &State| {
            let mut held = state.writes.values();
            state.table_locks == 0 && !held.any(|(held, _)| lock.conflicts_with(held))
        };
        let may_go_on = |state: &State| is_free(state) || state.primary() != Some(session);
        while timeout_at(Instant::now() + BLOCKER_PATIENCE, self.until(may_go_on))
            .await
            .is_err()
        {
            if let Lock::Takeover(_) = lock {
                self.end_writes(|held| lock.conflicts_with(held));
            }
        }
        self.change(|state| {
            if state.primary() != Some(session) {
                return Err(connection_lost());
            }
            state.last_write += 1;
            state.writes.insert(state.last_write, (lock.clone(), false));
            Ok(state.last_write)
        })
    }

    fn end_writes(&self, picks: impl Fn(&Lock) -> bool) {
        self.change(|state| {
            for (lock, must_end) in state.writes.values_mut() {
                *must_end |= picks(lock);
            }
        });
    }

    async fn during(
        &self,
        count: impl Fn(&mut State) -> &mut usize,
        time: impl Future<Output = ()>,
    ) {
        self.change(|state| *count(state) += 1);
        time.await;
        self.change(|state| *count(state) -= 1);
    }

    pub async fn cut_off(&self, node: Host, time: impl Future<Output = ()>) {
        self.during(|state| state.cut_off.entry(node).or_default(), time)
            .await;
    }

    pub async fn lose_answers_to(&self, node: Host, time: impl Future<Output = ()>) {
        self.during(|state| state.losing_answers.entry(node).or_default(), time)
            .await;
    }

    pub async fn lock_tables(&self, time: impl Future<Output = ()>) {
        self.during(|state| &mut state.table_locks, time).await;
    }

    pub async fn restart(&self, time: impl Future<Output = ()>) {
        self.change(|state| state.incarnation += 1);
        self.during(|state| &mut state.downs, time).await;
    }

    pub async fn stall_standby(&self, time: impl Future<Output = ()>) {
        self.during(|state| &mut state.stalls, time).await;
        self.change(|state| state.standby.take_if(|_| state.stalls == 0));
    }

    pub fn cancel_waits(&self) {
        self.end_writes(|_| true);
    }

    /// The primary dies, and what the standby lacks is lost.
    pub fn fail_over(&self) {
        self.change(|state| {
            state.incarnation += 1;
            state.promoted = state.incarnation;
            if let Some(standby) = state.standby.take() {
                // PostgreSQL logs a sequence well ahead of its use.
                state.tables = Tables {
                    last_inbox_number: state.tables.last_inbox_number,
                    last_ack_number: state.tables.last_ack_number,
                    ..standby
                };
            }
        });
    }

    /// The same, but the old primary stays up for those who still read from it.
    pub fn switch_over(&self) {
        self.change(|state| state.old_host = Some((state.incarnation, state.tables.clone())));
        self.fail_over();
    }
}
