//! The numbers that name nodes, runs, objects, connections and clusters.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type NodeId = u64;

/// A random number that tells one run of a node's process from all others.
pub type RunId = u64;

/// Names a catalog object or an ownership epoch. Ids only grow, across generations too.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Id(pub u64);

pub type QueueId = Id;

impl Id {
    pub fn first_of(generation: u32) -> Self {
        Self(u64::from(generation) << 40)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConnectionId {
    pub node: NodeId,
    pub number: u64,
}

impl ConnectionId {
    /// For a request that comes by no lasting connection, and so can use no exclusive queue.
    pub fn none_at(node: NodeId) -> Self {
        Self {
            node,
            number: u64::MAX,
        }
    }
}

/// One founding of a cluster on a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Drawn at random, since a restored database can come to the same generation twice.
    pub cluster: u64,
    pub generation: u32,
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "cluster {:016x}, generation {}",
            self.cluster, self.generation
        )
    }
}
