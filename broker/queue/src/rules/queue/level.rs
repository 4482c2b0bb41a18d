//! The ready messages of one priority, in order. A queue without priorities has one level.

use std::ops::Range;

use postern_protocol::OrderKey;

use super::backlog::Backlog;
use super::horizon::Horizon;
use super::lines::Lines;
use super::returned::Returned;
use crate::rules::reads::Read;
use crate::{CachedRow, PriorityState, RowSummary, Seq, priority_of};

/// How far one page looks for the messages of other keys.
const MOST_PASSED_OVER: u64 = if cfg!(test) { 4 } else { 50_000 };
/// No such page is read while this many messages are on offer.
const ENOUGH_OFFERED: usize = 1024;

pub struct PriorityLevel {
    /// A returned message keeps its place, ahead of all that were never delivered.
    pub returned: Returned,
    pub backlog: Backlog,
    /// In a queue that is ordered by key. Messages then pass from the backlog through these to `returned`.
    pub lines: Option<Box<Lines>>,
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
            lines: None,
            unseen_seq,
            horizon: Horizon::at(unseen_seq),
            fresh_seq: state.next_seq,
        }
    }

    pub fn ordered(self) -> Self {
        Self {
            lines: Some(Lines::new(self.unseen_seq).into()),
            ..self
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

    /// No ready message is before this.
    pub fn first_ready(&self) -> Seq {
        let returned = self.returned.first().map(|first| first.seq);
        returned
            .into_iter()
            .chain(self.first_in_lines())
            .fold(self.backlog.start(), Seq::min)
    }

    pub fn first_in_lines(&self) -> Option<Seq> {
        self.lines.as_ref()?.first_seq()
    }

    /// Messages that wait for their key do not count.
    pub fn is_empty(&self) -> bool {
        self.returned.is_empty()
            && self.backlog.is_empty()
            && !self
                .lines
                .as_ref()
                .is_some_and(|lines| lines.has_any_ahead())
    }

    /// Whether a read or a commit may yet bring a message to deliver.
    pub fn may_deliver_soon(&self) -> bool {
        match &self.lines {
            Some(lines) => {
                !self.returned.is_empty()
                    || lines.may_offer_soon()
                    || !(lines.is_full() || self.is_empty())
            }
            None => !self.is_empty(),
        }
    }

    /// The first message that may be delivered, if it is in memory.
    pub fn peek(&mut self) -> Option<&CachedRow> {
        while self.returned.is_empty()
            && self
                .lines
                .as_ref()
                .is_some_and(|lines| lines.wants_more(&self.returned))
            && self.sort_next()
        {}
        match self.returned.is_empty() && self.lines.is_none() {
            true => self.backlog.peek(),
            false => self.returned.peek(),
        }
    }

    /// Moves one message from the backlog to its line. Returns false if there is none in memory.
    fn sort_next(&mut self) -> bool {
        let Some(lines) = &mut self.lines else {
            return false;
        };
        let first = self.backlog.peek().map(|row| row.seq);
        if lines.catch_up(self.backlog.start(), &mut self.returned) {
            return true;
        }
        let row = first.and_then(|seq| self.backlog.take_row(seq));
        row.map(|row| lines.sort(row, &mut self.returned)).is_some()
    }

    /// The oldest ready message of an ordered queue, whether or not it is its turn. `None` if it must be read first.
    pub fn oldest(&mut self) -> Option<RowSummary> {
        let in_backlog = self.backlog.peek().map(CachedRow::summary);
        let first = self.first_ready();
        let known = [
            self.returned.first(),
            self.lines.as_ref()?.first(),
            in_backlog.as_ref(),
        ];
        known
            .into_iter()
            .flatten()
            .find(|summary| summary.seq == first)
            .copied()
    }

    /// A ready message, if memory knows more of it than `row`, which is what the database showed.
    pub fn known(&self, seq: Seq, row: Option<RowSummary>) -> Option<RowSummary> {
        self.returned
            .get(seq)
            .or_else(|| self.lines.as_ref()?.waiting(seq, row))
    }

    /// Takes a message from wherever it stands, for `commit` to remove.
    pub fn take(&mut self, seq: Seq, row: Option<RowSummary>, commit: u64) -> Option<RowSummary> {
        if let Some(returned) = self.returned.remove(seq) {
            return Some(returned);
        }
        let is_unread = |row: &RowSummary| {
            self.lines
                .as_ref()
                .is_some_and(|lines| lines.has_unread(row))
        };
        let in_line = self.known(seq, row).or(row.filter(is_unread));
        let summary = in_line.or_else(|| row.filter(|_| self.backlog.remove(seq, commit)))?;
        if let Some(lines) = &mut self.lines {
            lines.withdraw(&summary, &mut self.returned);
        }
        Some(summary)
    }

    pub fn put_back(&mut self, summary: RowSummary) {
        match &mut self.lines {
            Some(lines) => lines.put_back(summary, self.backlog.start(), &mut self.returned),
            None => self.returned.insert(summary),
        }
    }

    /// For an ordered queue. What is on offer comes first, then the lines, and then the backlog.
    pub fn next_ordered_read(&self, limit: usize) -> Option<Read> {
        let lines = self.lines.as_ref()?;
        let bytes = (limit / 2).max(1);
        let offered = self.returned.wanted_rows().filter(|_| limit > 0);
        offered
            .map(|seqs| Read::Returned(seqs, bytes))
            .or_else(|| lines.next_read())
            .or_else(|| {
                // With no limit, a page is read only to learn the oldest time.
                let is_wanted = limit > 0 || self.first_ready() == self.backlog.start();
                let range = self.backlog.wanted_page(limit).filter(|_| is_wanted)?;
                let passed = lines.keys_with_unread();
                if passed.is_empty()
                    || self.backlog.has_front()
                    || !lines.wants_more(&self.returned)
                {
                    return Some(Read::Page(range, bytes));
                }
                let has_room =
                    self.returned.count() < ENOUGH_OFFERED && self.returned.cached_bytes() < bytes;
                has_room.then(|| {
                    Read::PagePast(
                        range.start..range.end.min(range.start + MOST_PASSED_OVER),
                        bytes,
                        passed,
                    )
                })
            })
    }

    /// Sorts the page at once, so that the backlog never holds a stretch with some keys left out.
    pub fn add_page_past(
        &mut self,
        range: Range<Seq>,
        passed: Vec<OrderKey>,
        rows: Vec<CachedRow>,
    ) {
        let end = rows.last().map_or(range.end, |last| last.seq + 1);
        if let Some(lines) = self
            .lines
            .as_mut()
            .filter(|_| self.backlog.start() == range.start)
        {
            lines.pass_over(passed, range.start..end, &mut self.returned);
            self.backlog.add_page(range, rows);
            while self.backlog.start() < end && self.sort_next() {}
        }
    }

    pub fn take_row(&mut self, seq: Seq) -> Option<CachedRow> {
        match self.returned.get(seq) {
            Some(_) => self.returned.take_row(seq),
            None => self.backlog.take_row(seq),
        }
    }
}
