//! When a queue deletes itself: with its last consumer, or after it has gone unused.

use std::time::Duration;

use actix::SpawnHandle;
use postern_catalog::Command;
use postern_queue::Operation;
use tokio::time::Instant;

use super::host::{Event, Host, LONGEST_TIMER, Timer};
use super::pending::{Pending, Phase};

/// How long consumers that lost their node or their queue's owner have to come back.
const GRACE: Duration = Duration::from_secs(15);
/// Before another look at a queue that seems to have expired, but may be in use.
const UNCERTAINTY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Lifetime {
    is_marked_consumed: bool,
    grace_timer: Option<SpawnHandle>,
    /// Until then, consumers that lost their node or their queue's owner may come back.
    grace_ends: Option<Instant>,
    /// It lies ahead while consumers may be on their way back.
    last_use: Option<Instant>,
    expires: Option<Duration>,
    expiry_timer: Option<SpawnHandle>,
}

impl Lifetime {
    pub fn begin(&mut self, had_owner: bool, pending: &mut Pending, host: &mut impl Host) {
        if host.owned().stats.lock().recovery.is_being_deleted {
            return delete_now(pending, host);
        }
        if host.owned().queue.consumed {
            self.begin_grace();
            self.lost_last_consumer(host);
        }
        self.note_use(if had_owner { GRACE } else { Duration::ZERO });
    }

    /// A new time counts from now.
    pub fn set_expiry(&mut self, expires: Option<Duration>, host: &mut impl Host) {
        if std::mem::replace(&mut self.expires, expires) == expires {
            return;
        }
        self.last_use = self.last_use.map(|last| last.max(Instant::now()));
        if let Some(timer) = self.expiry_timer.take() {
            host.cancel_timer(timer);
        }
        let pause = expires.map(|time| time.min(LONGEST_TIMER));
        self.expiry_timer = pause.map(|pause| host.set_timer(pause, Timer::Expiry));
    }

    /// For a queue that has no consumer.
    pub fn note_operation(&mut self, operation: &Operation) {
        match operation {
            Operation::Fetch | Operation::Count => self.note_use(Duration::ZERO),
            Operation::Poll(poll) => self.note_use(poll.patience),
            _ => {}
        }
    }

    fn note_use(&mut self, grace: Duration) {
        self.last_use = self.last_use.max(Some(Instant::now() + grace));
    }

    pub fn gained_consumer(&mut self, host: &mut impl Host) {
        self.last_use = None;
        if let Some(timer) = self.grace_timer.take() {
            host.cancel_timer(timer);
        }
        // An exclusive queue needs no mark: it goes with its connection, whatever the next owner knows.
        let queue = &host.owned().queue;
        let needs_mark = queue.options.auto_delete && !queue.options.exclusive && !queue.consumed;
        if needs_mark && !self.is_marked_consumed {
            self.is_marked_consumed = true;
            host.owned().propose(Command::MarkConsumed(queue.id));
        }
    }

    pub fn begin_grace(&mut self) {
        self.grace_ends = Some(Instant::now() + GRACE);
    }

    /// Returns whether the queue is now being deleted.
    pub fn lost_last_consumer(&mut self, host: &mut impl Host) -> bool {
        let grace = self.grace_ends.map_or(Duration::ZERO, time_until);
        self.note_use(grace);
        if !host.owned().queue.options.auto_delete {
            return false;
        }
        if grace.is_zero() {
            host.owned().propose_deletion();
        } else {
            self.grace_timer = Some(host.set_timer(grace, Timer::Grace));
        }
        grace.is_zero()
    }

    pub fn end_grace(&mut self, pending: &mut Pending, host: &mut impl Host) {
        if is_certainly_unused(pending, host) {
            return delete_now(pending, host);
        }
        self.begin_grace();
        self.lost_last_consumer(host);
    }

    pub fn expire_if_unused(&mut self, pending: &mut Pending, host: &mut impl Host) {
        let Some(expires) = self.expires else {
            return;
        };
        let deadline = self.last_use.map(|last| last + expires);
        let pause = match deadline.map_or(expires, time_until) {
            Duration::ZERO if is_certainly_unused(pending, host) => {
                return delete_now(pending, host);
            }
            Duration::ZERO => UNCERTAINTY_PAUSE,
            left => left.min(LONGEST_TIMER),
        };
        let timer = host.set_timer(pause, Timer::Expiry);
        if let Some(earlier) = self.expiry_timer.replace(timer) {
            host.cancel_timer(earlier);
        }
    }
}

fn time_until(time: Instant) -> Duration {
    time.duration_since(Instant::now())
}

/// Without a lease, the queue may be in use at a new owner. An operation that waits is a use too.
fn is_certainly_unused(pending: &Pending, host: &impl Host) -> bool {
    host.owned().is_certainly_owned() && pending.waiting.is_empty()
}

fn delete_now(pending: &mut Pending, host: &mut impl Host) {
    await_deletion(pending, host);
    host.owned().propose_deletion();
}

/// The registry would close the actor too, but only at its own pace, and clients wait for that.
pub(super) fn await_deletion(pending: &mut Pending, host: &mut impl Host) {
    let owned = host.owned().clone();
    owned.stats.lock().recovery.is_being_deleted = true;
    pending.waiting.clear();
    if pending.is_closing() {
        return;
    }
    pending.phase = Phase::BeingDeleted;
    host.spawn(async move {
        let cluster = &owned.resources.cluster;
        let mut changes = cluster.changes();
        while cluster.owner_of(owned.queue.id).is_some() && changes.changed().await.is_ok() {}
        Event::Deleted
    });
}
