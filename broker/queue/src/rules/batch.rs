//! How much one commit takes on. What a statement copies or deletes within the database counts, like what it carries.

use super::Rules;
use crate::weight;
use crate::{Contents, RowSummary};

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

impl Rules {
    pub fn batch_has_room(&self) -> bool {
        self.pending_bytes + self.pending.stored_bytes < self.setup.batch_limit.0
    }

    /// Removals that have begun have a limit to themselves, so that publishers cannot starve them.
    pub fn may_remove_more(&self) -> bool {
        self.pending.stored_bytes < self.setup.batch_limit.0
    }

    pub(super) fn weigh_copy(&mut self, contents: &Contents) {
        match contents {
            Contents::AtHand(message) => self.pending_bytes += COPY_WEIGHT + weight(message),
            Contents::Stored(summary) => {
                self.pending.stored_bytes += COPY_WEIGHT + summary.stored_bytes()
            }
        }
    }

    pub(super) fn weigh_deletion(&mut self, stored_bytes: usize) {
        self.pending.stored_bytes += CHANGE_WEIGHT + stored_bytes / DELETION_DISCOUNT;
    }

    /// The message's own row is written again, but not the parts of its body.
    pub(super) fn weigh_update(&mut self, summary: &RowSummary) {
        self.pending.stored_bytes += CHANGE_WEIGHT + summary.stored_bytes().min(PAGE_BYTES);
    }
}
