//! Rows in memory, in order, and what they weigh.

use std::collections::VecDeque;

use crate::{CachedRow, Seq, held_bytes, payload_weight};

#[derive(Default)]
pub struct Cache {
    pub rows: VecDeque<CachedRow>,
    /// Of the messages, whether they are whole or in outline.
    pub bytes: usize,
    pub held_bytes: usize,
}

impl Cache {
    pub fn push(&mut self, row: CachedRow) {
        self.bytes += payload_weight(&row.message);
        self.held_bytes += held_bytes(&row.message);
        self.rows.push_back(row);
    }

    pub fn pop(&mut self) -> Option<CachedRow> {
        self.rows.pop_front().inspect(|row| self.uncount(row))
    }

    pub fn pop_last(&mut self) -> Option<CachedRow> {
        self.rows.pop_back().inspect(|row| self.uncount(row))
    }

    pub fn remove(&mut self, seq: Seq) -> Option<CachedRow> {
        let index = self.rows.binary_search_by_key(&seq, |row| row.seq).ok();
        let row = index.and_then(|index| self.rows.remove(index));
        row.inspect(|row| self.uncount(row))
    }

    fn uncount(&mut self, row: &CachedRow) {
        self.bytes -= payload_weight(&row.message);
        self.held_bytes -= held_bytes(&row.message);
    }

    pub fn first_seq(&self) -> Option<Seq> {
        self.rows.front().map(|row| row.seq)
    }

    pub fn drop_before(&mut self, seq: Seq) {
        while self.first_seq().is_some_and(|first| first < seq) {
            self.pop();
        }
    }
}
