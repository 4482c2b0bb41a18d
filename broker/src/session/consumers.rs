//! A session's consumers, and the deliveries that its client has yet to see.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use postern_cluster::QueueId;
use postern_cluster::catalog::Queue;
use tokio::time::Instant;

use super::attachments::Attachments;
use super::unsettled::{DeliveryTag, Held, Unsettled};
use crate::budget::Share;
use crate::queue::{
    AttachmentId, ConsumerNumber, Delivery, NO_CONSUMER, Settlement, Subscription, Terms, Verdict, weight,
};

/// The prefetch of a consumer that asks for no limit. Each unsettled message costs memory.
pub const UNLIMITED_PREFETCH: u32 = 250_000;

#[derive(Clone)]
pub struct Consumer {
    pub number: ConsumerNumber,
    pub queue: Arc<Queue>,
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
    credit: Share,
    /// Credit that its queue has not been given back yet.
    owed: usize,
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

    /// The first consumer on a queue, and its prefetch.
    pub fn find(&self, queue: QueueId) -> Option<(Consumer, u32)> {
        let (number, entry) = self.all.iter().find(|(_, entry)| entry.recipient.queue.id == queue)?;
        Some((Consumer { number: *number, queue: entry.recipient.queue.clone() }, entry.terms.prefetch))
    }

    pub fn add(&mut self, recipient: Recipient, terms: Terms, mut credit: Share) -> Subscription {
        credit.hold(credit.limit());
        self.last_number += 1;
        let entry = Entry { recipient, terms, credit, owed: 0 };
        let subscription = entry.subscription(self.last_number, self.shared_prefetch);
        self.all.insert(self.last_number, entry);
        subscription
    }

    pub fn remove(&mut self, number: ConsumerNumber) -> Option<Consumer> {
        self.all.remove(&number).map(|entry| Consumer { number, queue: entry.recipient.queue })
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
        for (consumer, entry) in
            self.all.extract_if(.., |number, entry| leaves(*number, &entry.recipient.queue))
        {
            attachments.cancel(entry.recipient.queue.id, None, consumer);
            self.notices.push_back(Notice::Cancelled { consumer, reason });
        }
        self.release_strays(attachments);
    }

    pub fn arrive(
        &mut self,
        queue: QueueId,
        by: AttachmentId,
        deliveries: Vec<Delivery>,
        attachments: &mut Attachments,
    ) {
        let has_strays = deliveries.iter().any(|delivery| !self.all.contains_key(&delivery.consumer));
        self.arrived.extend(deliveries.into_iter().map(|delivery| Arrived { queue, by, delivery }));
        if has_strays {
            self.release_strays(attachments);
        }
    }

    /// The next owner delivers these again.
    pub fn drop_arrivals(&mut self, lost: AttachmentId) {
        self.arrived.retain(|arrived| arrived.by != lost);
    }

    /// Gives back what came for cancelled consumers. The client never saw it, so it uses up no attempt.
    pub fn release_strays(&mut self, attachments: &mut Attachments) {
        self.arrived.retain(|Arrived { queue, by, delivery }| {
            let is_wanted = self.all.contains_key(&delivery.consumer);
            if !is_wanted {
                let release =
                    Settlement { seq: delivery.seq, verdict: Verdict::Release, delivered_by: Some(*by) };
                attachments.settle(*queue, None, release);
            }
            is_wanted
        });
    }

    pub fn requeue_overdue(&mut self, attachments: &mut Attachments, now: Instant) {
        let overdue = self.unsettled.take_overdue(now);
        overdue
            .iter()
            .for_each(|held| attachments.settle(held.queue.id, None, held.judged(Verdict::Requeue)));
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
        entry.owed += weight(&delivery.message);
        if entry.owed >= entry.credit.held() / 4 {
            attachments.add_credit(queue, delivery.consumer, std::mem::take(&mut entry.owed));
        }
        Some(Notice::Delivery(entry.recipient.hand(delivery, by, now, &mut self.unsettled, attachments)))
    }
}

impl Entry {
    fn subscription(&self, consumer: ConsumerNumber, shared_prefetch: Option<u32>) -> Subscription {
        let prefetch = match self.recipient.ack_timeout {
            Some(_) => self.terms.prefetch.min(shared_prefetch.unwrap_or(u32::MAX)),
            None => UNLIMITED_PREFETCH,
        };
        Subscription { consumer, credit: self.credit.held() as u32, terms: Terms { prefetch, ..self.terms } }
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
        let (tag, queue, seq) = (unsettled.next_tag(), self.queue.clone(), delivery.seq);
        let is_fetched = delivery.consumer == NO_CONSUMER;
        match self.ack_timeout {
            Some(timeout) => unsettled.insert(
                tag,
                Held { queue: queue.clone(), seq, delivered_by, delivered_at: now, timeout, is_fetched },
            ),
            None => attachments.settle(
                queue.id,
                None,
                Settlement { seq, verdict: Verdict::Ack, delivered_by: None },
            ),
        }
        Handed { tag, queue, delivery }
    }
}
