//! Moves a session on: sends what its requests have gathered, and turns what the queues answer into outcomes.

use std::task::Context;

use postern_catalog::{Queue, QueueId};
use postern_queue::{Admission, Answer, AttachmentId, ConsumerNumber, Fate, Objection, Operation};
use tokio::time::Instant;

use super::Session;
use super::fetch::Fetched;
use super::ledger::{Done, Outcome};
use crate::session::attachments::{Call, Report};
use crate::session::auth::Access;
use crate::session::delivery::{Arrived, Loader, Notice};

impl<T> Session<T> {
    /// Moves everything on. Call it after each batch of requests, when woken, and at the next deadline.
    pub fn advance(&mut self, context: &mut Context<'_>) {
        self.consumers
            .requeue_overdue(&mut self.attachments, Instant::now());
        while let Some(report) = self.attachments.poll_report(context) {
            self.note(report);
        }
        let is_renewed =
            std::mem::replace(&mut self.renewals, self.client.login().renewals()) != self.renewals;
        if is_renewed || self.catalog_changes.has_changed().unwrap_or(false) {
            self.catalog_changes.mark_unchanged();
            let is_refused =
                |_, queue: &Queue| self.client.check(Access::Read, &queue.name).is_err();
            self.consumers.evict(
                &mut self.attachments,
                "the permission to read the queue is gone",
                is_refused,
            );
        }
        loop {
            self.outbox
                .advance(context, &mut self.attachments, &mut self.ledger);
            while let Some((request, queue, settlement)) = self
                .waiting_settlements
                .pop_front_if(|(request, ..)| !self.ledger.follows_open_publish(*request))
            {
                self.attachments.settle(queue, Some(request), settlement);
            }
            let Some(report) = self.attachments.flush() else {
                break;
            };
            self.note(report);
        }
        self.credit.hold(self.ledger.unreserved_bytes());
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.consumers
            .unsettled
            .next_check()
            .into_iter()
            .chain(self.attachments.next_retry())
            .min()
    }

    /// Passes on the outcomes that are due, in the order of their requests.
    pub fn take_outcomes(&mut self, mut answer: impl FnMut(T, Outcome)) {
        let sessions = &self.client.sessions;
        let start_timing = || {
            (
                sessions.clock.now(),
                sessions.metrics.confirm_latency.local(),
            )
        };
        let mut timing = None;
        while let Some((token, published_at, outcome)) = self.ledger.pop_finished() {
            if let (Some(published_at), Ok(_)) = (published_at, &outcome) {
                let (now, latency) = timing.get_or_insert_with(start_timing);
                latency.observe(now.since(published_at).as_secs_f64());
            }
            answer(token, outcome);
        }
        self.credit.hold(self.ledger.unreserved_bytes());
    }

    /// Passes on deliveries and other news for as long as `tell` returns that it can take more.
    pub fn take_notices(
        &mut self,
        context: &mut Context<'_>,
        loader: &mut Loader,
        mut tell: impl FnMut(Notice) -> bool,
    ) {
        if self
            .newest_subscription
            .is_some_and(|request| !self.ledger.is_answered(request))
        {
            return;
        }
        let now = Instant::now();
        let is_leased = self.client.sessions.cluster.holds_lease();
        loop {
            let Self {
                ledger,
                consumers,
                attachments,
                ..
            } = self;
            let fetched = self.fetch.poll_unread(
                context,
                loader,
                ledger,
                &mut consumers.unsettled,
                attachments,
            );
            let next = || consumers.next_notice(context, loader, attachments, now);
            let Some(mut notice) = fetched.or_else(next) else {
                break;
            };
            // While this node was out of touch, the message may have gone to another consumer.
            if let Notice::Delivery(handed) | Notice::Fetched { handed, .. } = &mut notice {
                handed.info.delivery.redelivered |= !is_leased;
            }
            if !tell(notice) {
                break;
            }
        }
        self.attachments.send_where_attached();
    }

    /// For a client that can take no delivery now: a notice that is none.
    pub fn take_news(&mut self) -> Option<Notice> {
        self.consumers.next_news()
    }

    fn note(&mut self, report: Report) {
        match report {
            Report::Answered(queue, by, call, answer) => self.finish(queue, by, *call, answer),
            Report::Delivered(queue, by, deliveries) => {
                let sessions = &self.client.sessions;
                let dropped = &sessions.metrics.dropped_broadcasts;
                for delivery in deliveries {
                    let arrived = Arrived::new(queue, by, delivery);
                    self.consumers.arrive(
                        arrived,
                        &sessions.memory,
                        dropped,
                        &mut self.attachments,
                    );
                }
            }
            Report::Gone(queue, seqs) => {
                self.consumers
                    .forget(queue, seqs.into_iter().collect(), &mut self.attachments)
            }
            Report::Lost(queue) => {
                self.consumers.attachment_lost(queue);
                self.fetch.attachment_lost(queue);
            }
            Report::Displaced(consumers) => self.displace(&consumers),
            Report::Deleted(queue, calls) => {
                calls.into_iter().for_each(|call| self.abandon(&call));
                self.consumers.queue_deleted(queue);
            }
        }
    }

    fn finish(&mut self, queue: QueueId, by: AttachmentId, call: Call, answer: Answer) {
        match answer {
            Answer::Published(admissions) => {
                if let Some(all) = &mut self.admissions {
                    all.extend(admissions.iter().map(|each| (queue, *each)));
                }
                let full = admissions
                    .contains(&Admission::Refused)
                    .then(|| self.client.objection(queue, Objection::Full));
                self.ledger.report_call(&call, |index, outcome| {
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
                if let Operation::Subscribe(asked) = call.operation {
                    self.attachments.resume_from(queue, asked.consumer, start);
                }
                self.ledger.report_call(&call, |_, _| {});
            }
            Answer::Settled(fates) => self.ledger.report_call(&call, |index, outcome| {
                *outcome = Ok(Done::Settled(
                    fates.get(index).copied().unwrap_or(Fate::Removed),
                ))
            }),
            Answer::Counts(counts) => self.ledger.report_call(&call, |_, outcome| {
                *outcome = Ok(Done::Counted(counts.messages))
            }),
            Answer::Fetched { delivery, left } => {
                let Some(delivery) = delivery else {
                    return self.ledger.report_call(&call, |_, outcome| {
                        *outcome = Ok(Done::Fetched { handed: None, left })
                    });
                };
                let fetched = Fetched {
                    queue,
                    by,
                    call,
                    delivery,
                    left,
                };
                let unsettled = &mut self.consumers.unsettled;
                self.fetch
                    .take(fetched, &mut self.ledger, unsettled, &mut self.attachments);
            }
            Answer::Objection(objection) => {
                if let Operation::Subscribe(subscription) = &call.operation {
                    self.displace(&[subscription.consumer]);
                }
                let error = self.client.objection(queue, objection);
                self.ledger
                    .report_call(&call, |_, outcome| *outcome = Err(error.clone()));
            }
            _ => self.ledger.report_call(&call, |_, _| {}),
        }
    }

    fn displace(&mut self, consumers: &[ConsumerNumber]) {
        let reason = "another consumer has exclusive use of the queue";
        self.consumers
            .evict(&mut self.attachments, reason, |number, _| {
                consumers.contains(&number)
            });
    }

    /// For a call whose queue was deleted first.
    fn abandon(&mut self, call: &Call) {
        self.ledger
            .report_call(call, |_, outcome| match call.operation {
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
}
