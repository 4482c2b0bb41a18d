//! Turns what queues report into the outcomes of a session's requests.

use postern_catalog::QueueId;

use super::attachment::Call;
use super::attachments::Report;
use super::consumers::Arrived;
use super::fetching::Fetched;
use super::{Done, Outcome, Session};
use postern_queue::{Admission, Answer, AttachmentId, Fate, Objection, Operation, Subscription};

impl<T> Session<T> {
    pub(super) fn note(&mut self, report: Report) {
        match report {
            Report::Answered(queue, by, call, answer) => self.finish(queue, by, call, answer),
            Report::Delivered(queue, by, deliveries) => {
                for delivery in deliveries {
                    self.consumers.arrive(
                        Arrived::new(queue, by, delivery),
                        &self.client.sessions.memory,
                        &self.client.sessions.metrics.dropped_broadcasts,
                        &mut self.attachments,
                    );
                }
            }
            Report::Lost(queue) => {
                self.consumers.attachment_lost(queue);
                // The next owner may give it to another client first.
                if let Some(fetched) = self
                    .unread_fetch
                    .as_mut()
                    .filter(|fetched| fetched.queue == queue)
                {
                    fetched.delivery.redelivered = true;
                }
            }
            Report::Deleted(queue, calls) => {
                calls.into_iter().for_each(|call| self.abandon(&call));
                self.consumers.queue_deleted(queue);
            }
        }
    }

    fn finish(&mut self, queue: QueueId, by: AttachmentId, call: Call, answer: Answer) {
        match answer {
            Answer::Published(admissions) => {
                self.admissions
                    .iter_mut()
                    .for_each(|all| all.extend(admissions.iter().map(|each| (queue, *each))));
                let full = admissions
                    .contains(&Admission::Refused)
                    .then(|| self.client.objection(queue, Objection::Full));
                self.conclude(&call, |index, outcome| {
                    match (admissions.get(index), &full, outcome) {
                        (Some(Admission::Refused), Some(full), outcome) => {
                            *outcome = Err(full.clone())
                        }
                        (admission, _, Ok(Done::Published(copies))) => {
                            copies.queues += 1;
                            copies.duplicates +=
                                u32::from(admission == Some(&Admission::Duplicate));
                        }
                        _ => {}
                    }
                });
            }
            Answer::Reading(start) => {
                if let Operation::Subscribe(Subscription {
                    consumer,
                    is_resumed: false,
                    ..
                }) = call.operation
                {
                    self.attachments.resume_from(queue, consumer, start);
                }
                self.conclude(&call, |_, _| {});
            }
            Answer::Settled(fates) => self.conclude(&call, |index, outcome| {
                *outcome = Ok(Done::Settled(
                    fates.get(index).copied().unwrap_or(Fate::Removed),
                ))
            }),
            Answer::Fetched {
                delivery: Some(delivery),
                left,
            } => self.take_fetched(Fetched {
                queue,
                by,
                call,
                delivery,
                left,
            }),
            Answer::Fetched {
                delivery: None,
                left,
            } => self.conclude(&call, |_, outcome| {
                *outcome = Ok(Done::Fetched { handed: None, left })
            }),
            Answer::Objection(objection) => {
                if let Operation::Subscribe(subscription) = &call.operation {
                    let is_refused = |number, _: &_| number == subscription.consumer;
                    self.consumers.evict(
                        &mut self.attachments,
                        "another consumer has exclusive use of the queue",
                        is_refused,
                    );
                }
                let error = self.client.objection(queue, objection);
                self.conclude(&call, |_, outcome| *outcome = Err(error.clone()));
            }
            _ => self.conclude(&call, |_, _| {}),
        }
    }

    /// For a call whose queue was deleted first.
    fn abandon(&mut self, call: &Call) {
        self.conclude(call, |_, outcome| match call.operation {
            Operation::Settle { .. } => *outcome = Ok(Done::Settled(Fate::Removed)),
            Operation::Fetch => {
                *outcome = Ok(Done::Fetched {
                    handed: None,
                    left: 0,
                })
            }
            _ => {}
        });
    }

    /// `update` gets the position of each item of the call that a client waits for.
    pub(super) fn conclude(&mut self, call: &Call, mut update: impl FnMut(usize, &mut Outcome)) {
        for (index, request) in call.requests.iter().enumerate() {
            if let Some(request) = request {
                self.ledger
                    .report(*request, |outcome| update(index, outcome));
            }
        }
    }
}
