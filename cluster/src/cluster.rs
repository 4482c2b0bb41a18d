//! The handle through which the broker uses the cluster.

use postern_catalog::{QueueId, RunId};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use openraft::{BasicNode, Membership, ServerState};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::catalog::{Catalog, Command, NodeState, Outcome, Quota, Ticket};
use crate::leader::Tenure;
use crate::lease::Lease;
use crate::peer::{Peers, Request, Response};
use crate::raft::{Disk, Raft};
use crate::replica::Replica;
use crate::{ClusterError, Id, Identity, Link, NodeId, PeerError, PeerTls, ProposeError};

pub(crate) const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_CONCURRENT_PROPOSALS: usize = 64;
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Config {
    pub node: NodeId,

    pub run_id: RunId,
    pub data_dir: PathBuf,
    /// The founding members, this one included. Empty for a cluster of one.
    pub peers: BTreeMap<NodeId, String>,
    pub peer_addr: SocketAddr,
    pub secret: String,
    pub tls: Option<PeerTls>,
    pub quota: Quota,
    /// Where clients reach this node.
    pub native_address: String,
    pub http_address: String,
    pub snapshot_interval: u64,
    pub random: postern_seams::Random,
}

#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub identity: Identity,
    /// Raft's own thread, where a busy broker cannot delay a heartbeat.
    pub runtime: Handle,
    pub raft: Raft,
    pub disk: Disk,
    pub replica: Arc<Replica>,
    pub peers: Arc<Peers>,
    pub lease: Lease,
    pub tenure: Mutex<Option<Tenure>>,
    pub changing_members: tokio::sync::Mutex<()>,
    pub proposals: Semaphore,
    /// The log index up to which a leader has written the database's copy, and seen that committed.
    pub copied: watch::Sender<u64>,
    /// Objects with a lower id are in the database's copy and known to every leased node.
    pub settled: AtomicU64,
    pub leaving: AtomicBool,
    pub failure: watch::Sender<Option<ClusterError>>,
}

impl Cluster {
    pub fn node(&self) -> NodeId {
        self.0.config.node
    }

    pub fn identity(&self) -> Identity {
        self.0.identity
    }

    pub fn run_id(&self) -> RunId {
        self.0.config.run_id
    }

    /// Holds a lock: never keep it across an await.
    pub fn catalog(&self) -> impl Deref<Target = Catalog> {
        self.0.replica.catalog()
    }

    /// Yields the applied log index whenever the catalog may have changed.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.0.replica.subscribe()
    }

    pub fn name(&self) -> String {
        format!("postern-{:016x}", self.identity().cluster)
    }

    /// `None` once the queue has been deleted.
    pub fn owner_of(&self, queue: QueueId) -> Option<NodeId> {
        self.catalog().queue(queue).map(|placed| placed.owner)
    }

    pub fn owns(&self, queue: QueueId, epoch: Id) -> bool {
        let catalog = self.catalog();
        catalog
            .queue(queue)
            .is_some_and(|placed| placed.owner == self.node() && placed.epoch == epoch)
    }

    /// The runs of the nodes that are up.
    pub fn live_runs(&self) -> Vec<RunId> {
        let catalog = self.catalog();
        catalog
            .nodes()
            .values()
            .filter(|node| node.state == NodeState::Up)
            .filter_map(|node| node.run_id)
            .collect()
    }

    pub fn propose_in_background(&self, command: Command) {
        let cluster = self.clone();
        tokio::spawn(async move {
            while cluster.propose(command.clone()).await == Err(ProposeError::Unavailable) {}
        });
    }

    pub fn is_drained(&self) -> bool {
        self.catalog()
            .nodes()
            .get(&self.node())
            .is_some_and(|me| me.is_drained)
    }

    pub fn holds_lease(&self) -> bool {
        self.0.lease.holds()
    }

    /// If so, no other node has had a reason to take this one for dead since then.
    pub fn has_been_up_since(&self, time: Instant) -> bool {
        self.0.lease.has_held_since(time) && self.is_present(&self.catalog())
    }

    pub async fn leased(&self) {
        self.0.lease.held().await;
    }

    pub fn is_leader(&self) -> bool {
        self.leading_term().is_some()
    }

    /// Returns once the change is in the database and applied on every node that still serves clients.
    pub async fn propose(&self, command: Command) -> Result<Outcome, ProposeError> {
        if let Ok(Some(id)) = self.catalog().already_declared(&command)
            && id < self.settled()
            && self.holds_lease()
        {
            return Ok(Outcome::Existed(id));
        }
        self.0.config.quota.admit(&self.catalog(), &command)?;
        self.propose_beyond_quota(command).await
    }

    /// For what a confirmed message would be lost without.
    pub async fn propose_beyond_quota(&self, command: Command) -> Result<Outcome, ProposeError> {
        let cluster = self.clone();
        let proposing =
            async move { timeout(PROPOSAL_TIMEOUT, cluster.propose_until_answered(command)).await };
        self.0
            .runtime
            .spawn(proposing)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(ProposeError::Unavailable)?
    }

    /// Whether the queue is in the database's copy, and known to every node that serves clients.
    pub fn has_settled_queue(&self, vhost: &str, name: &str) -> bool {
        self.catalog()
            .queue_named(vhost, name)
            .is_some_and(|placed| placed.queue.id < self.settled())
    }

    async fn propose_until_answered(&self, command: Command) -> Result<Outcome, ProposeError> {
        let _turn = self.0.proposals.acquire().await;
        let ticket = Ticket(rand::random());
        loop {
            let request = Request::Propose(ticket, command.clone());
            if let Response::Proposed(proposed) = self.ask_leader(request).await {
                self.0.replica.reached(proposed.index).await;
                self.note_settled(proposed.settled);
                return Ok(proposed.result?);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Gives up the lead, if this node has it, and takes it from nobody.
    pub async fn begin_leaving(&self) {
        self.0.leaving.store(true, Ordering::Relaxed);
        let cluster = self.clone();
        _ = self
            .0
            .runtime
            .spawn(async move { cluster.step_down().await })
            .await;
    }

    /// Hands this node's queues to the others, if any is up to take them.
    pub async fn leave(&self) -> Result<(), ProposeError> {
        let has_next_owners = self.0.peers.others().any(|node| self.catalog().is_up(node));
        if has_next_owners && self.is_present(&self.catalog()) {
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
        let is_dead = |state| matches!(state, NodeState::Silent | NodeState::Gone);
        self.0
            .replica
            .until(|applied| {
                applied
                    .catalog
                    .nodes()
                    .get(&peer)
                    .is_some_and(|node| is_dead(node.state))
            })
            .await;
    }

    /// Returns when the node must stop.
    pub async fn failure(&self) -> ClusterError {
        let (mut failure, mut metrics) = (self.0.failure.subscribe(), self.0.raft.metrics());
        let stopped = || ClusterError::storage("Raft has stopped");
        tokio::select! {
            failure = failure.wait_for(Option::is_some) => {
                failure.ok().and_then(|failure| failure.clone()).unwrap_or_else(stopped)
            }
            metrics = metrics.wait_for(|metrics| metrics.running_state.is_err()) => {
                metrics.ok().and_then(|metrics| metrics.running_state.clone().err()).map_or_else(stopped, ClusterError::storage)
            }
        }
    }

    pub(crate) async fn members(&self) -> Option<Membership<NodeId, BasicNode>> {
        self.0
            .raft
            .with_raft_state(|state| state.membership_state.effective().membership().clone())
            .await
            .ok()
    }

    pub(crate) fn leading_term(&self) -> Option<u64> {
        let metrics = self.0.raft.server_metrics();
        let metrics = metrics.borrow();
        (metrics.state == ServerState::Leader).then_some(metrics.vote.leader_id.term)
    }

    pub(crate) fn is_present(&self, catalog: &Catalog) -> bool {
        catalog
            .nodes()
            .get(&self.node())
            .is_some_and(|me| me.state == NodeState::Up && me.run_id == Some(self.run_id()))
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.0.leaving.load(Ordering::Relaxed)
    }

    pub(crate) fn settled(&self) -> Id {
        Id(self.0.settled.load(Ordering::Acquire))
    }

    pub(crate) fn note_settled(&self, below: Id) {
        self.0.settled.fetch_max(below.0, Ordering::AcqRel);
    }
}
