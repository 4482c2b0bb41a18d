//! A session's consumers, and the deliveries that its client has yet to see.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use postern_cluster::QueueId;
use postern_cluster::catalog::Queue;
use postern_protocol::StreamStart;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::attachments::Attachments;
use super::ledger::Ticket;
use super::unsettled::{DeliveryTag, Held, Receipt, Unsettled};
use crate::budget::Share;
use crate::queue::{
    AttachmentId, ClaimNumber, ConsumerNumber, Delivery, DeliveryKind, Subscription, Terms, Verdict, weight,
};

/// A consumer's credit starts at its share of the node's budget, and grows to this as its client reads.
const MAX_CREDIT: usize = 512 << 10;
/// The prefetch of a consumer that asks for no limit. Each unsettled message costs memory.
pub const UNLIMITED_PREFETCH: u32 = 250_000;

#[derive(Clone)]
pub struct Consumer {
    pub number: ConsumerNumber,
    pub queue: Arc<Queue>,
}

/// A consumer as operators see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ConsumerReport {
    pub tag: String,
    pub queue: String,
    /// 0 for no limit.
    pub prefetch: u32,
    pub ack_timeout: Option<Duration>,
    pub exclusive: bool,
}

/// A delivery as the client gets it.
pub struct Handed {
    pub tag: DeliveryTag,
    pub queue: Arc<Queue>,
    pub delivery: Delivery,
}

pub enum Notice {
    Delivery(Handed),
    Cancelled {
        consumer: ConsumerNumber,
        reason: &'static str,
    },
    /// A delivery went back to its queue, after this long without a verdict.
    Overdue(Duration),
}

/// How the messages of one consumer, or one fetch, are passed on.
pub struct Recipient {
    pub queue: Arc<Queue>,
    /// `None` if a message is acknowledged as it is passed on.
    pub ack_timeout: Option<Duration>,
}

struct Entry {
    recipient: Recipient,
    terms: Terms,
    _share: Share,
    credit: usize,
    /// Credit that its queue has not been given back yet.
    owed: usize,
    last_seen: Option<(AttachmentId, ClaimNumber)>,
}

struct Arrived {
    queue: QueueId,
    by: AttachmentId,
    delivery: Delivery,
}

#[derive(Default)]
pub struct Consumers {
    all: BTreeMap<ConsumerNumber, Entry>,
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

    pub fn report(&self, tag_of: impl Fn(ConsumerNumber) -> String) -> Vec<ConsumerReport> {
        let report = |(number, Entry { recipient, terms, .. }): (&ConsumerNumber, &Entry)| ConsumerReport {
            tag: tag_of(*number),
            queue: recipient.queue.name.clone(),
            prefetch: if terms.prefetch == UNLIMITED_PREFETCH { 0 } else { terms.prefetch },
            ack_timeout: recipient.ack_timeout,
            exclusive: terms.exclusive,
        };
        self.all.iter().map(report).collect()
    }

    pub fn has_shared_prefetch(&self) -> bool {
        self.shared_prefetch.is_some()
    }

    /// The first consumer on a queue, and its prefetch.
    pub fn find(&self, queue: QueueId) -> Option<(Consumer, u32)> {
        let (number, entry) = self.all.iter().find(|(_, entry)| entry.recipient.queue.id == queue)?;
        Some((Consumer { number: *number, queue: entry.recipient.queue.clone() }, entry.terms.prefetch))
    }

    pub fn add(&mut self, recipient: Recipient, terms: Terms, mut share: Share) -> Subscription {
        share.hold(share.limit());
        self.last_number += 1;
        let entry = Entry { recipient, terms, credit: share.held(), _share: share, owed: 0, last_seen: None };
        let subscription = entry.subscription(self.last_number, self.shared_prefetch);
        self.all.insert(self.last_number, entry);
        subscription
    }

    pub fn get(&self, number: ConsumerNumber) -> Option<Consumer> {
        self.all.get(&number).map(|entry| Consumer { number, queue: entry.recipient.queue.clone() })
    }

    /// Its queue takes back what the client has not seen.
    pub fn cancel(
        &mut self,
        consumer: ConsumerNumber,
        ticket: Option<Ticket>,
        attachments: &mut Attachments,
    ) {
        if let Some(entry) = self.all.remove(&consumer) {
            attachments.cancel(entry.recipient.queue.id, ticket, consumer, entry.last_seen);
            self.arrived.retain(|arrived| arrived.delivery.consumer != consumer);
        }
    }

    /// Sets the shared limit and, if `each` is given, every consumer's own.
    pub fn set_prefetch(&mut self, each: Option<u32>, shared: Option<u32>, attachments: &mut Attachments) {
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

    pub fn queue_deleted(&mut self, queue: QueueId) {
        let orphaned = self.all.extract_if(.., |_, entry| entry.recipient.queue.id == queue);
        self.notices.extend(
            orphaned.map(|(consumer, _)| Notice::Cancelled { consumer, reason: "the queue was deleted" }),
        );
        self.arrived.retain(|arrived| arrived.queue != queue);
    }

    /// Cancels the consumers that `leaves` picks, though the client has not asked.
    pub fn evict(
        &mut self,
        attachments: &mut Attachments,
        reason: &'static str,
        mut leaves: impl FnMut(ConsumerNumber, &Queue) -> bool,
    ) {
        let leaving = self.all.iter().filter(|(number, entry)| leaves(**number, &entry.recipient.queue));
        for consumer in leaving.map(|(number, _)| *number).collect::<Vec<_>>() {
            self.cancel(consumer, None, attachments);
            self.notices.push_back(Notice::Cancelled { consumer, reason });
        }
    }

    pub fn arrive(&mut self, queue: QueueId, by: AttachmentId, deliveries: Vec<Delivery>) {
        let wanted = deliveries.into_iter().filter(|delivery| self.all.contains_key(&delivery.consumer));
        self.arrived.extend(wanted.map(|delivery| Arrived { queue, by, delivery }));
    }

    /// The next owner delivers again what has arrived. It starts from each consumer's whole credit, and is owed none.
    pub fn attachment_lost(&mut self, queue: QueueId) {
        self.arrived.retain(|arrived| arrived.queue != queue);
        self.all
            .values_mut()
            .filter(|entry| entry.recipient.queue.id == queue)
            .for_each(|entry| entry.owed = 0);
    }

    pub fn requeue_overdue(&mut self, attachments: &mut Attachments, now: Instant) {
        let overdue = self.unsettled.take_overdue(now);
        overdue
            .iter()
            .for_each(|held| attachments.settle(held.queue.id, None, held.receipt.judged(Verdict::Requeue)));
        if let Some(held) = overdue.first()
            && !self.notices.iter().any(|notice| matches!(notice, Notice::Overdue(_)))
        {
            self.notices.push_back(Notice::Overdue(held.timeout));
        }
    }

    pub fn next_notice(&mut self, attachments: &mut Attachments, now: Instant) -> Option<Notice> {
        if let Some(notice) = self.notices.pop_front() {
            return Some(notice);
        }
        let has_room =
            self.shared_prefetch.is_none_or(|limit| self.unsettled.count_consumed() < limit as usize);
        let may_pass = |arrived: &Arrived| {
            has_room
                || self
                    .all
                    .get(&arrived.delivery.consumer)
                    .is_some_and(|entry| entry.recipient.ack_timeout.is_none())
        };
        let Arrived { queue, by, delivery } = self.arrived.remove(self.arrived.iter().position(may_pass)?)?;
        let entry = self.all.get_mut(&delivery.consumer)?;
        if let Some(offset) = delivery.offset() {
            // A stream keeps the message for others, so only this reader has to give way.
            if entry.terms.frames.is_some_and(|frames| !frames.admits(&delivery.message)) {
                let reason = "the stream's next message is too large for this connection's frames";
                self.evict(attachments, reason, |number, _| number == delivery.consumer);
                return self.notices.pop_front();
            }
            attachments.resume_from(queue, delivery.consumer, StreamStart::Offset(offset + 1));
        }
        if let DeliveryKind::Claim { number, .. } = delivery.kind {
            entry.last_seen = Some((by, number));
        }
        if let Some(bytes) = entry.earn(weight(&delivery.message)) {
            attachments.add_credit(queue, delivery.consumer, bytes, entry.credit as u32);
        }
        Some(Notice::Delivery(entry.recipient.hand(delivery, by, now, &mut self.unsettled, attachments)))
    }
}

impl Entry {
    /// Returns the credit to send to the queue, once enough has gathered.
    fn earn(&mut self, bytes: usize) -> Option<usize> {
        self.owed += bytes;
        (self.owed >= self.credit / 4).then(|| {
            let growth = self.owed.min(MAX_CREDIT.saturating_sub(self.credit));
            self.credit += growth;
            std::mem::take(&mut self.owed) + growth
        })
    }

    fn subscription(&self, consumer: ConsumerNumber, shared_prefetch: Option<u32>) -> Subscription {
        let prefetch = match self.recipient.ack_timeout {
            Some(_) => self.terms.prefetch.min(shared_prefetch.unwrap_or(u32::MAX)),
            None => UNLIMITED_PREFETCH,
        };
        Subscription {
            consumer,
            credit: self.credit as u32,
            terms: Terms { prefetch, ..self.terms },
            is_resumed: false,
        }
    }
}

impl Recipient {
    pub fn hand(
        &self,
        delivery: Delivery,
        delivered_by: AttachmentId,
        now: Instant,
        unsettled: &mut Unsettled,
        attachments: &mut Attachments,
    ) -> Handed {
        let (tag, queue) = (unsettled.next_tag(), self.queue.clone());
        let claimed = matches!(delivery.kind, DeliveryKind::Claim { .. }).then_some(delivery.seq);
        let receipt = Receipt { consumer: delivery.consumer, claimed, delivered_by };
        match self.ack_timeout {
            Some(timeout) => {
                unsettled.insert(tag, Held { queue: queue.clone(), receipt, delivered_at: now, timeout })
            }
            None => attachments.settle(queue.id, None, receipt.judged(Verdict::Ack)),
        }
        Handed { tag, queue, delivery }
    }
}
