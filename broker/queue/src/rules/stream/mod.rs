//! A stream: messages that stay when they are read, until retention removes the oldest by age or by size.

mod readers;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use postern_protocol::{Message, StreamStart, Timestamp};
use readers::{Position, Readers};

use super::consumers::ConsumerKey;
use super::context::Context;
use super::reads::{Found, Read};
use super::schedule::has_expired;
use super::setup::Setup;
use super::tally::Tally;
use crate::{
    AttachmentId, CachedRow, Delivery, Levels, PriorityState, QueueState, Row, RowSummary, Seq,
    Survey, SurveyRequest,
};

const SUMMARIES_PER_READ: usize = 1024;
/// Lets the messages that age in a steady flow share their commits.
const RETENTION_SLACK: Duration = Duration::from_millis(100);

pub struct Stream {
    /// The offsets that are committed, and that retention has left.
    pub(super) offsets: Range<Seq>,
    pub(super) tally: Tally,
    /// The first of those, for retention to judge.
    oldest: VecDeque<RowSummary>,
    next_offset: Seq,
    /// Of the last commit that began, and of the last that succeeded. Each has a later time than those before.
    appended_at: Timestamp,
    committed_at: Timestamp,
    pub(super) readers: Readers,
}

impl Stream {
    pub fn new(state: &QueueState) -> Self {
        let stored = state.positions.priorities.first();
        let offsets = stored.map_or(0..0, |stored| stored.first_seq..stored.next_seq);
        Self {
            next_offset: offsets.end,
            offsets,
            tally: Tally::new(state.messages, state.bytes),
            oldest: VecDeque::new(),
            appended_at: state.positions.last_appended_at,
            committed_at: state.positions.last_appended_at,
            readers: Readers::default(),
        }
    }

    pub fn enqueue(&mut self, message: Message, cx: &mut Context) {
        cx.batch.insert(Row {
            order: Default::default(),
            seq: self.next_offset,
            failures: 0,
            expires_at: None,
            message,
        });
        self.next_offset += 1;
    }

    /// Gives the batch its time, and returns the stream's part of the state.
    pub fn begin_commit(&mut self, cx: &mut Context) -> QueueState {
        if !cx.batch.changes.inserts.is_empty() {
            self.appended_at = cx.now.max(Timestamp(self.appended_at.0 + 1));
            cx.batch.changes.appended_at = Some(self.appended_at);
        }
        let mut state = QueueState {
            messages: self.tally.messages,
            bytes: self.tally.bytes,
            ..QueueState::default()
        };
        state.positions.last_appended_at = self.appended_at;
        state.positions.priorities = vec![PriorityState {
            first_seq: self.offsets.start,
            next_seq: self.next_offset,
            unseen_seq: None,
            horizon: None,
        }];
        state
    }

    pub fn committed(&mut self, row: CachedRow, appended_at: Option<Timestamp>) {
        self.tally += row.message.body_size() as u32;
        self.offsets.end = row.seq + 1;
        self.committed_at = appended_at.unwrap_or(self.committed_at);
        self.readers.append(row);
    }

    /// Returns the start as an offset or a time.
    pub fn add_reader(&mut self, key: ConsumerKey, start: Option<StreamStart>) -> StreamStart {
        let position = match start {
            None | Some(StreamStart::Next) => Position::At(self.offsets.end),
            Some(StreamStart::Last) => Position::Seeking(self.committed_at),
            Some(StreamStart::Offset(offset)) => Position::At(offset),
            Some(StreamStart::Time(time)) => Position::Seeking(time),
        };
        self.readers.add(key, position);
        match position {
            Position::At(offset) => StreamStart::Offset(offset),
            Position::Seeking(time) => StreamStart::Time(time),
        }
    }

    pub fn next_delivery(&mut self, cx: &mut Context) -> Option<(AttachmentId, Delivery)> {
        if cx.untracked.is_empty() {
            self.readers
                .serve(self.offsets.start, cx.consumers, cx.untracked);
        }
        cx.untracked.pop()
    }

    pub fn apply_retention(&mut self, cx: &mut Context) {
        while !cx.is_batch_full()
            && self.has_outlived_oldest(cx)
            && let Some(summary) = self.oldest.pop_front()
        {
            self.offsets.start = summary.seq + 1;
            self.tally -= summary.size;
            cx.batch.totals.outlived += 1;
            cx.batch.delete(summary.seq, summary.stored_bytes());
        }
    }

    /// The newest message is never too large to stay.
    fn has_outlived_oldest(&self, cx: &Context) -> bool {
        has_expired(self.oldest_ages_out_at(cx.setup), cx.now)
            || (cx.setup.exceeds_limit(self.tally) && self.tally.messages > 1)
    }

    fn oldest_ages_out_at(&self, setup: &Setup) -> Option<Timestamp> {
        Some(self.oldest.front()?.since?.plus(setup.arguments.max_age?))
    }

    pub fn next_retention(&self, setup: &Setup) -> Option<Timestamp> {
        Some(self.oldest_ages_out_at(setup)?.plus(RETENTION_SLACK))
    }

    pub fn next_read(&mut self, limit: usize, cx: &mut Context) -> Option<Read> {
        if !cx.is_batch_full() {
            let due = cx.delays.scan(cx.now, limit.div_ceil(2), cx.batch);
            if let Some(read) = due.or_else(|| self.read_oldest(cx.setup)) {
                return Some(read);
            }
        }
        self.readers
            .next_read(limit, self.offsets.end, self.committed_at, cx.consumers)
    }

    /// Without retention, the first alone is read, for its age.
    fn read_oldest(&self, setup: &Setup) -> Option<Read> {
        let limits = &setup.arguments;
        let has_retention = limits.max_age.is_some() || limits.max_length_bytes.is_some();
        let count = if has_retention { SUMMARIES_PER_READ } else { 1 };
        let is_wanted = self.oldest.is_empty() && !self.offsets.is_empty();
        is_wanted.then(|| Read::Oldest(self.offsets.clone(), count))
    }

    pub fn finish_read(&mut self, read: Read, found: Found, cx: &mut Context) -> bool {
        match read {
            Read::StreamPage(key, range, _) => self.readers.add_page(key, range, found.rows),
            Read::Seek(key, _) => self.readers.finish_seek(key, found.offset),
            Read::Oldest(range, _) => {
                self.oldest = found.summaries.into();
                self.offsets.start = self.oldest.front().map_or(range.end, |first| first.seq);
            }
            Read::Due { .. } => {
                for woken in cx.delays.wake(found, cx.now, cx.batch) {
                    if has_expired(woken.contents.fixed_expiry(), cx.now) {
                        cx.batch.totals.expired += 1;
                    } else {
                        self.enqueue(woken.contents, cx);
                    }
                }
            }
            // Only a queue asks for the rest.
            _ => {}
        }
        true
    }

    pub fn is_miscounted(&self) -> bool {
        self.tally.messages > 0 && self.offsets.is_empty()
    }

    pub fn levels(&self) -> Levels {
        Levels {
            ready: self.tally.messages,
            bytes: self.tally.bytes,
            oldest: self.oldest.front().and_then(|first| first.since),
            ..Levels::default()
        }
    }

    pub fn survey(&self, request: &SurveyRequest) -> Survey {
        let wanted = request.after.map_or(0, |seq| seq + 1);
        let span = self.offsets.start.max(wanted)..self.offsets.end;
        Survey {
            levels: Levels::default(),
            spans: Vec::from_iter((!request.in_flight && !span.is_empty()).then_some(span)),
            ends: vec![self.offsets.end],
            ready: self.tally.messages,
            last_appended_at: self.committed_at,
        }
    }
}
