//! openraft's storage and network, and the group that runs on them.

mod disk;
mod file;
mod group;
mod log_store;
mod network;
mod state_machine;
mod status;
mod storage;
#[cfg(test)]
mod tests;

pub use disk::Disk;
pub use group::Group;
pub use status::{RaftMember, RaftStatus, Role};
pub use storage::{Batch, DiskError, Indexes, Storage};
