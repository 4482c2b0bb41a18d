//! The messages that polls have taken. No attachment holds them, and each is hidden until its visibility ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use postern_protocol::{MessageId, Timestamp};

use crate::rules::tally::Tally;
use crate::{RowSummary, Seq, Visibility};

#[derive(Default)]
pub struct Invisible {
    by_seq: BTreeMap<Seq, Visibility>,
    by_id: BTreeSet<(MessageId, Seq)>,
    by_end: BTreeSet<(Timestamp, Seq)>,
    tally: Tally,
}

impl Invisible {
    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn get(&self, seq: Seq) -> Option<&Visibility> {
        self.by_seq.get(&seq)
    }

    pub fn find(&self, id: MessageId) -> Option<&Visibility> {
        self.get(self.by_id.range((id, 0)..=(id, Seq::MAX)).next()?.1)
    }

    pub fn within(&self, seqs: Range<Seq>) -> impl Iterator<Item = &RowSummary> {
        self.by_seq.range(seqs).map(|(_, each)| &each.summary)
    }

    pub fn all(&self) -> Vec<Visibility> {
        self.by_seq.values().copied().collect()
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        self.by_end.first().map(|(until, _)| *until)
    }

    pub fn insert(&mut self, hidden: Visibility) {
        self.tally += hidden.summary.size;
        self.by_id.insert((hidden.id, hidden.summary.seq));
        self.by_end.insert((hidden.until, hidden.summary.seq));
        self.by_seq.insert(hidden.summary.seq, hidden);
    }

    pub fn remove(&mut self, seq: Seq) -> Option<RowSummary> {
        let hidden = self.by_seq.remove(&seq)?;
        self.by_id.remove(&(hidden.id, seq));
        self.by_end.remove(&(hidden.until, seq));
        self.tally -= hidden.summary.size;
        Some(hidden.summary)
    }

    pub fn pop_overdue(&mut self, now: Timestamp) -> Option<RowSummary> {
        let &(_, seq) = self.by_end.first().filter(|(until, _)| *until <= now)?;
        self.remove(seq)
    }
}
