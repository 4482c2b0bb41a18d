//! The ready messages, in a lane for each priority. A queue without priorities has one lane.

use std::collections::BTreeMap;
use std::ops::Range;

use super::backlog::Backlog;
use super::returned::Returned;
use crate::{CachedRow, PriorityState, Seq, priority_of};

pub struct Lane {
    /// A returned message keeps its place, ahead of all that were never delivered.
    pub returned: Returned,
    pub backlog: Backlog,
    pub next_seq: Seq,
    /// A consumer may have seen any message before this.
    pub unseen_seq: Seq,
    /// The messages from here on have just been committed, and have yet to be offered to a consumer.
    pub fresh_seq: Seq,
}

impl Lane {
    fn new(
        PriorityState {
            first_seq,
            next_seq,
            unseen_seq,
        }: PriorityState,
    ) -> Self {
        let (returned, backlog) = (Returned::default(), Backlog::new(first_seq..next_seq));
        Self {
            returned,
            backlog,
            next_seq,
            unseen_seq: unseen_seq.unwrap_or(next_seq),
            fresh_seq: next_seq,
        }
    }

    /// All that it has given out.
    pub fn seqs(&self) -> Range<Seq> {
        PriorityState::unused(priority_of(self.next_seq)).first_seq..self.next_seq
    }

    pub fn take_seq(&mut self) -> Seq {
        self.next_seq += 1;
        self.next_seq - 1
    }

    pub fn is_empty(&self) -> bool {
        self.returned.is_empty() && self.backlog.is_empty()
    }

    /// The first message, if it is in memory.
    pub fn peek(&mut self) -> Option<&CachedRow> {
        if self.returned.is_empty() {
            self.backlog.peek()
        } else {
            self.returned.peek()
        }
    }

    pub fn pop(&mut self) -> Option<CachedRow> {
        if self.returned.is_empty() {
            self.backlog.pop()
        } else {
            self.returned.pop()
        }
    }
}

pub struct Lanes(BTreeMap<u8, Lane>);

impl Lanes {
    pub fn new(states: &[PriorityState]) -> Self {
        Self(
            states
                .iter()
                .map(|state| (priority_of(state.next_seq), Lane::new(*state)))
                .collect(),
        )
    }

    pub fn at(&mut self, priority: u8) -> &mut Lane {
        self.0
            .entry(priority)
            .or_insert_with(|| Lane::new(PriorityState::unused(priority)))
    }

    pub fn of(&mut self, seq: Seq) -> &mut Lane {
        self.at(priority_of(seq))
    }

    /// The lane whose first message goes next.
    pub fn top(&mut self) -> Option<&mut Lane> {
        self.iter_mut().find(|lane| !lane.is_empty())
    }

    pub fn bottom(&mut self) -> Option<&mut Lane> {
        self.0.values_mut().find(|lane| !lane.is_empty())
    }

    /// The highest priority first.
    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.0.values().rev()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.0.values_mut().rev()
    }
}
