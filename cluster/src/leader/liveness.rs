//! Marks the nodes that have died, whose lease has run out, or that alone cannot reach the database. The catalog then
//! gives their queues away. A mistake does no harm, since the fence keeps the old owner from writing.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, NodeId, NodeState};
use tokio::time::{Instant, sleep, timeout};

use super::leases::{Leases, WATCH_INTERVAL};
use super::transfer::LeadTransfer;
use crate::lease::{LEASE, NodeLease};
use crate::peer::Peers;
use crate::raft::Group;

/// Well past the time after which a node without a lease closes its connections.
const GONE_AFTER: Duration = Duration::from_secs(15);

pub struct Liveness {
    pub group: Group,
    pub peers: Arc<Peers>,
    pub own_lease: Arc<NodeLease>,
    pub leases: Arc<Leases>,
    pub transfer: LeadTransfer,
}

impl Liveness {
    pub async fn watch(self) {
        let mut deaths = self.peers.deaths();
        let mut roles = self.group.raft.server_metrics();
        loop {
            let before = Instant::now();
            tokio::select! {
                () = sleep(WATCH_INTERVAL) => {}
                Ok(()) = deaths.changed() => {}
                Ok(()) = roles.changed() => {}
            }
            if before.elapsed() > LEASE / 2 {
                // This node was the one that stood still, so the others' silence proves nothing.
                self.leases.start_afresh();
            }
            if self.most_have_stopped_asking() && self.group.confirm_leadership().await.is_some() {
                tracing::error!(
                    "most nodes receive this leader's messages but cannot connect to it, so it steps down; check the network and peer_addr"
                );
                self.transfer.yield_to(|_| true).await;
            } else if let Some(change) = self.next_change()
                && self.group.confirm_leadership().await.is_some()
            {
                match change {
                    Command::NodeDown {
                        node,
                        state: NodeState::Silent,
                        ..
                    } if self.peers.is_dead(node) => {
                        tracing::warn!(node, "a node has died: its address refuses connections")
                    }
                    Command::NodeDown { node, state, .. } => {
                        tracing::warn!(node, ?state, "a node has stopped renewing its lease")
                    }
                    Command::SetLacksDatabase(node, true) => {
                        tracing::warn!(
                            node,
                            "a node cannot reach the database, although other nodes can"
                        )
                    }
                    _ => {}
                }
                _ = timeout(LEASE, self.group.raft.client_write(change)).await;
            }
        }
    }

    /// Whether at least half of the voters have stopped asking this leader for leases.
    fn most_have_stopped_asking(&self) -> bool {
        let Some(table) = self.leases.table().filter(|_| self.own_lease.holds()) else {
            return false;
        };
        let has_stopped = |id: &NodeId| {
            *id != self.group.node && table.has_expired(*id) && table.silence(*id) > LEASE
        };
        // A removed node votes until it is evicted, but its requests are not recorded.
        let listed = self.group.voters().filter(|id| self.group.lists(*id));
        2 * listed.filter(has_stopped).count() >= self.group.voters().count()
    }

    /// The first thing that the catalog has wrong about a node.
    fn next_change(&self) -> Option<Command> {
        let mut table = self.leases.table()?;
        let has_quorum = self.own_lease.holds();
        if !self.own_lease.is_fresh() {
            // A leader without a quorum grants no leases, so no node is to blame for lacking one. Its own may run out last.
            table.reset_silence(self.peers.others());
        }
        let catalog = self.group.replica.catalog();
        catalog.nodes().iter().find_map(|(&id, node)| {
            let is_other = id != self.group.node;
            let down = |state| Command::NodeDown {
                node: id,
                run_id: node.run_id,
                state,
            };
            match node.state {
                NodeState::Up if self.peers.is_dead(id) => Some(down(NodeState::Silent)),
                _ if !has_quorum => None,
                NodeState::Up if is_other && table.is_silent(id) => Some(down(NodeState::Silent)),
                NodeState::Silent if is_other && table.silence(id) > GONE_AFTER => {
                    Some(down(NodeState::Gone))
                }
                NodeState::Up if node.lacks_database && table.has_database(id) == Some(true) => {
                    Some(Command::SetLacksDatabase(id, false))
                }
                NodeState::Up if !node.lacks_database && table.is_cut_off(id) => {
                    Some(Command::SetLacksDatabase(id, true))
                }
                _ => None,
            }
        })
    }
}
