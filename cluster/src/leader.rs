//! What a node does while it is the Raft leader.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::{MappedMutexGuard, MutexGuard};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::catalog::{Command, NodeState, Refusal, Ticket};
use crate::cluster::PROPOSAL_TIMEOUT;
use crate::lease::LEASE;
use crate::peer::{Proposed, Request, Response};
use crate::{Cluster, NodeId};

/// Well past the time after which a node without a lease closes its connections.
const GONE_AFTER: Duration = Duration::from_secs(15);
/// Longer than the nodes differ in noticing an outage that strikes them all.
const DATABASE_PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// What the leader of one term knows about leases.
pub struct Tenure {
    term: u64,
    /// Any lease from an earlier leader was asked for before this.
    since: Instant,
    asked: HashMap<NodeId, Instant>,
    /// When each node last asked while it held a lease. One that hears no answers asks in vain.
    serving: HashMap<NodeId, Instant>,
    /// Whether each node can reach the database, and since when it has said so.
    database: HashMap<NodeId, (bool, Instant)>,
}

impl Tenure {
    fn lease_expiry(&self, node: NodeId) -> Instant {
        *self.asked.get(&node).unwrap_or(&self.since) + LEASE
    }

    fn silence(&self, node: NodeId) -> Duration {
        self.serving.get(&node).unwrap_or(&self.since).elapsed()
    }

    fn has_long_said(&self, node: NodeId, has_database: bool) -> bool {
        let said = self
            .database
            .get(&node)
            .filter(|_| self.silence(node) < LEASE);
        said.is_some_and(|(has, since)| *has == has_database && since.elapsed() > DATABASE_PATIENCE)
    }

    fn is_cut_off(&self, node: NodeId) -> bool {
        self.has_long_said(node, false)
            && self
                .database
                .keys()
                .any(|other| self.has_long_said(*other, true))
    }
}

impl Cluster {
    fn tenure(&self) -> Option<MappedMutexGuard<'_, Tenure>> {
        let term = self.leading_term()?;
        let mut tenure = self.0.tenure.lock();
        tenure.take_if(|tenure| tenure.term != term);
        let fresh = || Tenure {
            term,
            since: Instant::now(),
            asked: HashMap::new(),
            serving: HashMap::new(),
            database: HashMap::new(),
        };
        Some(MutexGuard::map(tenure, |tenure| {
            tenure.get_or_insert_with(fresh)
        }))
    }

    /// An isolated leader still calls itself leader; only this asks a quorum.
    pub(crate) async fn confirm_leadership(&self) -> Option<()> {
        timeout(LEASE, self.0.raft.ensure_linearizable())
            .await
            .ok()?
            .ok()
            .map(drop)
    }

    /// A leader that restarts keeps its term but forgets what was committed, so its log's end is used.
    async fn confirmed_index(&self) -> Option<u64> {
        self.confirm_leadership().await?;
        let logged = self
            .0
            .raft
            .metrics()
            .borrow()
            .last_log_index
            .unwrap_or_default();
        Some(logged.max(self.0.replica.read().index()))
    }

    /// Afterwards the catalog here holds every change that was committed before.
    pub(crate) async fn catch_up(&self) -> Option<()> {
        timeout(LEASE, self.0.replica.reached(self.confirmed_index().await?))
            .await
            .ok()
    }

    pub(crate) async fn grant_lease(
        &self,
        node: NodeId,
        holds_one: bool,
        has_database: bool,
    ) -> Option<Response> {
        if !self.lists(node) {
            return self.turn_away(node).await;
        }
        {
            let (mut tenure, now) = (self.tenure()?, Instant::now());
            tenure.asked.insert(node, now);
            if holds_one {
                tenure.serving.insert(node, now);
            }
            if tenure
                .database
                .get(&node)
                .is_none_or(|(had, _)| *had != has_database)
            {
                tenure.database.insert(node, (has_database, now));
            }
        }
        let index = self.confirmed_index().await?;
        Some(Response::Lease {
            index,
            settled: self.settled(),
            copied: *self.0.copied.borrow(),
        })
    }

    pub(crate) fn has_lost_lease(&self, node: NodeId) -> bool {
        self.tenure()
            .is_some_and(|tenure| tenure.lease_expiry(node) < Instant::now())
    }

    pub(crate) fn is_serving(&self, node: NodeId) -> bool {
        self.tenure()
            .is_some_and(|tenure| tenure.silence(node) < LEASE / 2)
    }

    /// Whether most voters have stopped asking this leader for leases.
    fn is_unheard(&self) -> bool {
        let Some(tenure) = self.tenure().filter(|_| self.holds_lease()) else {
            return false;
        };
        let is_mute = |id: &NodeId| {
            *id != self.node()
                && tenure.lease_expiry(*id) < Instant::now()
                && tenure.silence(*id) > LEASE
        };
        // A removed node votes until it is evicted, but its asking is not recorded.
        2 * self
            .voters()
            .filter(|id| self.lists(*id))
            .filter(is_mute)
            .count()
            >= self.voters().count()
    }

    pub(crate) async fn commit(&self, ticket: Ticket, command: Command) -> Option<Response> {
        self.leading_term()?;
        if let Command::RemoveNode(node) = command
            && self.lists(node)
            && !self.has_majority_without(node).await
        {
            let result = Err(Refusal::NoMajorityWithout(node));
            return Some(Response::Proposed(Proposed {
                result,
                index: 0,
                settled: self.settled(),
            }));
        }
        if let Command::NodeUp { node, .. } = command {
            self.tenure()?.serving.insert(node, Instant::now());
        }
        let committing = async {
            let written = self
                .0
                .raft
                .client_write(Command::Once(ticket, Box::new(command)))
                .await
                .ok()?;
            if written.data.is_ok() {
                self.settle().await?;
            }
            let (result, index) = (written.data, written.log_id.index);
            Some(Response::Proposed(Proposed {
                result,
                index,
                settled: self.settled(),
            }))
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
            let others = self
                .raft_members()
                .into_keys()
                .filter(|node| *node != self.node());
            others
                .map(|node| (node, tenure.lease_expiry(node)))
                .collect()
        };
        let visible = expiries
            .into_iter()
            .filter(|(_, expiry)| *expiry > Instant::now())
            .map(|(node, expiry)| {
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

    /// Gives away the queues of nodes whose lease has run out, or that alone cannot reach the database.
    pub(crate) async fn watch_nodes(self) {
        loop {
            let before = Instant::now();
            sleep(WATCH_INTERVAL).await;
            if before.elapsed() > LEASE / 2 {
                // This node was the one that stood still, so the others' silence proves nothing.
                *self.0.tenure.lock() = None;
            }
            if self.is_unheard() && self.confirm_leadership().await.is_some() {
                tracing::error!("most nodes hear this leader but cannot call it, so it steps down");
                self.yield_to(|_| true).await;
            } else if let Some(verdict) = self.next_verdict()
                && self.confirm_leadership().await.is_some()
            {
                match verdict {
                    Command::NodeDown { node, state, .. } => {
                        tracing::warn!(node, ?state, "a node has stopped renewing its lease")
                    }
                    Command::SetLacksDatabase(node, true) => {
                        tracing::warn!(node, "a node cannot reach the database, which others can")
                    }
                    _ => {}
                }
                _ = timeout(LEASE, self.0.raft.client_write(verdict)).await;
            }
        }
    }

    fn next_verdict(&self) -> Option<Command> {
        let mut tenure = self.tenure()?;
        if !self.holds_lease() {
            // A leader without a quorum grants no leases, so no node is to blame for lacking one.
            tenure.serving = self
                .0
                .peers
                .others()
                .map(|node| (node, Instant::now()))
                .collect();
            return None;
        }
        self.catalog().nodes().iter().find_map(|(&id, node)| {
            let silence = if id == self.node() {
                Duration::ZERO
            } else {
                tenure.silence(id)
            };
            let down = |state| {
                Some(Command::NodeDown {
                    node: id,
                    run_id: node.run_id,
                    state,
                })
            };
            let has_database = tenure.database.get(&id).is_some_and(|(has, _)| *has);
            match node.state {
                NodeState::Up if silence > LEASE => down(NodeState::Silent),
                NodeState::Silent if silence > GONE_AFTER => down(NodeState::Gone),
                NodeState::Up if node.lacks_database && has_database => {
                    Some(Command::SetLacksDatabase(id, false))
                }
                NodeState::Up if !node.lacks_database && tenure.is_cut_off(id) => {
                    Some(Command::SetLacksDatabase(id, true))
                }
                _ => None,
            }
        })
    }
}
