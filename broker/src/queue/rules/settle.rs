//! How a message leaves: by a consumer's verdict, or because the queue expels it.

use std::time::Duration;

use postern_protocol::death::{Death, Reason};

use super::consumers::ConsumerKey;
use super::expiry::has_expired;
use super::{Claim, Rules};
use crate::queue::{AttachmentId, ClaimNumber, Fate, Parting, Settlement, Verdict, weight};
use crate::store::{Contents, DeadLetter, FailedRow, Seq, Stub};

/// What one more deleted row, and one more row that is copied elsewhere, add to a commit.
const DELETE_WEIGHT: usize = 128;
const MOVE_WEIGHT: usize = 512;

impl Rules {
    pub fn detach(&mut self, attachment: AttachmentId, parting: Parting) {
        self.consumers.remove_where(|key| key.0 == attachment);
        let verdict = if parting == Parting::ClientLeft { Verdict::Requeue } else { Verdict::Release };
        for claim in self.take_claims(|claim| claim.holder.0 == attachment) {
            self.judge(claim.stub, verdict);
        }
    }

    /// What the client never saw is back before any other consumer's next delivery, and is no redelivery.
    pub fn cancel(&mut self, key: ConsumerKey, last_seen: Option<(AttachmentId, ClaimNumber)>) {
        self.consumers.remove_where(|other| *other == key);
        let last_seen =
            last_seen.filter(|(attachment, _)| *attachment == key.0).map_or(0, |(_, number)| number);
        for Claim { was_seen, stub, .. } in
            self.take_claims(|claim| claim.holder == key && claim.number > last_seen)
        {
            self.unseen.extend((!was_seen).then_some(stub.seq));
            self.put_back(stub);
        }
    }

    fn take_claims(&mut self, picks: impl Fn(&Claim) -> bool) -> Vec<Claim> {
        let claims = self.in_flight.extract_if(.., |_, claim| picks(claim)).map(|(_, claim)| claim);
        claims.inspect(|claim| self.unacked -= claim.stub.size).collect()
    }

    /// Whether this settles a delivery from under an earlier owner, of which only the database knows.
    pub fn needs_stub(&mut self, settlement: &Settlement) -> bool {
        settlement.delivered_by.is_none() && settlement.seq >= self.lanes.of(settlement.seq).backlog.start()
    }

    /// `stored` is the database's answer, in order, where [`Self::needs_stub`] asked for one.
    pub fn settle(&mut self, Settlement { seq, verdict, delivered_by }: Settlement, stored: &[Stub]) -> Fate {
        if let (Verdict::FreeSlot(consumer), Some(attachment)) = (verdict, delivered_by) {
            self.consumers.free_slot((attachment, consumer));
            return Fate::Removed;
        }
        let counts = |claim: &Claim| delivered_by.is_none_or(|by| by == claim.holder.0);
        if self.in_flight.get(&seq).is_some_and(counts)
            && let Some(Claim { holder, stub, .. }) = self.in_flight.remove(&seq)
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

    fn judge(&mut self, stub: Stub, verdict: Verdict) -> Fate {
        match verdict {
            Verdict::Ack => self.pending_totals.acked += 1,
            Verdict::Discard => self.pending_totals.discarded += 1,
            Verdict::Reject => return self.expel(stub, Reason::Rejected),
            Verdict::Release | Verdict::FreeSlot(_) => return self.put_back(stub),
            Verdict::Requeue => return self.retry(stub, None),
            Verdict::RequeueAfter(delay) => return self.retry(stub, Some(delay)),
        }
        self.delete(stub.seq);
        Fate::Removed
    }

    fn retry(&mut self, stub: Stub, delay: Option<Duration>) -> Fate {
        let (failures, arguments) =
            (stub.failures.saturating_add(1).min(i32::MAX as u32), &self.setup.arguments);
        let (stub, delay) =
            (Stub { failures, ..stub }, delay.unwrap_or_else(|| arguments.retry_delay(failures)));
        if arguments.delivery_limit().is_some_and(|limit| failures >= limit) {
            return self.expel(stub, Reason::DeliveryLimit);
        }
        if delay.is_zero() || has_expired(stub.expires_at, self.now) {
            self.pending.failed.insert(stub.seq, FailedRow { failures, dead: None });
            return self.put_back(stub);
        }
        self.postpone(Contents::Stored(stub.seq), self.now.plus(delay), failures, stub.expires_at);
        self.delete(stub.seq);
        Fate::Requeued
    }

    fn put_back(&mut self, stub: Stub) -> Fate {
        if has_expired(stub.expires_at, self.now) {
            return self.expel(stub, Reason::Expired);
        }
        self.note_expiry(&stub);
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
        let Some(model) = &self.setup.death else { return false };
        let death = Death { reason, failures, time: self.now, ..model.clone() };
        self.weigh(&contents);
        self.pending.dead_letters.push(DeadLetter { contents, death });
        self.pending_totals.dead_lettered += 1;
        true
    }

    pub(super) fn weigh(&mut self, moved: &Contents) {
        self.pending_bytes += MOVE_WEIGHT + moved.at_hand().map_or(0, weight);
    }

    pub(super) fn keep_as_dead(&mut self, stub: Stub, reason: Reason) -> Fate {
        self.pending.failed.insert(stub.seq, FailedRow { failures: stub.failures, dead: Some(reason) });
        self.pending_totals.dead_lettered += 1;
        self.unseen.remove(&stub.seq);
        self.dead += 1;
        Fate::KeptAsDead
    }

    pub(super) fn delete(&mut self, seq: Seq) {
        self.unseen.remove(&seq);
        self.pending.failed.remove(&seq);
        self.pending.deletes.push(seq);
        self.pending_bytes += DELETE_WEIGHT;
    }
}
