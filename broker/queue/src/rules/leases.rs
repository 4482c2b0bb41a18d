//! Leases: messages in flight that no attachment holds. Each ends at its time, which counts as a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use postern_protocol::{Message, MessageId, Timestamp};

use super::Rules;
use super::expiry::has_expired;
use super::lanes::Lane;
use super::settle::{after_failure, summary_among};
use crate::{Answer, Settlement, Verdict, VisibilityAction, VisibilityRequest};
use crate::{Contents, RowSummary, Seq, Visibility};

/// A message that a client has only peeked at can be acked too, and a peek shows at most this many.
const PEEK_DEPTH: u64 = 1000;

#[derive(Default)]
pub struct Leases {
    by_seq: BTreeMap<Seq, Visibility>,
    by_id: BTreeSet<(MessageId, Seq)>,
    by_end: BTreeSet<(Timestamp, Seq)>,
}

impl Leases {
    pub fn count(&self) -> usize {
        self.by_seq.len()
    }

    pub fn get(&self, seq: Seq) -> Option<&Visibility> {
        self.by_seq.get(&seq)
    }

    pub fn within(&self, seqs: Range<Seq>) -> impl Iterator<Item = &RowSummary> {
        self.by_seq.range(seqs).map(|(_, lease)| &lease.summary)
    }

    pub fn all(&self) -> Vec<Visibility> {
        self.by_seq.values().copied().collect()
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        self.by_end.first().map(|(until, _)| *until)
    }

    pub fn insert(&mut self, lease: Visibility) {
        self.by_id.insert((lease.id, lease.summary.seq));
        self.by_end.insert((lease.until, lease.summary.seq));
        self.by_seq.insert(lease.summary.seq, lease);
    }

    fn find(&self, id: MessageId) -> Option<&Visibility> {
        self.get(self.by_id.range((id, 0)..=(id, Seq::MAX)).next()?.1)
    }

    fn remove(&mut self, seq: Seq) -> Option<RowSummary> {
        let lease = self.by_seq.remove(&seq)?;
        self.by_id.remove(&(lease.id, seq));
        self.by_end.remove(&(lease.until, seq));
        Some(lease.summary)
    }
}

impl Rules {
    /// `stored` is the database's answer for `request.found`. The act's key must be known.
    pub fn on_visibility(
        &mut self,
        VisibilityRequest { id, act, found }: VisibilityRequest,
        stored: &[RowSummary],
    ) -> Answer {
        let leased = self.leases.find(id).map(|lease| lease.summary);
        // A leased message's own count shows whether a nack is a repeat.
        if leased.is_none() && act.key().is_some_and(|key| self.has_seen(key)) {
            return Answer::Found(true);
        }
        let Some(summary) = leased.or_else(|| summary_among(stored, found?)) else {
            return if found.is_some() {
                Answer::Found(false)
            } else {
                Answer::Search(self.search_spans())
            };
        };
        // An ack that is sent twice must not remove the copy that a requeue has made in between.
        let is_later_copy =
            summary.failures > 0 && summary.seq >= self.lanes.of(summary.seq).unseen_seq;
        let is_there = match act {
            VisibilityAction::Nack {
                delay,
                failures,
                key,
            } => {
                key.into_iter().for_each(|key| self.remember_requeue(key));
                self.nack(summary, delay, failures);
                true
            }
            _ if is_later_copy && leased.is_none() => false,
            VisibilityAction::Ack => {
                self.forget_requeue(id, summary.failures);
                self.settle(
                    Settlement {
                        seq: summary.seq,
                        verdict: Verdict::Ack,
                        delivered_by: None,
                    },
                    stored,
                );
                true
            }
            VisibilityAction::Extend(time) => self.renew(Visibility {
                id,
                summary,
                until: self.now.plus(time),
            }),
        };
        Answer::Found(is_there)
    }

    /// Returns false if the message is neither leased nor ready.
    pub(super) fn renew(&mut self, lease: Visibility) -> bool {
        let Some(summary) = self.take_for_lease(lease.summary) else {
            return false;
        };
        self.unacked += summary.size;
        self.leases.insert(Visibility { summary, ..lease });
        true
    }

    fn nack(&mut self, summary: RowSummary, delay: Option<Duration>, failures: Option<u32>) {
        // The database may not have the latest failure yet.
        let known = self
            .lanes
            .of(summary.seq)
            .returned
            .get(summary.seq)
            .unwrap_or(summary);
        let counts = failures.map_or(self.leases.get(summary.seq).is_some(), |failures| {
            known.failures <= failures
        });
        if counts && let Some(summary) = self.take_for_lease(summary) {
            self.retry(summary, delay);
        }
    }

    fn take_for_lease(&mut self, summary: RowSummary) -> Option<RowSummary> {
        let taken = self
            .end_lease(summary.seq)
            .or_else(|| self.withdraw(summary.seq, Some(summary)));
        taken.inspect(|summary| _ = self.unseen.remove(&summary.seq))
    }

    /// Its key must be known. It is never refused, since its first copy is gone.
    pub fn restore(&mut self, message: Message, failures: u32, expires_at: Option<Timestamp>) {
        let key = self.key_of(&message);
        if key.is_some_and(|key| self.has_seen(key)) {
            return;
        }
        key.into_iter().for_each(|key| self.remember_requeue(key));
        self.pending_totals.published += 1;
        let failures = after_failure(failures);
        let delay = self.setup.arguments.retry_delay(failures);
        if self.is_spent(failures) || (delay.is_zero() && !has_expired(expires_at, self.now)) {
            self.enqueue(message, failures, expires_at);
        } else {
            self.postpone(
                Contents::AtHand(message),
                self.now.plus(delay),
                failures,
                expires_at,
            );
        }
    }

    pub(super) fn end_lease(&mut self, seq: Seq) -> Option<RowSummary> {
        self.leases
            .remove(seq)
            .inspect(|summary| self.unacked -= summary.size)
    }

    pub(super) fn end_overdue_leases(&mut self) {
        while self.batch_has_room()
            && let Some(&(_, seq)) = self
                .leases
                .by_end
                .first()
                .filter(|(until, _)| *until <= self.now)
            && let Some(summary) = self.end_lease(seq)
        {
            self.retry(summary, None);
        }
    }

    /// Where a message can be that a client knows of, though it is not leased.
    fn search_spans(&self) -> Vec<Range<Seq>> {
        let span = |lane: &Lane| {
            let claimed = self
                .in_flight
                .range(lane.seqs())
                .next()
                .map(|(seq, _)| *seq);
            let (start, returned) = (
                lane.backlog.start(),
                lane.returned.first().map(|summary| summary.seq),
            );
            let end = lane
                .backlog
                .end()
                .min(lane.unseen_seq.max(start) + PEEK_DEPTH);
            claimed.into_iter().chain(returned).fold(start, Seq::min)..end
        };
        self.lanes
            .iter()
            .map(span)
            .filter(|span| !span.is_empty())
            .collect()
    }
}
