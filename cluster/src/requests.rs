//! Puts a request to the leader, which may be this node itself.

use std::sync::Arc;

use postern_catalog::NodeId;

use crate::peer::{Peers, Request, Response, first_answer};
use crate::raft::Group;
use crate::responder::Responder;

#[derive(Clone)]
pub struct Requests {
    pub group: Group,
    pub peers: Arc<Peers>,
    pub responder: Arc<Responder>,
}

impl Requests {
    /// Gives up as soon as the leader changes, since a paused one never answers.
    pub async fn ask_leader(&self, request: Request) -> Response {
        let mut metrics = self.group.raft.server_metrics();
        let Some(leader) = metrics.borrow().current_leader else {
            return Response::Declined;
        };
        tokio::select! {
            response = self.ask(leader, request) => response,
            _ = metrics.wait_for(|metrics| metrics.current_leader != Some(leader)) => Response::Declined,
        }
    }

    /// For a node that may not know which is the leader. Only the leader will answer.
    pub async fn ask_everyone(&self, request: impl Fn() -> Request) -> Response {
        let everyone = self.peers.others().chain([self.group.node]);
        first_answer(everyone.map(|node| self.ask(node, request()))).await
    }

    async fn ask(&self, node: NodeId, request: Request) -> Response {
        if node == self.group.node {
            self.responder.answer(node, request).await
        } else {
            self.peers.ask(node, request).await
        }
    }
}
