//! This node's replica of the catalog, shared between Raft and everything that reads it.

use std::collections::{BTreeMap, VecDeque};

use openraft::{BasicNode, Entry, EntryPayload, LogId, StoredMembership};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use postern_catalog::{Catalog, Change, Command, Id, NodeId, Outcome, ProposalId, Record, Refusal};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::raft_types::Types;

/// A leader that is further ahead of the database than this rewrites the whole copy.
const JOURNAL_CAPACITY: usize = 4096;
const REMEMBERED_PROPOSALS: usize = 4096;

/// What the log has built so far. A snapshot stores it by field name.
#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    pub catalog: Catalog,
    pub last_log_id: Option<LogId<NodeId>>,
    pub membership: StoredMembership<NodeId, BasicNode>,
    /// The last log index that changed the database's copy.
    pub last_durable_index: u64,
    /// The outcomes of the latest proposals that were not refused.
    #[serde(default)]
    outcomes: VecDeque<(ProposalId, Outcome)>,
    #[serde(skip)]
    journal: VecDeque<(u64, Change)>,
    /// The journal has every change after this index.
    #[serde(skip)]
    journal_start: u64,
}

/// How far someone has followed the changes to the queues.
#[derive(Default)]
pub struct QueueCursor(Option<(u64, u64)>);

impl Applied {
    pub fn index(&self) -> u64 {
        self.last_log_id.map_or(0, |id| id.index)
    }

    pub fn apply_entry(&mut self, entry: Entry<Types>) -> Result<Outcome, Refusal> {
        self.last_log_id = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Normal(command) => return self.apply(entry.log_id.index, command),
            EntryPayload::Membership(members) => {
                self.membership = StoredMembership::new(Some(entry.log_id), members);
            }
            EntryPayload::Blank => {}
        }
        Ok(Outcome::Unchanged)
    }

    fn apply(&mut self, index: u64, command: Command) -> Result<Outcome, Refusal> {
        let Command::Once(id, _) = command else {
            return self.execute(index, command);
        };
        if let Some((_, first)) = self.outcomes.iter().find(|(known, _)| *known == id) {
            return Ok(*first);
        }
        let outcome = self.execute(index, command)?;
        if self.outcomes.len() == REMEMBERED_PROPOSALS {
            self.outcomes.pop_front();
        }
        self.outcomes.push_back((id, outcome));
        Ok(outcome)
    }

    fn execute(&mut self, index: u64, command: Command) -> Result<Outcome, Refusal> {
        let level = self.catalog.level();
        let (result, changes) = self.catalog.apply(command);
        if !changes.is_empty() || self.catalog.level() != level {
            self.last_durable_index = index;
        }
        self.journal
            .extend(changes.into_iter().map(|change| (index, change)));
        let excess = self.journal.len().saturating_sub(JOURNAL_CAPACITY);
        if let Some((dropped, _)) = self.journal.drain(..excess).next_back() {
            self.journal_start = dropped;
        }
        result
    }

    /// The queues that may have been declared or deleted since `cursor`, which it moves on. `None` if any may have
    /// changed.
    pub fn changed_queues(&self, cursor: &mut QueueCursor) -> Option<Vec<Id>> {
        let (index, placements) = cursor
            .0
            .replace((self.index(), self.catalog.placements()))?;
        let first = self.journal.partition_point(|(at, _)| *at <= index);
        let is_queue =
            |record: &Record| record.is_live_queue() || matches!(record, Record::DeletedQueue);
        let changes = self.journal.range(first..);
        let queues = changes
            .filter_map(|(_, (id, record))| record.as_ref().is_some_and(is_queue).then_some(*id));
        (index >= self.journal_start && placements == self.catalog.placements())
            .then(|| queues.collect())
    }

    /// The net changes after `index`, unless the journal no longer reaches back that far.
    pub fn changes_since(&self, index: u64) -> Option<BTreeMap<Id, Option<Record>>> {
        let first = self.journal.partition_point(|(at, _)| *at <= index);
        let newer = self.journal.range(first..);
        (index >= self.journal_start).then(|| newer.map(|(_, change)| change.clone()).collect())
    }
}

#[derive(Default)]
pub struct Replica {
    state: RwLock<Applied>,
    applied_index: watch::Sender<u64>,
}

impl Replica {
    pub fn read(&self) -> RwLockReadGuard<'_, Applied> {
        self.state.read_recursive()
    }

    pub fn catalog(&self) -> MappedRwLockReadGuard<'_, Catalog> {
        RwLockReadGuard::map(self.read(), |applied| &applied.catalog)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Applied) -> T) -> T {
        let mut state = self.state.write();
        let result = change(&mut state);
        let index = state.index();
        drop(state);
        self.applied_index.send_replace(index);
        result
    }

    pub fn install(&self, mut snapshot: Applied) {
        snapshot.journal_start = snapshot.index();
        self.update(|state| *state = snapshot);
    }

    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.applied_index.subscribe()
    }

    pub async fn until(&self, condition: impl Fn(&Applied) -> bool) {
        let mut applied = self.subscribe();
        while !condition(&self.read()) && applied.changed().await.is_ok() {}
    }

    pub async fn reached(&self, index: u64) {
        self.until(|applied| applied.index() >= index).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_journal_answers_only_for_what_it_still_holds() {
        let mut applied = Applied::default();
        let last = JOURNAL_CAPACITY as u64 + 10;
        for index in 1..=last {
            let command = Command::PutUser {
                name: index.to_string(),
                password_hash: Some(postern_catalog::PasswordHash(String::new())),
                tags: None,
            };
            applied.apply(index, command).unwrap();
        }
        assert!(applied.changes_since(9).is_none());
        assert_eq!(applied.changes_since(10).unwrap().len(), JOURNAL_CAPACITY);
        assert_eq!(applied.changes_since(last - 1).unwrap().len(), 1);
    }

    fn apply_once(applied: &mut Applied, id: u64, command: Command) -> Outcome {
        let command = Command::Once(ProposalId(id), Box::new(command));
        applied.apply(0, command).unwrap()
    }

    #[test]
    fn a_repeated_proposal_gets_its_first_outcome_and_undoes_no_later_change() {
        let mut applied = Applied::default();
        apply_once(&mut applied, 1, Command::InviteNode(7));
        apply_once(&mut applied, 2, Command::SetLacksDatabase(7, true));
        apply_once(&mut applied, 3, Command::SetLacksDatabase(7, false));
        let mut restored =
            rmp_serde::from_slice(&rmp_serde::to_vec_named(&applied).unwrap()).unwrap();
        assert_eq!(
            apply_once(&mut restored, 1, Command::InviteNode(7)),
            Outcome::Changed
        );
        apply_once(&mut restored, 2, Command::SetLacksDatabase(7, true));
        assert!(!restored.catalog.nodes()[&7].lacks_database);
    }

    #[test]
    fn only_the_latest_proposals_are_remembered() {
        let mut applied = Applied::default();
        for id in 0..=REMEMBERED_PROPOSALS as u64 {
            apply_once(&mut applied, id, Command::InviteNode(id));
        }
        assert_eq!(
            apply_once(&mut applied, 1, Command::InviteNode(1)),
            Outcome::Changed
        );
        assert_eq!(
            apply_once(&mut applied, 0, Command::InviteNode(0)),
            Outcome::Unchanged
        );
    }
}
