//! What the rules keep in memory, and what they ask the database for.

use std::ops::Range;

use postern_protocol::{Message, Timestamp};

use super::Rules;
use super::consumers::ConsumerKey;
use super::stream::Stream;
use crate::{CachedRow, Delayed, Listed, Location, RowSummary, Seq, TimeKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// These three bring rows, up to a number of bytes.
    Page(Range<Seq>, usize),
    Returned(Vec<Seq>, usize),
    StreamPage(ConsumerKey, Range<Seq>, usize),
    /// These three bring stubs.
    Expiring(TimeKey, Timestamp),
    ToPurge(Range<Seq>),
    Oldest(Range<Seq>, usize),
    Due {
        start: TimeKey,
        until: Timestamp,
        max_bytes: usize,
    },
    Seek(ConsumerKey, Timestamp),
    At(Location),
}

impl Read {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Page(_, bytes)
            | Self::Returned(_, bytes)
            | Self::StreamPage(.., bytes)
            | Self::Due {
                max_bytes: bytes, ..
            } => *bytes,
            Self::Expiring(..)
            | Self::ToPurge(_)
            | Self::Oldest(..)
            | Self::Seek(..)
            | Self::At(_) => 0,
        }
    }
}

#[derive(Default)]
pub struct Found {
    pub rows: Vec<CachedRow>,
    pub summaries: Vec<RowSummary>,
    pub due: Vec<Delayed<Message>>,
    pub next_due: Option<TimeKey>,
    pub offset: Option<Seq>,
    pub listed: Option<Listed>,
}

impl Found {
    /// The size of the messages that have been read in order to be written again.
    pub fn bytes_in_transit(&self) -> usize {
        let due = self.due.iter().map(|delayed| &delayed.contents);
        due.chain(self.listed.iter().map(|listed| &listed.message))
            .map(Message::size)
            .sum()
    }
}

impl Rules {
    /// Keeps about `limit` bytes at each end of the backlog, and nothing while nobody wants its head.
    pub fn trim(&mut self, limit: usize) {
        self.forget_departed_misfits();
        self.stream
            .iter_mut()
            .for_each(|stream| stream.trim(limit, &self.consumers));
        let limit = self.lane_limit(limit);
        let (mut least_rows, keeps_all_heads) = (usize::from(limit > 0), self.sheds_lowest());
        for lane in self.lanes.iter_mut() {
            lane.backlog.trim(limit, least_rows);
            if least_rows == 0 && lane.returned.cached_bytes() > limit {
                lane.returned.unload();
            }
            least_rows *= usize::from(lane.is_empty() || keeps_all_heads);
        }
    }

    /// Call after [`Self::trim`], and only while no read is under way. The read must then be made.
    pub fn next_read(&mut self, limit: usize) -> Option<Read> {
        if self.batch_has_room()
            && let Some(read) = self.next_removal(limit.div_ceil(2))
        {
            return Some(read);
        }
        match &mut self.stream {
            _ if self.purged.is_some() => None,
            Some(stream) => stream.next_read(limit, &self.consumers),
            None => self.next_page(limit),
        }
    }

    /// A read whose findings add to the next commit.
    fn next_removal(&mut self, max_bytes: usize) -> Option<Read> {
        let first = match self.purged {
            Some(_) => self
                .lanes
                .top()
                .map(|lane| Read::ToPurge(lane.backlog.gap())),
            None => self
                .expiry
                .begin_scan(self.now)
                .map(|start| Read::Expiring(start, self.now)),
        };
        first
            .or_else(|| self.read_for_revision())
            .or_else(|| self.scan_delays(max_bytes))
            .or_else(|| self.read_oldest())
    }

    /// When the rules will have work to do though nothing else happens. What is overdue waits for a commit.
    pub fn next_alarm(&self) -> Option<Timestamp> {
        let times = [
            self.expiry.next_scan(),
            self.delays.schedule.next_scan(),
            self.next_retention(),
            self.leases.next_end(),
        ];
        times
            .into_iter()
            .flatten()
            .filter(|time| *time > self.now)
            .min()
    }

    fn next_page(&self, limit: usize) -> Option<Read> {
        let mut limit = self.lane_limit(limit);
        // Whatever a page brings may have to be removed at once.
        if !self.may_remove_more() || (self.is_overflowing() && !self.batch_has_room()) {
            return None;
        }
        let mut lanes: Vec<_> = self.lanes.iter().filter(|lane| !lane.is_empty()).collect();
        if self.is_overflowing() && self.sheds_lowest() {
            lanes.reverse();
        }
        lanes.into_iter().find_map(|lane| {
            // The lanes after the first read only to learn their oldest time.
            let limit = std::mem::take(&mut limit);
            let bytes = (limit / 2).max(1);
            match lane.returned.wanted_rows().filter(|_| limit > 0) {
                Some(seqs) => Some(Read::Returned(seqs, bytes)),
                None => lane
                    .backlog
                    .wanted_page(limit)
                    .map(|range| Read::Page(range, bytes)),
            }
        })
    }

    fn lane_limit(&self, limit: usize) -> usize {
        let wants_head =
            self.consumers.count() > 0 || self.may_drop_head() || self.now < self.polled_until;
        let lanes = self.lanes.iter().filter(|lane| !lane.is_empty()).count();
        if wants_head {
            limit.div_ceil(lanes.max(1))
        } else {
            0
        }
    }

    /// Returns false if the database lacks a message that this queue still counts.
    pub fn finish_read(
        &mut self,
        read: Read,
        Found {
            rows,
            summaries,
            due,
            next_due,
            offset,
            listed,
        }: Found,
    ) -> bool {
        match read {
            Read::Page(range, _) => self.lanes.of(range.start).backlog.add_page(range, rows),
            Read::Returned(seqs, _) => {
                return seqs
                    .first()
                    .is_none_or(|seq| self.lanes.of(*seq).returned.load(&seqs, rows));
            }
            Read::Expiring(_, time) => self.expire_scanned(&summaries, time),
            Read::Due { .. } => self.wake(due, next_due),
            Read::At(_) => self.finish_revision(listed),
            Read::Oldest(range, _) => self.learn_oldest(range, summaries),
            Read::StreamPage(key, range, _) => {
                _ = self
                    .stream
                    .as_mut()
                    .map(|stream| stream.add_page(key, range, rows))
            }
            Read::Seek(key, _) => {
                _ = self
                    .stream
                    .as_mut()
                    .map(|stream| stream.finish_seek(key, offset))
            }
            // The purge may have finished from memory, and later messages are not its business.
            Read::ToPurge(_) if self.purged.is_none() => {}
            Read::ToPurge(range) => {
                let mut last = None;
                for summary in &summaries {
                    if last.is_some() && !self.may_remove_more() {
                        break;
                    }
                    last = Some(summary.seq);
                    if self.take_out_of_turn(summary.seq, Some(*summary)).is_some() {
                        self.count_purged();
                        self.delete(summary.seq, summary.stored_bytes());
                    }
                }
                self.lanes.of(range.start).backlog.pass(range, last);
            }
        }
        true
    }

    /// Call only while no read of any kind is under way, since one may predate a commit.
    pub fn forget_removals(&mut self) {
        self.lanes
            .iter_mut()
            .for_each(|lane| lane.backlog.forget_removals(self.committed_version));
    }

    pub fn cached_bytes(&self) -> usize {
        let lanes = self
            .lanes
            .iter()
            .map(|lane| lane.backlog.cached_bytes() + lane.returned.cached_bytes());
        lanes
            .chain(self.stream.iter().map(Stream::cached_bytes))
            .sum()
    }
}
