//! What a protocol can ask of a session. Each request brings a token, which comes back with its outcome.

use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::{InvalidArgument, Message, STREAM_OFFSET};
use postern_queue::{ConsumerNumber, Operation, Parting, Terms, Verdict};

use super::Session;
use super::transaction::Transaction;
use crate::engine::Mailbox;
use crate::session::attachments::SentFlag;
use crate::session::auth::Access;
use crate::session::delivery::{Consumer, DeliveryTag, Recipient, Tags, UNLIMITED_PREFETCH};
use crate::session::error::SessionError;

const MAX_CONSUMERS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    ByClient,
    /// A message is acknowledged as it is passed on.
    Automatic,
}

impl<T> Session<T> {
    pub fn publish(&mut self, token: T, message: Message) -> Result<(), SessionError> {
        self.client.check_message(&message)?;
        match &mut self.transaction {
            Some(transaction) => transaction.publish(token, message),
            None => self
                .outbox
                .push(self.ledger.open_publish(token, &message), message),
        }
        Ok(())
    }

    /// The token comes back once all earlier requests have had their outcomes.
    pub fn answer_in_turn(&mut self, token: T) {
        let request = self.ledger.open_request(token);
        self.ledger.split(request, 0);
    }

    /// This session's consumer on the queue that has this name now, and its prefetch.
    pub fn consumer_on(&mut self, queue: &str) -> Option<(Consumer, u32)> {
        self.consumers
            .find(self.client.queue(Access::Read, queue).ok()?.id)
    }

    pub fn consume(
        &mut self,
        queue: &str,
        terms: Terms,
        acks: Acks,
        wants_receipts: bool,
        token: impl FnOnce(Consumer) -> T,
    ) -> Result<(), SessionError> {
        let mut recipient = self.recipient(queue, acks)?;
        if wants_receipts && recipient.queue.options.is_stream() {
            return Err(SessionError::NotForStreams("receipts"));
        }
        recipient.receipt_key = wants_receipts.then_some(self.client.sessions.receipt_key);
        if self.consumers.count() >= MAX_CONSUMERS {
            return Err(SessionError::TooManyConsumers(MAX_CONSUMERS));
        }
        self.check_reader(&recipient.queue, terms, acks)?;
        let queue = recipient.queue.clone();
        let subscription =
            self.consumers
                .add(recipient, terms, self.client.sessions.memory.credit.share());
        let id = queue.id;
        let consumer = Consumer {
            number: subscription.consumer,
            has_receipts: wants_receipts,
            queue,
        };
        let request = self.ledger.open_request(token(consumer));
        self.newest_subscription = Some(request);
        self.attachments.subscribe(id, Some(request), subscription);
        Ok(())
    }

    /// Acks are all that paces a stream's reader, so it must send them.
    fn check_reader(&self, queue: &Queue, terms: Terms, acks: Acks) -> Result<(), SessionError> {
        Err(match queue.options.is_stream() {
            false if terms.start.is_some() => {
                InvalidArgument::new(STREAM_OFFSET, "omitted, since the queue is not a stream")
                    .into()
            }
            true if terms.prefetch == UNLIMITED_PREFETCH => SessionError::NoPrefetch,
            true if acks == Acks::Automatic => {
                SessionError::NotForStreams("automatic acknowledgement")
            }
            true if self.consumers.has_shared_prefetch() => {
                SessionError::NotForStreams("global qos")
            }
            _ => return Ok(()),
        })
    }

    /// What the client has been sent can still be settled.
    pub fn cancel(
        &mut self,
        number: ConsumerNumber,
        token: impl FnOnce(Consumer) -> T,
    ) -> Result<(), SessionError> {
        let consumer = self.consumers.get(number).ok_or(SessionError::NoConsumer)?;
        let request = self.ledger.open_request(token(consumer));
        self.consumers
            .cancel(number, Some(request), &mut self.attachments);
        Ok(())
    }

    /// Takes one message without a consumer. The session must be idle.
    pub fn fetch(&mut self, queue: &str, acks: Acks, token: T) -> Result<(), SessionError> {
        let recipient = self.recipient(queue, acks)?;
        if recipient.queue.options.is_stream() {
            return Err(SessionError::NotForStreams("basic.get"));
        }
        let request = self.ledger.open_request(token);
        self.attachments
            .call(recipient.queue.id, Operation::Fetch, Some(request));
        self.fetch.begin(recipient);
        Ok(())
    }

    fn recipient(&mut self, queue: &str, acks: Acks) -> Result<Recipient, SessionError> {
        let queue = self.client.queue(Access::Read, queue)?;
        let timeout = || {
            self.client
                .arguments_of(&queue)
                .consumer_timeout
                .unwrap_or(self.ack_timeout)
        };
        Ok(Recipient {
            ack_timeout: (acks == Acks::ByClient).then(timeout),
            receipt_key: None,
            queue,
        })
    }

    /// `shared` limits what all consumers hold together. `each` replaces the present consumers' own limits.
    pub fn set_prefetch(&mut self, each: Option<u32>, shared: Option<u32>) {
        self.consumers
            .set_prefetch(each, shared, &mut self.attachments);
    }

    /// For a client that counts deliveries and not what it holds: the consumer gets `more`, whatever it settles. Call it
    /// again after each verdict. `leaving` of its deliveries are about to be [acked](Self::ack_when_sent).
    pub fn allow(&mut self, consumer: ConsumerNumber, more: u32, leaving: usize) {
        self.consumers
            .allow(consumer, more, leaving, &mut self.attachments);
    }

    /// The outcome is how many messages are ready. It comes after the deliveries that the queue has made before.
    pub fn count(&mut self, queue: &str, token: T) -> Result<(), SessionError> {
        let queue = self.client.queue(Access::Read, queue)?.id;
        let request = self.ledger.open_request(token);
        self.attachments
            .call(queue, Operation::Count, Some(request));
        Ok(())
    }

    /// For a delivery that the client will not settle. A large one comes with its flag.
    pub fn ack_when_sent(&mut self, tag: DeliveryTag, sent: Option<SentFlag>) {
        for (_, held) in self
            .consumers
            .unsettled
            .take(Tags::One(tag))
            .into_iter()
            .flatten()
        {
            let (queue, ack) = (held.queue.id, held.reference.judged(Verdict::Ack));
            match sent.clone() {
                Some(sent) => self.attachments.settle_once(sent, queue, ack),
                None => self.attachments.settle(queue, None, ack),
            }
        }
    }

    pub fn open_mailbox(&self) -> Mailbox {
        self.client
            .sessions
            .publishing
            .replies
            .open_mailbox(&self.client.vhost)
    }

    /// For a delivery that needs no verdict.
    pub fn next_tag(&mut self) -> DeliveryTag {
        self.consumers.unsettled.next_tag()
    }

    pub fn queue_of(&self, tag: DeliveryTag) -> Option<Arc<Queue>> {
        self.consumers.unsettled.queue_of(tag).cloned()
    }

    /// Within a transaction, the token is answered at once.
    pub fn settle(&mut self, tags: Tags, verdict: Verdict, token: T) -> Result<(), SessionError> {
        if verdict != Verdict::Requeue {
            let settled = self.consumers.unsettled.among(tags);
            self.client
                .check_settling(settled.map(|held| &*held.queue))?;
        }
        let taken = self
            .consumers
            .unsettled
            .take(tags)
            .map_err(SessionError::NoDelivery)?;
        let request = self.ledger.open_request(token);
        let before = self.waiting_settlements.len();
        match &mut self.transaction {
            Some(transaction) => {
                taken.for_each(|(tag, held)| transaction.settle(tag, held, verdict))
            }
            None => self.waiting_settlements.extend(
                taken.map(|(_, held)| (request, held.queue.id, held.reference.judged(verdict))),
            ),
        }
        self.ledger
            .split(request, self.waiting_settlements.len() - before);
        Ok(())
    }

    /// Gives back all that the client holds, at once even within a transaction.
    pub fn requeue_all(&mut self) {
        let all = self.consumers.unsettled.take(Tags::All);
        for (_, held) in all.into_iter().flatten() {
            self.attachments
                .settle(held.queue.id, None, held.reference.judged(Verdict::Requeue));
        }
    }

    /// From now on, publishes and settlements wait for a commit.
    pub fn use_transactions(&mut self) {
        self.transaction.get_or_insert_with(Transaction::new);
    }

    /// The session must be idle.
    pub fn commit(&mut self, token: T) -> Result<(), SessionError> {
        let transaction = self.transaction.as_mut();
        let transaction = transaction.ok_or(SessionError::NoTransaction)?;
        transaction.check_permissions(&mut self.client)?;
        transaction.commit(token, &mut self.ledger, &mut self.outbox);
        Ok(())
    }

    /// A transaction of what `ask` asks for, on a session that otherwise has none. The session must be idle, and must
    /// close if this fails.
    pub fn atomically(
        &mut self,
        token: T,
        ask: impl FnOnce(&mut Self) -> Result<(), SessionError>,
    ) -> Result<(), SessionError> {
        self.use_transactions();
        ask(self)?;
        self.commit(token)?;
        self.transaction = None;
        Ok(())
    }

    pub fn roll_back(&mut self) -> Result<(), SessionError> {
        let transaction = self.transaction.as_mut();
        let transaction = transaction.ok_or(SessionError::NoTransaction)?;
        transaction.roll_back(&mut self.consumers.unsettled);
        Ok(())
    }

    /// Ends consuming. Drop the session once it [`is_drained`](Self::is_drained), or has had its time.
    pub fn close(&mut self, parting: Parting) {
        self.attachments.parting = parting;
        _ = self.roll_back();
        self.fetch
            .abandon_unread(&mut self.ledger, &mut self.attachments);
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
}
