//! Keeps Raft's members in step with the catalog's nodes.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use openraft::{BasicNode, ChangeMembers};
use tokio::time::{sleep, timeout};

use crate::cluster::PROPOSAL_TIMEOUT;
use crate::leader::WATCH_INTERVAL;
use crate::lease::LEASE;
use crate::peer::{Request, Response};
use crate::{Cluster, NodeId};

pub struct RaftMember {
    pub address: String,
    pub is_voter: bool,
}

impl Cluster {
    pub fn raft_members(&self) -> BTreeMap<NodeId, RaftMember> {
        let members = self
            .0
            .raft
            .server_metrics()
            .borrow()
            .membership_config
            .clone();
        let member = |id, node: &BasicNode| RaftMember {
            address: node.addr.clone(),
            is_voter: members.voter_ids().any(|voter| voter == id),
        };
        members
            .nodes()
            .map(|(id, node)| (*id, member(*id, node)))
            .collect()
    }

    pub(crate) fn voters(&self) -> impl Iterator<Item = NodeId> {
        self.raft_members()
            .into_iter()
            .filter(|(_, member)| member.is_voter)
            .map(|(id, _)| id)
    }

    /// Asks them, since the catalog takes a node for up until its lease has run out.
    pub(crate) async fn has_majority_without(&self, node: NodeId) -> bool {
        let answers = async |id| {
            id == self.node() || matches!(timeout(LEASE, self.0.peers.probe(id)).await, Ok(Ok(())))
        };
        let all = join_all(self.voters().filter(|id| *id != node).map(answers)).await;
        2 * all.iter().filter(|answered| **answered).count() > all.len()
    }

    pub(crate) async fn learn_addresses(self) {
        let mut metrics = self.0.raft.server_metrics();
        loop {
            self.0.peers.learn(
                self.raft_members()
                    .into_iter()
                    .map(|(id, member)| (id, member.address)),
            );
            if metrics.changed().await.is_err() {
                return;
            }
        }
    }

    /// While this node leads, it takes out of Raft whom the catalog no longer lists, and steps down if it is unfit.
    pub(crate) async fn watch_members(self) {
        loop {
            sleep(WATCH_INTERVAL).await;
            if !self.is_leader() {
                continue;
            }
            if self.is_leaving() || self.has_become_unfit() {
                self.step_down().await;
            }
            let is_removed = |node: &NodeId| {
                *node != self.node() && !self.lists(*node) && self.has_lost_lease(*node)
            };
            if let Some(node) = self.raft_members().into_keys().find(is_removed)
                && self.catch_up().await.is_some()
                && self.has_majority_without(node).await
                && is_removed(&node)
            {
                self.evict(node).await;
            }
        }
    }

    pub(crate) fn lists(&self, node: NodeId) -> bool {
        self.catalog().nodes().contains_key(&node)
    }

    fn has_become_unfit(&self) -> bool {
        let catalog = self.catalog();
        catalog
            .nodes()
            .get(&self.node())
            .is_none_or(|me| me.run_id == Some(self.run_id()) && !catalog.is_fit(self.node()))
    }

    /// For a node that the catalog does not list. It is told so only once no quorum needs it.
    pub(crate) async fn turn_away(&self, node: NodeId) -> Option<Response> {
        self.catch_up().await?;
        (!self.lists(node) && self.members().await?.get_node(&node).is_none())
            .then_some(Response::NotAMember)
    }

    /// openraft does not support a member that lost its log, so such a node is removed before it joins again.
    pub(crate) async fn evict(&self, node: NodeId) -> Option<Response> {
        let _turn = self.0.changing_members.lock().await;
        self.confirm_leadership().await?;
        let members = self.members().await?;
        let only = BTreeSet::from([node]);
        if members.voter_ids().any(|voter| voter == node) {
            self.change_members(ChangeMembers::RemoveVoters(only))
                .await?;
        } else if members.get_node(&node).is_some() {
            self.change_members(ChangeMembers::RemoveNodes(only))
                .await?;
        }
        Some(Response::Done)
    }

    pub(crate) async fn admit(&self, node: NodeId, address: String) -> Option<Response> {
        let _turn = self.0.changing_members.lock().await;
        self.leading_term()?;
        if !self.lists(node) {
            return self.turn_away(node).await;
        }
        let members = self.members().await?;
        if members.get_joint_config().len() > 1 || !members.voter_ids().any(|voter| voter == node) {
            let learning = self
                .0
                .raft
                .add_learner(node, BasicNode::new(address), false);
            let added = timeout(PROPOSAL_TIMEOUT, learning)
                .await
                .ok()?
                .ok()?
                .log_id
                .index;
            // A voter that is not listening would cost a small cluster its quorum.
            let caught_up = timeout(
                PROPOSAL_TIMEOUT,
                self.0.peers.call(node, Request::AwaitApplied(added)),
            )
            .await;
            matches!(caught_up, Ok(Ok(Response::Done))).then_some(())?;
            self.change_members(ChangeMembers::AddVoterIds(BTreeSet::from([node])))
                .await?;
        }
        Some(Response::Done)
    }

    async fn change_members(&self, change: ChangeMembers<NodeId, BasicNode>) -> Option<()> {
        timeout(
            PROPOSAL_TIMEOUT,
            self.0.raft.change_membership(change, false),
        )
        .await
        .ok()?
        .ok()
        .map(drop)
    }
}
