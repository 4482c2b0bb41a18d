//! Raft's log and vote, kept in the node's file.

use std::fmt::Debug;
use std::ops::RangeBounds;

use openraft::storage::{LogFlushed, RaftLogStorage};
use openraft::{Entry, LogId, LogState, RaftLogReader, StorageError, StorageIOError, Vote};
use postern_catalog::NodeId;

use super::disk::Disk;
use super::storage::{Batch, DiskError};
use crate::raft_types::Types;

const VOTE: &str = "vote";
const PURGED: &str = "purged";

pub type StorageResult<T> = Result<T, StorageError<NodeId>>;

impl From<DiskError> for StorageError<NodeId> {
    fn from(error: DiskError) -> Self {
        StorageIOError::write(&error).into()
    }
}

#[derive(Clone)]
pub struct LogStore(pub Disk);

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> StorageResult<Vec<Entry<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.0.entries(range)?)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> StorageResult<LogState<Types>> {
        let last_purged_log_id = self.0.get(PURGED)?;
        let last_entry: Option<Entry<Types>> = self.0.last_entry()?;
        let last_log_id = last_entry.map(|entry| entry.log_id).or(last_purged_log_id);
        Ok(LogState {
            last_purged_log_id,
            last_log_id,
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote<NodeId>) -> StorageResult<()> {
        Ok(self.0.set(VOTE, vote).await?)
    }

    async fn read_vote(&mut self) -> StorageResult<Option<Vote<NodeId>>> {
        Ok(self.0.get(VOTE)?)
    }

    async fn append<I>(&mut self, entries: I, callback: LogFlushed<Types>) -> StorageResult<()>
    where
        I: IntoIterator<Item = Entry<Types>> + Send,
        I::IntoIter: Send,
    {
        let mut batch = Batch::default();
        for entry in entries {
            batch = batch.append(entry.log_id.index, &entry)?;
        }
        self.0.write(batch).await?;
        callback.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, since: LogId<NodeId>) -> StorageResult<()> {
        Ok(self.0.write(Batch::default().remove(since.index..)).await?)
    }

    async fn purge(&mut self, up_to: LogId<NodeId>) -> StorageResult<()> {
        let batch = Batch::default().set(PURGED, &up_to)?;
        Ok(self.0.write(batch.remove(..=up_to.index)).await?)
    }
}
