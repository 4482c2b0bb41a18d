//! The catalog lives in memory. A restart reads the last snapshot, and Raft applies the log after it.

use std::io::Cursor;
use std::sync::Arc;

use bytes::Bytes;
use openraft::storage::RaftStateMachine;
use openraft::{BasicNode, Entry, LogId, RaftSnapshotBuilder, Snapshot, StoredMembership};
use postern_catalog::{NodeId, Outcome, Refusal};
use postern_seams::Random;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::disk::Disk;
use super::log_store::StorageResult;
use super::storage::DiskError;
use crate::raft_types::Types;
use crate::replica::Replica;

const SNAPSHOT: &str = "snapshot";

type SnapshotMeta = openraft::SnapshotMeta<NodeId, BasicNode>;

#[derive(Serialize, Deserialize)]
struct StoredSnapshot {
    meta: SnapshotMeta,
    data: Bytes,
}

impl From<StoredSnapshot> for Snapshot<Types> {
    fn from(stored: StoredSnapshot) -> Self {
        Self {
            meta: stored.meta,
            snapshot: Box::new(Cursor::new(stored.data.into())),
        }
    }
}

#[derive(Clone)]
pub struct StateMachine {
    disk: Disk,
    replica: Arc<Replica>,
    random: Random,
    /// Keeps a snapshot that was being built from overwriting a newer one from the leader. Holds the size of the last.
    snapshotting: Arc<Mutex<usize>>,
}

impl StateMachine {
    pub fn open(disk: Disk, replica: Arc<Replica>, random: Random) -> Result<Self, DiskError> {
        if let Some(stored) = disk.get::<StoredSnapshot>(SNAPSHOT)? {
            replica.install(rmp_serde::from_slice(&stored.data)?);
        }
        Ok(Self {
            disk,
            replica,
            random,
            snapshotting: Arc::default(),
        })
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    async fn build_snapshot(&mut self) -> StorageResult<Snapshot<Types>> {
        let mut last_size = self.snapshotting.lock().await;
        let stored = {
            let applied = self.replica.read();
            let meta = SnapshotMeta {
                last_log_id: applied.last_log_id,
                last_membership: applied.membership.clone(),
                snapshot_id: format!("{}-{:x}", applied.index(), self.random.draw::<u64>()),
            };
            // A buffer that grew by doubling would leave as much again behind it.
            let mut encoded = Vec::with_capacity(2 * *last_size);
            rmp_serde::encode::write_named(&mut encoded, &*applied).map_err(DiskError::from)?;
            *last_size = encoded.len();
            let data = encoded.into();
            StoredSnapshot { meta, data }
        };
        self.disk.set(SNAPSHOT, &stored).await?;
        Ok(stored.into())
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> StorageResult<(Option<LogId<NodeId>>, StoredMembership<NodeId, BasicNode>)> {
        let applied = self.replica.read();
        Ok((applied.last_log_id, applied.membership.clone()))
    }

    async fn apply<I>(&mut self, entries: I) -> StorageResult<Vec<Result<Outcome, Refusal>>>
    where
        I: IntoIterator<Item = Entry<Types>> + Send,
        I::IntoIter: Send,
    {
        Ok(self.replica.update(|applied| {
            let apply = |entry| applied.apply_entry(entry);
            entries.into_iter().map(apply).collect()
        }))
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> StorageResult<Box<Cursor<Vec<u8>>>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        snapshot: Box<Cursor<Vec<u8>>>,
    ) -> StorageResult<()> {
        let _snapshotting = self.snapshotting.lock().await;
        let stored = StoredSnapshot {
            meta: meta.clone(),
            data: snapshot.into_inner().into(),
        };
        let applied = rmp_serde::from_slice(&stored.data).map_err(DiskError::from)?;
        self.disk.set(SNAPSHOT, &stored).await?;
        self.replica.install(applied);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> StorageResult<Option<Snapshot<Types>>> {
        let stored: Option<StoredSnapshot> = self.disk.get(SNAPSHOT)?;
        Ok(stored.map(Snapshot::from))
    }
}
