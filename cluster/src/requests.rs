//! What nodes ask of each other, and who answers it.

use tokio::time::timeout;

use crate::cluster::PROPOSAL_TIMEOUT;
use crate::peer::{Request, Response};
use crate::{Cluster, NodeId};

impl Cluster {
    /// Gives up as soon as the leader changes, since a paused one never answers.
    pub(crate) async fn ask_leader(&self, request: Request) -> Response {
        let mut metrics = self.0.raft.server_metrics();
        let Some(leader) = metrics.borrow().current_leader else {
            return Response::Declined;
        };
        let changed = async {
            drop(
                metrics
                    .wait_for(|metrics| metrics.current_leader != Some(leader))
                    .await,
            )
        };
        tokio::select! {
            response = self.ask(leader, request) => response,
            () = changed => Response::Declined,
        }
    }

    pub(crate) async fn ask(&self, node: NodeId, request: Request) -> Response {
        if node == self.node() {
            self.answer(node, request).await
        } else {
            self.0
                .peers
                .call(node, request)
                .await
                .unwrap_or(Response::Declined)
        }
    }

    pub(crate) async fn answer(&self, from: NodeId, request: Request) -> Response {
        let raft = &self.0.raft;
        let response = match request {
            Request::Append(request) => raft
                .append_entries(request)
                .await
                .ok()
                .map(Response::Append),
            Request::Vote(_) if !self.could_follow(from).await => None,
            Request::Vote(request) => raft.vote(request).await.ok().map(Response::Vote),
            Request::Snapshot(request) => {
                Some(Response::Snapshot(raft.install_snapshot(request).await))
            }
            Request::Evict => self.evict(from).await,
            Request::Admit { address } => self.admit(from, address).await,
            Request::Lease {
                holds_one,
                has_database,
            } => self.grant_lease(from, holds_one, has_database).await,
            Request::StandForElection if self.is_leaving() => None,
            Request::StandForElection => raft.trigger().elect().await.ok().map(|()| Response::Done),
            Request::Propose(ticket, command) => self.commit(ticket, command).await,
            Request::AwaitApplied(index) => {
                timeout(PROPOSAL_TIMEOUT, self.0.replica.reached(index))
                    .await
                    .ok()
                    .map(|()| Response::Done)
            }
            Request::Identify | Request::OpenLink => None,
        };
        response.unwrap_or(Response::Declined)
    }
}
