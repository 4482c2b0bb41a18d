//! Keeps Raft's members in step with the catalog's nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use openraft::{BasicNode, ChangeMembers};
use postern_catalog::NodeId;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::leases::{Leases, WATCH_INTERVAL};
use super::transfer::LeadTransfer;
use crate::lease::LEASE;
use crate::peer::{Peers, Request, Response};
use crate::raft::Group;
use crate::run::Run;
use crate::waiting::PROPOSAL_TIMEOUT;

pub struct Membership {
    group: Group,
    peers: Arc<Peers>,
    /// Held throughout a change, so that there is one at a time.
    changing: Mutex<()>,
}

impl Membership {
    pub fn new(group: Group, peers: Arc<Peers>) -> Arc<Self> {
        Arc::new(Self {
            group,
            peers,
            changing: Mutex::default(),
        })
    }

    /// Asks the voters, since the catalog takes a node for up until its lease has run out.
    pub async fn has_majority_without(&self, node: NodeId) -> bool {
        let answers = async |id| {
            id == self.group.node
                || matches!(timeout(LEASE, self.peers.probe(id)).await, Ok(Ok(())))
        };
        let all = join_all(self.group.voters().filter(|id| *id != node).map(answers)).await;
        2 * all.iter().filter(|answered| **answered).count() > all.len()
    }

    /// While this node leads, it evicts the nodes that the catalog no longer lists, and steps down if it is unfit.
    pub async fn watch(self: Arc<Self>, run: Arc<Run>, leases: Arc<Leases>, lead: LeadTransfer) {
        let has_no_lease = |node| leases.table().is_some_and(|table| table.has_expired(node));
        let is_removed =
            |node: &NodeId| *node != run.node && !self.group.lists(*node) && has_no_lease(*node);
        loop {
            sleep(WATCH_INTERVAL).await;
            if !self.group.is_leader() {
                continue;
            }
            if run.is_leaving() || run.is_unfit(&self.group.replica.catalog()) {
                lead.step_down().await;
            }
            if let Some(node) = self.group.members().into_keys().find(is_removed)
                && self.group.catch_up().await.is_some()
                && self.has_majority_without(node).await
                && is_removed(&node)
            {
                self.evict(node).await;
            }
        }
    }

    /// For a node that the catalog does not list. It is told so only once no quorum needs it.
    pub async fn reject(&self, node: NodeId) -> Option<Response> {
        self.group.catch_up().await?;
        (!self.group.lists(node) && self.group.membership().await?.get_node(&node).is_none())
            .then_some(Response::NotAMember)
    }

    /// openraft does not support a member that lost its log, so such a node is removed before it joins again.
    pub async fn evict(&self, node: NodeId) -> Option<Response> {
        let _changing = self.changing.lock().await;
        self.group.confirm_leadership().await?;
        let members = self.group.membership().await?;
        let only = BTreeSet::from([node]);
        if members.voter_ids().any(|voter| voter == node) {
            self.change(ChangeMembers::RemoveVoters(only)).await?;
        } else if members.get_node(&node).is_some() {
            self.change(ChangeMembers::RemoveNodes(only)).await?;
        }
        Some(Response::Done)
    }

    /// Makes the node a learner, and a voter once it has caught up.
    pub async fn admit(&self, node: NodeId, address: String) -> Option<Response> {
        let _changing = self.changing.lock().await;
        // A deposed leader may still have as a voter a node that has been evicted since.
        self.group.confirm_leadership().await?;
        if !self.group.lists(node) {
            return self.reject(node).await;
        }
        let members = self.group.membership().await?;
        if members.get_joint_config().len() > 1 || !members.voter_ids().any(|voter| voter == node) {
            let learner = BasicNode::new(address);
            let adding = self.group.raft.add_learner(node, learner, false);
            let added = timeout(PROPOSAL_TIMEOUT, adding).await.ok()?.ok()?;
            // A voter that is not listening would cost a small cluster its quorum.
            let request = Request::AwaitApplied(added.log_id.index);
            let caught_up = timeout(PROPOSAL_TIMEOUT, self.peers.ask(node, request)).await;
            if !matches!(caught_up, Ok(Response::Done)) {
                return None;
            }
            let only = BTreeSet::from([node]);
            self.change(ChangeMembers::AddVoterIds(only)).await?;
        }
        Some(Response::Done)
    }

    async fn change(&self, change: ChangeMembers<NodeId, BasicNode>) -> Option<()> {
        let changing = self.group.raft.change_membership(change, false);
        let changed = timeout(PROPOSAL_TIMEOUT, changing).await;
        changed.ok()?.ok().map(drop)
    }
}
