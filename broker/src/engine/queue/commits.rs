//! A queue's turns at the store's writer.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use actix::{ActorContext, AsyncContext, Context};

use super::QueueActor;
use super::running::{AckWait, Answers, Phase, Running};
use super::sweep::SweepMemory;

use postern_queue::Changes;
use postern_queue::rules::Commit;
use postern_queue::{Reply, Totals};
use postern_store::QueueWrite;

const LONGEST_ACK_WAIT: Duration = Duration::from_millis(1);

impl QueueActor {
    pub(super) fn use_store(&mut self, running: &mut Running, context: &mut Context<Self>) {
        let is_last = running.phase == Phase::Closing && running.inbox.is_empty();
        if running.phase == Phase::LastCommit {
            return context.stop();
        }
        if !running.rules.has_changes() {
            self.stats.lock().totals += running.rules.take_totals();
            self.answer(take(&mut running.answers));
        }
        // Memory that has been granted keeps others waiting until the sweep's commit frees it.
        let may_sweep = running.rules.batch_has_room()
            || matches!(running.sweeper.memory, SweepMemory::Granted(_));
        if running.sweeper.is_wanted && running.phase == Phase::Serving && may_sweep {
            self.sweep(running, context);
        } else if is_last
            || (running.rules.has_changes() && !Self::lets_acks_wait(running, context))
        {
            self.commit(running, is_last, context);
        }
    }

    fn lets_acks_wait(running: &mut Running, context: &mut Context<Self>) -> bool {
        if matches!(running.ack_wait, AckWait::Off)
            || running.is_closing()
            || !running.rules.has_only_deletes()
        {
            return false;
        }
        // A consumer that awaits each answer must be able to catch up with the publisher.
        let levels = running.rules.levels();
        if levels.ready + levels.unacked > 1 {
            return false;
        }
        if matches!(running.ack_wait, AckWait::On) {
            running.ack_wait =
                AckWait::Waiting(context.run_later(LONGEST_ACK_WAIT, |actor, context| {
                    actor
                        .running
                        .iter_mut()
                        .for_each(|running| running.ack_wait = AckWait::Off);
                    actor.schedule_flush(context);
                }));
        }
        true
    }

    pub(super) fn commit(
        &mut self,
        running: &mut Running,
        is_last: bool,
        context: &mut Context<Self>,
    ) {
        let Commit {
            state,
            changes,
            totals,
        } = running.rules.begin_commit(is_last);
        let (changes, answers) = (Arc::new(changes), take(&mut running.answers));
        let in_transit = take(&mut running.in_transit);
        running.sweeper.commit_began();
        if let AckWait::Waiting(timer) = running.ack_wait {
            context.cancel_future(timer);
            running.ack_wait = AckWait::On;
        }
        running.is_store_busy = true;
        // The next batch is open, and what waits for room gets it before any further removals.
        if !running.inbox.is_empty() {
            self.schedule_flush(context);
        }
        if is_last {
            running.phase = Phase::LastCommit;
        }
        let write = QueueWrite {
            queue: self.queue.clone(),
            fence: running.fence,
            state,
            changes: changes.clone(),
        };
        self.when_done(
            self.resources.store.commit(write),
            context,
            move |actor, running, result, context| {
                drop(in_transit);
                result?;
                running.is_store_busy = false;
                if changes.only_deletes() && !running.rules.has_only_deletes() {
                    running.ack_wait = AckWait::On;
                }
                actor.committed(running, Arc::unwrap_or_clone(changes), totals);
                actor.answer(answers);
                // Before any other operation, which must not see what is about to expire or overflow.
                if !running.is_closing() {
                    actor.deliver(running, context);
                }
                Ok(())
            },
        );
    }

    fn committed(&self, running: &mut Running, changes: Changes, totals: Totals) {
        if !changes.dead_letters.is_empty() {
            self.resources.relay.note_dead_letters();
        }
        for forward in &changes.forwards {
            self.resources.relay.note_handoff(forward.to);
        }
        running.rules.committed(changes);
        running.rules.setup.batch_limit.grow();
        let mut stats = self.stats.lock();
        stats.totals += totals;
        stats.levels = running.rules.levels();
        drop(stats);
        if totals.too_large > 0 {
            let (vhost, queue, count) = (&self.queue.vhost, &self.queue.name, totals.too_large);
            tracing::warn!(
                vhost,
                queue,
                count,
                "dead-lettered messages that fit no consumer's frames"
            );
        }
    }

    fn answer(&self, answers: Answers) {
        answers
            .into_iter()
            .for_each(|(attachment, answer)| self.reply(attachment, Reply::Done(answer)));
    }
}
