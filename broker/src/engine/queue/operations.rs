//! Applies the sessions' operations, in the order that they came.

use std::time::Duration;

use actix::{AsyncContext, Context};
use postern_protocol::Message;

use super::QueueActor;
use super::running::{LookUp, Running};
use postern_memory::{Memory, is_large};
use postern_queue::rules::{Fetched, Rules};
use postern_queue::{
    Admission, Answer, Arrival, AttachmentId, Counts, Delivery, NO_CONSUMER, Objection, Operation,
    Parting, Totals,
};

/// The session that asked proposes a deletion. The owner does so too in the end, lest that session has died.
const DELETION_PATIENCE: Duration = Duration::from_secs(1);

impl QueueActor {
    pub(super) fn apply_inbox(&mut self, running: &mut Running, context: &mut Context<Self>) {
        while running.rules.batch_has_room()
            && let Some((attachment, operation)) = running.inbox.pop_front()
        {
            let consumers_before = running.rules.consumers.lasting();
            let is_interruption = matches!(operation, Operation::Detach(Parting::Interrupted));
            let applied = self.apply(running, attachment, operation, context);
            if running.rules.consumers.lasting() < consumers_before {
                if is_interruption {
                    self.begin_grace();
                }
                if !running.rules.consumers.has_lasting() && self.lost_last_consumer(context) {
                    return self.await_deletion(running, context);
                }
            }
            match applied {
                Ok(answer) => running.answers.push((attachment, answer)),
                // It may be waiting for a lease, and the next owner is asked again.
                Err(operation)
                    if running.is_closing() && !matches!(operation, Operation::Settle { .. }) =>
                {
                    return running.inbox.clear();
                }
                Err(operation) => return running.inbox.push_front((attachment, operation)),
            }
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
        match operation {
            _ if running.rules.consumers.has_lasting() => {}
            Operation::Fetch | Operation::Count => self.note_use(Duration::ZERO),
            Operation::Poll(poll) => self.note_use(poll.patience),
            _ => {}
        }
        if !self.is_ready_for(running, &operation, context) {
            return Err(operation);
        }
        let stored = match std::mem::replace(&mut running.look_up, LookUp::NotAsked) {
            LookUp::Known(summaries) => summaries,
            LookUp::NotAsked | LookUp::Asked => Vec::new(),
        };
        let rules = &mut running.rules;
        Ok(match operation {
            Operation::Publish(arrivals) => Answer::Published(
                arrivals
                    .into_iter()
                    .map(|each| admit(running, each, &self.resources.memory))
                    .collect(),
            ),
            Operation::Settle {
                settlements,
                handoff: Some(id),
            } => {
                let is_new = running.sweeper.note_sent(id).is_none();
                running.rules.take_handoff(id);
                let new = settlements.into_iter().filter(|_| is_new);
                Answer::Settled(
                    new.map(|settlement| running.rules.settle(settlement, &stored))
                        .collect(),
                )
            }
            Operation::Settle {
                settlements,
                handoff: None,
            } => {
                let mut rest = settlements.into_iter();
                while rules.may_remove_more()
                    && let Some(settlement) = rest.next()
                {
                    running.fates.push(rules.settle(settlement, &stored));
                }
                if rest.len() > 0 {
                    return Err(Operation::Settle {
                        settlements: rest.collect(),
                        handoff: None,
                    });
                }
                Answer::Settled(std::mem::take(&mut running.fates))
            }
            Operation::Subscribe(subscription) => {
                let answer = rules.subscribe(attachment, subscription);
                if !matches!(answer, Answer::Objection(_)) {
                    self.gained_consumer(context);
                }
                answer
            }
            Operation::Cancel {
                consumer,
                last_seen,
            } => {
                rules.cancel((attachment, consumer), last_seen);
                Answer::Noted
            }
            Operation::Misfit { seq, frames } => {
                rules.take_back_misfit(attachment, seq, frames);
                Answer::Noted
            }
            Operation::Fetch => {
                let delivery = match rules.fetch((attachment, NO_CONSUMER)) {
                    Fetched::NotLoaded => return Err(operation),
                    Fetched::Nothing => None,
                    Fetched::Message(mut delivery) => {
                        delivery.message.reduce_unless_within(0);
                        Some(delivery)
                    }
                };
                self.count_deliveries(delivery.as_slice());
                Answer::Fetched {
                    delivery,
                    left: rules.levels().ready,
                }
            }
            Operation::Poll(poll) => {
                let answer = rules.poll(attachment, poll).ok_or(operation)?;
                if let Answer::Polled(deliveries) = &answer {
                    self.count_deliveries(deliveries);
                }
                answer
            }
            Operation::OnVisibility(request) => rules.on_visibility(request, &stored),
            Operation::Restore {
                message,
                failures,
                expires_at,
            } => {
                rules.restore(message, failures, expires_at);
                Answer::Noted
            }
            Operation::Survey(request) => Answer::Survey(rules.survey(&request)),
            Operation::Revise { location, keeps } => {
                Answer::Found(rules.revise(location, keeps).ok_or(operation)?)
            }
            Operation::MoveOut {
                move_id,
                departures,
            } => Answer::Moved(rules.move_out(move_id, departures, &stored)),
            Operation::Capacity => Answer::Capacity(rules.capacity()),
            Operation::Count if rules.is_overflowing() => return Err(operation),
            Operation::Count => Answer::Counts(counts(running)),
            Operation::Purge => Answer::Counts(Counts {
                messages: rules.purge().ok_or(operation)?,
                consumers: 0,
            }),
            Operation::Delete {
                if_unused: true, ..
            } if rules.consumers.count() > 0 => Answer::Objection(Objection::InUse),
            Operation::Delete { if_empty: true, .. } if !rules.has_none_ready() => {
                Answer::Objection(Objection::NotEmpty)
            }
            Operation::Delete { .. } => {
                self.await_deletion(running, context);
                context.run_later(DELETION_PATIENCE, |actor, _| actor.propose_deletion());
                Answer::Deleting {
                    messages: running.rules.levels().ready,
                    epoch: self.epoch,
                }
            }
            Operation::Credit { .. } => Answer::Noted,
            Operation::Detach(parting) => {
                if !rules.detach(attachment, parting) {
                    return Err(operation);
                }
                self.attachments.remove(&attachment);
                Answer::Noted
            }
        })
    }

    fn count_deliveries(&self, deliveries: &[Delivery]) {
        let mut totals = Totals::default();
        deliveries
            .iter()
            .for_each(|delivery| totals.count_delivery(delivery));
        self.stats.lock().totals += totals;
    }
}

fn admit(
    Running { sweeper, rules, .. }: &mut Running,
    Arrival { message, handoff }: Arrival,
    memory: &Memory,
) -> Admission {
    handoff.into_iter().for_each(|id| rules.take_handoff(id));
    handoff
        .and_then(|id| sweeper.note_sent(id))
        .unwrap_or_else(|| publish(rules, message, memory))
}

/// A broadcast outlasts its publisher's hold on memory, on links or while it is kept for consumers who are expected.
pub(super) fn publish(rules: &mut Rules, message: Message, memory: &Memory) -> Admission {
    let may_linger = is_large(&message) || rules.setup.expects_consumers;
    if !(may_linger && message.handling().is_broadcast) {
        return rules.publish(message);
    }
    let Some(kept) = memory.unstored.keep(&message) else {
        rules.miss_broadcast();
        return Admission::Taken;
    };
    rules.publish(kept)
}

fn counts(running: &Running) -> Counts {
    let levels = running.rules.levels();
    Counts {
        messages: levels.ready,
        consumers: levels.consumers,
    }
}
