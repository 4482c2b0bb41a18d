//! A queue: each message goes to one consumer, and stays until it is settled.

mod backlog;
mod burst;
mod dispatcher;
mod expiry;
pub mod holdings;
mod horizon;
mod in_flight;
mod invisible;
mod level;
mod line;
mod lines;
mod messages;
mod moves;
mod pace;
mod polls;
mod purge;
mod ready;
mod returned;
mod revision;
pub mod survey;
pub mod visibility;

use std::mem::{replace, take};

use burst::Burst;
use dispatcher::Dispatcher;
use in_flight::Held;
use messages::{Messages, summary_among};
use moves::Moves;
use polls::Polls;
use postern_protocol::death::Reason;
use postern_protocol::{Message, SizeLimit, Timestamp};
use purge::Purge;
use revision::Revision;

use super::consumers::{ConsumerKey, Consumers};
use super::context::Context;
use super::reads::{Found, Read};
use super::schedule::has_expired;
use super::setup::Setup;
use crate::{
    Answer, AttachmentId, CachedRow, Contents, Delivery, DeliveryKind, DeliveryNumber, Departure,
    MoveProgress, Objection, POLLER, Parting, Poll, QueueState, ReturnAddress, Seq, Verdict,
    Visibility, payload_weight,
};

/// Each costs memory.
const MAX_INVISIBLE: u64 = 250_000;
const END_OF_TIME: Timestamp = Timestamp(i64::MAX as u64);

pub enum Fetched {
    Message(Delivery),
    Nothing,
    /// Ask again after the next read.
    NotLoaded,
}

pub struct Queue {
    pub messages: Messages,
    pub moves: Moves,
    pub revision: Revision,
    dispatcher: Dispatcher,
    burst: Burst,
    polls: Polls,
    /// While one is under way, no consumer is served.
    purge: Option<Purge>,
    deliveries: DeliveryNumber,
    deliveries_at_last_commit: DeliveryNumber,
}

impl Queue {
    pub fn new(state: &QueueState, setup: &Setup) -> Self {
        let mut messages = Messages::new(state, setup);
        for hidden in &state.positions.invisible {
            visibility::hide(&mut messages, *hidden);
        }
        Self {
            messages,
            moves: Moves(state.positions.moves.clone()),
            revision: Revision::default(),
            dispatcher: Dispatcher::default(),
            burst: Burst::default(),
            polls: Polls::default(),
            purge: None,
            deliveries: 0,
            deliveries_at_last_commit: 0,
        }
    }

    pub fn note_new_consumer(&mut self) {
        self.burst.begin(&self.messages.ready);
    }

    pub fn awaits_horizon(&self, consumers: &Consumers, now: Timestamp) -> bool {
        self.dispatcher.has_demand(consumers, now) && self.messages.ready.is_at_horizon()
    }

    /// Moves the horizons, and returns the queue's part of the state.
    pub fn begin_commit(&mut self, is_last: bool, cx: &Context) -> QueueState {
        let earlier = replace(&mut self.deliveries_at_last_commit, self.deliveries);
        let window = match !is_last && self.dispatcher.has_demand(cx.consumers, cx.now) {
            true => horizon::window(cx.consumers.prefetch(), self.deliveries - earlier),
            false => 0,
        };
        self.messages.ready.propose_horizons(window);
        let mut state = self.messages.state(is_last);
        state.positions.moves = self.moves.0.clone();
        state
    }

    pub fn is_full_for(&self, message: &Message, cx: &Context) -> bool {
        let ready = self.messages.ready.tally();
        // `takers` will take their messages straight from the commit.
        let is_full = |takers| {
            let mut waiting = ready + cx.batch.incoming().less(takers);
            waiting += message.body().len() as u32;
            // Delayed messages keep out only more of their kind.
            if !message.handling().delay.is_zero() {
                waiting.messages += cx.delays.count();
            }
            cx.setup.exceeds_limit(waiting)
        };
        // Counting the takers walks all consumers, so it comes last.
        cx.setup.refuses_when_full()
            && is_full(0)
            && (ready.messages > 0 || is_full(cx.consumers.free_slots()))
    }

    /// `None` asks for another call after the next read.
    pub fn move_out_dead(
        &mut self,
        id: u64,
        all: Vec<Departure>,
        cx: &mut Context,
    ) -> Option<MoveProgress> {
        let dead = self
            .revision
            .take_dead(all.iter().map(|each| each.seq).collect(), cx)?;
        Some(self.moves.move_out(id, all, cx, |seq, cx| {
            let summary = summary_among(&dead, seq)?;
            self.messages.delete_dead(seq, summary.stored_bytes(), cx);
            Some(summary)
        }))
    }

    /// For a message that was moved out, and that its target has refused.
    pub fn move_back(&mut self, message: Message, from: &ReturnAddress, cx: &mut Context) {
        self.moves.note_refusal(from);
        cx.batch.totals.published += 1;
        self.messages
            .enqueue(message, from.failures, from.expires_at, cx);
    }

    pub fn next_delivery(&mut self, cx: &mut Context) -> Option<(AttachmentId, Delivery)> {
        let (attachment, delivery) = match cx.untracked.pop() {
            Some(broadcast) => broadcast,
            None if self.purge.is_some() => return None,
            None if self
                .burst
                .holds_deliveries(&self.messages.ready, cx.consumers.prefetch()) =>
            {
                return None;
            }
            None => {
                let (consumer, row) = self.dispatcher.dispatch(&mut self.messages, cx)?;
                (consumer.0, self.deliver(row, consumer, cx))
            }
        };
        if delivery.consumer == POLLER {
            self.polls.note_served(attachment);
        }
        Some((attachment, delivery))
    }

    pub fn fetch(&mut self, holder: ConsumerKey, cx: &mut Context) -> Fetched {
        if self.purge.is_some() {
            return Fetched::Nothing;
        }
        self.shed(cx);
        let ready = &mut self.messages.ready;
        match self.dispatcher.fetch(ready, cx.now) {
            Some(row) => Fetched::Message(self.deliver(row, holder, cx)),
            None if ready.may_deliver_soon() => Fetched::NotLoaded,
            None => Fetched::Nothing,
        }
    }

    pub fn poll(&mut self, poller: AttachmentId, terms: Poll, cx: &mut Context) -> Option<Answer> {
        let mut gathered = take(self.polls.gathered(poller, terms));
        if gathered.is_empty() && self.messages.invisible.tally().messages >= MAX_INVISIBLE {
            return Some(Answer::Objection(Objection::TooManyInvisible));
        }
        let max_bytes = terms.max_bytes as usize;
        let weights = gathered.iter().map(|each| payload_weight(&each.message));
        let mut bytes: usize = weights.sum();
        while gathered.len() < terms.limit as usize && bytes < max_bytes {
            match self.fetch((poller, POLLER), cx) {
                Fetched::Message(mut delivery) => {
                    delivery.message.reduce_unless_within(max_bytes - bytes);
                    bytes += payload_weight(&delivery.message);
                    gathered.push(delivery);
                }
                Fetched::Nothing => break,
                Fetched::NotLoaded => {
                    *self.polls.gathered(poller, terms) = gathered;
                    return None;
                }
            }
        }
        let waits = gathered.is_empty() && !terms.patience.is_zero();
        if waits && !cx.subscribe(poller, polls::as_consumer(terms)) {
            return Some(Answer::Objection(Objection::ExclusiveUse));
        }
        Some(Answer::Polled(gathered))
    }

    fn deliver(&mut self, row: CachedRow, holder: ConsumerKey, cx: &Context) -> Delivery {
        let summary = row.summary();
        let was_seen = self.messages.ready.mark_seen(row.seq);
        self.deliveries += 1;
        if let Some(key) = row.order.key {
            self.messages.ready.note_delivery(key, cx.now);
        }
        if holder.1 == POLLER {
            let mut hidden = Visibility {
                id: row.message.id(),
                summary,
                until: cx.now,
            };
            self.polls.give(holder.0, &mut hidden);
            self.messages.invisible.insert(hidden);
        } else {
            self.messages.in_flight.insert(Held {
                holder,
                delivered_by: holder.0,
                number: self.deliveries,
                was_seen,
                summary,
            });
        }
        Delivery {
            consumer: holder.1,
            seq: row.seq,
            count: row.failures + 1,
            redelivered: was_seen || row.failures > 0 || row.message.may_be_second_copy(),
            expires_at: row.expires_at,
            kind: DeliveryKind::InFlight {
                number: self.deliveries,
                at: cx.now,
                counts_failures: cx.setup.counts_failures(),
            },
            message: row.message,
        }
    }

    pub fn misfit(&mut self, from: AttachmentId, seq: Seq, limit: SizeLimit, cx: &mut Context) {
        let is_its = |held: &Held| held.holder.0 == from;
        if let Some(held) = self.messages.in_flight.remove_if(seq, is_its) {
            cx.consumers.free_slot(held.holder);
            self.dispatcher.note_misfit(seq, limit);
            self.messages.undo_delivery(held, cx);
        }
    }

    pub fn cancel(&mut self, key: ConsumerKey, last_seen: DeliveryNumber, cx: &mut Context) {
        self.undo_deliveries(
            key.0,
            |held| held.holder == key && held.number > last_seen,
            cx,
        );
    }

    /// For an attachment whose session has said what it holds. No client has seen the rest.
    pub fn replace(&mut self, earlier: AttachmentId, cx: &mut Context) {
        self.undo_deliveries(earlier, |_| true, cx);
        self.detach(earlier, Parting::Interrupted, cx);
    }

    fn undo_deliveries(
        &mut self,
        to: AttachmentId,
        picks: impl Fn(&Held) -> bool,
        cx: &mut Context,
    ) {
        let picked = self
            .messages
            .in_flight
            .held_by(to)
            .filter(|held| picks(held));
        for seq in Vec::from_iter(picked.map(|held| held.summary.seq)) {
            if let Some(held) = self.messages.in_flight.remove(seq) {
                self.messages.undo_delivery(held, cx);
            }
        }
    }

    pub fn detach(&mut self, attachment: AttachmentId, parting: Parting, cx: &mut Context) -> bool {
        if let Some(taken) = self.polls.end(attachment) {
            // An interrupted poll has told its client nothing, and gives all back.
            for hidden in taken {
                if parting == Parting::Interrupted
                    && self.messages.invisible.get(hidden.summary.seq) == Some(&hidden)
                {
                    self.messages.invisible.remove(hidden.summary.seq);
                    self.messages.put_back(hidden.summary, cx);
                }
            }
            return true;
        }
        let verdict = match parting {
            Parting::ClientLeft => Verdict::Requeue,
            Parting::Interrupted => Verdict::Release,
        };
        let held = self.messages.in_flight.held_by(attachment);
        for seq in Vec::from_iter(held.map(|held| held.summary.seq)) {
            if !cx.may_remove_more() {
                return false;
            }
            if let Some(held) = self.messages.in_flight.remove(seq) {
                self.messages.judge(held.summary, verdict, cx);
            }
        }
        true
    }

    pub fn shed(&mut self, cx: &mut Context) {
        self.messages.ready.end_freshness();
        self.polls.dismiss_served(cx.consumers);
        visibility::end_overdue(&mut self.messages, cx);
        self.messages.expire_head(cx);
        self.messages.drop_overflow(cx);
    }

    pub fn purge(&mut self, cx: &mut Context) -> Option<u64> {
        let purge = self
            .purge
            .get_or_insert_with(|| Purge::begin(&self.messages, cx));
        purge.remove_known(&mut self.messages, cx)?;
        let finished = self.purge.take_if(|_| cx.delays.is_exhausted(cx.batch))?;
        cx.delays.end_purge();
        Some(finished.removed)
    }

    pub fn trim(&mut self, limit: usize, cx: &Context) {
        self.dispatcher.forget_departed_misfits(&mut self.messages);
        self.burst.set_cache_limit(limit);
        let limit = self.cache_limit(limit, cx);
        self.messages.ready.trim(limit, cx.setup.drops_lowest());
    }

    fn cache_limit(&self, limit: usize, cx: &Context) -> usize {
        let wants_head =
            self.dispatcher.has_demand(cx.consumers, cx.now) || cx.setup.drops_when_full();
        if wants_head { limit } else { 0 }
    }

    pub fn next_read(&mut self, limit: usize, cx: &mut Context) -> Option<Read> {
        if !cx.is_batch_full()
            && let Some(read) = self.next_removal(limit.div_ceil(2), cx)
        {
            return Some(read);
        }
        let ready = &self.messages.ready;
        let is_overflowing = ready.is_overflowing(cx.setup);
        // Whatever a page brings may have to be removed at once.
        if self.purge.is_some() || !cx.may_remove_more() || (is_overflowing && cx.is_batch_full()) {
            return None;
        }
        let lowest_first = is_overflowing && cx.setup.drops_lowest();
        let of_burst = self.burst.next_read(ready, cx.consumers.prefetch());
        of_burst.or_else(|| ready.next_page(self.cache_limit(limit, cx), lowest_first))
    }

    /// A read whose findings add to the next commit.
    fn next_removal(&mut self, max_bytes: usize, cx: &mut Context) -> Option<Read> {
        let first = match &self.purge {
            Some(purge) => purge.unread(&mut self.messages).map(Read::ToPurge),
            None => self.messages.expiry.begin_scan(cx.now),
        };
        let until = self.wakes_until(cx);
        let read = first.or_else(|| self.revision.next_read(cx));
        read.or_else(|| cx.delays.scan(until, max_bytes, cx.batch))
    }

    fn wakes_until(&self, cx: &Context) -> Timestamp {
        self.purge.as_ref().map_or(cx.now, |_| END_OF_TIME)
    }

    pub fn finish_read(&mut self, read: Read, found: Found, cx: &mut Context) -> bool {
        self.burst.count_read();
        let messages = &mut self.messages;
        match read {
            Read::Page(range, _) => messages.ready.add_page(range, found.rows),
            Read::PagePast(range, _, passed) => {
                messages.ready.add_page_past(range, passed, found.rows)
            }
            Read::OfKeys(asked, count) => {
                messages.ready.add_to_lines(asked, count, &found.summaries)
            }
            Read::Returned(seqs, bytes) => {
                return messages.ready.load_returned(&seqs, bytes, found.rows);
            }
            Read::Expiring(_, began) => messages.expire_scanned(&found.summaries, began, cx),
            Read::At(_) => self.revision.finish(found.listed, messages, cx),
            Read::Dead(seqs) => self.revision.found_dead(seqs, found.summaries),
            Read::Due { .. } => self.wake(found, cx),
            // The purge may have finished from memory, and later messages are not its business.
            Read::ToPurge(range) => {
                if let Some(purge) = &mut self.purge {
                    purge.remove_found(range, &found.summaries, messages, cx);
                }
            }
            // A queue does not ask for these.
            Read::StreamPage(..) | Read::Seek(..) | Read::Oldest(..) | Read::Delayed(_) => {}
        }
        true
    }

    fn wake(&mut self, found: Found, cx: &mut Context) {
        let due = cx.delays.wake(found, self.wakes_until(cx), cx.batch);
        if let Some(purge) = &mut self.purge {
            return purge.count(due.len() as u64, cx);
        }
        for woken in due {
            let message = woken.contents;
            if woken.failures == 0 && !has_expired(message.fixed_expiry(), cx.now) {
                self.messages.enqueue_new(message, cx);
            } else if woken.failures > 0 && !has_expired(woken.expires_at, cx.now) {
                self.messages
                    .enqueue(message, woken.failures, woken.expires_at, cx);
            } else if !cx.dead_letter(Contents::AtHand(message), Reason::Expired, woken.failures) {
                cx.batch.totals.expired += 1;
            }
        }
    }
}
