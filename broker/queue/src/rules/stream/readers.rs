//! Where each of a stream's readers stands, and the messages in memory that it gets next.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use postern_protocol::Timestamp;

use crate::rules::cache::Cache;
use crate::rules::consumers::{ConsumerKey, Consumers};
use crate::rules::reads::Read;
use crate::rules::untracked::Untracked;
use crate::{CachedRow, DeliveryKind, Seq};

#[derive(Clone, Copy)]
pub enum Position {
    At(Seq),
    Seeking(Timestamp),
}

struct Reader {
    position: Position,
    /// What it gets next, while it is behind the tail.
    page: Cache,
}

#[derive(Default)]
pub struct Readers {
    all: BTreeMap<ConsumerKey, Reader>,
    /// The newest messages, which all readers that keep up share.
    tail: Cache,
    /// The readers that need the database take turns.
    last_read_for: Option<ConsumerKey>,
}

impl Readers {
    pub fn add(&mut self, key: ConsumerKey, position: Position) {
        let page = Cache::default();
        self.all.insert(key, Reader { position, page });
    }

    pub fn append(&mut self, row: CachedRow) {
        self.tail.push(row);
    }

    /// Gives each reader all that is in memory and that it can take, from offset `first` on.
    pub fn serve(&mut self, first: Seq, consumers: &mut Consumers, untracked: &mut Untracked) {
        let in_tail = |seq: Seq| {
            let index = seq.checked_sub(self.tail.first_seq()?)?;
            self.tail.rows.get(usize::try_from(index).ok()?)
        };
        for (key, Reader { position, page }) in &mut self.all {
            let Position::At(next) = position else {
                continue;
            };
            *next = first.max(*next);
            page.drop_before(*next);
            while let Some(row) = page.rows.front().or_else(|| in_tail(*next))
                && consumers.charge_if_free(*key, &row.message)
            {
                untracked.push(*key, DeliveryKind::Read, row.seq, row.message.clone());
                *next = row.seq + 1;
                page.pop();
            }
        }
    }

    /// Keeps about `limit` bytes in the tail, and as much in all pages together.
    pub fn trim(&mut self, limit: usize, consumers: &Consumers) {
        self.all.retain(|key, _| consumers.contains(*key));
        let needed = self.all.values().map(|reader| match reader.position {
            Position::At(next) => next,
            Position::Seeking(_) => Seq::MAX,
        });
        self.tail.drop_before(needed.min().unwrap_or(Seq::MAX));
        while self.tail.bytes > limit && self.tail.pop().is_some() {}
        if self.all.is_empty() {
            self.tail = Cache::default();
        }
        if self.cached_bytes() > 2 * limit {
            let readers = self.all.iter_mut();
            let stalled = readers.filter(|(key, _)| !consumers.is_free(**key));
            stalled.for_each(|(_, reader)| reader.page = Cache::default());
        }
    }

    pub fn cached_bytes(&self) -> usize {
        let pages = self.all.values().map(|reader| reader.page.held_bytes);
        self.tail.held_bytes + pages.sum::<usize>()
    }

    /// The stream ends before offset `end`, with messages of `end_time`.
    pub fn next_read(
        &mut self,
        limit: usize,
        end: Seq,
        end_time: Timestamp,
        consumers: &Consumers,
    ) -> Option<Read> {
        let tail_start = self.tail.first_seq().unwrap_or(end);
        let max_bytes = (limit / (1 + self.all.len())).max(1);
        let wanted = |(&key, reader): (&ConsumerKey, &Reader)| match reader.position {
            // A time that is still to come waits for the first commit after it.
            Position::Seeking(time) if time <= end_time => Some((key, Read::Seek(key, time))),
            Position::At(next) if next < tail_start && reader.page.rows.is_empty() => {
                let read = Read::StreamPage(key, next..tail_start, max_bytes);
                consumers.is_free(key).then_some((key, read))
            }
            _ => None,
        };
        let after_last = self.last_read_for.map_or(Unbounded, Excluded);
        let later = self.all.range((after_last, Unbounded));
        let (key, read) = later.chain(&self.all).find_map(wanted)?;
        self.last_read_for = Some(key);
        Some(read)
    }

    /// Without an offset, retention has removed all that there was from that time on.
    pub fn finish_seek(&mut self, key: ConsumerKey, offset: Option<Seq>) {
        if let Some(reader) = self.all.get_mut(&key) {
            reader.position = Position::At(offset.unwrap_or(0));
        }
    }

    pub fn add_page(&mut self, key: ConsumerKey, range: Range<Seq>, rows: Vec<CachedRow>) {
        if let Some(reader) = self.all.get_mut(&key)
            && let Position::At(next) = &mut reader.position
        {
            *next = rows.first().map_or(range.end, |row| row.seq).max(*next);
            rows.into_iter().for_each(|row| reader.page.push(row));
        }
    }
}
