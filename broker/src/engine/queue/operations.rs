//! Turns each operation of a session into calls on the rules, and into its answer.

use std::collections::BTreeMap;
use std::time::Duration;

use postern_queue::rules::{Fetched, Rules};
use postern_queue::{
    Answer, Arrival, AttachmentId, Counts, Delivery, NO_CONSUMER, Objection, Operation, Reply,
    RowSummary, Totals,
};

use super::host::{Host, Timer};
use super::lifetime::{Lifetime, await_deletion};
use super::owned::OwnedQueue;
use super::pending::Pending;
use super::publishing::publish_call;

/// The session that asked proposes a deletion. The owner does so too in the end, lest that session has died.
const DELETION_PATIENCE: Duration = Duration::from_secs(1);

/// Whether the operation has an effect that no commit fences: a delivery, or a change of visibility.
pub(super) fn needs_lease(operation: &Operation) -> bool {
    let is_broadcast = |arrival: &Arrival| arrival.message.handling().is_broadcast;
    match operation {
        Operation::Publish { arrivals, .. } => arrivals.iter().any(is_broadcast),
        Operation::Fetch | Operation::Poll(_) | Operation::OnVisibility(_) => true,
        _ => false,
    }
}

/// Whether the operation must wait for a purge to end, since it would prolong that or go by what is about to be purged.
pub(super) fn awaits_purge(operation: &Operation) -> bool {
    let is_delayed = |arrival: &Arrival| !arrival.message.handling().delay.is_zero();
    match operation {
        Operation::Publish { arrivals, .. } => arrivals.iter().any(is_delayed),
        Operation::Purge | Operation::Delete { .. } | Operation::Revise { .. } => true,
        Operation::RemoveDelayed { .. } => true,
        Operation::MoveOut { is_of_dead, .. } => *is_of_dead,
        _ => false,
    }
}

/// Each of a session's fan-outs has a batch to itself, so that its queues' batches match however they are timed.
pub(super) fn follows_own_fan_out(operation: &Operation, rules: &Rules) -> bool {
    matches!(operation, Operation::Publish { call, shared_with: Some(_), .. } if rules.has_fan_out_of(call.caller))
}

/// What one operation may act on.
pub(super) struct Applier<'a> {
    pub rules: &'a mut Rules,
    pub pending: &'a mut Pending,
    pub lifetime: &'a mut Lifetime,
    /// Those of the rows that it names which the look-up has found.
    pub stored: &'a [RowSummary],
}

impl Applier<'_> {
    /// Gives the operation back, or the rest of it, if it has to wait.
    pub fn apply(
        self,
        attachment: AttachmentId,
        operation: Operation,
        host: &mut impl Host,
    ) -> Result<Answer, Operation> {
        let Self { rules, stored, .. } = self;
        Ok(match operation {
            Operation::Publish {
                call,
                arrivals,
                shared_with,
            } => {
                let memory = &host.owned().resources.memory;
                publish_call(rules, call, arrivals, shared_with, memory)
            }
            // A repeat finds none of its deliveries in flight, so only its answer has to be remembered.
            Operation::Settle {
                call,
                settlements,
                handoff,
            } => {
                // A transaction's settlements all go in the commit that deletes its row.
                let is_whole = handoff.map(|id| rules.take_handoff(id)).is_some();
                let mut rest = settlements.into_iter();
                while (is_whole || rules.may_remove_more())
                    && let Some(settlement) = rest.next()
                {
                    self.pending.fates.push(rules.settle(settlement, stored));
                }
                if rest.len() > 0 {
                    return Err(Operation::Settle {
                        call,
                        settlements: rest.collect(),
                        handoff,
                    });
                }
                let answer = Answer::Settled(std::mem::take(&mut self.pending.fates));
                rules.calls.unusual(call).unwrap_or_else(|| {
                    rules.calls.record(call, &answer);
                    answer
                })
            }
            Operation::Hold(holdings) => {
                let lost = rules.hold(attachment, holdings, stored);
                if !lost.is_empty() {
                    host.reply(attachment, Reply::Gone(lost));
                }
                Answer::Noted
            }
            Operation::AckFromSql(seqs) => {
                let mut by_holder = BTreeMap::<_, Vec<_>>::new();
                for seq in seqs {
                    if let Some(holder) = rules.ack_from_sql(seq, stored) {
                        by_holder.entry(holder).or_default().push(seq);
                    }
                }
                for (holder, seqs) in by_holder {
                    host.reply(holder, Reply::Gone(seqs));
                }
                Answer::Noted
            }
            Operation::RemoveDelayed {
                ref keys,
                are_acked,
            } => {
                rules.remove_delayed(keys, are_acked).ok_or(operation)?;
                Answer::Noted
            }
            Operation::StuckKeys(count) => {
                let mut oldest = rules.stuck_keys();
                let total = oldest.len() as u64;
                oldest.truncate(count);
                Answer::StuckKeys { oldest, total }
            }
            Operation::Resume(resumption) => {
                let answer = rules.resume(attachment, resumption);
                if rules.consumers.has_lasting() {
                    self.lifetime.gained_consumer(host);
                }
                answer
            }
            Operation::Heard(call) => {
                rules.calls.forget_through(call);
                Answer::Noted
            }
            Operation::Subscribe(subscription) => {
                let answer = rules.subscribe(attachment, subscription);
                if !matches!(answer, Answer::Objection(_)) {
                    self.lifetime.gained_consumer(host);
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
                count_deliveries(host.owned(), delivery.as_slice());
                let left = rules.levels().ready;
                Answer::Fetched { delivery, left }
            }
            Operation::Poll(poll) => {
                let answer = rules.poll(attachment, poll).ok_or(operation)?;
                if let Answer::Polled(deliveries) = &answer {
                    count_deliveries(host.owned(), deliveries);
                }
                answer
            }
            Operation::OnVisibility(request) => rules.on_visibility(request, stored),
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
                is_of_dead: true,
                ref departures,
            } => Answer::Moved(
                rules
                    .move_out_dead(move_id, departures.clone())
                    .ok_or(operation)?,
            ),
            Operation::MoveOut {
                move_id,
                departures,
                ..
            } => Answer::Moved(rules.move_out(move_id, departures, stored)),
            Operation::Capacity => Answer::Capacity(rules.capacity()),
            Operation::Count if rules.is_overflowing() => return Err(operation),
            Operation::Count => {
                let levels = rules.levels();
                Answer::Counts(Counts {
                    messages: levels.ready,
                    consumers: levels.consumers,
                })
            }
            Operation::Purge => {
                self.pending.purger = Some(attachment);
                Answer::Noted
            }
            Operation::Delete { if_unused, .. } if if_unused && rules.consumers.count() > 0 => {
                Answer::Objection(Objection::InUse)
            }
            Operation::Delete { if_empty: true, .. } if !rules.has_none_ready() => {
                Answer::Objection(Objection::NotEmpty)
            }
            Operation::Delete { .. } => {
                await_deletion(self.pending, host);
                host.set_timer(DELETION_PATIENCE, Timer::Deletion);
                Answer::Deleting {
                    messages: rules.levels().ready,
                    epoch: host.owned().epoch,
                }
            }
            Operation::Credit { .. } => Answer::Noted,
            Operation::Detach(parting) => {
                if !rules.detach(attachment, parting) {
                    return Err(operation);
                }
                host.attachments().remove(&attachment);
                Answer::Noted
            }
        })
    }
}

fn count_deliveries(owned: &OwnedQueue, deliveries: &[Delivery]) {
    let mut totals = Totals::default();
    for delivery in deliveries {
        totals.count_delivery(delivery);
    }
    owned.stats.lock().totals += totals;
}
