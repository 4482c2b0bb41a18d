//! What a node reports of its place in Raft.

use openraft::{LogId, Raft, ServerState};
use postern_catalog::NodeId;

use crate::raft_types::Types;

pub struct RaftMember {
    pub address: String,
    pub is_voter: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Candidate,
    Follower,
    Learner,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Leader, Self::Candidate, Self::Follower, Self::Learner];

    pub fn name(self) -> &'static str {
        ["leader", "candidate", "follower", "learner"][self as usize]
    }
}

pub struct RaftStatus {
    pub role: Role,
    pub term: u64,
    pub leader: Option<NodeId>,
    pub applied_index: u64,
    pub snapshot_index: u64,
    /// On the leader, entries that the slowest member lacks; elsewhere, entries logged but not applied.
    pub lag: u64,
}

impl RaftStatus {
    pub(crate) fn of(raft: &Raft<Types>) -> Self {
        let metrics = raft.metrics().borrow().clone();
        let index = |id: Option<LogId<NodeId>>| id.map_or(0, |id| id.index);
        let logged = metrics.last_log_index.unwrap_or(0);
        let applied_index = index(metrics.last_applied);
        let members = metrics.replication.unwrap_or_default();
        let slowest = members.into_values().map(index).min();
        Self {
            role: match metrics.state {
                ServerState::Leader => Role::Leader,
                ServerState::Candidate => Role::Candidate,
                ServerState::Follower => Role::Follower,
                ServerState::Learner | ServerState::Shutdown => Role::Learner,
            },
            term: metrics.current_term,
            leader: metrics.current_leader,
            applied_index,
            snapshot_index: index(metrics.snapshot),
            lag: logged.saturating_sub(slowest.unwrap_or(applied_index)),
        }
    }
}
