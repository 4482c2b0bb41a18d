//! Keeps a handoff from being stored twice when its row is fetched and its origin also sends it.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Admission;
use crate::store::HandoffId;

/// An origin's credit keeps what it can still send far below this. A larger transaction may be stored twice in
/// part, if its node stalls for so long that the rows are fetched.
const MAX_REMEMBERED: usize = 32_768;

#[derive(Default)]
pub struct Sweeper {
    pub is_wanted: bool,
    /// Sent by their origin and not yet committed, so their rows still show.
    uncommitted: HashSet<HandoffId>,
    fetched: HashMap<HandoffId, Admission>,
    fetched_order: VecDeque<HandoffId>,
}

impl Sweeper {
    /// For a handoff that its origin sent: `None` if it is new to this queue, else what became of it.
    pub fn note_sent(&mut self, id: HandoffId) -> Option<Admission> {
        self.fetched.get(&id).copied().or_else(|| (!self.uncommitted.insert(id)).then_some(Admission::Taken))
    }

    /// Offers a row to `accept` if it is new. It must have been fetched while no commit was under way.
    pub fn take_fetched(&mut self, id: HandoffId, accept: impl FnOnce() -> Admission) {
        if self.uncommitted.contains(&id) || self.fetched.contains_key(&id) {
            return;
        }
        self.fetched.insert(id, accept());
        self.fetched_order.push_back(id);
        if self.fetched_order.len() > MAX_REMEMBERED
            && let Some(oldest) = self.fetched_order.pop_front()
        {
            self.fetched.remove(&oldest);
        }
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
        assert_eq!(sweeper.note_sent(first), None);
        sweeper.take_fetched(first, || panic!("taken twice"));
        sweeper.take_fetched(second, || Admission::Refused);
        sweeper.commit_began();
        assert_eq!(sweeper.note_sent(second), Some(Admission::Refused));
    }
}
