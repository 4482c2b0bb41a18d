//! Hands the lead to another node. openraft has no call for that, but its leader yields to a candidate whose log
//! is as long as its own.

use std::sync::Arc;

use postern_catalog::NodeId;
use tokio::time::timeout;

use super::leases::Leases;
use crate::lease::LEASE;
use crate::peer::{Peers, Request, Response};
use crate::raft::Group;

#[derive(Clone)]
pub struct LeadTransfer {
    pub group: Group,
    pub peers: Arc<Peers>,
    pub leases: Arc<Leases>,
}

impl LeadTransfer {
    /// Yields only to a node that serves clients and is fit to lead.
    pub async fn step_down(&self) {
        let is_serving = |node| {
            let table = self.leases.table();
            table.is_some_and(|table| table.silence(node) < LEASE / 2)
        };
        self.yield_to(|node| is_serving(node) && self.group.replica.catalog().is_fit(node))
            .await;
    }

    /// Tries the voters in turn, for as long as this node leads.
    pub async fn yield_to(&self, is_fit: impl Fn(NodeId) -> bool) {
        for node in self.group.voters() {
            if node != self.group.node && self.group.is_leader() && is_fit(node) {
                _ = timeout(LEASE, self.hand_to(node)).await;
            }
        }
    }

    async fn hand_to(&self, node: NodeId) {
        let logged = self.group.last_log_index();
        self.peers.ask(node, Request::AwaitApplied(logged)).await;
        if let Response::Done = self.peers.ask(node, Request::StandForElection).await {
            let is_other = |leader| leader != self.group.node;
            let mut metrics = self.group.raft.server_metrics();
            let passed = metrics.wait_for(|metrics| metrics.current_leader.is_some_and(is_other));
            _ = passed.await;
        }
    }
}
