//! Decides which ready message goes to which consumer. No message is delivered, fetched or polled but through here,
//! so a rule about who may have what belongs in [`Dispatcher::choose_consumer`].

use std::time::Duration;

use postern_protocol::death::Reason;
use postern_protocol::{SizeLimit, Timestamp};

use super::messages::Messages;
use super::ready::Ready;
use crate::rules::consumers::{ConsumerKey, Consumers, Taker};
use crate::rules::context::Context;
use crate::rules::schedule::has_expired;
use crate::{CachedRow, Seq, Terms};

/// A client that has fetched one message is expected to fetch another within this time.
const FETCH_INTERVAL: Duration = Duration::from_secs(5);

type Choice = (ConsumerKey, CachedRow);

#[derive(Default)]
pub struct Dispatcher {
    /// The messages that have turned out too large for some consumers.
    misfits: Vec<(Seq, SizeLimit)>,
    expects_fetch_until: Timestamp,
}

impl Dispatcher {
    /// Takes the next message, if it is in memory and a consumer can have it, and charges that consumer.
    pub fn dispatch(&self, messages: &mut Messages, cx: &mut Context) -> Option<Choice> {
        while cx.consumers.count() > 0 {
            messages.expire_head(cx);
            let is_overflowing = messages.ready.is_overflowing(cx.setup);
            let row = self.choose_message(&mut messages.ready)?;
            let seq = row.seq;
            let is_doomed = is_overflowing || has_expired(row.expires_at, cx.now);
            match self.choose_consumer(row, is_doomed, cx) {
                Taker::Found(consumer) => return Some((consumer, messages.ready.take_row(seq)?)),
                Taker::Busy => return None,
                Taker::TooLargeForAll if cx.setup.expects_consumers => return None,
                Taker::TooLargeForAll => {
                    expel_too_large(&messages.ready.take_row(seq)?, messages, cx)
                }
            }
        }
        None
    }

    /// Takes the next message, if it is in memory, for a client that asks for it.
    pub fn fetch(&mut self, ready: &mut Ready, now: Timestamp) -> Option<CachedRow> {
        self.expects_fetch_until = now.plus(FETCH_INTERVAL);
        let seq = self.choose_message(ready)?.seq;
        ready.take_row(seq)
    }

    /// It may be any ready message that is in memory, and short of its horizon.
    fn choose_message<'a>(&self, ready: &'a mut Ready) -> Option<&'a CachedRow> {
        ready.deliverable_head()
    }

    fn choose_consumer(&self, row: &CachedRow, is_doomed: bool, cx: &mut Context) -> Taker {
        if !is_doomed && !cx.consumers.any_free() {
            return Taker::Busy;
        }
        let is_misfit = |limit| self.misfits.contains(&(row.seq, limit));
        let suits = |terms: &Terms| !terms.frames.is_some_and(is_misfit);
        cx.consumers.take_turn(&row.message, is_doomed, suits)
    }

    /// Whether anyone is likely to take a message soon.
    pub fn has_demand(&self, consumers: &Consumers, now: Timestamp) -> bool {
        consumers.count() > 0 || now < self.expects_fetch_until
    }

    pub fn note_misfit(&mut self, seq: Seq, limit: SizeLimit) {
        self.misfits.push((seq, limit));
    }

    pub fn forget_departed_misfits(&mut self, messages: &mut Messages) {
        let mut is_returned = |seq| messages.ready.level_of(seq).returned.get(seq).is_some();
        self.misfits
            .retain(|(seq, _)| messages.in_flight.contains(*seq) || is_returned(*seq));
    }
}

fn expel_too_large(row: &CachedRow, messages: &mut Messages, cx: &mut Context) {
    cx.batch.totals.too_large += 1;
    // Moving it again could go round a cycle of dead-letter queues for ever.
    if row.message.died_of_its_size() {
        messages.keep_dead(row.summary(), Reason::TooLarge, cx);
    } else {
        messages.expel(row.summary(), Reason::TooLarge, cx);
    }
}
