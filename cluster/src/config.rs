//! What a node is given in order to take part in a cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use postern_catalog::{NodeId, Quota, Release, RunId};
use postern_seams::{Random, Thread};

use crate::peer::Transport;
use crate::raft::Storage;

#[derive(Clone)]
pub struct Config {
    pub node: NodeId,
    pub run_id: RunId,
    pub release: Release,
    pub data_dir: PathBuf,
    /// The founding members, this one included. Empty for a cluster of one.
    pub peers: BTreeMap<NodeId, String>,
    pub peer_addr: SocketAddr,
    pub secret: String,
    pub transport: Arc<dyn Transport>,
    /// Where Raft and the leases run. `None` starts a thread for them, so that a busy broker delays no heartbeat.
    pub thread: Option<Thread>,
    /// What keeps the Raft log. `None` is a file in `data_dir`.
    pub storage: Option<Arc<dyn Storage>>,
    pub quota: Quota,
    /// Where clients reach this node.
    pub native_address: String,
    pub http_address: String,
    pub snapshot_interval: u64,
    /// Proposals are told apart by what it draws, so no two runs may repeat one sequence.
    pub random: Random,
}

impl Config {
    pub(crate) fn log_path(&self) -> PathBuf {
        self.data_dir.join("raft.redb")
    }

    /// Where the other nodes reach this one.
    pub(crate) fn own_address(&self) -> String {
        let listed = self.peers.get(&self.node).cloned();
        listed.unwrap_or_else(|| self.peer_addr.to_string())
    }
}
