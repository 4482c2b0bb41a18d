//! A queue's turns at the store's writer.

use std::mem::take;
use std::sync::Arc;

use actix::{ActorContext, Context};

use super::rules::Commit;
use super::running::{Answers, Phase, Running};
use super::{QueueActor, Reply, Totals};
use crate::forward::request_sweeps;
use crate::store::{Changes, QueueWrite};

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
        if running.sweeper.is_wanted && running.phase == Phase::Serving && running.rules.batch_has_room() {
            self.sweep(running, context);
        } else if running.rules.has_changes() || is_last {
            self.commit(running, is_last, context);
        }
    }

    pub(super) fn commit(&mut self, running: &mut Running, is_last: bool, context: &mut Context<Self>) {
        let Commit { state, changes, totals } = running.rules.begin_commit(is_last);
        let (changes, answers) = (Arc::new(changes), take(&mut running.answers));
        running.sweeper.commit_began();
        running.is_store_busy = true;
        if is_last {
            running.phase = Phase::LastCommit;
        }
        let write =
            QueueWrite { queue: self.queue.clone(), fence: running.fence, state, changes: changes.clone() };
        self.when_done(self.node.store.commit(write), context, move |actor, running, result, context| {
            result?;
            running.is_store_busy = false;
            actor.committed(running, Arc::unwrap_or_clone(changes), totals);
            actor.answer(answers);
            // Before any other operation, which must not see what is about to expire or overflow.
            if !running.is_closing() {
                actor.deliver(running, context);
            }
            Ok(())
        });
    }

    fn committed(&self, running: &mut Running, changes: Changes, totals: Totals) {
        if !changes.dead_letters.is_empty() {
            self.node.dead_letters.wake();
        }
        request_sweeps(&self.node, changes.forwards.iter().map(|forward| forward.to));
        running.rules.committed(changes);
        let mut stats = self.stats.lock();
        stats.totals += totals;
        stats.levels = running.rules.levels();
        drop(stats);
        if totals.too_large > 0 {
            let (vhost, queue, count) = (&self.queue.vhost, &self.queue.name, totals.too_large);
            tracing::warn!(vhost, queue, count, "dead-lettered messages that fit no consumer's frames");
        }
    }

    fn answer(&self, answers: Answers) {
        answers.into_iter().for_each(|(attachment, answer)| self.reply(attachment, Reply::Done(answer)));
    }
}
