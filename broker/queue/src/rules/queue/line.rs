//! The messages of one key that the backlog has passed, and whether the key is busy.

use std::collections::VecDeque;
use std::ops::Range;

use postern_protocol::Timestamp;

use crate::{Payload, RowSummary, Seq};

pub struct Waiting {
    pub summary: RowSummary,
    /// Without them, the row is read when its turn comes.
    pub contents: Option<Payload>,
}

pub struct Line {
    /// How many of the key's messages are offered to consumers, held by one, or removed but not yet committed.
    pub out: u32,
    /// In order.
    pub waiting: VecDeque<Waiting>,
    /// Further messages of the key wait in this range, and only the database knows which.
    pub unread: Range<Seq>,
    /// Of all the messages that the line has had.
    pub lowest: Seq,
    pub last_delivered_at: Timestamp,
}

/// What a line is found by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks {
    /// No waiting or unread message is before this.
    pub first: Option<Seq>,
    pub retry_at: Option<Timestamp>,
    pub has_unread: bool,
    /// Its next message is among the unread ones.
    pub needs_read: bool,
}

impl Line {
    pub fn new(now: Timestamp) -> Self {
        Self {
            out: 0,
            waiting: VecDeque::new(),
            unread: 0..0,
            lowest: Seq::MAX,
            last_delivered_at: now,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.out == 0 && self.waiting.is_empty() && self.unread.is_empty()
    }

    /// The first waiting message, unless an unread one may come before it.
    pub fn next(&self) -> Option<&RowSummary> {
        let first = &self.waiting.front()?.summary;
        (self.unread.is_empty() || first.seq < self.unread.start).then_some(first)
    }

    pub fn marks(&self) -> Marks {
        let next = self.next();
        let has_unread = !self.unread.is_empty();
        Marks {
            first: next
                .map(|next| next.seq)
                .or(has_unread.then_some(self.unread.start)),
            retry_at: next
                .filter(|_| self.out == 0)
                .map(|next| next.order.retry_at),
            has_unread,
            needs_read: has_unread && next.is_none(),
        }
    }

    pub fn position_of(&self, seq: Seq) -> Result<usize, usize> {
        self.waiting
            .binary_search_by_key(&seq, |each| each.summary.seq)
    }

    pub fn insert(&mut self, waiting: Waiting) {
        // Most lines never have a second.
        if self.waiting.capacity() == 0 {
            self.waiting.reserve_exact(1);
        }
        let (Ok(position) | Err(position)) = self.position_of(waiting.summary.seq);
        self.waiting.insert(position, waiting);
    }

    pub fn leave_unread(&mut self, seqs: Range<Seq>) {
        let start = if self.unread.is_empty() {
            seqs.start
        } else {
            self.unread.start
        };
        self.unread = start..seqs.end.max(self.unread.end);
    }

    /// Takes the message whose turn it is, if the key is free and that message does not back off.
    pub fn take_turn(&mut self, now: Timestamp) -> Option<Waiting> {
        self.next()
            .filter(|next| self.out == 0 && next.order.retry_at <= now)?;
        self.out = 1;
        self.waiting.pop_front()
    }
}
