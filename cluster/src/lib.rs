//! What the nodes of a cluster do together: they replicate the catalog with Raft, hold leases, and open links to
//! each other. [`Cluster`] is the handle for all of it.

mod cluster;
mod config;
mod copy;
mod election;
mod error;
mod leader;
mod lease;
mod peer;
mod presence;
mod progress;
mod proposals;
mod raft;
mod raft_types;
mod replica;
mod requests;
mod responder;
mod run;
mod startup;
mod stream;
mod waiting;

pub use cluster::Cluster;
pub use config::Config;
pub use error::{ClusterError, ProposeError};
pub use peer::{
    Accepted, FrameEncoding, Incoming, IncomingLink, Link, PeerError, PeerStream, PeerTls,
    TcpTransport, Transport,
};
pub use postern_catalog as catalog;
pub use postern_catalog::{
    CatalogCopy, ConnectionId, CopyStatus, CopyWrite, Id, Identity, NodeId, QueueId,
};
pub use raft::{Batch, DiskError, Indexes, RaftMember, RaftStatus, Role, Storage};
pub use replica::QueueCursor;
pub use stream::Stream;
