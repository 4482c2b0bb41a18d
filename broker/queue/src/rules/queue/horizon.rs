//! What is in flight is known only in memory, so a new owner must flag all that may have been delivered. Each commit
//! bounds that: it stores a horizon a little ahead of the deliveries, and the owner stays short of it.

use crate::Seq;

const LEAST_WINDOW: u64 = 64;
const MOST_WINDOW: u64 = 16_384;

/// How far ahead to put the horizon, so that consumers seldom wait for a commit to move it.
pub fn window(prefetch: u64, delivered_since_last_commit: u64) -> u64 {
    let wanted = (2 * prefetch).max(4 * delivered_since_last_commit);
    wanted.clamp(LEAST_WINDOW, MOST_WINDOW)
}

/// A commit that is under way may or may not have reached the database, so deliveries stay short of all three.
pub struct Horizon {
    stored: Seq,
    /// In the last commit that began, and in the one before it.
    proposed: Seq,
    proposed_before: Seq,
}

impl Horizon {
    pub fn at(seq: Seq) -> Self {
        Self {
            stored: seq,
            proposed: seq,
            proposed_before: seq,
        }
    }

    pub fn admits(&self, seq: Seq) -> bool {
        seq < self.stored.min(self.proposed).min(self.proposed_before)
    }

    /// Whether the commits that are under way, if any, will admit it.
    pub fn will_admit(&self, seq: Seq) -> bool {
        seq < self.proposed
    }

    pub fn propose(&mut self, seq: Seq) {
        self.proposed_before = std::mem::replace(&mut self.proposed, seq);
    }

    pub fn proposed(&self) -> Seq {
        self.proposed
    }

    pub fn committed(&mut self, is_another_under_way: bool) {
        if !is_another_under_way {
            self.proposed_before = self.proposed;
        }
        self.stored = self.proposed_before;
    }
}
