//! The ready messages of one priority, in order. A queue without priorities has one level.

use std::ops::Range;

use super::backlog::Backlog;
use super::horizon::Horizon;
use super::returned::Returned;
use crate::{CachedRow, PriorityState, Seq, priority_of};

pub struct PriorityLevel {
    /// A returned message keeps its place, ahead of all that were never delivered.
    pub returned: Returned,
    pub backlog: Backlog,
    pub next_seq: Seq,
    /// A consumer may have seen any message before this.
    pub unseen_seq: Seq,
    pub horizon: Horizon,
    /// The messages from here on have just been committed, and have yet to be offered to a consumer.
    pub fresh_seq: Seq,
}

impl PriorityLevel {
    pub fn new(state: PriorityState) -> Self {
        let stored = state.horizon.or(state.unseen_seq);
        let unseen_seq = stored.map_or(state.next_seq, |seq| seq.min(state.next_seq));
        Self {
            returned: Returned::default(),
            backlog: Backlog::new(state.first_seq..state.next_seq),
            next_seq: state.next_seq,
            unseen_seq,
            horizon: Horizon::at(unseen_seq),
            fresh_seq: state.next_seq,
        }
    }

    /// All that it has given out.
    pub fn seqs(&self) -> Range<Seq> {
        PriorityState::unused(priority_of(self.next_seq)).first_seq..self.next_seq
    }

    /// At most that of the first message. A returned one may lie far ahead, if a client only peeked at it and then hid it.
    pub fn head_seq(&self) -> Seq {
        let returned = self.returned.first().map(|first| first.seq);
        returned.unwrap_or(self.backlog.start())
    }

    pub fn is_empty(&self) -> bool {
        self.returned.is_empty() && self.backlog.is_empty()
    }

    /// The first message, if it is in memory.
    pub fn peek(&mut self) -> Option<&CachedRow> {
        match self.returned.first() {
            Some(_) => self.returned.peek(),
            None => self.backlog.peek(),
        }
    }

    pub fn take_row(&mut self, seq: Seq) -> Option<CachedRow> {
        match self.returned.get(seq) {
            Some(_) => self.returned.take_row(seq),
            None => self.backlog.take_row(seq),
        }
    }
}
