//! Messages that came back from a consumer. Their contents are read again when their turn comes.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::held_bytes;
use crate::{CachedRow, RowSummary, Seq};

const MAX_ROWS_PER_READ: usize = 1024;

#[derive(Default)]
pub struct Returned {
    summaries: BTreeMap<Seq, RowSummary>,
    /// At most the rows of one read.
    loaded: BTreeMap<Seq, CachedRow>,
    loaded_bytes: usize,
}

impl Returned {
    pub fn is_empty(&self) -> bool {
        self.summaries.is_empty()
    }

    pub fn first(&self) -> Option<&RowSummary> {
        self.summaries.values().next()
    }

    pub fn get(&self, seq: Seq) -> Option<RowSummary> {
        self.summaries.get(&seq).copied()
    }

    pub fn seqs(&self, range: Range<Seq>) -> impl Iterator<Item = Seq> {
        self.summaries.range(range).map(|(seq, _)| *seq)
    }

    pub fn cached_bytes(&self) -> usize {
        self.loaded_bytes
    }

    pub fn insert(&mut self, summary: RowSummary) {
        self.summaries.insert(summary.seq, summary);
    }

    pub fn remove(&mut self, seq: Seq) -> Option<RowSummary> {
        self.take_row(seq);
        self.summaries.remove(&seq)
    }

    pub fn peek(&self) -> Option<&CachedRow> {
        self.loaded.get(&self.first()?.seq)
    }

    pub fn pop(&mut self) -> Option<CachedRow> {
        let row = self.take_row(self.first()?.seq)?;
        // The database may not have the latest failure yet.
        self.summaries.remove(&row.seq).map(|summary| CachedRow {
            failures: summary.failures,
            ..row
        })
    }

    pub fn wanted_rows(&self) -> Option<Vec<Seq>> {
        (!self.is_empty() && self.peek().is_none()).then(|| {
            self.summaries
                .keys()
                .take(MAX_ROWS_PER_READ)
                .copied()
                .collect()
        })
    }

    /// `rows` are the first of `asked` that the database has. Returns false if it should have had more.
    pub fn load(&mut self, asked: &[Seq], rows: Vec<CachedRow>) -> bool {
        let first_found = rows.first().map_or(Seq::MAX, |row| row.seq);
        let is_complete = !asked
            .iter()
            .take_while(|seq| **seq < first_found)
            .any(|seq| self.summaries.contains_key(seq));
        self.loaded = rows
            .into_iter()
            .filter(|row| self.summaries.contains_key(&row.seq))
            .map(|row| (row.seq, row))
            .collect();
        self.loaded_bytes = self
            .loaded
            .values()
            .map(|row| held_bytes(&row.message))
            .sum();
        is_complete
    }

    pub fn unload(&mut self) {
        self.loaded.clear();
        self.loaded_bytes = 0;
    }

    fn take_row(&mut self, seq: Seq) -> Option<CachedRow> {
        self.loaded
            .remove(&seq)
            .inspect(|row| self.loaded_bytes -= held_bytes(&row.message))
    }
}
