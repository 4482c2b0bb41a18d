//! Applies the sessions' operations, in the order that they came.

use std::time::Duration;

use actix::{AsyncContext, Context};

use super::rules::Fetched;
use super::running::{LookUp, Running, retry};
use super::{Answer, Arrival, AttachmentId, Counts, Objection, Operation, Parting, QueueActor, Totals};

/// The session that asked proposes a deletion. The owner does so too in the end, lest that session has died.
const DELETION_PATIENCE: Duration = Duration::from_secs(1);

impl QueueActor {
    pub(super) fn apply_inbox(&mut self, running: &mut Running, context: &mut Context<Self>) {
        while running.rules.batch_has_room()
            && let Some((attachment, operation)) = running.inbox.pop_front()
        {
            let had_consumers = running.rules.consumers.count() > 0;
            let parting = if let Operation::Detach(how) = operation { how } else { Parting::ClientLeft };
            let answer = match self.apply(running, attachment, operation, context) {
                Ok(answer) => answer,
                // These wait for a read or a lease, and the next owner is asked again.
                Err(Operation::Fetch | Operation::Purge | Operation::Count) if running.is_closing() => {
                    return running.inbox.clear();
                }
                Err(operation) => return running.inbox.push_front((attachment, operation)),
            };
            if had_consumers
                && running.rules.consumers.count() == 0
                && self.lost_last_consumer(parting, context)
            {
                return running.await_deletion();
            }
            running.answers.push((attachment, answer));
        }
    }

    /// Gives the operation back if it has to wait.
    fn apply(
        &mut self,
        running: &mut Running,
        attachment: AttachmentId,
        operation: Operation,
        context: &mut Context<Self>,
    ) -> Result<Answer, Operation> {
        if let Operation::Fetch | Operation::Count = operation {
            self.note_poll(running);
        }
        if !self.knows_settled(running, &operation, context) {
            return Err(operation);
        }
        let rules = &mut running.rules;
        Ok(match operation {
            Operation::Publish(arrivals) => Answer::Published { refused: store(running, arrivals) },

            Operation::Settle { settlements, handoff } => {
                let stored = match std::mem::replace(&mut running.look_up, LookUp::NotAsked) {
                    LookUp::Known(stubs) => stubs,
                    LookUp::NotAsked | LookUp::Asked => Vec::new(),
                };
                let is_new = handoff.is_none_or(|id| running.sweeper.note_sent(id).is_none());
                handoff.into_iter().for_each(|id| running.rules.take_handoff(id));
                let new = settlements.into_iter().filter(|_| is_new);
                Answer::Settled(new.map(|settlement| running.rules.settle(settlement, &stored)).collect())
            }
            Operation::Subscribe(subscription) => {
                if !rules.consumers.subscribe(attachment, subscription) {
                    return Ok(Answer::Objection(Objection::ExclusiveUse));
                }
                self.gained_consumer(context);
                Answer::Noted
            }
            Operation::Cancel(consumer) => {
                rules.consumers.remove_where(|key| *key == (attachment, consumer));
                Answer::Noted
            }
            Operation::Fetch => self.fetch(running, attachment, context).ok_or(operation)?,
            Operation::Count if rules.is_overflowing() => return Err(operation),
            Operation::Count => Answer::Counts(counts(running)),
            Operation::Purge => {
                Answer::Counts(Counts { messages: rules.purge().ok_or(operation)?, consumers: 0 })
            }
            Operation::Delete { if_unused: true, .. } if rules.consumers.count() > 0 => {
                Answer::Objection(Objection::InUse)
            }
            Operation::Delete { if_empty: true, .. } if !rules.has_none_ready() => {
                Answer::Objection(Objection::NotEmpty)
            }
            Operation::Delete { .. } => {
                running.await_deletion();
                context.run_later(DELETION_PATIENCE, |actor, _| actor.propose_deletion());
                Answer::Counts(counts(running))
            }
            Operation::Credit { .. } => Answer::Noted,
            Operation::Detach(parting) => {
                rules.detach(attachment, parting);
                self.attachments.remove(&attachment);
                Answer::Noted
            }
        })
    }

    fn note_poll(&mut self, running: &Running) {
        if running.rules.consumers.count() == 0 {
            self.note_use(Duration::ZERO);
        }
    }

    fn fetch(
        &mut self,
        running: &mut Running,
        attachment: AttachmentId,
        context: &mut Context<Self>,
    ) -> Option<Answer> {
        if running.is_closing() || !self.may_deliver(running, context) {
            return None;
        }
        let delivery = match running.rules.fetch(attachment) {
            Fetched::NotLoaded => return None,
            Fetched::Nothing => None,
            Fetched::Message(delivery) => Some(delivery),
        };
        let mut totals = Totals::default();
        delivery.iter().for_each(|delivery| totals.count_delivery(delivery));
        self.stats.lock().totals += totals;
        Some(Answer::Fetched { delivery, left: running.rules.levels().ready })
    }

    /// A settlement from under an earlier owner waits until the database has said whether its row is still there.
    fn knows_settled(
        &self,
        running: &mut Running,
        operation: &Operation,
        context: &mut Context<Self>,
    ) -> bool {
        if let (LookUp::NotAsked, Operation::Settle { settlements, .. }) = (&running.look_up, operation) {
            let unknown = settlements.iter().filter(|each| running.rules.needs_stub(each));
            let seqs: Vec<_> = unknown.map(|each| each.seq).collect();
            if !seqs.is_empty() {
                running.look_up = LookUp::Asked;
                let (node, queue) = (self.node.clone(), self.queue.id);
                let reading =
                    async move { retry(async || node.store.stubs(queue, seqs.clone()).await).await };
                self.when_done(reading, context, |_, running, stubs, _| {
                    running.look_up = LookUp::Known(stubs);
                    Ok(())
                });
            }
        }
        !matches!(running.look_up, LookUp::Asked)
    }
}

/// Returns the positions of those that the queue refused.
fn store(running: &mut Running, arrivals: Vec<Arrival>) -> Vec<usize> {
    let mut refused = Vec::new();
    for (index, Arrival { message, handoff }) in arrivals.into_iter().enumerate() {
        let is_refused = !handoff
            .and_then(|id| running.sweeper.note_sent(id))
            .unwrap_or_else(|| running.rules.publish(message));
        refused.extend(is_refused.then_some(index));
        handoff.into_iter().for_each(|id| running.rules.take_handoff(id));
    }
    refused
}

fn counts(running: &Running) -> Counts {
    let levels = running.rules.levels();
    Counts { messages: levels.ready, consumers: levels.consumers }
}
