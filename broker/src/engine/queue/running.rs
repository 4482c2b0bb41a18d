//! An acquired queue: its rules, the parts that serve them, and the order in which each has its turn.

use std::time::Duration;

use postern_memory::release_if_idle;
use postern_queue::rules::{BatchLimit, Rules, Setup};
use postern_queue::{Answer, AttachmentId, Counts, Operation, Parting, QueueState, Reply};
use postern_store::{Fence, StoreError};

use super::commits::Committer;
use super::deliveries::Deliverer;
use super::host::{Event, Host, Timer};
use super::lifetime::{Lifetime, await_deletion};
use super::look_ups::LookUps;
use super::operations::{Applier, awaits_purge, follows_own_fan_out, needs_lease};
use super::pending::{Pending, Phase};
use super::policy::{PolicyRevision, model_death};
use super::read_ahead::ReadAhead;
use super::roll_call::RollCall;
use super::sweeper::Sweeper;

/// Several times the longest pause between a session's attempts to attach.
const RESUBSCRIPTION_TIME: Duration = Duration::from_secs(2);
const MINUTE: Duration = Duration::from_secs(60);

pub(super) struct Running {
    rules: Rules,
    policy: PolicyRevision,
    pending: Pending,
    look_ups: LookUps,
    committer: Committer,
    sweeper: Sweeper,
    deliverer: Deliverer,
    read_ahead: ReadAhead,
    lifetime: Lifetime,
    /// `None` once it is over.
    roll_call: Option<RollCall>,
    is_minute_timed: bool,
}

impl Running {
    pub fn start(fence: Fence, state: &QueueState, host: &mut impl Host) -> Self {
        let had_owner = !fence.is_first();
        let (policy, arguments) = PolicyRevision::read(host.owned());
        let mut lifetime = Lifetime::default();
        lifetime.set_expiry(arguments.expires, host);
        let batch_limit = host.owned().stats.lock().recovery.note_loaded();
        let setup = Setup {
            arguments,
            death: None,
            expects_consumers: had_owner,
            batch_limit,
        };
        let mut running = Self {
            rules: Rules::new(state, setup),
            policy,
            pending: Pending::default(),
            look_ups: LookUps::default(),
            committer: Committer::new(fence),
            sweeper: Sweeper::default(),
            deliverer: Deliverer::new(fence),
            read_ahead: ReadAhead::new(host.owned()),
            lifetime,
            roll_call: had_owner.then(|| RollCall::begin(host)),
            is_minute_timed: false,
        };
        for session in host.attachments().values() {
            session.send(Reply::Attached);
        }
        if had_owner {
            host.set_timer(RESUBSCRIPTION_TIME, Timer::Resubscription);
        }
        running
            .lifetime
            .begin(had_owner, &mut running.pending, host);
        host.schedule_flush();
        running
    }

    pub fn enqueue(&mut self, attachment: AttachmentId, operation: Operation) {
        if let (Some(roll_call), Operation::Resume(resumption)) = (&mut self.roll_call, &operation)
        {
            roll_call.note_resumed(resumption.caller);
            self.pending
                .waiting
                .retain(|(sender, _)| !resumption.earlier.contains(sender));
        }
        match operation {
            // Sessions send these again to the next owner.
            _ if self.is_closing() => {}
            Operation::Credit {
                consumer,
                bytes,
                credit,
            } => {
                let key = (attachment, consumer);
                self.rules.consumers.add_credit(key, bytes, credit);
            }
            operation => self.pending.waiting.push_back((attachment, operation)),
        }
    }

    pub fn request_sweep(&mut self) {
        self.sweeper.request();
    }

    pub fn begin_closing(&mut self) {
        if self.roll_call.take().is_some() {
            self.pending.waiting.clear();
        }
        self.pending.begin_closing();
    }

    pub fn is_closing(&self) -> bool {
        self.pending.is_closing()
    }

    pub fn batch_limit(&self) -> BatchLimit {
        self.rules.setup.batch_limit
    }

    /// One round: apply what waits, commit, deliver, and read ahead. An error ends the actor.
    pub fn flush(&mut self, host: &mut impl Host) -> Result<(), StoreError> {
        self.rules.now = host.owned().resources.clock.now();
        if self.roll_call.as_ref().is_some_and(RollCall::is_complete) {
            self.end_roll_call();
        }
        if self.roll_call.is_some() {
            return Ok(());
        }
        self.follow_catalog(host);
        self.apply_pending(host);
        let owned = host.owned();
        let broadcasts = self.rules.take_broadcasts();
        owned.resources.taps.show(&owned.queue, broadcasts.iter());
        self.advance_purge(host);
        if !self.is_store_busy() {
            self.use_store(host);
        } else if self.wants_overlap() {
            self.commit(false, host);
        }
        if self.may_give_out() {
            self.deliverer.deliver(&mut self.rules, host);
            self.read_ahead
                .advance(&mut self.rules, &self.look_ups, host);
        }
        if !self.rules.has_changes() {
            self.committer.release_memory();
        }
        self.look_ups.forget_keys(&mut self.rules, &self.pending);
        let is_free = !self.is_store_busy() && !self.committer.are_acks_waiting();
        if (is_free && self.rules.has_changes()) || self.wants_overlap() {
            host.schedule_flush();
        }
        if self.rules.expects_repeats() && !std::mem::replace(&mut self.is_minute_timed, true) {
            host.set_timer(MINUTE, Timer::Minute);
        }
        let mut stats = host.owned().stats.lock();
        stats.is_serving = true;
        stats.levels = self.rules.levels();
        drop(stats);
        if self.rules.is_miscounted() {
            return Err(StoreError::Miscounted);
        }
        Ok(())
    }

    /// An error ends the actor.
    pub fn on_event(&mut self, event: Event, host: &mut impl Host) -> Result<(), StoreError> {
        let rules = &mut self.rules;
        rules.now = host.owned().resources.clock.now();
        match event {
            Event::Committing(version, progress) => {
                self.committer.advance(version, progress?, rules, host);
                // Before any other operation, which must not see what is about to expire or overflow.
                if self.may_give_out() {
                    self.deliverer.deliver(&mut self.rules, host);
                }
            }
            Event::RowsFound(summaries) => self.look_ups.found_rows(summaries),
            Event::KeysFound(keys) => self.look_ups.found_keys(keys, rules),
            Event::ReadDone(read, found, memory) => {
                self.committer.hold(memory);
                self.read_ahead.finish(read, *found, rules)?;
            }
            Event::Swept(due) => {
                if let Some(memory) = self.sweeper.finish(due, rules, host) {
                    self.committer.hold(memory);
                }
                // A commit follows before the next sweep.
                if rules.has_changes() {
                    self.commit(false, host);
                }
            }
            Event::SweepMemoryGranted(memory) => self.sweeper.grant(memory),
            Event::LeaseHeld => self.deliverer.note_lease(),
            Event::RollCalled(expected) => {
                if let Some(roll_call) = &mut self.roll_call {
                    roll_call.note_answer(expected, host);
                }
            }
            Event::Deleted => host.stop(),
        }
        host.schedule_flush();
        Ok(())
    }

    pub fn on_timer(&mut self, timer: Timer, host: &mut impl Host) {
        match timer {
            Timer::Alarm => self.read_ahead.clear_alarm(),
            Timer::AckWait => self.committer.end_ack_wait(),
            Timer::Resubscription => {
                self.end_roll_call();
                self.rules.stop_expecting_consumers();
            }
            Timer::Minute => {
                self.is_minute_timed = false;
                self.rules.age_by_a_minute();
            }
            Timer::Grace => return self.lifetime.end_grace(&mut self.pending, host),
            Timer::Expiry => {
                // The registry cannot tell of a policy that has come and gone between two of its looks.
                self.follow_catalog(host);
                return self.lifetime.expire_if_unused(&mut self.pending, host);
            }
            Timer::Deletion => return host.owned().propose_deletion(),
        }
        host.schedule_flush();
    }

    fn end_roll_call(&mut self) {
        if self.roll_call.take().is_some() {
            self.pending.put_resumptions_first();
        }
    }

    /// Whether messages may be delivered, or dropped.
    fn may_give_out(&self) -> bool {
        !self.is_closing() && !self.pending.is_resuming()
    }

    fn follow_catalog(&mut self, host: &mut impl Host) {
        let setup = &mut self.rules.setup;
        if let Some(arguments) = self.policy.advance(host.owned()) {
            setup.arguments = arguments;
            setup.death = None;
            self.lifetime.set_expiry(setup.arguments.expires, host);
        }
        let options = &host.owned().queue.options;
        if options.dead_letter_queue.is_some() || setup.arguments.dead_letter_exchange.is_some() {
            let owned = host.owned();
            setup.death = model_death(
                &owned.resources.cluster.catalog(),
                &owned.queue,
                setup.death.take(),
            );
        }
    }

    /// Applies the sessions' operations in the order that they came, until one has to wait.
    fn apply_pending(&mut self, host: &mut impl Host) {
        while !self.rules.is_batch_full()
            && let Some((attachment, operation)) = self.pending.waiting.pop_front()
        {
            let consumers_before = self.rules.consumers.lasting();
            let is_interruption = matches!(
                operation,
                Operation::Detach(Parting::Interrupted) | Operation::Resume(_)
            );
            let is_answered = operation.is_answered() && !matches!(operation, Operation::Purge);
            let applied = self.apply(attachment, operation, host);
            if self.rules.consumers.lasting() < consumers_before {
                if is_interruption {
                    self.lifetime.begin_grace();
                }
                if !self.rules.consumers.has_lasting() && self.lifetime.lost_last_consumer(host) {
                    return await_deletion(&mut self.pending, host);
                }
            }
            match applied {
                Ok(answer) if is_answered => self.committer.owe(attachment, answer),
                Ok(_) => {}
                // It may be waiting for a lease, and the next owner is asked again.
                Err(operation)
                    if self.is_closing() && !matches!(operation, Operation::Settle { .. }) =>
                {
                    return self.pending.waiting.clear();
                }
                Err(operation) => return self.pending.waiting.push_front((attachment, operation)),
            }
        }
        release_if_idle(&mut self.pending.waiting);
    }

    fn advance_purge(&mut self, host: &mut impl Host) {
        if let Some(purger) = self.pending.purger.filter(|_| !self.is_closing())
            && let Some(messages) = self.rules.purge()
        {
            self.pending.purger = None;
            self.committer.owe(
                purger,
                Answer::Counts(Counts {
                    messages,
                    consumers: 0,
                }),
            );
            host.schedule_flush();
        }
    }

    /// Gives the operation back if it has to wait. A flush follows the arrival of whatever is missing.
    fn apply(
        &mut self,
        attachment: AttachmentId,
        operation: Operation,
        host: &mut impl Host,
    ) -> Result<Answer, Operation> {
        let rules = &mut self.rules;
        let pending = &mut self.pending;
        if !rules.consumers.has_lasting() {
            self.lifetime.note_operation(&operation);
        }
        if (needs_lease(&operation) && (pending.is_closing() || !self.deliverer.may_deliver(host)))
            || follows_own_fan_out(&operation, rules)
            || (pending.purger.is_some() && awaits_purge(&operation))
            || !self.look_ups.knows_keys(&operation, rules, pending, host)
            || !self.look_ups.knows_rows(&operation, rules, pending, host)
        {
            return Err(operation);
        }
        let applier = Applier {
            rules,
            pending,
            lifetime: &mut self.lifetime,
            stored: &self.look_ups.take_rows(),
        };
        applier.apply(attachment, operation, host)
    }

    /// Commits and sweeps take turns, so that a sweep never sees a row that is being taken.
    fn is_store_busy(&self) -> bool {
        self.committer.is_under_way() || self.sweeper.is_under_way()
    }

    /// A sweep and the last commit need all commits to have ended.
    fn wants_overlap(&self) -> bool {
        self.committer.may_overlap(&self.rules)
            && !self.is_closing()
            && !self.sweeper.wants_turn(&self.rules)
    }

    fn use_store(&mut self, host: &mut impl Host) {
        let rules = &mut self.rules;
        let is_serving = !self.pending.is_closing();
        let is_last = self.pending.phase == Phase::Closing && self.pending.waiting.is_empty();
        if self.pending.phase == Phase::LastCommit {
            return host.stop();
        }
        if !rules.has_changes() {
            self.committer.answer_at_once(rules, host);
        }
        if is_serving && self.sweeper.wants_turn(rules) {
            self.sweeper.begin(host);
        } else if is_last
            || (rules.has_changes() && !(is_serving && self.committer.lets_acks_wait(rules, host)))
        {
            self.commit(is_last, host);
        }
    }

    fn commit(&mut self, is_last: bool, host: &mut impl Host) {
        // An empty batch opens now. Flush, so that waiting operations fill it before expiry or a purge can.
        if !self.pending.waiting.is_empty() {
            host.schedule_flush();
        }
        if is_last {
            self.pending.phase = Phase::LastCommit;
        }
        self.committer.begin(&mut self.rules, is_last, host);
    }
}
