//! The messages that this owner has not delivered yet, of which only the two ends are in memory.
//!
//! ```text
//! [ front: next to deliver ] cursor [ in the database only ] [ tail: just committed ] end
//! ```
//! A queue that keeps up has no middle, and is never read from the database.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use postern_protocol::Timestamp;

use crate::queue::weight;
use crate::store::{Row, Seq};

#[derive(Default)]
struct Cache {
    rows: VecDeque<Row>,
    bytes: usize,
}

impl Cache {
    fn push(&mut self, row: Row) {
        self.bytes += weight(&row.message);
        self.rows.push_back(row);
    }

    fn pop(&mut self) -> Option<Row> {
        self.rows.pop_front().inspect(|row| self.bytes -= weight(&row.message))
    }

    fn first_seq(&self) -> Option<Seq> {
        self.rows.front().map(|row| row.seq)
    }
}

pub struct Backlog {
    front: Cache,
    cursor: Seq,
    /// When the first message from the cursor on was created, if that is known.
    time_at_cursor: Option<Timestamp>,
    tail: Cache,
    end: Seq,
    /// Removed out of turn, though a cache or a page that is being read may still have them.
    removed: BTreeSet<Seq>,
}

impl Backlog {
    pub fn new(stored: Range<Seq>) -> Self {
        let (front, tail, removed) = Default::default();
        Self { front, cursor: stored.start, time_at_cursor: None, tail, end: stored.end, removed }
    }

    pub fn end(&self) -> Seq {
        self.end
    }

    /// No message of the backlog is before this. It never goes down.
    pub fn start(&self) -> Seq {
        self.front.first_seq().unwrap_or(self.cursor)
    }

    pub fn cached_bytes(&self) -> usize {
        self.front.bytes + self.tail.bytes
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.front.rows.front().map(|row| row.message.created_at()).or(self.time_at_cursor)
    }

    pub fn append(&mut self, row: Row) {
        self.end = row.seq + 1;
        self.tail.push(row);
    }

    pub fn peek(&mut self) -> Option<&Row> {
        loop {
            if self.front.rows.is_empty() && !self.promote() {
                return None;
            }
            if !self.front.first_seq().is_some_and(|seq| self.removed.remove(&seq)) {
                return self.front.rows.front();
            }
            self.front.pop();
        }
    }

    pub fn pop(&mut self) -> Option<Row> {
        self.peek()?;
        self.front.pop()
    }

    /// For a message that the database still showed. Returns false if it has left the backlog since.
    pub fn remove(&mut self, seq: Seq) -> bool {
        self.time_at_cursor.take_if(|_| seq >= self.cursor);
        (self.start()..self.end).contains(&seq) && self.removed.insert(seq)
    }

    /// Cuts each cache down to `limit` bytes. What is dropped will be read again.
    pub fn trim(&mut self, limit: usize) {
        self.peek();
        while self.front.bytes < limit && self.promote() {}
        while self.front.bytes > 2 * limit && (limit == 0 || self.front.rows.len() > 1) {
            let Some(row) = self.front.rows.pop_back() else { break };
            self.front.bytes -= weight(&row.message);
            (self.cursor, self.time_at_cursor) = (row.seq, Some(row.message.created_at()));
        }
        while self.tail.bytes > limit {
            self.tail.pop();
        }
        let start = self.start();
        while self.removed.first().is_some_and(|seq| *seq < start) {
            self.removed.pop_first();
        }
        for cache in [&mut self.front, &mut self.tail] {
            if cache.rows.is_empty() && limit == 0 {
                cache.rows.shrink_to_fit();
            }
        }
    }

    /// The range to read next, if the front is running low. With no limit, only to learn the oldest time.
    pub fn wanted_page(&self, limit: usize) -> Option<Range<Seq>> {
        let gap = self.cursor..self.tail.first_seq().unwrap_or(self.end);
        (!gap.is_empty() && (self.front.bytes < limit / 2 || self.oldest().is_none())).then_some(gap)
    }

    /// `rows` are the first live messages in `range`.
    pub fn add_page(&mut self, range: Range<Seq>, rows: Vec<Row>) {
        if range.start == self.cursor {
            self.cursor = rows.last().map_or(range.end, |last| last.seq + 1);
            self.time_at_cursor = None;
            rows.into_iter().for_each(|row| self.front.push(row));
        }
    }

    fn promote(&mut self) -> bool {
        let next = if self.tail.first_seq() == Some(self.cursor) { self.tail.pop() } else { None };
        let Some(row) = next else { return false };
        (self.cursor, self.time_at_cursor) = (row.seq + 1, None);
        self.front.push(row);
        true
    }
}
