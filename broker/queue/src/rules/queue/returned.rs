//! Messages that came back from a consumer. Their contents are read again when their turn comes.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{CachedRow, RowSummary, Seq, held_bytes};

const MAX_ROWS_PER_READ: usize = 1024;

#[derive(Default)]
pub struct Returned {
    summaries: BTreeMap<Seq, RowSummary>,
    /// At most the rows of one read.
    loaded: BTreeMap<Seq, CachedRow>,
    loaded_bytes: usize,
}

impl Returned {
    pub fn count(&self) -> usize {
        self.summaries.len()
    }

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
        self.unload_row(seq);
        self.summaries.remove(&seq)
    }

    pub fn peek(&self) -> Option<&CachedRow> {
        self.loaded.get(&self.first()?.seq)
    }

    pub fn take_row(&mut self, seq: Seq) -> Option<CachedRow> {
        let mut row = self.unload_row(seq)?;
        // The database may not have the latest failure yet.
        row.failures = self.summaries.remove(&row.seq)?.failures;
        Some(row)
    }

    pub fn wanted_rows(&self) -> Option<Vec<Seq>> {
        let first = self.summaries.keys().take(MAX_ROWS_PER_READ);
        (!self.is_empty() && self.peek().is_none()).then(|| first.copied().collect())
    }

    /// `rows` are the first of `asked` that the database has. Returns false if it should have had more.
    pub fn load(&mut self, asked: &[Seq], rows: Vec<CachedRow>) -> bool {
        let is_wanted = |seq: &Seq| self.summaries.contains_key(seq);
        let first_found = rows.first().map_or(Seq::MAX, |row| row.seq);
        let wanted = rows.into_iter().filter(|row| is_wanted(&row.seq));
        self.loaded = wanted.map(|row| (row.seq, row)).collect();
        let sizes = self.loaded.values().map(|row| held_bytes(&row.message));
        self.loaded_bytes = sizes.sum();
        let mut skipped = asked.iter().take_while(|seq| **seq < first_found);
        !skipped.any(is_wanted)
    }

    pub fn unload(&mut self) {
        self.loaded.clear();
        self.loaded_bytes = 0;
    }

    fn unload_row(&mut self, seq: Seq) -> Option<CachedRow> {
        let row = self.loaded.remove(&seq);
        row.inspect(|row| self.loaded_bytes -= held_bytes(&row.message))
    }
}
