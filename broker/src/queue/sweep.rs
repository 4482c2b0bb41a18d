//! Keeps a handoff from being stored twice when its row is fetched and its origin also sends it.

use std::collections::{HashSet, VecDeque};

use crate::store::HandoffId;

/// An origin's credit keeps what it can still send far below this.
const MAX_REMEMBERED: usize = 32_768;

#[derive(Default)]
pub struct Sweeper {
    pub is_wanted: bool,
    /// Sent by their origin and not yet committed, so their rows still show.
    uncommitted: HashSet<HandoffId>,
    fetched: HashSet<HandoffId>,
    fetched_order: VecDeque<HandoffId>,
}

impl Sweeper {
    /// Whether a handoff that its origin sent is new to this queue.
    pub fn admit_sent(&mut self, id: HandoffId) -> bool {
        !self.fetched.contains(&id) && self.uncommitted.insert(id)
    }

    /// The same for a row that was fetched while no commit was under way.
    pub fn admit_fetched(&mut self, id: HandoffId) -> bool {
        if self.uncommitted.contains(&id) || !self.fetched.insert(id) {
            return false;
        }
        self.fetched_order.push_back(id);
        if self.fetched_order.len() > MAX_REMEMBERED
            && let Some(oldest) = self.fetched_order.pop_front()
        {
            self.fetched.remove(&oldest);
        }
        true
    }

    /// No fetch starts until this commit has ended.
    pub fn commit_began(&mut self) {
        self.uncommitted.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handoff_is_admitted_once_whichever_way_comes_first() {
        let [first, second] = [1, 2].map(|number| HandoffId { number, origin: 7 });
        let mut sweeper = Sweeper::default();
        assert!(sweeper.admit_sent(first) && !sweeper.admit_fetched(first));
        assert!(sweeper.admit_fetched(second));
        sweeper.commit_began();
        assert!(!sweeper.admit_sent(second));
    }
}
