//! The changes that the next commit will carry, and how much they weigh.
//! What a statement copies or deletes within the database counts, like what it carries.

use std::mem::take;

use postern_protocol::Message;
use postern_protocol::death::Reason;

use super::tally::Tally;
use crate::{
    Changes, Contents, DeadLetter, Delayed, FailedRow, Forward, PART_BYTES, QueueState, Row,
    RowSummary, Seq, Totals, weight,
};

const MAX_BATCH_BYTES: usize = 4 << 20;
/// What one more changed row, and one more row that is written elsewhere, add to a commit.
const CHANGE_WEIGHT: usize = 128;
const COPY_WEIGHT: usize = 512;
/// Deleting a body touches each of its pages, and writes none of its bytes.
const DELETION_DISCOUNT: usize = 8;
const PAGE_BYTES: usize = 8 << 10;

/// A commit takes no more once it is this large. It shrinks when a commit fails, so that no statement that is
/// too much for the database is tried for ever.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimit(usize);

impl Default for BatchLimit {
    fn default() -> Self {
        Self(MAX_BATCH_BYTES)
    }
}

impl BatchLimit {
    pub fn shrink(&mut self) {
        self.0 = self.0.div_ceil(8);
    }

    pub fn grow(&mut self) {
        self.0 = MAX_BATCH_BYTES.min(2 * self.0);
    }
}

/// One queue's part of a commit.
pub struct ClosedBatch {
    pub state: QueueState,
    pub changes: Changes,
    /// To be counted once the commit has succeeded.
    pub totals: Totals,
}

#[derive(Default)]
pub struct Batch {
    pub totals: Totals,
    /// Whatever has a weight is added through a method.
    pub changes: Changes,
    /// The weight of the messages that the statement carries to the database.
    carried_bytes: usize,
    /// The new rows of this batch and of the commits that are under way.
    incoming: Tally,
    /// The versions of the last commit that began, and of the last that succeeded.
    last_begun: u64,
    last_committed: u64,
}

impl Batch {
    pub fn after(version: u64) -> Self {
        Self {
            last_begun: version,
            last_committed: version,
            ..Self::default()
        }
    }

    /// Of the commit that will carry this batch.
    pub fn version(&self) -> u64 {
        self.last_begun + 1
    }

    pub fn last_committed(&self) -> u64 {
        self.last_committed
    }

    pub fn has_commit_under_way(&self) -> bool {
        self.last_committed < self.last_begun
    }

    pub fn carried_bytes(&self) -> usize {
        self.carried_bytes
    }

    pub fn incoming(&self) -> Tally {
        self.incoming
    }

    pub fn is_full(&self, limit: BatchLimit) -> bool {
        self.carried_bytes + self.changes.stored_bytes >= limit.0
    }

    /// Removals that have begun have a limit to themselves, so that publishers cannot starve them.
    pub fn may_remove_more(&self, limit: BatchLimit) -> bool {
        self.changes.stored_bytes < limit.0
    }

    /// Hands the batch to a commit, and opens the next. `state` has yet to count the incoming rows.
    pub fn begin_commit(&mut self, mut state: QueueState) -> ClosedBatch {
        self.carried_bytes = 0;
        self.last_begun += 1;
        state.version = self.last_begun;
        state.messages += self.incoming.messages;
        state.bytes += self.incoming.bytes;
        ClosedBatch {
            state,
            changes: take(&mut self.changes),
            totals: take(&mut self.totals),
        }
    }

    pub fn committed(&mut self, changes: &Changes) {
        self.last_committed += 1;
        for row in &changes.inserts {
            self.incoming -= row.message.body().len() as u32;
        }
    }

    pub fn insert(&mut self, row: Row) {
        self.incoming += row.message.body().len() as u32;
        self.carried_bytes += weight(&row.message);
        self.changes.inserts.push(row);
    }

    /// Writes the message's own row again, but not the parts of its body.
    pub fn fail(&mut self, summary: &RowSummary, dead: Option<Reason>) {
        let failures = summary.failures;
        let retry_at = summary.order.retry_at;
        let row = FailedRow {
            failures,
            dead,
            retry_at,
        };
        self.changes.failed.insert(summary.seq, row);
        self.changes.stored_bytes += CHANGE_WEIGHT + summary.stored_bytes().min(PAGE_BYTES);
    }

    pub fn delete(&mut self, seq: Seq, stored_bytes: usize) {
        self.changes.failed.remove(&seq);
        self.changes.deletes.push(seq);
        if stored_bytes >= PART_BYTES {
            self.changes.large_deletes.push(seq);
        }
        self.weigh_deletion(stored_bytes);
    }

    pub fn add_delayed(&mut self, delayed: Delayed<Contents>) {
        self.weigh_copy(&delayed.contents);
        self.changes.delayed.push(delayed);
    }

    pub fn add_dead_letter(&mut self, letter: DeadLetter) {
        self.weigh_copy(&letter.contents);
        self.changes.dead_letters.push(letter);
        self.totals.dead_lettered += 1;
    }

    pub fn forward(&mut self, forward: Forward) {
        self.weigh_copy(&forward.body);
        self.changes.forwards.push(forward);
    }

    pub fn keep_undelivered(&mut self, message: Message) {
        self.carried_bytes += weight(&message);
        self.changes.undelivered.push(message);
    }

    pub fn weigh_deletion(&mut self, stored_bytes: usize) {
        self.changes.stored_bytes += CHANGE_WEIGHT + stored_bytes / DELETION_DISCOUNT;
    }

    fn weigh_copy(&mut self, contents: &Contents) {
        match contents {
            Contents::AtHand(message) => self.carried_bytes += COPY_WEIGHT + weight(message),
            Contents::Stored(row) => self.changes.stored_bytes += COPY_WEIGHT + row.stored_bytes(),
        }
    }
}
