//! A session's consumers, and the deliveries that its client has yet to see or to settle.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use postern_cluster::QueueId;
use postern_cluster::catalog::Queue;
use tokio::time::Instant;

use super::attachments::Attachments;
use crate::queue::{AttachmentId, ConsumerNumber, Delivery, Settlement, Verdict, weight};
use crate::store::Seq;

/// A session's first few consumers get the most each, and later ones less and less.
const SHARED_CREDIT: u32 = 2 << 20;
const LEAST_CREDIT: u32 = 4 << 10;
const MOST_CREDIT: u32 = 512 << 10;

pub type DeliveryTag = u64;

#[derive(Clone)]
pub struct Consumer {
    pub number: ConsumerNumber,
    pub queue: Arc<Queue>,
    pub prefetch: u32,
    pub(super) credit: u32,
}

pub enum Notice {
    Delivery { tag: DeliveryTag, queue: Arc<Queue>, delivery: Delivery },
    Cancelled { consumer: ConsumerNumber, reason: &'static str },
}

pub struct Unsettled {
    pub queue: Arc<Queue>,
    seq: Seq,
    delivered_by: AttachmentId,
    deadline: Instant,
}

impl Unsettled {
    pub fn judged(&self, verdict: Verdict) -> Settlement {
        Settlement { seq: self.seq, verdict, delivered_by: self.delivered_by }
    }
}

struct Arrived {
    queue: QueueId,
    by: AttachmentId,
    delivery: Delivery,
}

pub struct Consumers {
    ack_timeout: Duration,
    /// Each with the credit that its queue is owed.
    all: BTreeMap<ConsumerNumber, (Consumer, usize)>,
    last_number: ConsumerNumber,
    arrived: VecDeque<Arrived>,
    cancellations: Vec<Notice>,
    /// The order of the tags is that of the deadlines too.
    unsettled: BTreeMap<DeliveryTag, Unsettled>,
    last_tag: DeliveryTag,
}

impl Consumers {
    pub fn new(ack_timeout: Duration) -> Self {
        let (all, last_number, arrived, cancellations, unsettled, last_tag) = Default::default();
        Self { ack_timeout, all, last_number, arrived, cancellations, unsettled, last_tag }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Consumer> {
        self.all.values().map(|(consumer, _)| consumer)
    }

    pub fn add(&mut self, queue: Arc<Queue>, prefetch: u32) -> Consumer {
        self.last_number += 1;
        let credit = (SHARED_CREDIT / (self.all.len() as u32 + 1)).clamp(LEAST_CREDIT, MOST_CREDIT);
        let consumer = Consumer { number: self.last_number, queue, prefetch, credit };
        self.all.insert(consumer.number, (consumer.clone(), 0));
        consumer
    }

    pub fn remove(&mut self, number: ConsumerNumber) -> Option<Consumer> {
        self.all.remove(&number).map(|(consumer, _)| consumer)
    }

    pub fn queue_deleted(&mut self, queue: QueueId) {
        let orphaned = self.all.extract_if(.., |_, (consumer, _)| consumer.queue.id == queue);
        self.cancellations.extend(
            orphaned.map(|(consumer, _)| Notice::Cancelled { consumer, reason: "the queue was deleted" }),
        );
    }

    /// Cancels the consumers that `leaves` picks, though the client has not asked.
    pub fn evict(
        &mut self,
        attachments: &mut Attachments,
        reason: &'static str,
        mut leaves: impl FnMut(&Queue) -> bool,
    ) {
        for (consumer, (Consumer { queue, .. }, _)) in
            self.all.extract_if(.., |_, (consumer, _)| leaves(&consumer.queue))
        {
            attachments.cancel(queue.id, None, consumer);
            self.cancellations.push(Notice::Cancelled { consumer, reason });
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
                attachments.settle(
                    *queue,
                    None,
                    Settlement { seq: delivery.seq, verdict: Verdict::Release, delivered_by: *by },
                );
            }
            is_wanted
        });
    }

    pub fn next_notice(&mut self, attachments: &Attachments, now: Instant) -> Option<Notice> {
        while let Some(Arrived { queue, by, delivery }) = self.arrived.pop_front() {
            let Some((consumer, owed)) = self.all.get_mut(&delivery.consumer) else { continue };
            *owed += weight(&delivery.message);
            if *owed >= consumer.credit as usize / 4 {
                attachments.add_credit(queue, consumer.number, std::mem::take(owed));
            }
            self.last_tag += 1;
            let (queue, deadline) = (consumer.queue.clone(), now + self.ack_timeout);
            let unsettled = Unsettled { queue: queue.clone(), seq: delivery.seq, delivered_by: by, deadline };
            self.unsettled.insert(self.last_tag, unsettled);
            return Some(Notice::Delivery { tag: self.last_tag, queue, delivery });
        }
        self.cancellations.pop()
    }

    pub fn take_unsettled(&mut self, tag: DeliveryTag) -> Option<Unsettled> {
        self.unsettled.remove(&tag)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.unsettled.values().next().map(|unsettled| unsettled.deadline)
    }

    pub fn take_overdue(&mut self, now: Instant) -> Option<Unsettled> {
        self.unsettled.first_entry().filter(|first| first.get().deadline <= now).map(|first| first.remove())
    }
}
