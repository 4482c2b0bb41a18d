//! Messages that go ahead of the backlog: those that came back from a consumer, and those that their keys offer.
//! Contents that are missing are read when their turn comes.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{CachedRow, Payload, RowSummary, Seq, held_bytes};

const MAX_ROWS_PER_READ: usize = 1024;

#[derive(Default)]
pub struct Returned {
    summaries: BTreeMap<Seq, RowSummary>,
    /// At most the rows of two reads, beside what the keys have offered.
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

    pub fn all(&self) -> impl Iterator<Item = &RowSummary> {
        self.summaries.values()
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

    pub fn offer(&mut self, summary: RowSummary, contents: Option<Payload>) {
        self.insert(summary);
        let RowSummary {
            seq,
            failures,
            expires_at,
            order,
            ..
        } = summary;
        if let Some(message) = contents {
            self.keep(CachedRow {
                seq,
                failures,
                expires_at,
                order,
                message,
            });
        }
    }

    fn keep(&mut self, row: CachedRow) {
        self.unload_row(row.seq);
        self.loaded_bytes += held_bytes(&row.message);
        self.loaded.insert(row.seq, row);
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
        let summary = self.summaries.remove(&row.seq)?;
        (row.failures, row.order) = (summary.failures, summary.order);
        Some(row)
    }

    pub fn wanted_rows(&self) -> Option<Vec<Seq>> {
        let first = self
            .summaries
            .keys()
            .take(MAX_ROWS_PER_READ)
            .filter(|seq| !self.loaded.contains_key(seq));
        (!self.is_empty() && self.peek().is_none()).then(|| first.copied().collect())
    }

    /// `rows` are the first of `asked` that the database has. Returns false if it should have had more.
    pub fn load(&mut self, asked: &[Seq], max_bytes: usize, rows: Vec<CachedRow>) -> bool {
        if self.loaded_bytes > max_bytes {
            self.unload();
        }
        let first_found = rows.first().map_or(Seq::MAX, |row| row.seq);
        for row in rows {
            if self.summaries.contains_key(&row.seq) {
                self.keep(row);
            }
        }
        let mut skipped = asked.iter().take_while(|seq| **seq < first_found);
        !skipped.any(|seq| self.summaries.contains_key(seq))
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
