//! Rows in memory, in order, and what they weigh.

use std::collections::VecDeque;

use crate::queue::weight;
use crate::store::{Row, Seq};

#[derive(Default)]
pub struct Cache {
    pub rows: VecDeque<Row>,
    pub bytes: usize,
}

impl Cache {
    pub fn push(&mut self, row: Row) {
        self.bytes += weight(&row.message);
        self.rows.push_back(row);
    }

    pub fn pop(&mut self) -> Option<Row> {
        self.rows.pop_front().inspect(|row| self.bytes -= weight(&row.message))
    }

    pub fn remove(&mut self, seq: Seq) -> bool {
        let index = self.rows.binary_search_by_key(&seq, |row| row.seq).ok();
        index
            .and_then(|index| self.rows.remove(index))
            .inspect(|row| self.bytes -= weight(&row.message))
            .is_some()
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
