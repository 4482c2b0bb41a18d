//! The one API that every client protocol translates onto. It checks permissions, and hides where queues live.
//!
//! Changes to the catalog are async calls on a [`Client`]. Publishes and settlements are pipelined through a
//! [`Session`]: each brings a token of the protocol's choosing, which comes back with its outcome, in order.

mod attachment;
mod attachments;
pub mod auth;

mod client;
mod connections;
mod consumers;
mod consuming;
mod credit;
mod error;
mod exchanges;
mod fetching;
mod handing;
mod ledger;
mod loading;

mod outbox;
mod polling;
mod polls;
mod queues;
mod reports;
mod sessions;
mod single;
mod transaction;
mod unsettled;

use std::collections::VecDeque;
use std::task::Context;
use std::time::Duration;

use postern_catalog::Queue;
use postern_catalog::QueueId;
use postern_protocol::Message;
use tokio::sync::watch;
use tokio::time::Instant;

use attachments::Attachments;

pub use attachments::QueueAccess;
pub use client::Client;
pub use connections::*;
use consumers::Consumers;
pub use consumers::{Consumer, Notice, UNLIMITED_PREFETCH};
pub use consuming::Acks;
pub use error::SessionError;
pub use exchanges::{Bound, NamedBinding};
use fetching::Fetched;
use handing::Recipient;
pub use handing::{Handed, Label};
pub use ledger::{Copies, Done, Outcome};
use ledger::{Ledger, RequestId};
pub use loading::{Departed, Loader, MessageReader, Passage, Source};
pub use outbox::Publishing;
pub use queues::unless_refused;
pub use sessions::Sessions;

use outbox::Outbox;
pub use polling::{PollTerms, Polled, Poller};
pub use single::Published;
use transaction::Transaction;
pub use unsettled::{DeliveryTag, Tags};

pub use crate::engine::{Mailbox, REPLY_QUEUE};
use crate::session::auth::Access;
use postern_memory::Share;
use postern_queue::{Admission, ConsumerNumber, Parting, Settlement};

pub struct Session<T> {
    client: Client,
    ledger: Ledger<T>,
    credit: Share,
    outbox: Outbox,
    /// Settlements that wait for earlier publishes, so that a crash cannot keep the ack and lose the result.
    held: VecDeque<(RequestId, QueueId, Settlement)>,
    transaction: Option<Transaction<T>>,
    attachments: Attachments,
    consumers: Consumers,
    /// For the fetch that is under way.
    fetcher: Option<Recipient>,
    unread_fetch: Option<Box<Fetched>>,
    /// Unless the queue has one of its own.
    ack_timeout: Duration,
    /// Deliveries wait until this is answered.
    newest_subscription: Option<RequestId>,
    catalog_changes: watch::Receiver<u64>,
    /// If it is set, it collects what each queue does with each publish.
    admissions: Option<Vec<(QueueId, Admission)>>,
}

impl<T> Session<T> {
    pub fn new(client: Client, ack_timeout: Duration) -> Self {
        Self {
            ledger: Ledger::new(),
            credit: client.sessions.memory.requests.share(),
            outbox: Outbox::new(client.sessions.publishing.clone(), client.vhost.clone()),
            held: VecDeque::new(),
            transaction: None,
            attachments: Attachments::new(&client.sessions.queues),
            consumers: Consumers::default(),
            fetcher: None,
            unread_fetch: None,
            ack_timeout,
            newest_subscription: None,
            admissions: None,
            catalog_changes: client.sessions.cluster.changes(),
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

    /// What the unanswered requests hold in memory.
    pub fn unanswered_bytes(&self) -> usize {
        self.ledger.bytes()
    }

    /// Whether every request has been answered.
    pub fn is_idle(&self) -> bool {
        self.ledger.is_empty()
    }

    /// Whether a publish awaits its commit.
    pub fn is_publishing(&self) -> bool {
        self.unconfirmed() > 0
    }

    pub fn report(
        &self,
        number: u16,
        confirms: bool,
        tag_of: impl Fn(ConsumerNumber) -> String,
    ) -> ChannelReport {
        ChannelReport {
            number,
            confirms,
            is_transactional: self.uses_transactions(),
            unacked: self.consumers.unsettled.count(),
            unconfirmed: self.unconfirmed(),
            consumers: self.consumers.report(tag_of),
        }
    }

    /// Whether broadcasts wait here beyond their consumers' credit.
    pub fn holds_unstored(&self) -> bool {
        self.consumers.holds_unstored()
    }

    pub fn unconfirmed(&self) -> usize {
        self.ledger.publishes()
    }

    pub fn publish(&mut self, token: T, message: Message) -> Result<(), SessionError> {
        self.client.check_publish(message.exchange())?;
        self.client.message_limits().check(&message)?;
        match &mut self.transaction {
            Some(transaction) => transaction.publish(token, message),
            None => self
                .outbox
                .push(self.ledger.open_publish(token, &message), message),
        }
        Ok(())
    }

    fn open(&mut self, token: T) -> RequestId {
        self.ledger.open_request(token)
    }

    /// Ends consuming. Drop the session once it [`is_drained`](Self::is_drained), or has had its time.
    pub fn close(&mut self, parting: Parting) {
        self.attachments.parting = parting;
        _ = self.roll_back();
        self.abandon_unread_fetch();
        // A cancellation would delete an auto-delete queue, which an interrupted client may come back to.
        if parting == Parting::ClientLeft {
            self.consumers.evict(
                &mut self.attachments,
                "the connection is closing",
                |_, _| true,
            );
            self.requeue_all();
        }
    }

    pub fn is_drained(&self) -> bool {
        self.is_idle() && !self.attachments.has_calls()
    }

    /// Moves everything on. Call it after each batch of requests, when woken, and at the next deadline.
    pub fn advance(&mut self, context: &mut Context<'_>) {
        self.consumers
            .requeue_overdue(&mut self.attachments, Instant::now());
        while let Some(report) = self.attachments.poll_report(context) {
            self.note(report);
        }
        if self.catalog_changes.has_changed().unwrap_or(false) {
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
                .held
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
        let mut timing = None;
        while let Some((token, published_at, outcome)) = self.ledger.pop_finished() {
            if let (Some(published_at), Ok(_)) = (published_at, &outcome) {
                let (now, latency) = timing.get_or_insert_with(|| {
                    (
                        self.client.sessions.clock.now(),
                        self.client.sessions.metrics.confirm_latency.local(),
                    )
                });
                latency.observe(now.since(published_at).as_secs_f64());
            }
            answer(token, outcome);
        }
        self.credit.hold(self.ledger.unreserved_bytes());
    }

    /// Passes on deliveries and other news for as long as `tell` returns that it has room.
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
        let (now, is_leased) = (Instant::now(), self.client.sessions.cluster.holds_lease());
        while let Some(mut notice) = self.poll_unread_fetch(context, loader).or_else(|| {
            self.consumers
                .next_notice(context, loader, &mut self.attachments, now)
        }) {
            // While this node was out of touch, the message may have gone to another consumer.
            if let Notice::Delivery(handed) | Notice::Fetched { handed, .. } = &mut notice {
                handed.label.delivery.redelivered |= !is_leased;
            }
            if !tell(notice) {
                break;
            }
        }
        self.attachments.send_where_attached();
    }
}
