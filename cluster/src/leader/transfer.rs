//! Hands the lead to another node. openraft has no call for that, but its leader yields to a candidate whose log
//! is as long as its own.

use std::sync::Arc;

use futures_util::future::join_all;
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

    /// Tries the voters in turn, for as long as this node leads. With this node's own vote, those that stand together
    /// are a majority.
    pub async fn yield_to(&self, is_fit: impl Fn(NodeId) -> bool) {
        let others = self.group.voters().filter(|node| *node != self.group.node);
        let fit = Vec::from_iter(others.filter(|node| is_fit(*node)));
        for candidates in fit.chunks((self.group.voters().count() / 2).max(1)) {
            if self.group.is_leader() {
                _ = timeout(LEASE, self.hand_to(candidates)).await;
            }
        }
    }

    async fn hand_to(&self, candidates: &[NodeId]) {
        let logged = self.group.last_log_index();
        let catch_up = |node: &NodeId| self.peers.ask(*node, Request::AwaitApplied(logged));
        join_all(candidates.iter().map(catch_up)).await;
        let stand = |node: &NodeId| self.peers.ask(*node, Request::StandForElection);
        let answers = join_all(candidates.iter().map(stand)).await;
        if answers
            .iter()
            .any(|answer| matches!(answer, Response::Done))
        {
            let is_other = |leader| leader != self.group.node;
            let mut metrics = self.group.raft.server_metrics();
            let passed = metrics.wait_for(|metrics| metrics.current_leader.is_some_and(is_other));
            _ = passed.await;
        }
    }
}
