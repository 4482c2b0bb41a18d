//! Tells queues of the handoff rows that no session is going to send them.

use std::sync::Arc;

use postern_cluster::Cluster;
use postern_store::{HandoffStore, StoreError};

use crate::engine::upkeep::every_second;
use crate::engine::{Owners, Queues, RelayRequests, Upkeep};

pub struct HandoffRelay {
    pub cluster: Cluster,
    pub store: Arc<dyn HandoffStore>,
    pub queues: Arc<Queues>,
    pub owners: Arc<Owners>,
    pub requests: Arc<RelayRequests>,
    pub upkeep: Arc<Upkeep>,
}

impl HandoffRelay {
    pub async fn run(self) {
        let pass_on_requests = async {
            loop {
                let queues = self.requests.handoffs_added().await;
                self.owners.request_sweeps(queues);
            }
        };
        let search = every_second("sweep handoffs", || self.find_due());
        tokio::join!(pass_on_requests, search);
    }

    /// One query per node finds what a dead origin or a lost request has left, however many queues there are.
    async fn find_due(&self) -> Result<(), StoreError> {
        let mut deleted = Vec::new();
        let live = self.cluster.live_runs();
        for queue in self.store.queues_with_due_handoffs(&live).await? {
            match self.cluster.owner_of(queue) {
                Some(_) => self.queues.sweep(queue),
                None => deleted.push(queue),
            }
        }
        if deleted.is_empty() || !self.cluster.is_leader() {
            return Ok(());
        }
        self.upkeep.reap_again(&deleted).await
    }
}
