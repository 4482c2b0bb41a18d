//! Who may lead. Raft needs only the leader's calls to get through, but leases need its followers' calls too.

use std::time::Duration;

use tokio::time::timeout;

use crate::lease::LEASE;
use crate::peer::{Request, Response};
use crate::{Cluster, NodeId, PeerError};

/// Well within the time that a candidate waits for a vote.
const VOTE_DELAY_LIMIT: Duration = Duration::from_millis(250);

impl Cluster {
    /// A node with a bad certificate, or behind a firewall, can call others and not be called.
    pub(crate) async fn could_follow(&self, candidate: NodeId) -> bool {
        // The probe outlasts this vote, so that on a slow network the next finds its connection open.
        let peers = self.0.peers.clone();
        let probing =
            tokio::spawn(async move { timeout(2 * LEASE, peers.probe(candidate)).await? });
        // A member that joined while this node was away has no address here yet.
        matches!(
            timeout(VOTE_DELAY_LIMIT, probing).await,
            Ok(Ok(Ok(()) | Err(PeerError::Unlisted)))
        )
    }

    pub(crate) async fn step_down(&self) {
        self.yield_to(|node| self.is_serving(node) && self.catalog().is_fit(node))
            .await;
    }

    /// openraft has no transfer of the lead, but its leader yields to a candidate whose log is as long.
    pub(crate) async fn yield_to(&self, is_fit: impl Fn(NodeId) -> bool) {
        for successor in self
            .voters()
            .filter(|id| *id != self.node() && self.is_leader() && is_fit(*id))
        {
            let succession = async {
                let logged = self
                    .0
                    .raft
                    .metrics()
                    .borrow()
                    .last_log_index
                    .unwrap_or_default();
                self.ask(successor, Request::AwaitApplied(logged)).await;
                if let Response::Done = self.ask(successor, Request::StandForElection).await {
                    let has_passed =
                        |leader: Option<NodeId>| leader.is_some_and(|leader| leader != self.node());
                    _ = self
                        .0
                        .raft
                        .server_metrics()
                        .wait_for(|metrics| has_passed(metrics.current_leader))
                        .await;
                }
            };
            _ = timeout(LEASE, succession).await;
        }
    }
}
