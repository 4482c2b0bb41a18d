//! What a node does while it is the Raft leader. Every node has these parts, and they idle on a follower.

mod commits;
mod leases;
mod liveness;
mod membership;
mod transfer;

pub use commits::Commits;
pub use leases::Leases;
pub use liveness::Liveness;
pub use membership::Membership;
pub use transfer::LeadTransfer;
