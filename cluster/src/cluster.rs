//! The handle through which the broker uses the cluster. Each method passes on to the part that does the work.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use postern_catalog::{Catalog, Command, Id, Identity, NodeId, NodeState, Outcome, QueueId, RunId};
use postern_seams::Thread;
use tokio::sync::watch;

use crate::error::{ClusterError, ProposeError};
use crate::leader::LeadTransfer;
use crate::lease::NodeLease;
use crate::peer::{Link, PeerError, Peers};
use crate::progress::Progress;
use crate::proposals::Proposals;
use crate::raft::{Group, RaftMember, RaftStatus};
use crate::replica::{Applied, QueueCursor};
use crate::run::Run;

#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Parts>);

/// What the handle's methods need. No part sees it.
pub(crate) struct Parts {
    pub identity: Identity,
    pub thread: Thread,
    pub run: Arc<Run>,
    pub group: Group,
    pub peers: Arc<Peers>,
    pub lease: Arc<NodeLease>,
    pub progress: Arc<Progress>,
    pub proposals: Arc<Proposals>,
    pub transfer: LeadTransfer,
    pub failure: watch::Sender<Option<ClusterError>>,
}

impl Cluster {
    pub fn node(&self) -> NodeId {
        self.0.group.node
    }

    pub fn identity(&self) -> Identity {
        self.0.identity
    }

    pub fn version(&self) -> &'static str {
        self.0.peers.release().version
    }

    pub fn run_id(&self) -> RunId {
        self.0.run.id
    }

    /// The first release's name for [`Self::run_id`].
    pub fn boot(&self) -> RunId {
        self.run_id()
    }

    pub fn name(&self) -> String {
        self.name_in(&self.catalog())
    }

    /// For a caller that holds the catalog's lock.
    pub fn name_in(&self, catalog: &Catalog) -> String {
        let given = catalog
            .global_parameters()
            .get(postern_catalog::CLUSTER_NAME);
        let given = given.and_then(|(_, parameter)| parameter.value.as_text());
        given.map_or_else(
            || format!("postern-{:016x}", self.identity().cluster),
            str::to_owned,
        )
    }

    /// Holds a lock: never keep it across an await.
    pub fn catalog(&self) -> impl Deref<Target = Catalog> {
        self.0.group.replica.catalog()
    }

    /// Yields the applied log index whenever the catalog may have changed.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.0.group.replica.subscribe()
    }

    /// The queues that may have been declared or deleted since `cursor`, which it moves on. `None` if any may have
    /// changed. Call it before looking at the catalog.
    pub fn changed_queues(&self, cursor: &mut QueueCursor) -> Option<Vec<QueueId>> {
        self.0.group.replica.read().changed_queues(cursor)
    }

    /// `None` once the queue has been deleted.
    pub fn owner_of(&self, queue: QueueId) -> Option<NodeId> {
        self.catalog().queue(queue).map(|placed| placed.owner)
    }

    pub fn owns(&self, queue: QueueId, epoch: Id) -> bool {
        self.catalog()
            .queue(queue)
            .is_some_and(|placed| placed.owner == self.node() && placed.epoch == epoch)
    }

    /// Whether the queue is in the database's copy, and known to every node that serves clients.
    pub fn has_settled_queue(&self, vhost: &str, name: &str) -> bool {
        self.catalog()
            .queue_named(vhost, name)
            .is_some_and(|placed| placed.queue.id < self.0.progress.settled())
    }

    /// The runs of the nodes that are up.
    pub fn live_runs(&self) -> Vec<RunId> {
        let catalog = self.catalog();
        let nodes = catalog.nodes().values();
        let up = nodes.filter(|node| node.state == NodeState::Up);
        up.filter_map(|node| node.run_id).collect()
    }

    pub fn is_drained(&self) -> bool {
        let catalog = self.catalog();
        let me = catalog.nodes().get(&self.node());
        me.is_some_and(|me| me.is_drained)
    }

    pub fn holds_lease(&self) -> bool {
        self.0.lease.holds()
    }

    /// Returns once this node holds a lease.
    pub async fn leased(&self) {
        self.0.lease.held().await;
    }

    pub fn is_leader(&self) -> bool {
        self.0.group.is_leader()
    }

    pub fn raft_members(&self) -> BTreeMap<NodeId, RaftMember> {
        self.0.group.members()
    }

    pub fn raft_status(&self) -> RaftStatus {
        RaftStatus::of(&self.0.group.raft)
    }

    /// Returns once the change is in the database and applied on every node that still serves clients.
    pub async fn propose(&self, command: Command) -> Result<Outcome, ProposeError> {
        self.0.proposals.propose(command).await
    }

    /// For a change without which a confirmed message would be lost.
    pub async fn propose_beyond_quota(&self, command: Command) -> Result<Outcome, ProposeError> {
        self.0.proposals.propose_beyond_quota(command).await
    }

    /// Goes on proposing until the command is applied or refused.
    pub fn propose_in_background(&self, command: Command) {
        let cluster = self.clone();
        self.0.thread.spawn(async move {
            while cluster.propose(command.clone()).await == Err(ProposeError::Unavailable) {}
        });
    }

    /// On the leader, waits until every change applied so far is in the database.
    pub async fn copied(&self) {
        self.0.progress.until_copied(&self.0.group.replica).await;
    }

    /// Gives up the lead if this node has it, and declines to be handed it from now on.
    pub async fn begin_leaving(&self) {
        self.0.run.begin_leaving();
        let transfer = self.0.transfer.clone();
        let stepping_down = async move { transfer.step_down().await };
        self.0.thread.run(stepping_down).await;
    }

    /// Hands this node's queues to the others, if any is up to take them.
    pub async fn leave(&self) -> Result<(), ProposeError> {
        let has_next_owners = self.0.peers.others().any(|node| self.catalog().is_up(node));
        if has_next_owners && self.0.run.is_up(&self.catalog()) {
            self.propose(Command::NodeDown {
                node: self.node(),
                run_id: Some(self.run_id()),
                state: NodeState::Left,
            })
            .await?;
        }
        Ok(())
    }

    pub async fn open_link(&self, peer: NodeId) -> Result<Link, PeerError> {
        self.0.peers.open_link(peer).await
    }

    /// Returns once the leader has taken `peer` for dead.
    pub async fn silenced(&self, peer: NodeId) {
        let is_dead = |applied: &Applied| {
            let node = applied.catalog.nodes().get(&peer);
            node.is_some_and(|node| matches!(node.state, NodeState::Silent | NodeState::Gone))
        };
        self.0.group.replica.until(is_dead).await;
    }

    /// Returns when the node must stop.
    pub async fn failure(&self) -> ClusterError {
        let mut failure = self.0.failure.subscribe();
        let cause = tokio::select! {
            failure = failure.wait_for(Option::is_some) => failure.ok().and_then(|failure| failure.clone()),
            fatal = self.0.group.stopped() => fatal.map(ClusterError::storage),
        };
        cause.unwrap_or_else(|| ClusterError::storage("Raft has stopped"))
    }
}
