//! A queue that the catalog has given to this node, and what its actor is handed.

use std::sync::Arc;

use parking_lot::Mutex;
use postern_catalog::{Command, Id, Queue};
use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_seams::Clock;
use postern_store::QueueStore;

use super::{QueueStats, RelayRequests};
use crate::engine::{Consuming, Metrics, Retries, Taps};

pub struct QueueResources {
    pub cluster: Cluster,
    pub store: QueueStore,
    pub retries: Arc<Retries>,
    pub consuming: Arc<Consuming>,
    pub relay: Arc<RelayRequests>,
    pub taps: Arc<Taps>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
}

pub(super) struct OwnedQueue {
    pub resources: Arc<QueueResources>,
    pub queue: Arc<Queue>,
    pub epoch: Id,
    pub stats: Arc<Mutex<QueueStats>>,
}

impl OwnedQueue {
    /// By this node's copy of the catalog, which may be out of date while the node has no lease.
    pub fn is_still_owned(&self) -> bool {
        self.resources.cluster.owns(self.queue.id, self.epoch)
    }

    /// Whether it has been given to another owner, which has not waited for this one's last commit.
    pub fn is_taken_over(&self) -> bool {
        let catalog = self.resources.cluster.catalog();
        catalog
            .queue(self.queue.id)
            .is_some_and(|placed| placed.epoch != self.epoch)
    }

    pub fn is_certainly_owned(&self) -> bool {
        self.resources.cluster.holds_lease() && self.is_still_owned()
    }

    pub fn propose_deletion(&self) {
        self.propose(Command::DeleteQueue(self.queue.id));
    }

    /// The command takes effect only if the queue has not changed hands.
    pub fn propose(&self, command: Command) {
        let command = Command::AsOwner {
            queue: self.queue.id,
            epoch: self.epoch,
            command: Box::new(command),
        };
        self.resources.cluster.propose_in_background(command);
    }
}
