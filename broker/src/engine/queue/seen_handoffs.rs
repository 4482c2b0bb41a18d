//! Keeps a handoff from being stored twice when its row is fetched and its origin also sends it.

use std::collections::{BTreeMap, HashSet};

use postern_queue::{Admission, HandoffId};

/// An origin's credit keeps what it can still send far below this. A larger transaction may be stored twice in
/// part, if its node stalls for so long that the rows are fetched.
const MAX_REMEMBERED: usize = 32_768;
/// Far more runs of nodes than can be alive at once.
const MAX_ORIGINS: usize = 16;

#[derive(Default)]
pub struct SeenHandoffs {
    /// Taken and not yet committed, so their rows still show.
    uncommitted: HashSet<HandoffId>,
    /// What became of the fetched rows that their origin may yet send, by origin and number.
    fetched: BTreeMap<u64, BTreeMap<u64, Admission>>,
}

impl SeenHandoffs {
    /// For a handoff that its origin sent: `None` if it is new to this queue, else what became of it.
    pub fn note_sent(&mut self, id: HandoffId) -> Option<Admission> {
        let is_repeat = !self.uncommitted.insert(id);
        let of_origin = self.fetched.get_mut(&id.origin);
        let fetched = of_origin.and_then(|fetched| fetched.remove(&id.number));
        fetched.or(is_repeat.then_some(Admission::Taken))
    }

    /// Offers a row to `accept` if it is new. It must have been fetched while no commit was under way.
    pub fn take_fetched(
        &mut self,
        id: HandoffId,
        may_be_sent: bool,
        accept: impl FnOnce() -> Admission,
    ) {
        let of_origin = self.fetched.get(&id.origin);
        let is_known = of_origin.is_some_and(|fetched| fetched.contains_key(&id.number));
        if is_known || !self.uncommitted.insert(id) {
            return;
        }
        let admission = accept();
        if may_be_sent {
            let fetched = self.fetched.entry(id.origin).or_default();
            fetched.insert(id.number, admission);
            if fetched.len() > MAX_REMEMBERED {
                fetched.pop_first();
            }
        }
    }

    /// The catalog cannot tell when an origin is done, since a node that has been removed may still be sending.
    fn forget_oldest_origins(&mut self) {
        self.fetched.retain(|_, fetched| !fetched.is_empty());
        // Numbers start from the clock, so the lowest are those of the earliest run.
        while self.fetched.len() > MAX_ORIGINS
            && let Some((&oldest, _)) = self
                .fetched
                .iter()
                .min_by_key(|(_, fetched)| fetched.keys().next_back())
        {
            self.fetched.remove(&oldest);
        }
    }

    /// No fetch starts until this commit has ended.
    pub fn commit_began(&mut self) {
        self.uncommitted.clear();
        self.forget_oldest_origins();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handoff_is_admitted_once_whichever_way_comes_first() {
        let [first, second] = [1, 2].map(|number| HandoffId { number, origin: 7 });
        let mut sweeper = SeenHandoffs::default();
        assert_eq!(sweeper.note_sent(first), None);
        sweeper.take_fetched(first, true, || panic!("taken twice"));
        sweeper.take_fetched(second, true, || Admission::Refused);
        sweeper.commit_began();
        assert_eq!(sweeper.note_sent(second), Some(Admission::Refused));
    }

    #[test]
    fn a_fetched_row_is_remembered_only_while_its_origin_may_send_it() {
        let [never_sent, sent, orphaned] = [1, 2, 3].map(|origin| HandoffId { number: 1, origin });
        let mut sweeper = SeenHandoffs::default();
        for id in [never_sent, sent, orphaned] {
            sweeper.take_fetched(id, id != never_sent, || Admission::Taken);
        }
        sweeper.note_sent(sent);
        sweeper.commit_began();
        assert!(sweeper.fetched.keys().eq([&orphaned.origin]));
        for later in 10..100 {
            let id = HandoffId {
                number: later,
                origin: later,
            };
            sweeper.take_fetched(id, true, || Admission::Taken);
        }
        sweeper.commit_began();
        assert!(
            sweeper
                .fetched
                .keys()
                .copied()
                .eq(100 - MAX_ORIGINS as u64..100)
        );
    }
}
