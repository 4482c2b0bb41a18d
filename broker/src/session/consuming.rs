//! The requests by which a session takes messages, and settles them.

use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::{InvalidArgument, STREAM_OFFSET};

use super::handing::Recipient;
use super::unsettled::Held;
use super::{Client, Consumer, DeliveryTag, Session, SessionError, Tags, UNLIMITED_PREFETCH};
use crate::engine::Mailbox;
use crate::session::auth::Access;
use postern_queue::{ConsumerNumber, Operation, Terms, Verdict};

const MAX_CONSUMERS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    ByClient,
    /// A message is acknowledged as it is passed on.
    Automatic,
}

impl<T> Session<T> {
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
        token: impl FnOnce(Consumer) -> T,
    ) -> Result<(), SessionError> {
        let recipient = self.recipient(queue, acks)?;
        if self.consumers.count() >= MAX_CONSUMERS {
            return Err(SessionError::TooManyConsumers(MAX_CONSUMERS));
        }
        self.check_reader(&recipient.queue, terms, acks)?;
        let queue = recipient.queue.clone();
        let subscription =
            self.consumers
                .add(recipient, terms, self.client.sessions.memory.credit.share());
        let (id, consumer) = (
            queue.id,
            Consumer {
                number: subscription.consumer,
                queue,
            },
        );
        let request = self.open(token(consumer));
        self.newest_subscription = Some(request);
        self.attachments.subscribe(id, Some(request), subscription);
        Ok(())
    }

    /// Acks are all that paces a stream's reader, so it must send them.
    fn check_reader(&self, queue: &Queue, terms: Terms, acks: Acks) -> Result<(), SessionError> {
        Err(match queue.options.is_stream() {
            false if terms.start.is_some() => {
                InvalidArgument::new(STREAM_OFFSET, "left out, since the queue is no stream").into()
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
        let request = self.open(token(
            self.consumers.get(number).ok_or(SessionError::NoConsumer)?,
        ));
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
        let request = self.open(token);
        self.attachments
            .call(recipient.queue.id, Operation::Fetch, Some(request));
        self.fetcher = Some(recipient);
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
            queue,
        })
    }

    /// `shared` limits what all consumers hold together. `each` replaces the present consumers' own limits.
    pub fn set_prefetch(&mut self, each: Option<u32>, shared: Option<u32>) {
        self.consumers
            .set_prefetch(each, shared, &mut self.attachments);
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
        self.consumers
            .unsettled
            .get(tag)
            .map(|held| held.queue.clone())
    }

    /// Within a transaction, the token is answered at once.
    pub fn settle(&mut self, tags: Tags, verdict: Verdict, token: T) -> Result<(), SessionError> {
        if verdict != Verdict::Requeue {
            check_settling(&mut self.client, self.consumers.unsettled.among(tags))?;
        }
        let taken = self
            .consumers
            .unsettled
            .take(tags)
            .map_err(SessionError::NoDelivery)?;
        let (request, before) = (self.ledger.open_request(token), self.held.len());
        match &mut self.transaction {
            Some(transaction) => {
                taken.for_each(|(tag, held)| transaction.settle(tag, held, verdict))
            }
            None => self.held.extend(
                taken.map(|(_, held)| (request, held.queue.id, held.receipt.judged(verdict))),
            ),
        }
        self.ledger.split(request, self.held.len() - before);
        Ok(())
    }

    /// Gives back all that the client holds, at once even within a transaction.
    pub fn requeue_all(&mut self) {
        for (_, held) in self
            .consumers
            .unsettled
            .take(Tags::All)
            .into_iter()
            .flatten()
        {
            self.attachments
                .settle(held.queue.id, None, held.receipt.judged(Verdict::Requeue));
        }
    }
}

/// Removing a message takes the permission that receiving it did.
pub(super) fn check_settling<'a>(
    client: &mut Client,
    all: impl Iterator<Item = &'a Held>,
) -> Result<(), SessionError> {
    let mut last = None;
    all.filter(|held| last.replace(held.queue.id) != Some(held.queue.id))
        .try_for_each(|held| client.check(Access::Read, &held.queue.name))
}
