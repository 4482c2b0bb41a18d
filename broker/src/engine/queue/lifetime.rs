//! When a queue deletes itself: with its last consumer, or after it has gone unused.

use std::time::Duration;
use tokio::time::Instant;

use actix::{ActorContext, AsyncContext, Context, SpawnHandle};
use postern_catalog::Command;

use super::QueueActor;
use super::running::{Phase, Running};

/// How long consumers that lost their node or their queue's owner have to come back.
const GRACE: Duration = Duration::from_secs(15);
/// Timers are set again at least this often, however far off their time is.
pub(super) const LONGEST_TIMER: Duration = Duration::from_secs(3600);
const UNCERTAINTY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lifetime {
    is_marked: bool,
    countdown: Option<SpawnHandle>,
    /// Until then, consumers that lost their node or their queue's owner may come back.
    grace_ends: Option<Instant>,
    /// It lies ahead while consumers may be on their way back.
    last_use: Option<Instant>,
    expires: Option<Duration>,
    expiry_timer: Option<SpawnHandle>,
}

impl QueueActor {
    pub(super) fn begin_lifetime(&mut self, had_owner: bool, context: &mut Context<Self>) {
        if self.stats.lock().memo.is_being_deleted {
            return self.delete_now(context);
        }
        if self.queue.consumed {
            self.begin_grace();
            self.lost_last_consumer(context);
        }
        self.note_use(if had_owner { GRACE } else { Duration::ZERO });
    }

    /// A new time counts from now.
    pub(super) fn set_expiry(&mut self, expires: Option<Duration>, context: &mut Context<Self>) {
        if std::mem::replace(&mut self.lifetime.expires, expires) == expires {
            return;
        }
        self.lifetime.last_use = self.lifetime.last_use.map(|last| last.max(Instant::now()));
        self.lifetime
            .expiry_timer
            .take()
            .into_iter()
            .for_each(|timer| _ = context.cancel_future(timer));
        self.lifetime.expiry_timer =
            expires.map(|time| context.run_later(time.min(LONGEST_TIMER), Self::expire_if_unused));
    }

    pub(super) fn note_use(&mut self, grace: Duration) {
        self.lifetime.last_use = self.lifetime.last_use.max(Some(Instant::now() + grace));
    }

    pub(super) fn gained_consumer(&mut self, context: &mut Context<Self>) {
        self.lifetime.last_use = None;
        if let Some(countdown) = self.lifetime.countdown.take() {
            context.cancel_future(countdown);
        }
        // An exclusive queue needs no mark: it goes with its connection, whatever the next owner knows.
        let options = &self.queue.options;
        if options.auto_delete
            && !options.exclusive
            && !self.queue.consumed
            && !self.lifetime.is_marked
        {
            self.lifetime.is_marked = true;
            self.propose_as_owner(Command::MarkConsumed(self.queue.id));
        }
    }

    pub(super) fn begin_grace(&mut self) {
        self.lifetime.grace_ends = Some(Instant::now() + GRACE);
    }

    /// Returns whether the queue is now being deleted.
    pub(super) fn lost_last_consumer(&mut self, context: &mut Context<Self>) -> bool {
        let grace = self
            .lifetime
            .grace_ends
            .map_or(Duration::ZERO, |end| end.duration_since(Instant::now()));
        self.note_use(grace);
        if !self.queue.options.auto_delete {
            return false;
        }
        if grace.is_zero() {
            self.propose_deletion();
        } else {
            self.lifetime.countdown = Some(context.run_later(grace, Self::end_grace));
        }
        grace.is_zero()
    }

    pub(super) fn propose_deletion(&self) {
        self.propose_as_owner(Command::DeleteQueue(self.queue.id));
    }

    fn propose_as_owner(&self, command: Command) {
        let command = Box::new(command);
        self.resources
            .cluster
            .propose_in_background(Command::AsOwner {
                queue: self.queue.id,
                epoch: self.epoch,
                command,
            });
    }

    /// The registry would close the actor too, but only at its own pace, and clients wait for that.
    pub(super) fn await_deletion(&self, running: &mut Running, context: &mut Context<Self>) {
        self.stats.lock().memo.is_being_deleted = true;
        running.inbox.clear();
        if running.is_closing() {
            return;
        }
        running.phase = Phase::BeingDeleted;
        let (resources, queue) = (self.resources.clone(), self.queue.id);
        let deleted = async move {
            let mut changes = resources.cluster.changes();
            while resources.cluster.owner_of(queue).is_some() && changes.changed().await.is_ok() {}
        };
        self.when_done(deleted, context, |_, _, (), context| {
            context.stop();
            Ok(())
        });
    }

    fn end_grace(&mut self, context: &mut Context<Self>) {
        if !self.delete_if_unused(context) {
            self.begin_grace();
            self.lost_last_consumer(context);
        }
    }

    fn expire_if_unused(&mut self, context: &mut Context<Self>) {
        let Some(expires) = self.lifetime.expires else {
            return;
        };
        let left = self.lifetime.last_use.map_or(expires, |last| {
            (last + expires).duration_since(Instant::now())
        });
        if !left.is_zero() || !self.delete_if_unused(context) {
            let pause = if left.is_zero() {
                UNCERTAINTY_PAUSE
            } else {
                left.min(LONGEST_TIMER)
            };
            self.lifetime.expiry_timer = Some(context.run_later(pause, Self::expire_if_unused));
        }
    }

    /// Without a lease, the queue may be in use at a new owner. An operation that waits is a use too.
    fn delete_if_unused(&mut self, context: &mut Context<Self>) -> bool {
        let is_unused = self.is_certain_owner()
            && self
                .running
                .as_ref()
                .is_some_and(|running| running.inbox.is_empty());
        if is_unused {
            self.delete_now(context);
        }
        is_unused
    }

    fn delete_now(&mut self, context: &mut Context<Self>) {
        if let Some(mut running) = self.running.take() {
            self.await_deletion(&mut running, context);
            self.running = Some(running);
            self.propose_deletion();
        }
    }
}
