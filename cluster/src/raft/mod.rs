//! openraft's storage and network, and the timings that Postern runs it with.

mod disk;
mod log_store;
mod network;
mod state_machine;

use std::io::Cursor;
use std::sync::Arc;

use crate::catalog::{Command, Outcome, Refusal};
use crate::peer::Peers;
use crate::replica::Replica;
use crate::{ClusterError, NodeId};
pub use disk::Disk;

openraft::declare_raft_types!(pub Types: D = Command, R = Result<Outcome, Refusal>);

pub type Raft = openraft::Raft<Types>;

pub async fn start(
    node: NodeId,
    snapshot_interval: u64,
    disk: Disk,
    replica: Arc<Replica>,
    peers: Arc<Peers>,
) -> Result<Raft, ClusterError> {
    let config = openraft::Config {
        // The heartbeat interval is also the time allowed for an append, fsync included. So appends are small.
        heartbeat_interval: 150,
        max_payload_entries: 32,
        election_timeout_min: 400,
        election_timeout_max: 600,
        install_snapshot_timeout: 10_000,
        snapshot_policy: openraft::SnapshotPolicy::LogsSinceLast(snapshot_interval),
        max_in_snapshot_log_to_keep: snapshot_interval / 5,
        ..openraft::Config::default()
    };
    let machine =
        state_machine::StateMachine::open(disk.clone(), replica).map_err(ClusterError::storage)?;
    let log = log_store::LogStore(disk);
    Raft::new(
        node,
        Arc::new(config),
        network::Network(peers),
        log,
        machine,
    )
    .await
    .map_err(ClusterError::storage)
}

#[cfg(test)]
mod tests;
