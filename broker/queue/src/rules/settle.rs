//! How a message leaves: by a consumer's verdict, or because the queue expels it.

use std::time::Duration;

use postern_protocol::death::{Death, Reason};

use super::backlog::NO_COMMIT;
use super::consumers::ConsumerKey;
use super::expiry::has_expired;
use super::{Claim, Rules};
use crate::{AttachmentId, DeliveryNumber, Fate, POLLER, Parting, Settlement, Verdict};
use crate::{Contents, DeadLetter, FailedRow, RowSummary, Seq, Visibility};

pub(super) fn summary_among(stored: &[RowSummary], seq: Seq) -> Option<RowSummary> {
    stored
        .binary_search_by_key(&seq, |summary| summary.seq)
        .ok()
        .map(|index| stored[index])
}

pub(super) fn after_failure(failures: u32) -> u32 {
    failures.saturating_add(1).min(i32::MAX as u32)
}

impl Rules {
    /// Returns false if it must be called again after the next commit.
    pub fn detach(&mut self, attachment: AttachmentId, parting: Parting) -> bool {
        self.consumers.remove(attachment, 0..=POLLER);
        if self.end_poll(attachment, parting) {
            return true;
        }
        let verdict = if parting == Parting::ClientLeft {
            Verdict::Requeue
        } else {
            Verdict::Release
        };
        let held = self
            .in_flight
            .values()
            .filter(|claim| claim.holder.0 == attachment);
        for summary in held.map(|claim| claim.summary).collect::<Vec<_>>() {
            if !self.may_remove_more() {
                return false;
            }
            self.in_flight.remove(&summary.seq);
            self.unacked -= summary.size;
            self.judge(summary, verdict);
        }
        true
    }

    /// What the client never saw is back before any other consumer's next delivery, and is no redelivery.
    pub fn cancel(&mut self, key: ConsumerKey, last_seen: Option<(AttachmentId, DeliveryNumber)>) {
        self.consumers.remove(key.0, key.1..=key.1);
        let last_seen = last_seen
            .filter(|(attachment, _)| *attachment == key.0)
            .map_or(0, |(_, number)| number);
        for Claim {
            was_seen, summary, ..
        } in self.take_claims(|claim| claim.holder == key && claim.number > last_seen)
        {
            self.unseen.extend((!was_seen).then_some(summary.seq));
            self.put_back(summary);
        }
    }

    fn take_claims(&mut self, picks: impl Fn(&Claim) -> bool) -> Vec<Claim> {
        let claims = self
            .in_flight
            .extract_if(.., |_, claim| picks(claim))
            .map(|(_, claim)| claim);
        claims
            .inspect(|claim| self.unacked -= claim.summary.size)
            .collect()
    }

    /// Whether only the database knows if this message is there, as after a delivery under an earlier owner.
    pub fn needs_summary(&mut self, seq: Seq) -> bool {
        seq >= self.lanes.of(seq).backlog.start()
    }

    /// `stored` is the database's answer, in order, where [`Self::needs_summary`] asked for one.
    pub fn settle(
        &mut self,
        Settlement {
            seq,
            verdict,
            delivered_by,
        }: Settlement,
        stored: &[RowSummary],
    ) -> Fate {
        if let (Verdict::FreeSlot(consumer), Some(attachment)) = (verdict, delivered_by) {
            self.consumers.free_slot((attachment, consumer));
            return Fate::Removed;
        }
        let counts = |claim: &Claim| delivered_by.is_none_or(|by| by == claim.holder.0);
        if self.in_flight.get(&seq).is_some_and(counts)
            && let Some(Claim {
                holder, summary, ..
            }) = self.in_flight.remove(&seq)
        {
            self.consumers.free_slot(holder);
            self.unacked -= summary.size;
            return self.judge(summary, verdict);
        }
        if delivered_by.is_some() {
            return Fate::Requeued;
        }
        if let Some(&Visibility { id, summary, .. }) =
            self.leases.get(seq).filter(|_| verdict == Verdict::Ack)
        {
            self.forget_requeue(id, summary.failures);
        }
        let take = if matches!(verdict, Verdict::Ack | Verdict::Discard) {
            Self::take_out_of_turn
        } else {
            Self::withdraw
        };
        let summary = self
            .end_lease(seq)
            .or_else(|| take(self, seq, summary_among(stored, seq)));
        summary.map_or(Fate::Removed, |summary| self.judge(summary, verdict))
    }

    /// Takes a ready message from wherever it stands, for the next commit to remove. `stored` is what the
    /// database showed of it.
    pub(super) fn take_out_of_turn(
        &mut self,
        seq: Seq,
        stored: Option<RowSummary>,
    ) -> Option<RowSummary> {
        self.take_ready(seq, stored, self.version + 1)
    }

    /// The same, for a message whose row may stay.
    pub(super) fn withdraw(&mut self, seq: Seq, stored: Option<RowSummary>) -> Option<RowSummary> {
        self.take_ready(seq, stored, NO_COMMIT)
    }

    fn take_ready(
        &mut self,
        seq: Seq,
        stored: Option<RowSummary>,
        commit: u64,
    ) -> Option<RowSummary> {
        let lane = self.lanes.of(seq);
        let summary = lane
            .returned
            .remove(seq)
            .or_else(|| stored.filter(|_| lane.backlog.remove(seq, commit)))?;
        self.ready -= summary.size;
        Some(summary)
    }

    pub(super) fn judge(&mut self, summary: RowSummary, verdict: Verdict) -> Fate {
        match verdict {
            Verdict::Ack => self.pending_totals.acked += 1,
            Verdict::Discard => self.pending_totals.discarded += 1,
            Verdict::Reject => return self.expel(summary, Reason::Rejected),
            Verdict::Release | Verdict::FreeSlot(_) => return self.put_back(summary),
            Verdict::Requeue => return self.retry(summary, None),
            Verdict::RequeueAfter(delay) => return self.retry(summary, Some(delay)),
        }
        self.delete(summary.seq, summary.stored_bytes());
        Fate::Removed
    }

    pub(super) fn is_spent(&self, failures: u32) -> bool {
        failures > 0
            && self
                .setup
                .arguments
                .delivery_limit()
                .is_some_and(|limit| failures >= limit)
    }

    pub(super) fn retry(&mut self, summary: RowSummary, delay: Option<Duration>) -> Fate {
        let failures = after_failure(summary.failures);
        let (summary, delay) = (
            RowSummary {
                failures,
                ..summary
            },
            delay.unwrap_or_else(|| self.setup.arguments.retry_delay(failures)),
        );
        if self.is_spent(failures) {
            return self.expel(summary, Reason::DeliveryLimit);
        }
        if delay.is_zero() || has_expired(summary.expires_at, self.now) {
            self.pending.failed.insert(
                summary.seq,
                FailedRow {
                    failures,
                    dead: None,
                },
            );
            self.weigh_update(&summary);
            return self.put_back(summary);
        }
        self.postpone(
            Contents::Stored(summary),
            self.now.plus(delay),
            failures,
            summary.expires_at,
        );
        self.delete(summary.seq, summary.stored_bytes());
        Fate::Requeued
    }

    pub(super) fn put_back(&mut self, summary: RowSummary) -> Fate {
        if has_expired(summary.expires_at, self.now) {
            return self.expel(summary, Reason::Expired);
        }
        self.note_expiry(&summary);
        self.ready += summary.size;
        self.lanes.of(summary.seq).returned.insert(summary);
        Fate::Requeued
    }

    /// Sends a message to the dead-letter target. Without one, the reason decides whether it is kept.
    pub(super) fn expel(&mut self, summary: RowSummary, reason: Reason) -> Fate {
        if self.post_dead_letter(Contents::Stored(summary), reason, summary.failures) {
            self.delete(summary.seq, summary.stored_bytes());
            return Fate::DeadLettered;
        }
        match reason {
            Reason::DeliveryLimit | Reason::TooLarge => return self.keep_as_dead(summary, reason),
            Reason::Rejected => self.pending_totals.discarded += 1,
            Reason::Expired => self.pending_totals.expired += 1,
            Reason::MaxLength => self.pending_totals.overflowed += 1,
        }
        self.delete(summary.seq, summary.stored_bytes());
        Fate::Removed
    }

    /// Returns false if the queue has no target.
    pub(super) fn post_dead_letter(
        &mut self,
        contents: Contents,
        reason: Reason,
        failures: u32,
    ) -> bool {
        let Some(model) = self
            .setup
            .death
            .as_ref()
            .filter(|model| model.target.takes(reason))
        else {
            return false;
        };
        let death = Death {
            reason,
            failures,
            time: self.now,
            ..model.clone()
        };
        self.weigh_copy(&contents);
        self.pending
            .dead_letters
            .push(DeadLetter { contents, death });
        self.pending_totals.dead_lettered += 1;
        true
    }

    pub(super) fn keep_as_dead(&mut self, summary: RowSummary, reason: Reason) -> Fate {
        self.pending.failed.insert(
            summary.seq,
            FailedRow {
                failures: summary.failures,
                dead: Some(reason),
            },
        );
        self.weigh_update(&summary);
        self.pending_totals.dead_lettered += 1;
        self.unseen.remove(&summary.seq);
        self.dead += 1;
        Fate::KeptAsDead
    }

    pub(super) fn delete(&mut self, seq: Seq, stored_bytes: usize) {
        self.unseen.remove(&seq);
        self.pending.failed.remove(&seq);
        self.pending.deletes.push(seq);
        self.weigh_deletion(stored_bytes);
    }
}
