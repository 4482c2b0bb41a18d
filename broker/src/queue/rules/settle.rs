//! How a message leaves: by a consumer's verdict, or because the queue expels it.

use postern_protocol::death::{Death, Reason};

use super::Rules;
use super::consumers::ConsumerKey;
use crate::queue::{AttachmentId, Fate, Parting, Settlement, Verdict};
use crate::store::{Contents, DeadLetter, FailedRow, Seq, Stub};

/// What one more deleted row, and one more dead letter, add to a commit.
const DELETE_WEIGHT: usize = 128;
const DEAD_LETTER_WEIGHT: usize = 512;

impl Rules {
    pub fn detach(&mut self, attachment: AttachmentId, parting: Parting) {
        self.consumers.remove_where(|key| key.0 == attachment);
        let verdict = if parting == Parting::ClientLeft { Verdict::Requeue } else { Verdict::Release };
        let held: Vec<_> = self.in_flight.extract_if(.., |_, (holder, _)| holder.0 == attachment).collect();
        for (_, (_, stub)) in held {
            self.unacked -= stub.size;
            self.judge(stub, verdict);
        }
    }

    /// Whether this settles a delivery from under an earlier owner, of which only the database knows.
    pub fn needs_stub(&mut self, settlement: &Settlement) -> bool {
        settlement.delivered_by.is_none() && settlement.seq >= self.lanes.of(settlement.seq).backlog.start()
    }

    /// `stored` is the database's answer, in order, where [`Self::needs_stub`] asked for one.
    pub fn settle(&mut self, Settlement { seq, verdict, delivered_by }: Settlement, stored: &[Stub]) -> Fate {
        let counts = |(holder, _): &(ConsumerKey, Stub)| delivered_by.is_none_or(|by| by == holder.0);
        if self.in_flight.get(&seq).is_some_and(counts)
            && let Some((holder, stub)) = self.in_flight.remove(&seq)
        {
            self.consumers.free_slot(holder);
            self.unacked -= stub.size;
            return self.judge(stub, verdict);
        }
        if delivered_by.is_some() {
            return Fate::Requeued;
        }
        let stored = stored.binary_search_by_key(&seq, |stub| stub.seq).ok().map(|index| stored[index]);
        self.take_out_of_turn(seq, stored).map_or(Fate::Removed, |stub| self.judge(stub, verdict))
    }

    /// Takes a ready message from wherever it stands. `stored` is what the database showed of it.
    pub(super) fn take_out_of_turn(&mut self, seq: Seq, stored: Option<Stub>) -> Option<Stub> {
        let lane = self.lanes.of(seq);
        let stub = lane
            .returned
            .remove(seq)
            .or_else(|| stored.filter(|_| lane.backlog.remove(seq, self.version + 1)))?;
        self.ready -= stub.size;
        Some(stub)
    }

    fn judge(&mut self, mut stub: Stub, verdict: Verdict) -> Fate {
        match verdict {
            Verdict::Ack => self.pending_totals.acked += 1,
            Verdict::Discard => self.pending_totals.discarded += 1,
            Verdict::Reject => return self.expel(stub, Reason::Rejected),
            Verdict::Release => return self.put_back(stub),
            Verdict::Requeue => {
                stub.failures = stub.failures.saturating_add(1).min(i32::MAX as u32);
                if self.policy.delivery_limit.is_some_and(|limit| stub.failures >= limit) {
                    return self.expel(stub, Reason::DeliveryLimit);
                }
                self.pending.failed.insert(stub.seq, FailedRow { failures: stub.failures, dead: None });
                return self.put_back(stub);
            }
        }
        self.delete(stub.seq);
        Fate::Removed
    }

    fn put_back(&mut self, stub: Stub) -> Fate {
        if stub.expires_at.is_some_and(|time| time <= self.now) {
            return self.expel(stub, Reason::Expired);
        }
        self.expiry.note(&stub);
        self.ready += stub.size;
        self.lanes.of(stub.seq).returned.insert(stub);
        Fate::Requeued
    }

    /// Sends a message to the dead-letter target. Without one, the reason decides whether it is kept.
    pub(super) fn expel(&mut self, stub: Stub, reason: Reason) -> Fate {
        if self.post_dead_letter(Contents::Stored(stub.seq), reason, stub.failures) {
            self.delete(stub.seq);
            return Fate::DeadLettered;
        }
        match reason {
            Reason::DeliveryLimit | Reason::TooLarge => return self.keep_as_dead(stub, reason),
            Reason::Rejected => self.pending_totals.discarded += 1,
            Reason::Expired => self.pending_totals.expired += 1,
            Reason::MaxLength => self.pending_totals.overflowed += 1,
        }
        self.delete(stub.seq);
        Fate::Removed
    }

    /// Returns false if the queue has no target.
    pub(super) fn post_dead_letter(&mut self, contents: Contents, reason: Reason, failures: u32) -> bool {
        let Some(model) = &self.policy.death else { return false };
        let death = Death { reason, failures, time: self.now, ..model.clone() };
        self.pending.dead_letters.push(DeadLetter { contents, death });
        self.pending_bytes += DEAD_LETTER_WEIGHT;
        self.pending_totals.dead_lettered += 1;
        true
    }

    pub(super) fn keep_as_dead(&mut self, stub: Stub, reason: Reason) -> Fate {
        self.pending.failed.insert(stub.seq, FailedRow { failures: stub.failures, dead: Some(reason) });
        self.pending_totals.dead_lettered += 1;
        self.dead += 1;
        Fate::KeptAsDead
    }

    pub(super) fn delete(&mut self, seq: Seq) {
        self.pending.failed.remove(&seq);
        self.pending.deletes.push(seq);
        self.pending_bytes += DELETE_WEIGHT;
    }
}
