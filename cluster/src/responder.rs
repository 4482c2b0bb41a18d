//! Answers the requests of other nodes, and this node's own. A request that cannot be met now is declined.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::NodeId;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::election::Election;
use crate::leader::{Commits, Leases, Membership};
use crate::lease::LEASE;
use crate::peer::{PeerError, Peers, Request, Response};
use crate::progress::Progress;
use crate::raft::Group;
use crate::run::Run;
use crate::waiting::PROPOSAL_TIMEOUT;

/// Well within the time that a candidate waits for a vote.
const VOTE_DELAY_LIMIT: Duration = Duration::from_millis(250);

pub struct Responder {
    pub run: Arc<Run>,
    pub group: Group,
    pub peers: Arc<Peers>,
    pub progress: Arc<Progress>,
    pub leases: Arc<Leases>,
    pub membership: Arc<Membership>,
    pub commits: Commits,
    pub election: Election,
}

impl Responder {
    pub async fn answer(&self, from: NodeId, request: Request) -> Response {
        let response = self.try_answer(from, request).await;
        response.unwrap_or(Response::Declined)
    }

    async fn try_answer(&self, from: NodeId, request: Request) -> Option<Response> {
        let Group { raft, replica, .. } = &self.group;
        match request {
            Request::Append(call) => {
                self.leases.note_leader(from);
                raft.append_entries(call).await.ok().map(Response::Append)
            }
            Request::Vote(_) if !self.can_call(from).await => None,
            Request::Vote(call) => raft.vote(call).await.ok().map(Response::Vote),
            Request::Snapshot(call) => Some(Response::Snapshot(raft.install_snapshot(call).await)),
            Request::Evict => self.membership.evict(from).await,
            Request::Admit { address } => self.membership.admit(from, address).await,
            Request::Lease { .. } if !self.group.lists(from) => self.membership.reject(from).await,
            Request::Lease {
                holds_one,
                has_database,
            } => {
                self.leases.table()?.note(from, holds_one, has_database);
                let index = self.group.confirmed_index().await?;
                Some(Response::Lease {
                    index,
                    settled: self.progress.settled(),
                    copied: self.progress.copied(),
                })
            }
            Request::StandForElection if self.run.is_leaving() => None,
            Request::StandForElection => {
                let election = self.election.clone();
                spawn_local(async move { election.stand_in_place_of(from).await });
                Some(Response::Done)
            }
            Request::Propose(id, command) => {
                let proposed = self.commits.commit(id, command).await;
                proposed.map(Response::Proposed)
            }
            Request::AwaitApplied(index) => {
                let applied = timeout(PROPOSAL_TIMEOUT, replica.reached(index)).await;
                applied.ok().map(|()| Response::Done)
            }
            Request::Identify | Request::OpenLink => None,
        }
    }

    /// A candidate with a bad certificate, or behind a firewall, can call others and not be called. Raft could live
    /// with such a leader, but nobody could ask it for a lease.
    async fn can_call(&self, candidate: NodeId) -> bool {
        // The probe outlasts this vote, so that on a slow network the next finds its connection open.
        let peers = self.peers.clone();
        let probing = async move { timeout(2 * LEASE, peers.probe(candidate)).await? };
        let probed = timeout(VOTE_DELAY_LIMIT, spawn_local(probing)).await;
        // A member that joined while this node was away has no address here yet.
        matches!(probed, Ok(Ok(Ok(()) | Err(PeerError::Unlisted))))
    }
}
