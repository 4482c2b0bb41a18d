//! Where a queue's committed messages are: each is ready, in flight, invisible or dead.
//! The methods here move a message from one of those to another, and record the change in the batch.

use std::time::Duration;

use postern_protocol::death::Reason;
use postern_protocol::{DeduplicationKey, Message, MessageId, Timestamp};

use super::backlog::NO_COMMIT;
use super::expiry::Expiry;
use super::in_flight::{Held, InFlight};
use super::invisible::Invisible;
use super::level::PriorityLevel;
use super::ready::Ready;
use crate::rules::context::Context;
use crate::rules::schedule::{Schedule, has_expired};
use crate::rules::setup::Setup;
use crate::{
    CachedRow, Contents, Fate, Levels, PriorityState, QueueState, Row, RowSummary, Seq, Settlement,
    Verdict,
};

pub fn after_failure(failures: u32) -> u32 {
    failures.saturating_add(1).min(i32::MAX as u32)
}

pub fn summary_among(stored: &[RowSummary], seq: Seq) -> Option<RowSummary> {
    let index = stored.binary_search_by_key(&seq, |summary| summary.seq);
    index.ok().map(|index| stored[index])
}

/// An HTTP client may ack a message and then `/requeue` it, which is deduplicated by its id and its count of failures.
/// A move resets that count, so the ack clears the key that an earlier requeue may have left.
pub fn forget_requeue(id: MessageId, failures: u32, cx: &mut Context) {
    if cx.setup.expects_consumers || cx.keys.may_have_requeue_keys(cx.now) {
        let key = DeduplicationKey::of_requeue(id, failures);
        cx.keys.keep(key.digest, Timestamp::default(), cx.batch);
    }
}

pub struct Messages {
    pub ready: Ready,
    pub in_flight: InFlight,
    pub invisible: Invisible,
    pub expiry: Expiry,
    dead: u64,
}

impl Messages {
    pub fn new(state: &QueueState, setup: &Setup) -> Self {
        let ready = Ready::new(state);
        Self {
            ready: if setup.is_ordered() {
                ready.ordered()
            } else {
                ready
            },
            in_flight: InFlight::default(),
            invisible: Invisible::default(),
            expiry: Expiry(Schedule::new(state.messages > 0)),
            dead: state.dead,
        }
    }

    pub fn enqueue_new(&mut self, message: Message, cx: &mut Context) {
        let expires_at = cx.setup.expiry_of(&message, cx.now);
        self.enqueue(message, 0, expires_at, cx);
    }

    pub fn enqueue(
        &mut self,
        message: Message,
        failures: u32,
        expires_at: Option<Timestamp>,
        cx: &mut Context,
    ) {
        cx.batch.insert(Row {
            seq: self.ready.take_seq(cx.setup.priority_of(&message)),
            failures,
            expires_at,
            order: cx.setup.order_of(&message),
            message,
        });
    }

    pub fn committed(&mut self, row: CachedRow, cx: &mut Context) {
        let summary = row.summary();
        self.expiry.note(&summary);
        self.ready.append(row);
        // It needs a row before it can be kept as dead.
        if cx.setup.is_spent(summary.failures) && self.remove_ready(summary, cx).is_some() {
            self.expel(summary, Reason::DeliveryLimit, cx);
        }
    }

    /// Whether only the database knows if this message is there.
    pub fn needs_summary(&mut self, seq: Seq) -> bool {
        let level = self.ready.level_of(seq);
        match level.lines {
            Some(_) => seq >= level.first_ready() && !self.in_flight.contains(seq),
            None => seq >= level.backlog.start(),
        }
    }

    /// For a row that the database has shown. `None` if its message is not ready.
    pub fn remove_ready(&mut self, row: RowSummary, cx: &Context) -> Option<RowSummary> {
        self.ready.take(row.seq, Some(row), cx.batch.version())
    }

    /// Finds the message that a verdict is about, wherever it is by now.
    pub fn settle(&mut self, asked: Settlement, stored: &[RowSummary], cx: &mut Context) -> Fate {
        let Settlement { seq, verdict, .. } = asked;
        let is_meant = |held: &Held| asked.concerns(held.delivered_by, held.summary.failures);
        if let Some(held) = self.in_flight.remove_if(seq, is_meant) {
            cx.consumers.free_slot(held.holder);
            return self.judge(held.summary, verdict, cx);
        }
        if asked.delivered_by.is_some() {
            return Fate::Requeued;
        }
        if let Some(hidden) = self.invisible.get(seq).filter(|_| verdict == Verdict::Ack) {
            forget_requeue(hidden.id, hidden.summary.failures, cx);
        }
        let row = summary_among(stored, seq);
        let summary = self.invisible.remove(seq).or_else(|| match verdict {
            Verdict::Ack | Verdict::Discard => self.ready.take(seq, row, cx.batch.version()),
            _ => self.ready.take(seq, row, NO_COMMIT),
        });
        summary.map_or(Fate::Removed, |summary| self.judge(summary, verdict, cx))
    }

    pub fn judge(&mut self, summary: RowSummary, verdict: Verdict, cx: &mut Context) -> Fate {
        match verdict {
            Verdict::Ack => cx.batch.totals.acked += 1,
            Verdict::Discard => cx.batch.totals.discarded += 1,
            Verdict::DeadLetter if cx.setup.death.is_none() => {
                return self.keep_dead(summary, Reason::Rejected, cx);
            }
            Verdict::Reject | Verdict::DeadLetter => {
                return self.expel(summary, Reason::Rejected, cx);
            }
            Verdict::Release | Verdict::FreeSlot(_) => return self.put_back(summary, cx),
            Verdict::Requeue => return self.retry(summary, None, cx),
            Verdict::RequeueAfter(delay) => return self.retry(summary, Some(delay), cx),
        }
        self.delete(&summary, cx);
        Fate::Removed
    }

    /// Counts a failed delivery. `delay` replaces the queue's back-off.
    pub fn retry(&mut self, row: RowSummary, delay: Option<Duration>, cx: &mut Context) -> Fate {
        let failures = after_failure(row.failures);
        let mut row = RowSummary { failures, ..row };
        let delay = delay.unwrap_or_else(|| cx.setup.arguments.retry_delay(failures));
        if cx.setup.is_spent(failures) {
            return self.expel(row, Reason::DeliveryLimit, cx);
        }
        // A message with a key backs off in its place, so that no other of that key passes it.
        let stays = row.order.key.is_some();
        if stays && !delay.is_zero() {
            row.order.retry_at = cx.now.plus(delay);
        }
        if stays || delay.is_zero() || has_expired(row.expires_at, cx.now) {
            cx.batch.fail(&row, None);
            return self.put_back(row, cx);
        }
        let until = cx.now.plus(delay);
        cx.postpone(Contents::Stored(row), until, failures, row.expires_at);
        self.delete(&row, cx);
        Fate::Requeued
    }

    pub fn put_back(&mut self, summary: RowSummary, cx: &mut Context) -> Fate {
        if has_expired(summary.expires_at, cx.now) {
            return self.expel(summary, Reason::Expired, cx);
        }
        self.expiry.note(&summary);
        self.ready.put_back(summary);
        Fate::Requeued
    }

    /// For a delivery that never reached its client.
    pub fn undo_delivery(&mut self, held: Held, cx: &mut Context) {
        if !held.was_seen {
            self.ready.mark_unseen(held.summary.seq);
        }
        self.put_back(held.summary, cx);
    }

    /// Sends a message to the dead-letter target. Without one, the reason decides whether it is kept.
    pub fn expel(&mut self, summary: RowSummary, reason: Reason, cx: &mut Context) -> Fate {
        if cx.dead_letter(Contents::Stored(summary), reason, summary.failures) {
            self.delete(&summary, cx);
            return Fate::DeadLettered;
        }
        match reason {
            Reason::DeliveryLimit | Reason::TooLarge => return self.keep_dead(summary, reason, cx),
            Reason::Rejected => cx.batch.totals.discarded += 1,
            Reason::Expired => cx.batch.totals.expired += 1,
            Reason::MaxLength => cx.batch.totals.overflowed += 1,
        }
        self.delete(&summary, cx);
        Fate::Removed
    }

    pub fn keep_dead(&mut self, summary: RowSummary, reason: Reason, cx: &mut Context) -> Fate {
        cx.batch.fail(&summary, Some(reason));
        cx.batch.totals.dead_lettered += 1;
        self.ready.let_go(&summary, cx.batch.version());
        self.dead += 1;
        Fate::KeptAsDead
    }

    pub fn delete(&mut self, summary: &RowSummary, cx: &mut Context) {
        self.ready.let_go(summary, cx.batch.version());
        cx.batch.delete(summary.seq, summary.stored_bytes());
    }

    /// `stored` is the database's answer, if one was needed. `None` if the message is not ready.
    pub fn delete_ready(
        &mut self,
        seq: Seq,
        stored: &[RowSummary],
        cx: &mut Context,
    ) -> Option<RowSummary> {
        let summary = self
            .ready
            .take(seq, summary_among(stored, seq), cx.batch.version())?;
        self.delete(&summary, cx);
        Some(summary)
    }

    pub fn delete_dead(&mut self, seq: Seq, stored_bytes: usize, cx: &mut Context) {
        self.dead = self.dead.saturating_sub(1);
        cx.batch.delete(seq, stored_bytes);
    }

    pub fn expire_head(&mut self, cx: &mut Context) {
        self.ready.end_back_offs(cx.now);
        while let Some(row) = self.ready.pop_expired(cx.now) {
            self.expel(row.summary(), Reason::Expired, cx);
        }
    }

    /// `found` are in the order of their expiry, and only the last can be later than when the scan `began`.
    pub fn expire_scanned(&mut self, found: &[RowSummary], began: Timestamp, cx: &mut Context) {
        // One in flight is left alone, and is looked at if it comes back.
        for row in found.iter().filter(|it| has_expired(it.expires_at, began)) {
            if !cx.may_remove_more() {
                return self.expiry.note(row);
            }
            if let Some(summary) = self.remove_ready(*row, cx) {
                self.expel(summary, Reason::Expired, cx);
            }
        }
        self.expiry.finish_scan(found.last(), began, cx.now);
    }

    pub fn drop_overflow(&mut self, cx: &mut Context) {
        while self.ready.is_overflowing(cx.setup)
            && let Some(summary) = self.ready.pop_surplus(cx.setup, cx.batch.version())
        {
            self.expel(summary, Reason::MaxLength, cx);
            self.expire_head(cx);
        }
    }

    /// The level's first message in flight, its first invisible one, its first returned one, and the first in a line.
    fn first_delivered(&self, of: &PriorityLevel) -> impl Iterator<Item = RowSummary> {
        let held = self.in_flight.within(of.seqs()).next();
        let invisible = self.invisible.within(of.seqs()).next();
        let in_line = of.lines.as_ref().and_then(|lines| lines.first());
        let firsts = [held, invisible, of.returned.first(), in_line].map(|first| first.copied());
        firsts.into_iter().flatten()
    }

    pub fn state(&self, is_last: bool) -> QueueState {
        let tally = self.ready.tally() + self.in_flight.tally() + self.invisible.tally();
        let mut state = QueueState {
            messages: tally.messages,
            bytes: tally.bytes,
            dead: self.dead,
            ..QueueState::default()
        };
        for level in self.ready.priorities() {
            let delivered = self.first_delivered(level).map(|summary| summary.seq);
            state.positions.priorities.push(PriorityState {
                first_seq: delivered.fold(level.first_ready(), Seq::min),
                next_seq: level.next_seq,
                unseen_seq: None,
                horizon: Some(level.horizon.proposed()),
            });
        }
        if is_last {
            state.positions.invisible = self.invisible.all();
        }
        state
    }

    pub fn levels(&self) -> Levels {
        let oldest = |level| {
            let delivered = self.first_delivered(level).filter_map(|each| each.since);
            delivered.chain(level.backlog.oldest()).min()
        };
        let unacked = self.in_flight.tally() + self.invisible.tally();
        Levels {
            ready: self.ready.tally().messages,
            unacked: unacked.messages,
            dead: self.dead,
            bytes: self.ready.tally().bytes + unacked.bytes,
            ready_bytes: self.ready.tally().bytes,
            oldest: self.ready.priorities().filter_map(oldest).min(),
            ..Levels::default()
        }
    }
}
