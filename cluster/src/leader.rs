//! What a node does while it is the Raft leader.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures_util::future::join_all;
use openraft::{BasicNode, ChangeMembers};
use parking_lot::{MappedMutexGuard, MutexGuard};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::catalog::{Command, NodeState};
use crate::cluster::PROPOSAL_TIMEOUT;
use crate::lease::LEASE;
use crate::peer::{Proposed, Request, Response};
use crate::{Cluster, NodeId};

/// Well past the time after which a node without a lease closes its connections.
const GONE_AFTER: Duration = Duration::from_secs(15);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// What the leader of one term knows about leases.
pub struct Tenure {
    term: u64,
    /// Any lease from an earlier leader was asked for before this.
    since: Instant,
    asked: HashMap<NodeId, Instant>,
    /// When each node last asked while it held a lease. One that hears no answers asks in vain.
    serving: HashMap<NodeId, Instant>,
}

impl Tenure {
    fn lease_expiry(&self, node: NodeId) -> Instant {
        *self.asked.get(&node).unwrap_or(&self.since) + LEASE
    }

    fn silence(&self, node: NodeId) -> Duration {
        self.serving.get(&node).unwrap_or(&self.since).elapsed()
    }
}

impl Cluster {
    fn tenure(&self) -> Option<MappedMutexGuard<'_, Tenure>> {
        let term = self.leading_term()?;
        let mut tenure = self.0.tenure.lock();
        tenure.take_if(|tenure| tenure.term != term);
        let fresh = || Tenure { term, since: Instant::now(), asked: HashMap::new(), serving: HashMap::new() };
        Some(MutexGuard::map(tenure, |tenure| tenure.get_or_insert_with(fresh)))
    }

    /// An isolated leader still calls itself leader; only this asks a quorum.
    async fn confirm_leadership(&self) -> Option<()> {
        timeout(LEASE, self.0.raft.ensure_linearizable()).await.ok()?.ok().map(drop)
    }

    pub(crate) async fn grant_lease(&self, node: NodeId, holds_one: bool) -> Option<Response> {
        {
            let mut tenure = self.tenure()?;
            tenure.asked.insert(node, Instant::now());
            if holds_one {
                tenure.serving.insert(node, Instant::now());
            }
        }

        self.confirm_leadership().await?;
        // A leader that restarts keeps its term but forgets what was committed, so its log's end is used.
        let logged = self.0.raft.metrics().borrow().last_log_index.unwrap_or_default();
        Some(Response::Lease { index: logged.max(self.0.replica.read().index()), settled: self.settled() })
    }

    pub(crate) async fn commit(&self, command: Command) -> Option<Response> {
        if let Command::NodeUp { node, .. } = command {
            self.tenure()?.serving.insert(node, Instant::now());
        }
        let committing = async {
            let written = self.0.raft.client_write(command).await.ok()?;
            if written.data.is_ok() {
                self.settle().await?;
            }
            let (result, index) = (written.data, written.log_id.index);
            Some(Response::Proposed(Proposed { result, index, settled: self.settled() }))
        };
        timeout(PROPOSAL_TIMEOUT, committing).await.ok()?
    }

    /// Waits until all that is applied here is in the database, and applied on every node that holds a lease.
    async fn settle(&self) -> Option<()> {
        let (index, next_id) = {
            let applied = self.0.replica.read();
            (applied.index(), applied.catalog.next_id())
        };
        let expiries: Vec<_> = {
            let tenure = self.tenure()?;
            self.0.peers.others().map(|node| (node, tenure.lease_expiry(node))).collect()
        };
        let visible =
            expiries.into_iter().filter(|(_, expiry)| *expiry > Instant::now()).map(|(node, expiry)| {
                timeout_at(expiry, async move {
                    while !matches!(
                        self.0.peers.call(node, Request::AwaitApplied(index)).await,
                        Ok(Response::Done)
                    ) {
                        sleep(WATCH_INTERVAL).await;
                    }
                })
            });
        tokio::join!(self.copied(), join_all(visible));
        self.note_settled(next_id);
        Some(())
    }

    /// Gives away the queues of nodes whose lease has run out.
    pub(crate) async fn watch_nodes(self) {
        loop {
            let before = Instant::now();
            sleep(WATCH_INTERVAL).await;
            if before.elapsed() > LEASE / 2 {
                // This node was the one that stood still, so the others' silence proves nothing.
                *self.0.tenure.lock() = None;
            }
            if let Some((node, boot, state)) = self.next_verdict()
                && self.confirm_leadership().await.is_some()
            {
                tracing::warn!(node, ?state, "a node has stopped renewing its lease");
                _ = timeout(LEASE, self.0.raft.client_write(Command::NodeDown { node, boot, state })).await;
            }
        }
    }

    fn next_verdict(&self) -> Option<(NodeId, Option<u64>, NodeState)> {
        let mut tenure = self.tenure()?;
        if !self.holds_lease() {
            // A leader without a quorum grants no leases, so no node is to blame for lacking one.
            tenure.serving = self.0.peers.others().map(|node| (node, Instant::now())).collect();
            return None;
        }
        let catalog = self.catalog();
        let mut others = catalog.nodes().iter().filter(|(id, _)| **id != self.node());
        others.find_map(|(id, node)| match node.state {
            NodeState::Up if tenure.silence(*id) > LEASE => Some((*id, node.boot, NodeState::Silent)),
            NodeState::Silent if tenure.silence(*id) > GONE_AFTER => Some((*id, node.boot, NodeState::Gone)),
            _ => None,
        })
    }

    /// openraft does not support a member that lost its log, so such a node is removed before it joins again.
    pub(crate) async fn evict(&self, node: NodeId) -> Option<Response> {
        let _turn = self.0.changing_members.lock().await;
        self.confirm_leadership().await?;
        let members = self.members().await?;
        let only = BTreeSet::from([node]);
        if members.voter_ids().any(|voter| voter == node) {
            self.change_members(ChangeMembers::RemoveVoters(only)).await?;
        } else if members.get_node(&node).is_some() {
            self.change_members(ChangeMembers::RemoveNodes(only)).await?;
        }
        Some(Response::Done)
    }

    pub(crate) async fn admit(&self, node: NodeId, address: String) -> Option<Response> {
        let _turn = self.0.changing_members.lock().await;
        self.leading_term()?;
        let members = self.members().await?;
        if members.get_joint_config().len() > 1 || !members.voter_ids().any(|voter| voter == node) {
            let learning = self.0.raft.add_learner(node, BasicNode::new(address), false);
            let added = timeout(PROPOSAL_TIMEOUT, learning).await.ok()?.ok()?.log_id.index;
            // A voter that is not listening would cost a small cluster its quorum.
            let caught_up =
                timeout(PROPOSAL_TIMEOUT, self.0.peers.call(node, Request::AwaitApplied(added))).await;
            matches!(caught_up, Ok(Ok(Response::Done))).then_some(())?;
            self.change_members(ChangeMembers::AddVoterIds(BTreeSet::from([node]))).await?;
        }
        Some(Response::Done)
    }

    async fn change_members(&self, change: ChangeMembers<NodeId, BasicNode>) -> Option<()> {
        timeout(PROPOSAL_TIMEOUT, self.0.raft.change_membership(change, false)).await.ok()?.ok().map(drop)
    }
}
