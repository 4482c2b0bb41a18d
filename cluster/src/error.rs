//! Why a node cannot run, and why a proposal fails.

use std::net::SocketAddr;
use std::path::PathBuf;

use postern_catalog::{Identity, NodeId, Refusal, UnsupportedLevel};

/// Why a node cannot start, or cannot go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("another Postern node is using {0}; give each node its own data_dir")]
    DataDirInUse(PathBuf),
    #[error("the Raft log cannot be read or written: {0}")]
    Storage(String),
    #[error("cannot listen on peer_addr {address}: {cause}")]
    Listen { address: SocketAddr, cause: String },
    #[error("cannot start the Raft thread: {0}")]
    Thread(String),
    #[error(
        "this data_dir belongs to node {stored}, but node_id is {configured}; correct one of the two"
    )]
    OtherNode { stored: NodeId, configured: NodeId },
    #[error(
        "this node's cluster includes node {0}, but `peers` is not set; give it the same `peers` as before"
    )]
    UnlistedMember(NodeId),
    #[error(
        "node {0} is not a member of the cluster; to add it, run `postern cluster join {0}` against a member"
    )]
    NotAMember(NodeId),
    #[error(
        "this node belongs to {ours}, but the database holds {}. Check database_url; if it is right, delete \
         {log} and start the node again: it will join afresh, and no message is lost",
        .theirs.map_or("no cluster".to_owned(), |identity| identity.to_string())
    )]
    OtherCluster {
        ours: Identity,
        theirs: Option<Identity>,
        log: PathBuf,
    },
    #[error(
        "the database is behind this node (catalog position {stored}, but {known} was once stored), so it has \
         been restored from a backup. Stop every node, delete {log} on each, and start them all again"
    )]
    DatabaseBehind {
        stored: u64,
        known: u64,
        log: PathBuf,
    },
    #[error(
        "node {0} belongs to a cluster that is not the one in this database; give every node the same database_url"
    )]
    PeerOnOtherDatabase(NodeId),
    #[error(transparent)]
    Level(#[from] UnsupportedLevel),
    #[error("{0}")]
    Database(String),
}

impl ClusterError {
    pub(crate) fn storage(cause: impl std::fmt::Display) -> Self {
        Self::Storage(cause.to_string())
    }

    pub(crate) fn thread(cause: impl std::fmt::Display) -> Self {
        Self::Thread(cause.to_string())
    }

    pub(crate) fn database(cause: impl std::fmt::Display) -> Self {
        Self::Database(cause.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProposeError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "the cluster or its database did not answer in time, so the change may or may not have been made"
    )]
    Unavailable,
}
