//! This node's copy of the catalog, shared between Raft and everything that reads it.

use std::collections::{BTreeMap, VecDeque};

use openraft::{BasicNode, LogId, StoredMembership};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::catalog::{Catalog, Change, Command, Outcome, Record, Refusal, Ticket};
use crate::{Id, NodeId};

/// A leader that is further ahead of the database than this rewrites the whole copy.
const JOURNAL_CAPACITY: usize = 4096;
const REMEMBERED_TICKETS: usize = 4096;

/// The contents of a snapshot.
#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    pub catalog: Catalog,
    pub last_log_id: Option<LogId<NodeId>>,
    pub membership: StoredMembership<NodeId, BasicNode>,
    /// The last log index that changed the database's copy.
    pub last_durable_index: u64,
    /// Of the latest proposals that were not refused.
    #[serde(default)]
    outcomes: VecDeque<(Ticket, Outcome)>,
    #[serde(skip)]
    journal: VecDeque<(u64, Change)>,
    /// The journal has every change after this index.
    #[serde(skip)]
    journal_start: u64,
}

impl Applied {
    pub fn index(&self) -> u64 {
        self.last_log_id.map_or(0, |id| id.index)
    }

    pub fn apply(&mut self, index: u64, command: Command) -> Result<Outcome, Refusal> {
        let Command::Once(ticket, _) = command else {
            return self.execute(index, command);
        };
        if let Some((_, first)) = self.outcomes.iter().find(|(known, _)| *known == ticket) {
            return Ok(*first);
        }
        let outcome = self.execute(index, command)?;
        if self.outcomes.len() == REMEMBERED_TICKETS {
            self.outcomes.pop_front();
        }
        self.outcomes.push_back((ticket, outcome));
        Ok(outcome)
    }

    fn execute(&mut self, index: u64, command: Command) -> Result<Outcome, Refusal> {
        let (result, changes) = self.catalog.apply(command);
        if !changes.is_empty() {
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

    /// The net changes after `index`, unless the journal no longer reaches back that far.
    pub fn changes_since(&self, index: u64) -> Option<BTreeMap<Id, Option<Record>>> {
        let newer = self
            .journal
            .range(self.journal.partition_point(|(at, _)| *at <= index)..);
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

    pub fn install(&self, snapshot: Applied) {
        self.update(|state| {
            *state = Applied {
                journal_start: snapshot.index(),
                ..snapshot
            }
        });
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
            let password_hash = Some(crate::catalog::PasswordHash(String::new()));
            applied
                .apply(
                    index,
                    Command::PutUser {
                        name: index.to_string(),
                        password_hash,
                        tags: None,
                    },
                )
                .unwrap();
        }
        assert!(applied.changes_since(9).is_none());
        assert_eq!(applied.changes_since(10).unwrap().len(), JOURNAL_CAPACITY);
        assert_eq!(applied.changes_since(last - 1).unwrap().len(), 1);
    }

    fn apply_once(applied: &mut Applied, ticket: u64, command: Command) -> Outcome {
        applied
            .apply(0, Command::Once(Ticket(ticket), Box::new(command)))
            .unwrap()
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
    fn only_the_latest_tickets_are_remembered() {
        let mut applied = Applied::default();
        for ticket in 0..=REMEMBERED_TICKETS as u64 {
            apply_once(&mut applied, ticket, Command::InviteNode(ticket));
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
