//! A queue's turns at the store's writer: commits, and sweeps of its handoff rows.

use std::mem::take;
use std::sync::Arc;

use actix::{ActorContext, Context};
use postern_cluster::QueueId;
use postern_protocol::{KeyDigest, Message, Timestamp};

use super::rules::Commit;
use super::running::{Answers, Phase, Running};
use super::{Admission, QueueActor, Reply, Settlement, Totals};
use crate::forward::request_sweeps;
use crate::node::Node;
use crate::store::{Cargo, Changes, HandoffId, MoveTicket, QueueWrite, StoreError, Stub};

const SWEEP_BYTES: usize = 1 << 20;

enum Swept {
    Message(Message),
    Moved(Message, MoveTicket),
    /// With the rows that they name.
    Settlements(Vec<Settlement>, Vec<Stub>),
}

#[derive(Default)]
struct Sweepings {
    swept: Vec<(HandoffId, Swept)>,
    keys: Vec<(KeyDigest, Timestamp)>,
}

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

    fn commit(&mut self, running: &mut Running, is_last: bool, context: &mut Context<Self>) {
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

    /// Fetches the handoff rows that no origin is going to send. A commit follows before the next sweep.
    fn sweep(&mut self, running: &mut Running, context: &mut Context<Self>) {
        (running.sweeper.is_wanted, running.is_store_busy) = (false, true);
        if !running.is_looking_up_keys {
            running.rules.forget_keys();
        }
        self.when_done(
            fetch(self.node.clone(), self.queue.id),
            context,
            |actor, running, fetched, context| {
                running.is_store_busy = false;
                // After an error, the node's periodic look at the handoffs asks again.
                take_swept(running, actor.queue.id, fetched.unwrap_or_default());
                if running.rules.has_changes() {
                    actor.commit(running, false, context);
                }
                Ok(())
            },
        );
    }
}

async fn fetch(node: Arc<Node>, queue: QueueId) -> Result<Sweepings, StoreError> {
    let (mut swept, mut keys) = (Vec::new(), Vec::new());
    for (id, cargo, ticket) in node.store.due_handoffs(queue, &node.live_boots(), SWEEP_BYTES).await? {
        swept.push(match (cargo, ticket) {
            (Cargo::Message(message), Some(ticket)) => (id, Swept::Moved(message, ticket)),
            (Cargo::Message(message), None) => {
                keys.extend(message.handling().key.map(|key| key.digest));
                (id, Swept::Message(message))
            }
            (Cargo::Settlements(encoded), _) => {
                let settlements = Settlement::decode_all(&encoded)?;
                let stubs =
                    node.store.stubs(queue, settlements.iter().map(|each| each.seq).collect()).await?;
                (id, Swept::Settlements(settlements, stubs))
            }
        });
    }
    Ok(Sweepings { swept, keys: node.store.seen_keys(queue, &keys).await? })
}

fn take_swept(
    Running { sweeper, rules, .. }: &mut Running,
    queue: QueueId,
    Sweepings { swept, keys }: Sweepings,
) {
    sweeper.is_wanted |= !swept.is_empty();
    rules.learn_keys(keys);
    for (id, swept) in swept {
        sweeper.take_fetched(id, || match swept {
            Swept::Message(message) => {
                let admission = rules.publish(message.clone());
                if admission == Admission::Refused && id.origin == HandoffId::INBOX {
                    rules.keep_undelivered(message);
                }
                admission
            }
            Swept::Moved(message, ticket) => {
                rules.move_in(message, ticket, queue);
                Admission::Taken
            }
            Swept::Settlements(settlements, stubs) => {
                settlements.into_iter().for_each(|settlement| _ = rules.settle(settlement, &stubs));
                Admission::Taken
            }
        });
        rules.take_handoff(id);
    }
}
