//! The messages that this owner has not delivered yet, of which only the two ends are in memory.
//!
//! ```text
//! [ front: next to deliver ] cursor [ in the database only ] tail_start [ tail: just committed ] end
//! ```
//! A queue that keeps up has no middle, and is never read from the database.

use std::collections::BTreeMap;
use std::ops::Range;

use postern_protocol::Timestamp;

use crate::rules::cache::Cache;
use crate::{CachedRow, Seq};

/// In place of the commit that deletes a row, for one that is not being deleted.
pub const NO_COMMIT: u64 = u64::MAX;

#[derive(Default)]
pub struct Backlog {
    front: Cache,
    cursor: Seq,
    /// When the first message from the cursor on became due, if that is known.
    time_at_cursor: Option<Timestamp>,
    tail_start: Seq,
    tail: Cache,
    end: Seq,
    /// Removed out of turn, each with the commit that deletes it. Until then, a read may still bring it.
    removed: BTreeMap<Seq, u64>,
}

impl Backlog {
    pub fn new(seqs: Range<Seq>) -> Self {
        Self {
            cursor: seqs.start,
            tail_start: seqs.end,
            end: seqs.end,
            ..Self::default()
        }
    }

    pub fn end(&self) -> Seq {
        self.end
    }

    /// False too while the database has yet to show that a gap holds nothing.
    pub fn is_empty(&self) -> bool {
        !self.has_rows_at_hand() && self.gap().is_empty()
    }

    pub fn has_rows_at_hand(&self) -> bool {
        !(self.front.rows.is_empty() && self.tail.rows.is_empty())
    }

    pub fn has_front(&self) -> bool {
        !self.front.rows.is_empty()
    }

    pub fn rows_before_gap(&self) -> usize {
        self.front.rows.len()
            + if self.gap().is_empty() {
                self.tail.rows.len()
            } else {
                0
            }
    }

    pub fn gap(&self) -> Range<Seq> {
        self.cursor..self.tail_start
    }

    /// No message of the backlog is before this. It never goes down.
    pub fn start(&self) -> Seq {
        self.front.first_seq().unwrap_or(self.cursor)
    }

    pub fn cached_bytes(&self) -> usize {
        self.front.held_bytes + self.tail.held_bytes
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        let first = self.front.rows.front().map(|row| row.message.due_at());
        first.or(self.time_at_cursor)
    }

    pub fn append(&mut self, row: CachedRow) {
        self.end = row.seq + 1;
        self.tail.push(row);
    }

    pub fn peek(&mut self) -> Option<&CachedRow> {
        if self.front.rows.is_empty() {
            self.promote();
        }
        self.front.rows.front()
    }

    /// Takes any message that is in memory.
    pub fn take_row(&mut self, seq: Seq) -> Option<CachedRow> {
        if self.peek().is_some_and(|first| first.seq == seq) {
            return self.front.pop();
        }
        let row = self.take_cached(seq)?;
        self.removed.insert(seq, NO_COMMIT);
        Some(row)
    }

    fn take_cached(&mut self, seq: Seq) -> Option<CachedRow> {
        self.front.remove(seq).or_else(|| self.tail.remove(seq))
    }

    /// For a message that the database still showed. Returns false if it has left the backlog since.
    pub fn remove(&mut self, seq: Seq, commit: u64) -> bool {
        let is_in_gap = self.gap().contains(&seq) && !self.removed.contains_key(&seq);
        self.time_at_cursor
            .take_if(|_| is_in_gap && seq == self.cursor);
        let was_here = is_in_gap || self.take_cached(seq).is_some();
        self.removed.extend(was_here.then_some((seq, commit)));
        was_here
    }

    /// Those in `range` that have left out of turn, though their rows stay.
    pub fn withdrawn(&self, range: Range<Seq>) -> impl Iterator<Item = Seq> {
        let removed = self.removed.range(range);
        removed.filter_map(|(seq, commit)| (*commit == NO_COMMIT).then_some(*seq))
    }

    /// No read may be under way.
    pub fn forget_removals(&mut self, last_commit: u64) {
        let start = self.start();
        self.removed
            .retain(|seq, commit| *commit > last_commit && *seq >= start);
    }

    /// Cuts each cache down to about `limit` bytes, but not below `least_rows`. What is dropped will be read again.
    pub fn trim(&mut self, limit: usize, least_rows: usize) {
        self.peek();
        while self.front.bytes < limit && self.promote() {}
        while self.front.bytes > 2 * limit
            && self.front.rows.len() > least_rows
            && let Some(row) = self.front.pop_last()
        {
            self.cursor = row.seq;
            self.time_at_cursor = Some(row.message.due_at());
        }
        if self.front.held_bytes > 2 * limit
            && let Some(mut row) = self.front.pop_last()
        {
            row.message.reduce_unless_within(limit);
            self.front.push(row);
        }
        while self.tail.bytes > limit
            && let Some(row) = self.tail.pop()
        {
            self.tail_start = row.seq + 1;
        }
        for cache in [&mut self.front, &mut self.tail] {
            if cache.rows.is_empty() && limit == 0 {
                cache.rows.shrink_to_fit();
            }
        }
    }

    /// The range to read next, if the front is running low. With no limit, only to learn the oldest time.
    pub fn wanted_page(&self, limit: usize) -> Option<Range<Seq>> {
        let is_wanted = self.front.bytes < limit.div_ceil(2) || self.oldest().is_none();
        Some(self.gap()).filter(|gap| is_wanted && !gap.is_empty())
    }

    /// `rows` are the first live messages in `range`.
    pub fn add_page(&mut self, range: Range<Seq>, rows: Vec<CachedRow>) {
        if self.pass(range, rows.last().map(|last| last.seq)) {
            rows.into_iter()
                .filter(|row| !self.removed.contains_key(&row.seq))
                .for_each(|row| self.front.push(row));
        }
    }

    /// Moves the cursor past a read of `range` that ended at `last`, unless the cursor has moved since.
    pub fn pass(&mut self, range: Range<Seq>, last: Option<Seq>) -> bool {
        let is_current = range.start == self.cursor;
        if is_current {
            self.cursor = last.map_or(range.end, |last| last + 1);
            self.time_at_cursor = None;
        }
        is_current
    }

    fn promote(&mut self) -> bool {
        if !self.gap().is_empty() {
            return false;
        }
        let next = self.tail.pop();
        self.cursor = next.as_ref().map_or(self.end, |row| row.seq + 1);
        self.tail_start = self.cursor;
        self.time_at_cursor = None;
        next.map(|row| self.front.push(row)).is_some()
    }
}
