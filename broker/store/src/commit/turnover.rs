//! Counts what the commits write and delete, to ask for a vacuum when one would free much.

use std::mem::take;
use std::sync::Arc;

use postern_queue::{Changes, bytes_to_write};
use tokio::sync::Notify;

/// Well within PostgreSQL's default `shared_buffers`.
const TURNOVER_BYTES: usize = 32 << 20;

/// What the writers have committed since they last considered a vacuum.
#[derive(Default)]
pub struct Turnover {
    pub vacuum_wanted: Arc<Notify>,
    bytes: usize,
    inserts: usize,
    deletes: usize,
}

impl Turnover {
    pub fn add(&mut self, changes: &Changes) {
        let sizes = changes
            .inserts
            .iter()
            .map(|row| bytes_to_write(&row.message, 1));
        self.bytes += sizes.sum::<usize>();
        self.inserts += changes.inserts.len();
        self.deletes += changes.deletes.len();
        if self.bytes >= TURNOVER_BYTES {
            self.bytes = 0;
            // While a backlog builds up, there is little to free.
            if 2 * take(&mut self.deletes) >= take(&mut self.inserts) {
                self.vacuum_wanted.notify_one();
            }
        }
    }
}
