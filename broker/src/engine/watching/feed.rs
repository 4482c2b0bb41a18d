//! The arrivals that one pattern's readers on this node have yet to see. Each is kept once, however many they are.
//!
//! Nobody waits for a reader. One that falls behind loses the oldest, and is told so.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postern_catalog::QueueId;
use postern_memory::{Memory, Share, is_large};
use postern_protocol::Message;
use postern_queue::weight;
use tokio::sync::watch;
use tokio::time::Instant;

/// A large message takes memory that broadcasts need too, so a stalled reader does not keep it for long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const MAX_LARGE_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub enum Sighting {
    Arrival(QueueId, Message),
    /// Arrivals may have been left out here.
    Gap,
}

pub struct Feed {
    memory: Arc<Memory>,
    ring: Mutex<Ring>,
    additions: watch::Sender<()>,
}

struct Ring {
    entries: VecDeque<Entry>,
    /// The number of the first entry.
    first: u64,
    readers: usize,
    /// Holds the `small_bytes`. A large message has memory of its own.
    share: Share,
    small_bytes: usize,
    large_bytes: usize,
}

struct Entry {
    sighting: Sighting,
    unread_by: usize,
    added_at: Instant,
}

impl Entry {
    /// What it adds to the small bytes, and to the large.
    fn bytes(&self) -> (usize, usize) {
        match &self.sighting {
            Sighting::Arrival(_, message) if is_large(message) => (0, weight(message)),
            Sighting::Arrival(_, message) => (weight(message), 0),
            Sighting::Gap => (0, 0),
        }
    }
}

impl Ring {
    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    fn push(&mut self, sighting: Sighting, added_at: Instant) {
        let is_unread_gap =
            |last: &Entry| matches!(last.sighting, Sighting::Gap) && last.unread_by == self.readers;
        if matches!(sighting, Sighting::Gap) && self.entries.back().is_some_and(is_unread_gap) {
            return;
        }
        let entry = Entry {
            sighting,
            unread_by: self.readers,
            added_at,
        };
        let (small, large) = entry.bytes();
        self.small_bytes += small;
        self.large_bytes += large;
        self.entries.push_back(entry);
    }

    fn trim(&mut self) {
        let (limit, now) = (self.share.limit(), Instant::now());
        loop {
            let is_over = self.small_bytes > limit
                || (self.large_bytes > MAX_LARGE_BYTES && self.entries.len() > 1);
            let has_large = self.large_bytes > 0;
            let is_spent = |entry: &mut Entry| {
                is_over
                    || entry.unread_by == 0
                    || (has_large && now - entry.added_at > LONGEST_WAIT)
            };
            let Some(entry) = self.entries.pop_front_if(is_spent) else {
                return self.share.hold(self.small_bytes);
            };
            let (small, large) = entry.bytes();
            self.small_bytes -= small;
            self.large_bytes -= large;
            self.first += 1;
        }
    }
}

impl Feed {
    pub fn new(memory: Arc<Memory>) -> Self {
        let ring = Ring {
            entries: VecDeque::new(),
            first: 0,
            readers: 0,
            share: memory.polls.share(),
            small_bytes: 0,
            large_bytes: 0,
        };
        Self {
            memory,
            ring: Mutex::new(ring),
            additions: watch::Sender::new(()),
        }
    }

    pub fn add(&self, sightings: impl IntoIterator<Item = Sighting>) {
        let (mut ring, now) = (self.ring.lock(), Instant::now());
        for sighting in sightings {
            let sighting = match sighting {
                Sighting::Arrival(queue, message) if is_large(&message) => {
                    let kept = self.memory.unstored.keep(&message);
                    kept.map_or(Sighting::Gap, |kept| Sighting::Arrival(queue, kept))
                }
                other => other,
            };
            ring.push(sighting, now);
        }
        ring.trim();
        drop(ring);
        self.additions.send_replace(());
    }

    pub fn forget_old(&self) {
        self.ring.lock().trim();
    }
}

/// One client's place in a feed.
pub struct Reader {
    feed: Arc<Feed>,
    next: u64,
    begins_with_gap: bool,
    additions: watch::Receiver<()>,
    /// The feed's taps stay open while anyone has this.
    _in_use: Arc<()>,
}

impl Reader {
    pub(super) fn at_end_of(feed: Arc<Feed>, in_use: Arc<()>, begins_with_gap: bool) -> Self {
        let mut ring = feed.ring.lock();
        ring.readers += 1;
        let next = ring.end();
        drop(ring);
        Self {
            additions: feed.additions.subscribe(),
            feed,
            next,
            begins_with_gap,
            _in_use: in_use,
        }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Sighting {
        loop {
            self.additions.mark_unchanged();
            if let Some(sighting) = self.try_next() {
                return sighting;
            }
            _ = self.additions.changed().await;
        }
    }

    fn try_next(&mut self) -> Option<Sighting> {
        let mut ring = self.feed.ring.lock();
        if std::mem::take(&mut self.begins_with_gap) || self.next < ring.first {
            self.next = self.next.max(ring.first);
            return Some(Sighting::Gap);
        }
        let place = (self.next - ring.first) as usize;
        let entry = ring.entries.get_mut(place)?;
        let sighting = entry.sighting.clone();
        entry.unread_by -= 1;
        self.next += 1;
        if entry.unread_by == 0 {
            ring.trim();
        }
        Some(sighting)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut ring = self.feed.ring.lock();
        ring.readers -= 1;
        let read = self.next.saturating_sub(ring.first) as usize;
        for entry in ring.entries.range_mut(read..) {
            entry.unread_by -= 1;
        }
        ring.trim();
    }
}

#[cfg(test)]
mod tests {
    use postern_catalog::Id;
    use postern_protocol::{Draft, MessageId, Timestamp};

    use super::*;

    fn arrival(size: usize) -> Sighting {
        let body = &vec![0; size];
        let draft = Draft {
            body,
            ..Draft::default()
        };
        let message = Message::new(MessageId::from_random(0), Timestamp(0), draft);
        Sighting::Arrival(Id(1), message)
    }

    /// Their sizes, with `None` for a gap.
    fn read_all(reader: &mut Reader) -> Vec<Option<usize>> {
        let size = |sighting| match sighting {
            Sighting::Arrival(_, message) => Some(message.body().len()),
            Sighting::Gap => None,
        };
        std::iter::from_fn(|| reader.try_next()).map(size).collect()
    }

    #[test]
    fn a_reader_that_falls_behind_is_told_and_costs_the_others_nothing() {
        let memory = Arc::new(Memory::new(512 << 20, 64 << 20));
        let feed = Arc::new(Feed::new(memory.clone()));
        let [mut quick, mut slow, stalled] =
            [(); 3].map(|()| Reader::at_end_of(feed.clone(), Arc::default(), false));
        let sizes = Vec::from_iter((50_000..50_200).chain(5_000_000..5_000_006));
        for size in &sizes {
            feed.add([arrival(*size)]);
            assert_eq!(read_all(&mut quick), [Some(*size)]);
            assert!(memory.polls.held() <= 4 << 20 && memory.unstored.held() <= MAX_LARGE_BYTES);
        }
        let expected = [None, Some(5_000_003), Some(5_000_004), Some(5_000_005)];
        assert_eq!(read_all(&mut slow), expected);
        drop(stalled);
        assert_eq!([memory.polls.held(), memory.unstored.held()], [0; 2]);
    }
}
