use openraft::testing::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::log_store::{LogStore, StorageResult};
use super::state_machine::StateMachine;
use super::*;

struct InTemporaryFolder;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for InTemporaryFolder {
    async fn build(&self) -> StorageResult<(TempDir, LogStore, StateMachine)> {
        let folder = TempDir::new().unwrap();
        let disk = Disk::open(&folder.path().join("raft.redb"))?;
        Ok((
            folder,
            LogStore(disk.clone()),
            StateMachine::open(disk, Arc::default())?,
        ))
    }
}

#[test]
fn storage_passes_openrafts_suite() {
    Suite::test_all(InTemporaryFolder).unwrap();
}
