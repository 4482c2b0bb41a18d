//! A queue's rules, free of I/O and of the clock. The actor feeds them events and carries out what they ask.

mod backlog;
mod consumers;
mod returned;

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use postern_cluster::QueueId;
use postern_protocol::death::{Reason, last_reason};
use postern_protocol::{Message, Timestamp};

use super::stats::{Levels, Totals};
use super::{
    AttachmentId, ConsumerNumber, Delivery, Fate, Parting, Settlement, Subscription, Verdict, weight,
};
use crate::store::{Changes, DeadLetter, FailedRow, HandoffId, QueueState, Row, Seq};
use backlog::Backlog;
use consumers::{ConsumerKey, Consumers, Taker};
use returned::Returned;

/// A commit takes no more once it is this large.
const MAX_BATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub delivery_limit: Option<u32>,
    /// `None` keeps dead letters in this queue, undelivered.
    pub dead_letter_target: Option<QueueId>,
    /// Consumers with larger frames may still be on their way from the last owner.
    pub expects_consumers: bool,
}

/// What is remembered of a message that has been delivered. Its contents are not.
#[derive(Clone, Copy)]
struct Stub {
    failures: u32,
    size: u64,
    created_at: Timestamp,
}

/// Rows that the rules need from the database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    Page(Range<Seq>),
    Returned(Vec<Seq>),
}

pub struct Commit {
    pub state: QueueState,
    pub changes: Changes,
    /// To be counted once the commit has succeeded.
    pub totals: Totals,
}

pub struct Rules {
    pub policy: Policy,
    backlog: Backlog,
    returned: Returned,
    in_flight: BTreeMap<Seq, (ConsumerKey, Stub)>,
    consumers: Consumers,
    /// A consumer may have seen any message before this.
    unseen_seq: Seq,
    /// Messages count from their commit until they are settled.
    messages: u64,
    bytes: u64,
    dead: u64,
    version: u64,
    pending: Changes,
    pending_bytes: usize,
    pending_totals: Totals,
}

impl Rules {
    pub fn new(state: QueueState) -> Self {
        Self {
            policy: Policy::default(),
            backlog: Backlog::new(state.first_seq..state.next_seq),
            returned: Returned::default(),
            in_flight: BTreeMap::new(),
            consumers: Consumers::default(),
            unseen_seq: state.unseen_seq.unwrap_or(state.next_seq),
            messages: state.messages,
            bytes: state.bytes,
            dead: state.dead,
            version: state.version,
            pending: Changes::default(),
            pending_bytes: 0,
            pending_totals: Totals::default(),
        }
    }

    pub fn batch_has_room(&self) -> bool {
        self.pending_bytes < MAX_BATCH_BYTES
    }

    pub fn publish(&mut self, message: Message) {
        self.pending_bytes += weight(&message);
        self.pending_totals.published += 1;
        self.pending.inserts.push(message);
    }

    pub fn take_handoff(&mut self, id: HandoffId) {
        self.pending.taken.push(id);
    }

    pub fn subscribe(&mut self, attachment: AttachmentId, subscription: Subscription) {
        self.consumers.add(attachment, subscription);
    }

    /// What the consumer holds can still be settled.
    pub fn cancel(&mut self, attachment: AttachmentId, consumer: ConsumerNumber) {
        self.consumers.remove_where(|key| *key == (attachment, consumer));
    }

    pub fn add_credit(&mut self, attachment: AttachmentId, consumer: ConsumerNumber, bytes: usize) {
        self.consumers.add_credit((attachment, consumer), bytes);
    }

    pub fn detach(&mut self, attachment: AttachmentId, parting: Parting) {
        self.consumers.remove_where(|key| key.0 == attachment);
        let verdict = if parting == Parting::ClientLeft { Verdict::Requeue } else { Verdict::Release };
        let held: Vec<_> = self.in_flight.extract_if(.., |_, (holder, _)| holder.0 == attachment).collect();
        held.into_iter().for_each(|(seq, (_, stub))| _ = self.judge(seq, stub, verdict));
    }

    /// Whether this is an ack from under an earlier owner, which only the database can size.
    pub fn needs_size(&self, settlement: &Settlement) -> bool {
        settlement.verdict == Verdict::Ack && settlement.seq >= self.backlog.start()
    }

    /// `stored_size` is the database's answer where [`Self::needs_size`] asked for one.
    pub fn settle(&mut self, settlement: Settlement, stored_size: Option<u64>) -> Fate {
        let Settlement { seq, verdict, delivered_by } = settlement;
        let counts = |(holder, _): &(ConsumerKey, Stub)| verdict == Verdict::Ack || holder.0 == delivered_by;
        if self.in_flight.get(&seq).is_some_and(counts)
            && let Some((holder, stub)) = self.in_flight.remove(&seq)
        {
            self.consumers.free_slot(holder);
            return self.judge(seq, stub, verdict);
        }
        if verdict != Verdict::Ack {
            return Fate::Requeued;
        }
        let returned_size = self.returned.remove(seq).map(|stub| stub.size);
        if let Some(size) = returned_size.or_else(|| stored_size.filter(|_| self.backlog.remove(seq))) {
            self.pending_totals.acked += 1;
            self.delete(seq, size);
        }
        Fate::Removed
    }

    fn judge(&mut self, seq: Seq, mut stub: Stub, verdict: Verdict) -> Fate {
        match verdict {
            Verdict::Ack => self.pending_totals.acked += 1,
            Verdict::Discard => self.pending_totals.discarded += 1,
            Verdict::Requeue => {
                stub.failures = stub.failures.saturating_add(1).min(i32::MAX as u32);
                if self.policy.delivery_limit.is_some_and(|limit| stub.failures >= limit) {
                    return self.dead_letter(
                        seq,
                        stub,
                        Reason::DeliveryLimit,
                        self.policy.dead_letter_target,
                    );
                }
                self.pending.failed.insert(seq, FailedRow { failures: stub.failures, dead: None });
            }
            Verdict::Release => {}
        }
        if let Verdict::Ack | Verdict::Discard = verdict {
            self.delete(seq, stub.size);
            return Fate::Removed;
        }
        self.returned.insert(seq, stub);
        Fate::Requeued
    }

    fn dead_letter(&mut self, seq: Seq, stub: Stub, reason: Reason, target: Option<QueueId>) -> Fate {
        self.pending_totals.dead_lettered += 1;
        if let Some(target) = target {
            self.pending.dead_letters.push(DeadLetter { seq, target, reason, deliveries: stub.failures });
            self.delete(seq, stub.size);
            return Fate::DeadLettered;
        }
        self.pending.failed.insert(seq, FailedRow { failures: stub.failures, dead: Some(reason) });
        self.dead += 1;
        self.uncount(stub.size);
        Fate::KeptAsDead
    }

    fn delete(&mut self, seq: Seq, size: u64) {
        self.pending.failed.remove(&seq);
        self.pending.deletes.push(seq);
        self.uncount(size);
    }

    fn uncount(&mut self, size: u64) {
        self.messages = self.messages.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(size);
    }

    /// The next message in order, if it is in memory and a consumer can take it.
    pub fn next_delivery(&mut self) -> Option<(AttachmentId, Delivery)> {
        while self.consumers.any_free() {
            // A returned message keeps its place, ahead of all that were never delivered.
            let from_backlog = self.returned.is_empty();
            let next = if from_backlog { self.backlog.peek() } else { self.returned.peek() }?;
            let taker = match self.consumers.take_turn(&next.message) {
                Taker::Found(key) => Some(key),
                Taker::Busy => return None,
                Taker::TooLargeForAll if self.policy.expects_consumers => return None,
                Taker::TooLargeForAll => None,
            };
            let Row { seq, failures, message } =
                if from_backlog { self.backlog.pop() } else { self.returned.pop() }?;
            let stub = Stub { failures, size: message.body().len() as u64, created_at: message.created_at() };
            let Some(key) = taker else {
                self.pending_totals.too_large += 1;
                // Moving it again could go round a cycle of dead-letter queues for ever.
                let target = self
                    .policy
                    .dead_letter_target
                    .filter(|_| last_reason(&message) != Some(Reason::TooLarge));
                self.dead_letter(seq, stub, Reason::TooLarge, target);
                continue;
            };
            let redelivered = seq < self.unseen_seq || message.may_be_second_copy();
            self.unseen_seq = self.unseen_seq.max(seq + 1);
            self.in_flight.insert(seq, (key, stub));
            return Some((
                key.0,
                Delivery { consumer: key.1, seq, count: failures + 1, redelivered, message },
            ));
        }
        None
    }

    /// Keeps about `limit` bytes at each end of the backlog, and nothing while nobody consumes.
    pub fn trim(&mut self, limit: usize) {
        self.backlog.trim(self.cache_limit(limit));
        if self.consumers.count() == 0 {
            self.returned.unload();
        }
    }

    /// Call after [`Self::trim`]. Returns the read, and how many bytes it should bring.
    pub fn wanted_read(&self, limit: usize) -> Option<(Read, usize)> {
        let limit = self.cache_limit(limit);
        let read = match self.returned.wanted_rows().filter(|_| limit > 0) {
            Some(seqs) => Read::Returned(seqs),
            None => Read::Page(self.backlog.wanted_page(limit)?),
        };
        Some((read, (limit / 2).max(1)))
    }

    fn cache_limit(&self, limit: usize) -> usize {
        if self.consumers.count() == 0 { 0 } else { limit }
    }

    /// Returns false if the database lacks a message that this queue still counts.
    pub fn add_rows(&mut self, read: Read, rows: Vec<Row>) -> bool {
        match read {
            Read::Page(range) => self.backlog.add_page(range, rows),
            Read::Returned(seqs) => return self.returned.load(&seqs, rows),
        }
        true
    }

    pub fn has_changes(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Only one commit may be under way. `is_last` promises that nothing more will be delivered.
    pub fn begin_commit(&mut self, is_last: bool) -> Commit {
        let changes = take(&mut self.pending);
        self.pending_bytes = 0;
        self.version += 1;
        let held = [
            self.in_flight.first_key_value().map(|(seq, _)| *seq),
            self.returned.first().map(|(seq, _)| seq),
        ];
        let state = QueueState {
            version: self.version,
            next_seq: self.backlog.end() + changes.inserts.len() as u64,
            first_seq: held.into_iter().flatten().fold(self.backlog.start(), Seq::min),
            messages: self.messages + changes.inserts.len() as u64,
            bytes: self.bytes
                + changes.inserts.iter().map(|message| message.body().len() as u64).sum::<u64>(),
            dead: self.dead,
            unseen_seq: is_last.then_some(self.unseen_seq),
        };
        Commit { state, changes, totals: take(&mut self.pending_totals) }
    }

    /// Makes a commit's messages ready, which nothing else does.
    pub fn committed(&mut self, inserts: Vec<Message>) {
        for message in inserts {
            self.messages += 1;
            self.bytes += message.body().len() as u64;
            self.backlog.append(Row { seq: self.backlog.end(), failures: 0, message });
        }
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.count()
    }

    pub fn cached_bytes(&self) -> usize {
        self.backlog.cached_bytes() + self.returned.cached_bytes()
    }

    pub fn levels(&self) -> Levels {
        let unacked = self.in_flight.len() as u64;
        let held = [
            self.in_flight.values().next().map(|(_, stub)| stub),
            self.returned.first().map(|(_, stub)| stub),
        ];
        Levels {
            ready: self.messages.saturating_sub(unacked),
            unacked,
            dead: self.dead,
            bytes: self.bytes,
            consumers: self.consumers.count() as u64,
            oldest: held.into_iter().flatten().map(|stub| stub.created_at).chain(self.backlog.oldest()).min(),
        }
    }
}

#[cfg(test)]
mod tests;
