//! The deliveries that a client has seen and has yet to settle.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Queue, QueueId};
use postern_queue::{AttachmentId, ConsumerNumber, Holding, NO_CONSUMER, Seq, Settlement, Verdict};
use tokio::time::Instant;

/// A look for overdue deliveries walks them all, so the next is at least this much later.
const CHECK_PAUSE: Duration = Duration::from_millis(100);

pub type DeliveryTag = u64;

#[derive(Clone, Copy)]
pub enum Tags {
    One(DeliveryTag),
    /// This one and all before it.
    Through(DeliveryTag),
    All,
}

impl Tags {
    fn range(self) -> RangeInclusive<DeliveryTag> {
        match self {
            Self::One(tag) => tag..=tag,
            Self::Through(tag) => 0..=tag,
            Self::All => 0..=DeliveryTag::MAX,
        }
    }
}

/// What a queue needs to know of a delivery that is settled.
#[derive(Clone, Copy)]
pub struct DeliveryRef {
    pub consumer: ConsumerNumber,
    /// `None` for a broadcast or a stream, whose deliveries the queue does not track.
    pub in_flight: Option<Seq>,
    pub delivered_by: AttachmentId,
    pub failures: u32,
}

impl DeliveryRef {
    pub fn holding(self) -> Option<Holding> {
        Some(Holding {
            seq: self.in_flight?,
            consumer: self.consumer,
            delivered_by: self.delivered_by,
            failures: self.failures,
        })
    }

    pub fn judged(self, verdict: Verdict) -> Settlement {
        let verdict = if self.in_flight.is_some() {
            verdict
        } else {
            Verdict::FreeSlot(self.consumer)
        };
        let delivered_by = (verdict != Verdict::Ack).then_some(self.delivered_by);
        Settlement {
            seq: self.in_flight.unwrap_or(0),
            verdict,
            delivered_by,
            failures: delivered_by.map(|_| self.failures),
        }
    }
}

pub struct UnsettledDelivery {
    pub queue: Arc<Queue>,
    pub reference: DeliveryRef,
    pub delivered_at: Instant,
    pub timeout: Duration,
    pub has_receipt: bool,
}

impl UnsettledDelivery {
    fn deadline(&self) -> Instant {
        self.delivered_at + self.timeout
    }
}

#[derive(Default)]
pub struct Unsettled {
    by_tag: BTreeMap<DeliveryTag, UnsettledDelivery>,
    by_consumer: BTreeMap<ConsumerNumber, usize>,
    last_tag: DeliveryTag,
    next_check: Option<Instant>,
    /// The latest delivery that has left without the client's verdict, and its queue. The client may still settle any
    /// up to it, since no list of them could be bounded.
    last_released: Option<(DeliveryTag, Arc<Queue>)>,
}

impl Unsettled {
    pub fn count(&self) -> usize {
        self.by_tag.len()
    }

    /// How many went to consumers.
    pub fn count_consumed(&self) -> usize {
        self.by_tag.len() - self.count_of(NO_CONSUMER)
    }

    pub fn count_of(&self, consumer: ConsumerNumber) -> usize {
        self.by_consumer.get(&consumer).copied().unwrap_or(0)
    }

    pub fn next_tag(&mut self) -> DeliveryTag {
        self.last_tag += 1;
        self.last_tag
    }

    pub fn insert(&mut self, tag: DeliveryTag, held: UnsettledDelivery) {
        let deadline = held.deadline();
        self.next_check = Some(self.next_check.map_or(deadline, |next| next.min(deadline)));
        *self.by_consumer.entry(held.reference.consumer).or_default() += 1;
        self.by_tag.insert(tag, held);
    }

    /// `None` if the client may not settle it.
    pub fn queue_of(&self, tag: DeliveryTag) -> Option<&Arc<Queue>> {
        let released = || {
            self.last_released
                .as_ref()
                .filter(|(last, _)| (1..=*last).contains(&tag))
        };
        self.by_tag
            .get(&tag)
            .map(|held| &held.queue)
            .or_else(|| Some(&released()?.1))
    }

    /// Frees the slots of those of these messages that came with a receipt, and returns them.
    pub fn release(&mut self, queue: QueueId, seqs: &BTreeSet<Seq>) -> Vec<DeliveryRef> {
        let is_gone = |held: &UnsettledDelivery| {
            held.has_receipt
                && held.queue.id == queue
                && held
                    .reference
                    .in_flight
                    .is_some_and(|seq| seqs.contains(&seq))
        };
        let gone = Vec::from_iter(self.extract(Tags::All.range(), is_gone).take(seqs.len()));
        if let Some((tag, held)) = gone.last()
            && self
                .last_released
                .as_ref()
                .is_none_or(|(last, _)| last < tag)
        {
            self.last_released = Some((*tag, held.queue.clone()));
        }
        gone.into_iter().map(|(_, held)| held.reference).collect()
    }

    /// Returns the tag as an error, having taken nothing, if it is not unsettled.
    pub fn take(
        &mut self,
        tags: Tags,
    ) -> Result<impl Iterator<Item = (DeliveryTag, UnsettledDelivery)>, DeliveryTag> {
        match tags {
            Tags::One(tag) | Tags::Through(tag) if self.queue_of(tag).is_none() => Err(tag),
            _ => Ok(self.extract(tags.range(), |_| true)),
        }
    }

    pub fn among(&self, tags: Tags) -> impl Iterator<Item = &UnsettledDelivery> {
        self.by_tag.range(tags.range()).map(|(_, held)| held)
    }

    fn extract(
        &mut self,
        range: RangeInclusive<DeliveryTag>,
        picks: impl Fn(&UnsettledDelivery) -> bool,
    ) -> impl Iterator<Item = (DeliveryTag, UnsettledDelivery)> {
        self.by_tag
            .extract_if(range, move |_, held| picks(held))
            .inspect(|(_, held)| {
                let consumer = held.reference.consumer;
                match self.by_consumer.get_mut(&consumer) {
                    Some(count) if *count > 1 => *count -= 1,
                    _ => _ = self.by_consumer.remove(&consumer),
                }
            })
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    pub fn take_overdue(&mut self, now: Instant) -> Vec<UnsettledDelivery> {
        if self.next_check.is_none_or(|next| next > now) {
            return Vec::new();
        }
        let overdue = self
            .extract(0..=self.last_tag, |held| held.deadline() <= now)
            .map(|(_, held)| held)
            .collect();
        self.next_check = self
            .by_tag
            .values()
            .map(UnsettledDelivery::deadline)
            .min()
            .map(|next| next.max(now + CHECK_PAUSE));
        overdue
    }
}
