//! A stream: messages that stay when they are read, and a position for each reader.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use postern_protocol::{StreamStart, Timestamp};

use super::Read;
use super::cache::Cache;
use super::consumers::{ConsumerKey, Consumers};
use crate::{AttachmentId, Delivery, DeliveryKind};
use crate::{CachedRow, Positions, PriorityState, RowSummary, Seq};

enum Position {
    At(Seq),
    Seeking(Timestamp),
}

struct Reader {
    position: Position,
    /// What it gets next, while it is behind the tail.
    page: Cache,
}

pub struct Stream {
    /// The offsets that are committed, and that retention has left.
    pub offsets: Range<Seq>,
    /// The first of those, for retention to judge.
    pub oldest: VecDeque<RowSummary>,
    next_offset: Seq,
    /// Of the last commit that began, and of the last that succeeded. Each has a later time than those before.
    pub appended_at: Timestamp,
    pub committed_at: Timestamp,
    /// The newest messages, which all readers that keep up share.
    tail: Cache,
    readers: BTreeMap<ConsumerKey, Reader>,
    /// The readers that need the database take turns.
    last_read_for: Option<ConsumerKey>,
}

impl Stream {
    pub fn new(
        Positions {
            priorities: lanes,
            last_appended_at,
            ..
        }: &Positions,
    ) -> Self {
        let offsets = lanes
            .first()
            .map_or(0..0, |lane| lane.first_seq..lane.next_seq);
        let (oldest, tail, readers, last_read_for) = Default::default();
        let (next_offset, appended_at, committed_at) =
            (offsets.end, *last_appended_at, *last_appended_at);
        Self {
            offsets,
            oldest,
            next_offset,
            appended_at,
            committed_at,
            tail,
            readers,
            last_read_for,
        }
    }

    pub fn state(&self) -> PriorityState {
        PriorityState {
            first_seq: self.offsets.start,
            next_seq: self.next_offset,
            unseen_seq: None,
        }
    }

    pub fn take_offset(&mut self) -> Seq {
        self.next_offset += 1;
        self.next_offset - 1
    }

    pub fn take_append_time(&mut self, now: Timestamp) -> Timestamp {
        self.appended_at = now.max(Timestamp(self.appended_at.0 + 1));
        self.appended_at
    }

    pub fn append(&mut self, row: CachedRow) {
        (self.offsets.end, self.committed_at) = (row.seq + 1, self.appended_at);
        self.tail.push(row);
    }

    /// Returns the start as an offset or a time.
    pub fn add_reader(&mut self, key: ConsumerKey, start: StreamStart) -> StreamStart {
        let (position, start) = match start {
            StreamStart::Next => {
                return self.add_reader(key, StreamStart::Offset(self.offsets.end));
            }
            StreamStart::Last => return self.add_reader(key, StreamStart::Time(self.committed_at)),
            StreamStart::Offset(offset) => (Position::At(offset), start),
            StreamStart::Time(time) => (Position::Seeking(time), start),
        };
        self.readers.insert(
            key,
            Reader {
                position,
                page: Cache::default(),
            },
        );
        start
    }

    /// Gives each reader all that is in memory and that it has room for.
    pub fn serve(
        &mut self,
        consumers: &mut Consumers,
        outbox: &mut VecDeque<(AttachmentId, Delivery)>,
    ) {
        for (key, Reader { position, page }) in &mut self.readers {
            let Position::At(next) = position else {
                continue;
            };
            *next = self.offsets.start.max(*next);
            page.drop_before(*next);
            while let Some(row) = page.rows.front().or_else(|| {
                self.tail
                    .rows
                    .get(usize::try_from(next.checked_sub(self.tail.first_seq()?)?).ok()?)
            }) && consumers.charge_if_free(*key, &row.message)
            {
                outbox.push_back((
                    key.0,
                    Delivery::unclaimed(DeliveryKind::Read, key.1, row.seq, row.message.clone()),
                ));
                *next = row.seq + 1;
                page.pop();
            }
        }
    }

    /// Keeps about `limit` bytes in the tail, and as much in all pages together.
    pub fn trim(&mut self, limit: usize, consumers: &Consumers) {
        self.readers.retain(|key, _| consumers.contains(*key));
        let needed_from = |reader: &Reader| {
            if let Position::At(next) = reader.position {
                next
            } else {
                Seq::MAX
            }
        };
        self.tail.drop_before(
            self.readers
                .values()
                .map(needed_from)
                .min()
                .unwrap_or(Seq::MAX),
        );
        while self.tail.bytes > limit && self.tail.pop().is_some() {}
        if self.readers.is_empty() {
            self.tail = Cache::default();
        }
        if self.cached_bytes() > 2 * limit {
            let stalled = self
                .readers
                .iter_mut()
                .filter(|(key, _)| !consumers.is_free(**key));
            stalled.for_each(|(_, reader)| reader.page = Cache::default());
        }
    }

    pub fn cached_bytes(&self) -> usize {
        self.tail.held_bytes
            + self
                .readers
                .values()
                .map(|reader| reader.page.held_bytes)
                .sum::<usize>()
    }

    pub fn next_read(&mut self, limit: usize, consumers: &Consumers) -> Option<Read> {
        let (tail_start, max_bytes) = (
            self.tail.first_seq().unwrap_or(self.offsets.end),
            limit / (1 + self.readers.len()),
        );
        let wanted = |(key, reader): (&ConsumerKey, &Reader)| match reader.position {
            // A time that is still to come waits for the first commit after it.
            Position::Seeking(time) if time <= self.committed_at => {
                Some((*key, Read::Seek(*key, time)))
            }
            Position::At(next)
                if next < tail_start && reader.page.rows.is_empty() && consumers.is_free(*key) =>
            {
                Some((
                    *key,
                    Read::StreamPage(*key, next..tail_start, max_bytes.max(1)),
                ))
            }
            _ => None,
        };
        let later = self
            .readers
            .range((self.last_read_for.map_or(Unbounded, Excluded), Unbounded));
        let (key, read) = later.chain(&self.readers).find_map(wanted)?;
        self.last_read_for = Some(key);
        Some(read)
    }

    /// Without an offset, retention has removed all that there was from that time on.
    pub fn finish_seek(&mut self, key: ConsumerKey, offset: Option<Seq>) {
        self.readers
            .entry(key)
            .and_modify(|reader| reader.position = Position::At(offset.unwrap_or(0)));
    }

    pub fn add_page(&mut self, key: ConsumerKey, range: Range<Seq>, rows: Vec<CachedRow>) {
        let Some(Reader {
            position: Position::At(next),
            page,
        }) = self.readers.get_mut(&key)
        else {
            return;
        };
        *next = rows.first().map_or(range.end, |row| row.seq).max(*next);
        rows.into_iter().for_each(|row| page.push(row));
    }
}
