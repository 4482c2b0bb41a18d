//! A session's consumers, and the deliveries that its client has yet to see.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use postern_catalog::{Queue, QueueId};
use postern_memory::{Memory, Share};
use postern_protocol::Table;
use postern_protocol::{Message, StreamStart};
use postern_queue::{
    AttachmentId, ConsumerNumber, Delivery, DeliveryKind, DeliveryNumber, Operation, Payload, Seq,
    Subscription, Terms, Verdict, held_bytes, payload_weight,
};
use prometheus::IntCounter;
use tokio::time::Instant;

use super::credit::Credit;
use super::loading::{LargeSend, Loader, Source};
use super::recipient::{ClientDelivery, Recipient, reference_to};
use super::unsettled::{Tags, Unsettled};
use crate::engine::SoughtMessages;
use crate::session::attachments::{Attachments, RequestId};
use crate::session::connections::ConsumerReport;

/// The prefetch of a consumer that asks for no limit. Each unsettled message costs memory.
pub const UNLIMITED_PREFETCH: u32 = 250_000;

#[derive(Clone)]
pub struct Consumer {
    pub number: ConsumerNumber,
    pub queue: Arc<Queue>,
    pub has_receipts: bool,
}

pub enum Notice {
    Delivery(ClientDelivery),
    /// The answer to a fetch, if its message is large. The fetch's own outcome then says nothing.
    Fetched {
        handed: ClientDelivery,
        left: u64,
    },
    Cancelled {
        consumer: ConsumerNumber,
        reason: &'static str,
    },
    /// A delivery went back to its queue, after this long without a verdict.
    Overdue(Duration),
}

struct Entry {
    recipient: Recipient,
    terms: Terms,
    credit: Credit,
    last_seen: Option<(AttachmentId, DeliveryNumber)>,
}

pub struct Arrived {
    queue: QueueId,
    by: AttachmentId,
    delivery: Delivery,
    /// By its consumer's credit. If not, it has memory of its own or is an outline.
    is_covered: bool,
}

impl Arrived {
    pub fn new(queue: QueueId, by: AttachmentId, delivery: Delivery) -> Self {
        Self {
            queue,
            by,
            delivery,
            is_covered: false,
        }
    }
}

/// `None` if the message's row is gone.
type Contents = Option<(Message, Option<LargeSend>)>;

#[derive(Default)]
pub struct Consumers {
    /// Boxed, since most have one, and a node of the map has room for eleven.
    all: BTreeMap<ConsumerNumber, Box<Entry>>,
    last_number: ConsumerNumber,
    /// A limit on what all of them hold together.
    shared_prefetch: Option<u32>,
    arrived: VecDeque<Arrived>,
    notices: VecDeque<Notice>,
    pub unsettled: Unsettled,
}

impl Consumers {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Those of these messages that the client holds or is about to be sent, each with its consumer unless that
    /// is gone or it was fetched.
    pub fn holders(
        &self,
        sought: &SoughtMessages,
    ) -> impl Iterator<Item = (Seq, Option<ConsumerNumber>)> {
        let sent = self
            .unsettled
            .among(Tags::All)
            .map(|held| (held.queue.id, held.reference));
        let unsent = self
            .arrived
            .iter()
            .map(|each| (each.queue, reference_to(&each.delivery, each.by)));
        sent.chain(unsent).filter_map(|(queue, reference)| {
            let seq = reference
                .in_flight
                .filter(|seq| queue == sought.queue && sought.seqs.contains(seq))?;
            Some((
                seq,
                Some(reference.consumer).filter(|number| self.all.contains_key(number)),
            ))
        })
    }

    pub fn report(
        &self,
        attachments: &Attachments,
        describe: impl Fn(ConsumerNumber) -> (String, Table),
    ) -> Vec<ConsumerReport> {
        let report = |number: &ConsumerNumber, entry: &Entry| {
            let (tag, arguments) = describe(*number);
            ConsumerReport {
                tag,
                arguments,
                activated: attachments.activation_of(entry.recipient.queue.id, *number),
                queue: entry.recipient.queue.name.clone(),
                prefetch: match entry.terms.prefetch {
                    UNLIMITED_PREFETCH => 0,
                    prefetch => prefetch,
                },
                unacked: self.unsettled.count_of(*number),
                ack_timeout: entry.recipient.ack_timeout,
                exclusive: entry.terms.exclusive,
            }
        };
        self.all
            .iter()
            .map(|(number, entry)| report(number, entry))
            .collect()
    }

    pub fn has_shared_prefetch(&self) -> bool {
        self.shared_prefetch.is_some()
    }

    /// The first consumer on a queue, and its prefetch.
    pub fn find(&self, queue: QueueId) -> Option<(Consumer, u32)> {
        let (number, entry) = self
            .all
            .iter()
            .find(|(_, entry)| entry.recipient.queue.id == queue)?;
        Some((self.get(*number)?, entry.terms.prefetch))
    }

    pub fn add(&mut self, recipient: Recipient, terms: Terms, share: Share) -> Subscription {
        self.last_number += 1;
        let entry = Entry {
            recipient,
            terms,
            credit: Credit::new(share),
            last_seen: None,
        };
        let subscription = entry.subscription(self.last_number, self.shared_prefetch);
        self.all.insert(self.last_number, entry.into());
        subscription
    }

    pub fn get(&self, number: ConsumerNumber) -> Option<Consumer> {
        self.all.get(&number).map(|entry| Consumer {
            number,
            queue: entry.recipient.queue.clone(),
            has_receipts: entry.recipient.receipt_key.is_some(),
        })
    }

    /// Its queue takes back what the client has not seen.
    pub fn cancel(
        &mut self,
        consumer: ConsumerNumber,
        request: Option<RequestId>,
        attachments: &mut Attachments,
    ) {
        if let Some(entry) = self.all.remove(&consumer) {
            attachments.cancel(entry.recipient.queue.id, request, consumer, entry.last_seen);
            self.arrived
                .retain(|arrived| arrived.delivery.consumer != consumer);
        }
    }

    /// Sets the shared limit and, if `each` is given, every consumer's own.
    pub fn set_prefetch(
        &mut self,
        each: Option<u32>,
        shared: Option<u32>,
        attachments: &mut Attachments,
    ) {
        let was_shared = std::mem::replace(&mut self.shared_prefetch, shared);
        for (number, entry) in &mut self.all {
            let before = entry.subscription(*number, was_shared);
            entry.terms.prefetch = each.unwrap_or(entry.terms.prefetch);
            let after = entry.subscription(*number, shared);
            if after.terms.prefetch != before.terms.prefetch {
                attachments.subscribe(entry.recipient.queue.id, None, after);
            }
        }
    }

    /// Sets its prefetch so that it gets `more` deliveries and no others, once `leaving` of those that it holds are settled.
    pub fn allow(
        &mut self,
        consumer: ConsumerNumber,
        more: u32,
        leaving: usize,
        attachments: &mut Attachments,
    ) {
        let held = self.unsettled.count_of(consumer).saturating_sub(leaving) as u32;
        let prefetch = held.saturating_add(more).min(UNLIMITED_PREFETCH - 1);
        if let Some(entry) = self
            .all
            .get_mut(&consumer)
            .filter(|entry| entry.terms.prefetch != prefetch)
        {
            entry.terms.prefetch = prefetch;
            attachments.subscribe(
                entry.recipient.queue.id,
                None,
                entry.subscription(consumer, self.shared_prefetch),
            );
        }
    }

    pub fn has_arrivals_for(&self, consumer: ConsumerNumber) -> bool {
        self.arrived
            .iter()
            .any(|arrived| arrived.delivery.consumer == consumer)
    }

    pub fn queue_deleted(&mut self, queue: QueueId) {
        let orphaned = self
            .all
            .extract_if(.., |_, entry| entry.recipient.queue.id == queue);
        self.notices
            .extend(orphaned.map(|(consumer, _)| Notice::Cancelled {
                consumer,
                reason: "the queue was deleted",
            }));
        self.arrived.retain(|arrived| arrived.queue != queue);
    }

    /// Cancels the consumers that `leaves` picks, though the client has not asked.
    pub fn evict(
        &mut self,
        attachments: &mut Attachments,
        reason: &'static str,
        mut leaves: impl FnMut(ConsumerNumber, &Queue) -> bool,
    ) {
        let leaving = self
            .all
            .iter()
            .filter(|(number, entry)| leaves(**number, &entry.recipient.queue));
        for consumer in leaving.map(|(number, _)| *number).collect::<Vec<_>>() {
            self.cancel(consumer, None, attachments);
            self.notices
                .push_back(Notice::Cancelled { consumer, reason });
        }
    }

    /// Beyond its consumer's credit and the node's memory, a message is left in its row, and a broadcast is missed.
    pub fn arrive(
        &mut self,
        mut arrived: Arrived,
        memory: &Memory,
        dropped: &IntCounter,
        attachments: &mut Attachments,
    ) {
        let Some(entry) = self.all.get_mut(&arrived.delivery.consumer) else {
            return;
        };
        let payload = &mut arrived.delivery.message;
        arrived.is_covered = entry.credit.try_cover(held_bytes(payload));
        if !arrived.is_covered
            && let Payload::Whole(message) = payload
        {
            match memory.unstored.keep(message) {
                Some(kept) => *message = kept,
                None if arrived.delivery.kind != DeliveryKind::Broadcast => {
                    payload.reduce_to_outline()
                }
                None => {
                    dropped.inc();
                    entry.pass(&arrived, attachments);
                    return arrived.give_back(attachments);
                }
            }
        }
        self.arrived.push_back(arrived);
    }

    /// Whether any delivery waits here in memory that is for what cannot be read again.
    pub fn holds_unstored(&self) -> bool {
        self.arrived
            .iter()
            .any(|arrived| !arrived.is_covered && arrived.delivery.message.whole().is_some())
    }

    /// The next owner delivers again what has arrived.
    pub fn attachment_lost(&mut self, queue: QueueId) {
        self.arrived.retain(|arrived| arrived.queue != queue);
        let affected = self
            .all
            .values_mut()
            .filter(|entry| entry.recipient.queue.id == queue);
        affected.for_each(|entry| entry.credit.start_again());
    }

    /// For messages that the queue no longer counts as this session's, as when they have been acked in SQL.
    pub fn forget(&mut self, queue: QueueId, seqs: BTreeSet<Seq>, attachments: &mut Attachments) {
        let released = self.unsettled.release(queue, &seqs);
        attachments.let_go(
            queue,
            &Vec::from_iter(released.iter().map(|each| each.judged(Verdict::Ack))),
        );
        self.arrived.retain(|arrived| {
            let delivery = &arrived.delivery;
            let is_in_flight = matches!(delivery.kind, DeliveryKind::InFlight { .. });
            let is_gone = arrived.queue == queue && is_in_flight && seqs.contains(&delivery.seq);
            if is_gone && let Some(entry) = self.all.get_mut(&delivery.consumer) {
                entry.return_credit(arrived, attachments);
            }
            !is_gone
        });
    }

    pub fn requeue_overdue(&mut self, attachments: &mut Attachments, now: Instant) {
        let overdue = self.unsettled.take_overdue(now);
        overdue.iter().for_each(|held| {
            attachments.settle(held.queue.id, None, held.reference.judged(Verdict::Requeue))
        });
        let is_overdue = |notice: &Notice| matches!(notice, Notice::Overdue(_));
        if let Some(held) = overdue.first()
            && !self.notices.iter().any(is_overdue)
        {
            self.notices.push_back(Notice::Overdue(held.timeout));
        }
    }

    /// A notice that is no delivery.
    pub fn next_news(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn next_notice(
        &mut self,
        context: &mut Context<'_>,
        loader: &mut Loader,
        attachments: &mut Attachments,
        now: Instant,
    ) -> Option<Notice> {
        loop {
            if let Some(notice) = self.next_news() {
                return Some(notice);
            }
            let (index, contents) = self.next_ready(context, loader)?;
            let arrived = self.arrived.remove(index)?;
            if let Some(handed) = self.hand(arrived, contents, attachments, now) {
                return Some(Notice::Delivery(handed));
            }
        }
    }

    /// The first arrival that can be written now. One that is being read holds up only its own consumer.
    fn next_ready(
        &self,
        context: &mut Context<'_>,
        loader: &mut Loader,
    ) -> Option<(usize, Contents)> {
        let takes_more = self
            .shared_prefetch
            .is_none_or(|limit| self.unsettled.count_consumed() < limit as usize);
        let mut held_up = BTreeSet::new();
        for (index, arrived) in self.arrived.iter().enumerate() {
            let delivery = &arrived.delivery;
            let Some(entry) = self.all.get(&delivery.consumer) else {
                continue;
            };
            // The queue does not count what the client holds and it has since given to another.
            let is_full = delivery.kind != DeliveryKind::Broadcast
                && self.unsettled.count_of(delivery.consumer) >= entry.terms.prefetch as usize;
            if ((is_full || !takes_more) && entry.recipient.ack_timeout.is_some())
                || held_up.contains(&delivery.consumer)
            {
                continue;
            }
            if let Some(message) = delivery.message.whole()
                && message.size() <= entry.credit.largest_covered()
            {
                return Some((index, Some((message.clone(), None))));
            }
            match loader.poll(context, Source::of(arrived.queue, delivery)) {
                Poll::Ready(loaded) => {
                    let contents = loaded.map(|(message, large_send)| (message, Some(large_send)));
                    return Some((index, contents));
                }
                Poll::Pending => _ = held_up.insert(delivery.consumer),
            }
        }
        None
    }

    /// `None` if it turns out that the client cannot have it.
    fn hand(
        &mut self,
        arrived: Arrived,
        contents: Contents,
        attachments: &mut Attachments,
        now: Instant,
    ) -> Option<ClientDelivery> {
        let delivery = &arrived.delivery;
        let entry = self.all.get_mut(&delivery.consumer)?;
        // A queue has measured only the in-flight messages that it sent whole.
        let is_unmeasured = delivery.offset().is_some() || delivery.message.whole().is_none();
        let outgrown = entry.terms.frames.filter(|frames| {
            is_unmeasured
                && contents
                    .as_ref()
                    .is_some_and(|(message, _)| !frames.admits(message))
        });
        // A stream keeps the message for others, so only this reader has to give way.
        if outgrown.is_some() && delivery.offset().is_some() {
            let reason = "the stream's next message is too large for this connection's frames";
            self.evict(attachments, reason, |number, _| number == delivery.consumer);
            return None;
        }
        entry.pass(&arrived, attachments);
        match (contents, outgrown) {
            (None, _) => arrived.give_back(attachments),
            (Some(_), Some(frames)) => {
                let seq = delivery.seq;
                attachments.call(arrived.queue, Operation::Misfit { seq, frames }, None);
            }
            (Some(contents), None) => {
                let delivery = delivery.carrying(contents);
                let unsettled = &mut self.unsettled;
                let recipient = &entry.recipient;
                return Some(recipient.hand(delivery, arrived.by, now, unsettled, attachments));
            }
        }
        None
    }
}

impl Arrived {
    fn give_back(&self, attachments: &mut Attachments) {
        let reference = reference_to(&self.delivery, self.by);
        attachments.settle(self.queue, None, reference.judged(Verdict::Release));
    }
}

impl Entry {
    /// Notes that a delivery no longer waits in the session.
    fn pass(&mut self, arrived: &Arrived, attachments: &mut Attachments) {
        let queue = arrived.queue;
        let delivery = &arrived.delivery;
        if let Some(offset) = delivery.offset() {
            attachments.resume_from(queue, delivery.consumer, StreamStart::Offset(offset + 1));
        }
        if let DeliveryKind::InFlight { number, .. } = delivery.kind {
            self.last_seen = Some((arrived.by, number));
        }
        self.return_credit(arrived, attachments);
    }

    fn return_credit(&mut self, arrived: &Arrived, attachments: &mut Attachments) {
        let Arrived {
            queue, delivery, ..
        } = arrived;
        if arrived.is_covered {
            self.credit.uncover(held_bytes(&delivery.message));
        }
        if let Some(bytes) = self.credit.earn(payload_weight(&delivery.message)) {
            attachments.add_credit(*queue, delivery.consumer, bytes, self.credit.bytes() as u32);
        }
    }

    fn subscription(&self, consumer: ConsumerNumber, shared_prefetch: Option<u32>) -> Subscription {
        let prefetch = match self.recipient.ack_timeout {
            Some(_) => self.terms.prefetch.min(shared_prefetch.unwrap_or(u32::MAX)),
            None => UNLIMITED_PREFETCH,
        };
        Subscription {
            consumer,
            credit: self.credit.bytes() as u32,
            terms: Terms {
                prefetch,
                ..self.terms
            },
            is_resumed: false,
        }
    }
}
