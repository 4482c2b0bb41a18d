//! Postern's replicated catalog, liveness, placement and peer links.

mod cluster;
mod copy;
mod enrolment;
mod error;

mod leader;
mod lease;
mod membership;
mod peer;
mod raft;
mod replica;
mod requests;
mod startup;
mod status;
mod stream;
mod succession;

pub use cluster::{Cluster, Config};
pub use error::{ClusterError, ProposeError};
pub use membership::RaftMember;
pub use peer::{IncomingLink, Link, PeerError, PeerTls};
pub use postern_catalog as catalog;
pub use postern_catalog::{
    CatalogCopy, ConnectionId, CopyStatus, CopyWrite, Id, Identity, NodeId, QueueId,
};
pub use status::{RaftStatus, Role};
pub use stream::Stream;
