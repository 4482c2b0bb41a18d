//! This node's copy of the catalog, shared between Raft and everything that reads it.

use std::collections::{BTreeMap, VecDeque};

use openraft::{BasicNode, LogId, StoredMembership};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::catalog::{Catalog, Change, Command, Outcome, Record, Refusal};
use crate::{Id, NodeId};

/// A leader that is further ahead of the database than this rewrites the whole copy.
const JOURNAL_CAPACITY: usize = 4096;

/// The contents of a snapshot.
#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    pub catalog: Catalog,
    pub last_log_id: Option<LogId<NodeId>>,
    pub membership: StoredMembership<NodeId, BasicNode>,
    /// The last log index that changed the database's copy.
    pub last_durable_index: u64,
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
        let (result, changes) = self.catalog.apply(command);
        if !changes.is_empty() {
            self.last_durable_index = index;
        }
        self.journal.extend(changes.into_iter().map(|change| (index, change)));
        let excess = self.journal.len().saturating_sub(JOURNAL_CAPACITY);
        if let Some((dropped, _)) = self.journal.drain(..excess).next_back() {
            self.journal_start = dropped;
        }
        result
    }

    /// The net changes after `index`, unless the journal no longer reaches back that far.
    pub fn changes_since(&self, index: u64) -> Option<BTreeMap<Id, Option<Record>>> {
        let newer = self.journal.range(self.journal.partition_point(|(at, _)| *at <= index)..);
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
        self.update(|state| *state = Applied { journal_start: snapshot.index(), ..snapshot });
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
                .apply(index, Command::PutUser { name: index.to_string(), password_hash, tags: None })
                .unwrap();
        }
        assert!(applied.changes_since(9).is_none());
        assert_eq!(applied.changes_since(10).unwrap().len(), JOURNAL_CAPACITY);
        assert_eq!(applied.changes_since(last - 1).unwrap().len(), 1);
    }
}
