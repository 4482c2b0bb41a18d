//! Gives out the first ready message, to a consumer or to a client that fetches it.

use std::time::Duration;

use postern_protocol::death::Reason;
use postern_protocol::native::FrameLimit;
use postern_protocol::{QueueKind, StreamStart};

use super::consumers::{ConsumerKey, Taker};
use super::expiry::has_expired;
use super::{Claim, Rules};
use crate::{Answer, AttachmentId, Delivery, DeliveryKind, Objection, POLLER, Subscription};
use crate::{CachedRow, Seq};
use postern_memory::SMALL_BYTES;

/// A client that has fetched one message is expected to fetch another within this time.
const POLLING_INTERVAL: Duration = Duration::from_secs(5);

pub enum Fetched {
    Message(Delivery),
    Nothing,
    /// Ask again after the next read.
    NotLoaded,
}

impl Rules {
    /// Adds a consumer, or changes its prefetch.
    pub fn subscribe(&mut self, attachment: AttachmentId, subscription: Subscription) -> Answer {
        let key = (attachment, subscription.consumer);
        let is_new = !self.consumers.contains(key);
        if !self.consumers.subscribe(attachment, subscription) {
            return Answer::Objection(Objection::ExclusiveUse);
        }
        if is_new && subscription.is_resumed {
            self.replay_broadcasts(key);
        }
        let start = subscription.terms.start.unwrap_or(StreamStart::Next);
        let stream = self.stream.as_mut().filter(|_| is_new);
        stream.map_or(Answer::Noted, |stream| {
            Answer::Reading(stream.add_reader(key, start))
        })
    }

    pub fn may_have_deliveries(&self) -> bool {
        self.consumers.count() > 0 || !self.outbox.is_empty()
    }

    pub fn next_delivery(&mut self) -> Option<(AttachmentId, Delivery)> {
        if let Some(stream) = self.stream.as_mut().filter(|_| self.outbox.is_empty()) {
            stream.serve(&mut self.consumers, &mut self.outbox);
        }
        let (attachment, mut delivery) = self.outbox.pop_front().or_else(|| self.next_claim())?;
        if delivery.message.size() > SMALL_BYTES && delivery.kind != DeliveryKind::Broadcast {
            delivery
                .message
                .reduce_unless_within(self.consumers.whole_credit((attachment, delivery.consumer)));
        }
        self.served_polls
            .extend((delivery.consumer == POLLER).then_some(attachment));
        Some((attachment, delivery))
    }

    /// The next message in order, if it is in memory and a consumer can take it.
    fn next_claim(&mut self) -> Option<(AttachmentId, Delivery)> {
        while self.consumers.count() > 0 && self.purged.is_none() {
            self.expire_head();
            let (overflows, head) = (self.is_overflowing(), self.lanes.top()?.peek()?);
            let is_doomed = overflows || has_expired(head.expires_at, self.now);
            if !is_doomed && !self.consumers.any_free() {
                return None;
            }
            match self.consumers.take_turn(head, is_doomed) {
                Taker::Found(key) => {
                    return self.pop_head().map(|row| (key.0, self.hand_over(row, key)));
                }
                Taker::Busy => return None,
                Taker::TooLargeForAll if self.setup.expects_consumers => return None,
                Taker::TooLargeForAll => self.pop_head().map(|row| self.expel_too_large(&row))?,
            }
        }
        None
    }

    pub fn fetch(&mut self, holder: ConsumerKey) -> Fetched {
        self.polled_until = self.now.plus(POLLING_INTERVAL);
        self.shed();
        match self.pop_head() {
            Some(row) => Fetched::Message(self.hand_over(row, holder)),
            None if self.ready.messages > 0 && self.lanes.top().is_some() => Fetched::NotLoaded,
            None => Fetched::Nothing,
        }
    }

    /// `None` if there is no ready message, or the first is not in memory.
    pub(super) fn pop_head(&mut self) -> Option<CachedRow> {
        let row = self.lanes.top()?.pop()?;
        self.ready -= row.summary().size;
        Some(row)
    }

    fn hand_over(&mut self, row: CachedRow, holder: ConsumerKey) -> Delivery {
        let (
            summary,
            CachedRow {
                seq,
                failures,
                expires_at,
                message,
            },
        ) = (row.summary(), row);
        let lane = self.lanes.of(seq);
        let was_seen = seq < lane.unseen_seq && !self.unseen.remove(&seq);
        lane.unseen_seq = lane.unseen_seq.max(seq + 1);
        self.unacked += summary.size;
        self.claims_made += 1;
        let number = self.claims_made;
        if holder.1 == POLLER {
            self.lease_to_poll(holder.0, message.id(), summary);
        } else {
            self.in_flight.insert(
                seq,
                Claim {
                    holder,
                    number,
                    was_seen,
                    summary,
                },
            );
        }
        let arguments = &self.setup.arguments;
        let counts_failures = arguments.kind == QueueKind::Quorum
            || arguments.delivery_limit().is_some()
            || arguments.shortest_retry.is_some();
        let (redelivered, kind) = (
            was_seen || failures > 0 || message.may_be_second_copy(),
            DeliveryKind::InFlight {
                number,
                counts_failures,
            },
        );
        Delivery {
            consumer: holder.1,
            seq,
            count: failures + 1,
            redelivered,
            expires_at,
            kind,
            message,
        }
    }

    /// It goes back as if it had never been delivered, and is not offered to such frames again.
    pub fn take_back_misfit(&mut self, attachment: AttachmentId, seq: Seq, frames: FrameLimit) {
        if self
            .in_flight
            .get(&seq)
            .is_some_and(|claim| claim.holder.0 == attachment)
            && let Some(Claim {
                holder,
                was_seen,
                summary,
                ..
            }) = self.in_flight.remove(&seq)
        {
            self.consumers.free_slot(holder);
            self.consumers.misfits.push((seq, frames));
            self.unacked -= summary.size;
            self.unseen.extend((!was_seen).then_some(seq));
            self.put_back(summary);
        }
    }

    pub(super) fn forget_departed_misfits(&mut self) {
        let (in_flight, lanes) = (&self.in_flight, &mut self.lanes);
        self.consumers.misfits.retain(|(seq, _)| {
            in_flight.contains_key(seq) || lanes.of(*seq).returned.get(*seq).is_some()
        });
    }

    fn expel_too_large(&mut self, row: &CachedRow) {
        self.pending_totals.too_large += 1;
        // Moving it again could go round a cycle of dead-letter queues for ever.
        if row.message.died_of_its_size() {
            self.keep_as_dead(row.summary(), Reason::TooLarge);
        } else {
            self.expel(row.summary(), Reason::TooLarge);
        }
    }
}
