//! What the rules keep in memory, and what they ask the database for.

use std::ops::Range;

use postern_protocol::Timestamp;

use super::Rules;
use crate::store::{ExpiryKey, Row, Seq, Stub};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// These two bring rows, up to a number of bytes.
    Page(Range<Seq>, usize),
    Returned(Vec<Seq>, usize),
    /// These two bring stubs.
    Expiring(ExpiryKey, Timestamp),
    ToPurge(Range<Seq>),
}

impl Read {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Page(_, bytes) | Self::Returned(_, bytes) => *bytes,
            Self::Expiring(..) | Self::ToPurge(_) => 0,
        }
    }
}

#[derive(Default)]
pub struct Found {
    pub rows: Vec<Row>,
    pub stubs: Vec<Stub>,
}

impl Rules {
    /// Keeps about `limit` bytes at each end of the backlog, and nothing while nobody wants its head.
    pub fn trim(&mut self, limit: usize) {
        let limit = self.lane_limit(limit);
        let mut least_rows = usize::from(limit > 0);
        for lane in self.lanes.iter_mut() {
            lane.backlog.trim(limit, least_rows);
            if least_rows == 0 && lane.returned.cached_bytes() > limit {
                lane.returned.unload();
            }
            least_rows *= usize::from(lane.is_empty());
        }
    }

    /// Call after [`Self::trim`], and only while no read is under way. The read must then be made.
    pub fn next_read(&mut self, limit: usize) -> Option<Read> {
        if self.purged.is_some() {
            return self
                .lanes
                .top()
                .map(|lane| Read::ToPurge(lane.backlog.gap()))
                .filter(|_| self.batch_has_room());
        }
        if self.batch_has_room()
            && let Some(start) = self.expiry.begin_scan(self.now)
        {
            return Some(Read::Expiring(start, self.now));
        }
        let mut limit = self.lane_limit(limit);
        if self.is_overflowing() && !self.batch_has_room() {
            return None;
        }
        self.lanes.iter().filter(|lane| !lane.is_empty()).find_map(|lane| {
            // The lanes below the first read only to learn their oldest time.
            let limit = std::mem::take(&mut limit);
            let bytes = (limit / 2).max(1);
            match lane.returned.wanted_rows().filter(|_| limit > 0) {
                Some(seqs) => Some(Read::Returned(seqs, bytes)),
                None => lane.backlog.wanted_page(limit).map(|range| Read::Page(range, bytes)),
            }
        })
    }

    fn lane_limit(&self, limit: usize) -> usize {
        let wants_head = self.consumers.count() > 0 || self.may_drop_head() || self.now < self.polled_until;
        let lanes = self.lanes.iter().filter(|lane| !lane.is_empty()).count();
        if wants_head { limit.div_ceil(lanes.max(1)) } else { 0 }
    }

    /// Returns false if the database lacks a message that this queue still counts.
    pub fn finish_read(&mut self, read: Read, Found { rows, stubs }: Found) -> bool {
        match read {
            Read::Page(range, _) => self.lanes.of(range.start).backlog.add_page(range, rows),
            Read::Returned(seqs, _) => {
                return seqs.first().is_none_or(|seq| self.lanes.of(*seq).returned.load(&seqs, rows));
            }
            Read::Expiring(_, time) => self.expire_scanned(&stubs, time),
            // The purge may have finished from memory, and later messages are not its business.
            Read::ToPurge(_) if self.purged.is_none() => {}
            Read::ToPurge(range) => {
                for stub in &stubs {
                    if self.take_out_of_turn(stub.seq, Some(*stub)).is_some() {
                        self.count_purged(stub.seq);
                    }
                }
                self.lanes.of(range.start).backlog.pass(range, stubs.last().map(|last| last.seq));
            }
        }
        true
    }

    /// Call only while no read of any kind is under way, since one may predate a commit.
    pub fn forget_removals(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.backlog.forget_removals(self.committed_version));
    }

    pub fn cached_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.backlog.cached_bytes() + lane.returned.cached_bytes()).sum()
    }
}
