//! The messages that consumers hold, and have yet to settle.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;

use crate::rules::consumers::ConsumerKey;
use crate::rules::tally::Tally;
use crate::{AttachmentId, DeliveryNumber, RowSummary, Seq};

pub struct Held {
    pub holder: ConsumerKey,
    /// The holder's attachment at the time, which its settlement will name.
    pub delivered_by: AttachmentId,
    /// Zero if that attachment has been lost.
    pub number: DeliveryNumber,
    /// By a consumer, before this delivery.
    pub was_seen: bool,
    pub summary: RowSummary,
}

#[derive(Default)]
pub struct InFlight {
    all: BTreeMap<Seq, Held>,
    /// How many each attachment holds, and a seq that none of them is before. That spares most of the search for them.
    counts: BTreeMap<AttachmentId, (usize, Seq)>,
    tally: Tally,
}

impl InFlight {
    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn contains(&self, seq: Seq) -> bool {
        self.all.contains_key(&seq)
    }

    pub fn holder_of(&self, seq: Seq) -> Option<AttachmentId> {
        Some(self.all.get(&seq)?.holder.0)
    }

    pub fn within(&self, seqs: Range<Seq>) -> impl Iterator<Item = &RowSummary> {
        self.all.range(seqs).map(|(_, held)| &held.summary)
    }

    pub fn held_by(&self, attachment: AttachmentId) -> impl Iterator<Item = &Held> {
        let (count, first) = self.counts.get(&attachment).copied().unwrap_or_default();
        self.all
            .range(first..)
            .map(|(_, held)| held)
            .filter(move |held| held.holder.0 == attachment)
            .take(count)
    }

    pub fn insert(&mut self, held: Held) {
        self.tally += held.summary.size;
        let (count, first) = self.counts.entry(held.holder.0).or_insert((0, Seq::MAX));
        *count += 1;
        *first = held.summary.seq.min(*first);
        self.all.insert(held.summary.seq, held);
    }

    pub fn remove(&mut self, seq: Seq) -> Option<Held> {
        self.remove_if(seq, |_| true)
    }

    pub fn remove_if(&mut self, seq: Seq, picks: impl Fn(&Held) -> bool) -> Option<Held> {
        let Entry::Occupied(entry) = self.all.entry(seq) else {
            return None;
        };
        let held = picks(entry.get()).then(|| entry.remove())?;
        self.tally -= held.summary.size;
        if let Entry::Occupied(mut count) = self.counts.entry(held.holder.0) {
            count.get_mut().0 -= 1;
            if count.get().0 == 0 {
                count.remove();
            }
        }
        Some(held)
    }
}
