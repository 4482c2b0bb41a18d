//! Postern's replicated catalog, liveness, placement and peer links.

pub mod catalog;
mod cluster;
mod copy;
mod enrolment;
mod error;
mod ids;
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
pub use copy::{CatalogCopy, CopyStatus, CopyWrite};
pub use error::{ClusterError, ProposeError};
pub use ids::{ConnectionId, Id, Identity, NodeId, QueueId};
pub use membership::RaftMember;
pub use peer::{IncomingLink, Link, PeerError, PeerTls};
pub use status::{RaftStatus, Role};
pub use stream::Stream;
