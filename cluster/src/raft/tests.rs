//! Runs openraft's own tests of a store.

use std::sync::Arc;

use openraft::testing::{StoreBuilder, Suite};
use postern_seams::Random;
use tempfile::TempDir;

use super::disk::Disk;
use super::log_store::{LogStore, StorageResult};
use super::state_machine::StateMachine;
use crate::raft_types::Types;

struct InTemporaryFolder;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for InTemporaryFolder {
    async fn build(&self) -> StorageResult<(TempDir, LogStore, StateMachine)> {
        let folder = TempDir::new().unwrap();
        let disk = Disk::open(&folder.path().join("raft.redb"))?;
        let machine = StateMachine::open(disk.clone(), Arc::default(), Random::seeded(1))?;
        Ok((folder, LogStore(disk), machine))
    }
}

#[test]
fn storage_passes_openrafts_suite() {
    Suite::test_all(InTemporaryFolder).unwrap();
}
