//! A [`Session`]: the requests of one channel or connection, many at a time and answered in order.
//!
//! `requests` takes them in. `progress` moves them on, and hands back their outcomes and the deliveries.

mod fetch;
mod import;
mod ledger;
mod outbox;
mod progress;
mod requests;
mod single;
mod subscriber;
mod transaction;

use std::collections::VecDeque;
use std::time::Duration;

use fetch::Fetch;
use ledger::Ledger;
pub use ledger::{Copies, Done, Outcome};
use outbox::Outbox;
pub use outbox::OutboxResources;
use postern_catalog::QueueId;
use postern_memory::Share;
use postern_protocol::Table;
use postern_queue::{Admission, ConsumerNumber, Settlement};
pub use requests::Acks;
pub use single::Published;
pub use subscriber::Subscriber;
use tokio::sync::watch;
use transaction::Transaction;

use super::attachments::{Attachments, RequestId};
use super::client::Client;
use super::connections::ChannelReport;
use super::delivery::{Consumers, DeliveryTag, Tags};
use crate::engine::SoughtMessages;

pub struct Session<T> {
    client: Client,
    ledger: Ledger<T>,
    credit: Share,
    outbox: Outbox,
    /// Settlements that wait for earlier publishes, so that a crash cannot keep the ack and lose the result.
    waiting_settlements: VecDeque<(RequestId, QueueId, Settlement)>,
    transaction: Option<Transaction<T>>,
    attachments: Attachments,
    consumers: Consumers,
    fetch: Fetch,
    /// Unless the queue has one of its own.
    ack_timeout: Duration,
    /// Deliveries wait until this is answered.
    newest_subscription: Option<RequestId>,
    catalog_changes: watch::Receiver<u64>,
    /// Those of the login, when the consumers' permissions were last checked.
    renewals: u64,
    /// If it is set, it collects what each queue does with each publish.
    admissions: Option<Vec<(QueueId, Admission)>>,
}

impl<T> Session<T> {
    pub fn new(client: Client, ack_timeout: Duration) -> Self {
        Self {
            ledger: Ledger::new(),
            credit: client.sessions.memory.requests.share(),
            outbox: Outbox::new(client.sessions.publishing.clone(), client.vhost.clone()),
            waiting_settlements: VecDeque::new(),
            transaction: None,
            attachments: Attachments::new(&client.sessions.queues),
            consumers: Consumers::default(),
            fetch: Fetch::default(),
            ack_timeout,
            newest_subscription: None,
            admissions: None,
            catalog_changes: client.sessions.cluster.changes(),
            renewals: client.login().renewals(),
            client,
        }
    }

    /// For a protocol that gives some unroutable messages back to their publisher: `is_mandatory` says which.
    pub fn returning(mut self, is_mandatory: fn(&T) -> bool) -> Self {
        self.ledger.is_mandatory = is_mandatory;
        self
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn client_mut(&mut self) -> &mut Client {
        &mut self.client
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

    /// `describe` gives a consumer's tag and arguments.
    pub fn report(
        &self,
        number: u16,
        confirms: bool,
        sought: Option<&SoughtMessages>,
        describe: impl Fn(ConsumerNumber) -> (String, Table),
    ) -> ChannelReport {
        let held = sought
            .into_iter()
            .flat_map(|sought| self.consumers.holders(sought));
        ChannelReport {
            number,
            confirms,
            is_transactional: self.uses_transactions(),
            unacked: self.consumers.unsettled.count(),
            unconfirmed: self.unconfirmed(),
            prefetch: 0,
            shared_prefetch: 0,
            held: held
                .map(|(seq, consumer)| (seq, consumer.map(|number| describe(number).0)))
                .collect(),
            consumers: self.consumers.report(&self.attachments, describe),
        }
    }

    /// Whether broadcasts wait here beyond their consumers' credit.
    pub fn holds_unstored(&self) -> bool {
        self.consumers.holds_unstored()
    }

    /// Whether deliveries have come for this consumer that have not been passed on.
    pub fn has_deliveries_for(&self, consumer: ConsumerNumber) -> bool {
        self.consumers.has_arrivals_for(consumer)
    }

    /// Whether a protocol that lists this many deliveries had better drop those that have left without the client's
    /// verdict, as when they were acked in SQL.
    pub fn has_released_most_of(&self, listed: usize) -> bool {
        const SLACK: usize = 1024;
        listed > 2 * self.consumers.unsettled.count() + SLACK
    }

    pub fn is_unsettled(&self, tag: DeliveryTag) -> bool {
        self.consumers
            .unsettled
            .among(Tags::One(tag))
            .next()
            .is_some()
    }

    pub fn unconfirmed(&self) -> usize {
        self.ledger.publishes()
    }

    pub fn uses_transactions(&self) -> bool {
        self.transaction.is_some()
    }

    /// What the open transaction holds in memory. The protocol must bound it.
    pub fn transaction_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, Transaction::bytes)
    }

    pub fn is_drained(&self) -> bool {
        self.is_idle() && !self.attachments.has_calls()
    }
}
