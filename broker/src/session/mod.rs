//! The one API that every client protocol translates onto. It checks permissions, and hides where queues live.
//!
//! Changes to the catalog are async calls on a [`Client`]. Publishes and settlements are pipelined through a
//! [`Session`]: each brings a token of the protocol's choosing, which comes back with its outcome, in order.

mod attachment;
mod attachments;
mod client;
mod consumers;
mod error;
mod ledger;
mod outbox;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use postern_cluster::QueueId;
use postern_cluster::catalog::Queue;
use postern_protocol::native::FrameLimit;
use postern_protocol::{Message, Timestamp};
use tokio::sync::watch;
use tokio::time::Instant;

use attachment::Call;
use attachments::{Attachments, Report};
pub use client::{Client, NamedBinding};
use consumers::Consumers;
pub use consumers::{Consumer, DeliveryTag, Notice};
pub use error::SessionError;
pub use ledger::{Done, Outcome};
use ledger::{Ledger, Ticket};
use outbox::Outbox;

use crate::auth::Access;
use crate::budget::Share;
use crate::queue::{ConsumerNumber, Fate, Operation, Parting, Settlement, Subscription, Verdict, weight};

/// What a request costs in memory, beside its message.
const REQUEST_WEIGHT: usize = 384;
const MAX_CONSUMERS: usize = 4096;

pub struct Session<T> {
    client: Client,
    /// A publish is noted with its time, for the latency of its confirm.
    ledger: Ledger<(T, Option<Timestamp>)>,
    credit: Share,
    outbox: Outbox,
    /// Settlements that wait for earlier publishes, so that a crash cannot keep the ack and lose the result.
    held: VecDeque<(Ticket, QueueId, Settlement)>,
    attachments: Attachments,
    consumers: Consumers,
    /// Deliveries wait until this is answered.
    newest_subscription: Option<Ticket>,
    catalog_changes: watch::Receiver<u64>,
}

impl<T> Session<T> {
    pub fn new(client: Client, ack_timeout: Duration) -> Self {
        Self {
            ledger: Ledger::new(),
            credit: client.node.request_budget.share(),
            outbox: Outbox::default(),
            held: VecDeque::new(),
            attachments: Attachments::new(client.node.clone()),
            consumers: Consumers::new(ack_timeout),
            newest_subscription: None,
            catalog_changes: client.node.cluster.changes(),
            client,
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// While this is false, the protocol must stop reading.
    pub fn has_credit(&self) -> bool {
        self.ledger.bytes() < self.credit.limit()
    }

    /// Whether every request has been answered.
    pub fn is_idle(&self) -> bool {
        self.ledger.is_empty()
    }

    pub fn publish(&mut self, token: T, message: Message) -> Result<(), SessionError> {
        self.client.check(Access::Write, message.exchange())?;
        let noted = (token, Some(message.created_at()));
        let ticket = self.ledger.open(noted, REQUEST_WEIGHT + weight(&message), Done::Published(0));
        self.outbox.push(ticket, message);
        Ok(())
    }

    pub fn settle(
        &mut self,
        tag: DeliveryTag,
        verdict: Verdict,
        token: impl FnOnce(Arc<Queue>) -> T,
    ) -> Result<(), SessionError> {
        let unsettled = self.consumers.take_unsettled(tag).ok_or(SessionError::NoDelivery)?;
        let (queue, settlement) = (unsettled.queue.id, unsettled.judged(verdict));
        let ticket = self.open(token(unsettled.queue));
        self.held.push_back((ticket, queue, settlement));
        Ok(())
    }

    /// This session's consumer on the queue that has this name now.
    pub fn consumer_on(&mut self, queue: &str) -> Option<&Consumer> {
        let queue = self.client.queue(Access::Read, queue).ok()?;
        self.consumers.iter().find(|consumer| consumer.queue.id == queue.id)
    }

    pub fn consume(
        &mut self,
        queue: &str,
        prefetch: u32,
        frames: FrameLimit,
        token: impl FnOnce(Consumer) -> T,
    ) -> Result<(), SessionError> {
        let queue = self.client.queue(Access::Read, queue)?;
        if self.consumers.iter().len() >= MAX_CONSUMERS {
            return Err(SessionError::TooManyConsumers(MAX_CONSUMERS));
        }
        let consumer = self.consumers.add(queue.clone(), prefetch);
        let subscription =
            Subscription { consumer: consumer.number, prefetch, credit: consumer.credit, frames };
        let ticket = self.open(token(consumer));
        self.newest_subscription = Some(ticket);
        self.attachments.subscribe(queue.id, ticket, subscription);
        Ok(())
    }

    /// What the client has been sent can still be settled.
    pub fn cancel(
        &mut self,
        number: ConsumerNumber,
        token: impl FnOnce(Consumer) -> T,
    ) -> Result<(), SessionError> {
        let consumer = self.consumers.remove(number).ok_or(SessionError::NoConsumer)?;
        let queue = consumer.queue.id;
        let ticket = self.open(token(consumer));
        self.attachments.cancel(queue, Some(ticket), number);
        self.consumers.release_strays(&mut self.attachments);
        Ok(())
    }

    fn open(&mut self, token: T) -> Ticket {
        self.ledger.open((token, None), REQUEST_WEIGHT, Done::Noted)
    }

    /// Ends consuming. Drop the session once it [`is_drained`](Self::is_drained), or has had its time.
    pub fn close(&mut self, parting: Parting) {
        self.attachments.parting = parting;
        // A cancellation would delete an auto-delete queue, which an interrupted client may come back to.
        if parting == Parting::ClientLeft {
            self.consumers.evict(&mut self.attachments, "the connection is closing", |_| true);
        }
    }

    pub fn is_drained(&self) -> bool {
        self.is_idle() && !self.attachments.has_calls()
    }

    /// Moves everything on. Call it after each batch of requests, when woken, and at the next deadline.
    pub fn advance(&mut self, context: &mut Context<'_>) {
        let now = Instant::now();
        while let Some(overdue) = self.consumers.take_overdue(now) {
            self.attachments.settle(overdue.queue.id, None, overdue.judged(Verdict::Requeue));
        }
        while let Some(report) = self.attachments.poll_report(context) {
            self.note(report);
        }
        if self.catalog_changes.has_changed().unwrap_or(false) {
            self.catalog_changes.mark_unchanged();
            let is_refused = |queue: &Queue| self.client.check(Access::Read, &queue.name).is_err();
            self.consumers.evict(
                &mut self.attachments,
                "the permission to read the queue is gone",
                is_refused,
            );
        }
        loop {
            self.outbox.advance(context, &self.client, &mut self.attachments, &mut self.ledger);
            while let Some((ticket, queue, settlement)) =
                self.held.pop_front_if(|(ticket, ..)| !self.ledger.follows_open_publish(*ticket))
            {
                self.attachments.settle(queue, Some(ticket), settlement);
            }
            let Some(report) = self.attachments.flush() else { break };
            self.note(report);
        }
        self.credit.hold(self.ledger.bytes());
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.consumers.next_deadline().into_iter().chain(self.attachments.next_retry()).min()
    }

    fn note(&mut self, report: Report) {
        match report {
            Report::Answered(call, fates) => self.finish(call, Some(&fates)),
            Report::Delivered(queue, by, deliveries) => {
                self.consumers.arrive(queue, by, deliveries, &mut self.attachments)
            }
            Report::Lost(attachment) => self.consumers.drop_arrivals(attachment),
            Report::Deleted(queue, calls) => {
                calls.into_iter().for_each(|call| self.finish(call, None));
                self.consumers.queue_deleted(queue);
            }
        }
    }

    /// `fates` is `None` if the queue was deleted first.
    fn finish(&mut self, call: Call, fates: Option<&[Fate]>) {
        for (index, ticket) in call.tickets.into_iter().enumerate() {
            let Some(ticket) = ticket else { continue };
            self.ledger.report(ticket, |outcome| match (&call.operation, outcome) {
                (Operation::Publish(_), Ok(Done::Published(queues))) => *queues += u32::from(fates.is_some()),
                (Operation::Settle(_), outcome) => {
                    let fate = fates.and_then(|fates| fates.get(index).copied());
                    *outcome = Ok(Done::Settled(fate.unwrap_or(Fate::Removed)));
                }
                _ => {}
            });
        }
    }

    /// Passes on the outcomes that are due, in the order of their requests.
    pub fn take_outcomes(&mut self, mut answer: impl FnMut(T, Outcome)) {
        let mut timing = None;
        while let Some(((token, published_at), outcome)) = self.ledger.pop_finished() {
            if let (Some(published_at), Ok(_)) = (published_at, &outcome) {
                let (now, latency) = timing.get_or_insert_with(|| {
                    (Timestamp::now(), self.client.node.metrics.confirm_latency.local())
                });
                latency.observe(now.since(published_at).as_secs_f64());
            }
            answer(token, outcome);
        }
        self.credit.hold(self.ledger.bytes());
    }

    /// Passes on deliveries and cancellations for as long as `tell` returns that it has room.
    pub fn take_notices(&mut self, mut tell: impl FnMut(Notice) -> bool) {
        if self.newest_subscription.is_some_and(|ticket| !self.ledger.is_answered(ticket)) {
            return;
        }
        let (now, is_leased) = (Instant::now(), self.client.node.cluster.holds_lease());
        while let Some(mut notice) = self.consumers.next_notice(&self.attachments, now) {
            // While this node was out of touch, the message may have gone to another consumer.
            if let Notice::Delivery { delivery, .. } = &mut notice {
                delivery.redelivered |= !is_leased;
            }
            if !tell(notice) {
                break;
            }
        }
    }
}
