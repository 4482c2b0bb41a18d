//! This node's place in the Raft group: who leads, who votes, and the catalog that the log has built here.

use std::collections::BTreeMap;
use std::sync::Arc;

use openraft::error::Fatal;
use openraft::{BasicNode, Membership, Raft, ServerState, SnapshotPolicy};
use postern_catalog::NodeId;
use postern_seams::Random;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use super::disk::Disk;
use super::log_store::LogStore;
use super::network::Network;
use super::state_machine::StateMachine;
use super::status::RaftMember;
use crate::error::ClusterError;
use crate::lease::LEASE;
use crate::peer::{Peers, watch_for_death};
use crate::raft_types::Types;
use crate::replica::Replica;

#[derive(Clone)]
pub struct Group {
    pub node: NodeId,
    pub raft: Raft<Types>,
    pub replica: Arc<Replica>,
}

impl Group {
    pub async fn start(
        snapshot_interval: u64,
        random: Random,
        disk: Disk,
        peers: Arc<Peers>,
    ) -> Result<Self, ClusterError> {
        // openraft draws this once, between its two bounds. Drawing it here lets a seed decide.
        let election_timeout = 500 + random.draw::<u64>() % 100;
        let config = Arc::new(openraft::Config {
            // The heartbeat interval is also the time allowed for an append, fsync included. So appends are small.
            heartbeat_interval: 150,
            max_payload_entries: 32,
            election_timeout_min: election_timeout,
            election_timeout_max: election_timeout + 1,
            install_snapshot_timeout: 10_000,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(snapshot_interval),
            max_in_snapshot_log_to_keep: snapshot_interval / 5,
            ..openraft::Config::default()
        });
        let node = peers.node();
        let replica = Arc::<Replica>::default();
        let machine = StateMachine::open(disk.clone(), replica.clone(), random)
            .map_err(ClusterError::storage)?;
        let raft = Raft::new(node, config, Network(peers), LogStore(disk), machine).await;
        Ok(Self {
            node,
            raft: raft.map_err(ClusterError::storage)?,
            replica,
        })
    }

    /// Returns once Raft has stopped, with the reason if it gave one.
    pub async fn stopped(&self) -> Option<Fatal<NodeId>> {
        let mut metrics = self.raft.metrics();
        let last = metrics.wait_for(|metrics| metrics.running_state.is_err());
        last.await.ok()?.running_state.clone().err()
    }

    /// `None` unless this node leads.
    pub fn leading_term(&self) -> Option<u64> {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow();
        (metrics.state == ServerState::Leader).then_some(metrics.vote.leader_id.term)
    }

    pub fn is_leader(&self) -> bool {
        self.leading_term().is_some()
    }

    /// An isolated leader still calls itself leader; only this asks a quorum.
    pub async fn confirm_leadership(&self) -> Option<()> {
        let confirmed = timeout(LEASE, self.raft.ensure_linearizable()).await;
        confirmed.ok()?.ok().map(drop)
    }

    pub fn last_log_index(&self) -> u64 {
        self.raft.metrics().borrow().last_log_index.unwrap_or(0)
    }

    /// An index that no committed entry is beyond. A leader that restarts keeps its term but forgets what was
    /// committed, so its log's end is used.
    pub async fn confirmed_index(&self) -> Option<u64> {
        self.confirm_leadership().await?;
        let logged = self.last_log_index();
        Some(logged.max(self.replica.read().index()))
    }

    /// Afterwards the leader's catalog holds every change that was committed before.
    pub async fn catch_up(&self) -> Option<()> {
        let index = self.confirmed_index().await?;
        timeout(LEASE, self.replica.reached(index)).await.ok()
    }

    /// Whether the catalog has the node, which is what allows it to be a member.
    pub fn lists(&self, node: NodeId) -> bool {
        self.replica.catalog().nodes().contains_key(&node)
    }

    /// Asks Raft itself, whereas [`Self::members`] is what it last reported.
    pub async fn membership(&self) -> Option<Membership<NodeId, BasicNode>> {
        self.raft
            .with_raft_state(|state| state.membership_state.effective().membership().clone())
            .await
            .ok()
    }

    pub fn members(&self) -> BTreeMap<NodeId, RaftMember> {
        let metrics = self.raft.server_metrics();
        let members = metrics.borrow().membership_config.clone();
        let member = |id, node: &BasicNode| RaftMember {
            address: node.addr.clone(),
            is_voter: members.voter_ids().any(|voter| voter == id),
        };
        let nodes = members.nodes();
        nodes.map(|(id, node)| (*id, member(*id, node))).collect()
    }

    pub fn voters(&self) -> impl Iterator<Item = NodeId> {
        let members = self.members().into_iter();
        members.filter_map(|(id, member)| member.is_voter.then_some(id))
    }

    /// Tells `peers` the members' addresses, and watches each other member for its death.
    pub async fn follow_members(self, peers: Arc<Peers>) {
        let mut metrics = self.raft.server_metrics();
        let mut watches = BTreeMap::<NodeId, JoinHandle<()>>::new();
        loop {
            let members = self.members();
            peers.learn(
                members
                    .iter()
                    .map(|(id, member)| (*id, member.address.clone())),
            );
            for (_, watch) in watches.extract_if(.., |id, _| !members.contains_key(id)) {
                watch.abort();
            }
            for id in members.into_keys().filter(|id| *id != self.node) {
                watches
                    .entry(id)
                    .or_insert_with(|| spawn_local(watch_for_death(peers.clone(), id)));
            }
            if metrics.changed().await.is_err() {
                return;
            }
        }
    }
}
