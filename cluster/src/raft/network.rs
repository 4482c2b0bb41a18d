//! Carries Raft's calls to the other nodes.

use std::sync::Arc;
use std::time::Duration;

use openraft::error::{InstallSnapshotError, RPCError, RaftError, RemoteError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse,
    VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetwork, RaftNetworkFactory};
use postern_catalog::NodeId;

use crate::peer::{PeerError, Peers, Request, Response};
use crate::raft_types::Types;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

type RpcResult<T, E = openraft::error::Infallible> =
    Result<T, RPCError<NodeId, BasicNode, RaftError<NodeId, E>>>;

pub struct Network(pub Arc<Peers>);

pub struct Client {
    peers: Arc<Peers>,
    target: NodeId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: NodeId, node: &BasicNode) -> Client {
        self.0.learn([(target, node.addr.clone())]);
        let peers = self.0.clone();
        Client { peers, target }
    }
}

fn unreachable(answer: Result<Response, PeerError>) -> Unreachable {
    Unreachable::new(&answer.err().unwrap_or(PeerError::Declined))
}

/// openraft puts its own deadline on each of these calls.
impl RaftNetwork<Types> for Client {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<NodeId>> {
        match self.peers.call(self.target, Request::Append(request)).await {
            Ok(Response::Append(response)) => Ok(response),
            other => Err(unreachable(other).into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<NodeId>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<NodeId>> {
        match self.peers.call(self.target, Request::Vote(request)).await {
            Ok(Response::Vote(response)) => Ok(response),
            other => Err(unreachable(other).into()),
        }
    }

    async fn install_snapshot(
        &mut self,
        request: InstallSnapshotRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<InstallSnapshotResponse<NodeId>, InstallSnapshotError> {
        let request = Request::Snapshot(request);
        match self.peers.call(self.target, request).await {
            Ok(Response::Snapshot(result)) => {
                result.map_err(|error| RemoteError::new(self.target, error).into())
            }
            other => Err(unreachable(other).into()),
        }
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(RETRY_INTERVAL))
    }
}
