//! What can be asked of the catalog. These are the entries of the Raft log: add variants, and change none.
//! A new variant or field may be proposed only from a new level on: see `Release::level_of`.

use postern_protocol::{Difference, ExchangeOptions, QueueOptions, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    ApiKey, Binding, ConnectionId, ContentGrant, GlobalParameter, Id, Level, Limit, Limited,
    MaskingRule, Move, MoveEnd, MoveResult, NodeId, NodeRelease, NodeState, PasswordHash,
    Permissions, Policy, QueueId, Record, RunId, Schedule, TopicGrant, Webhook,
};

/// Each is safe to apply twice, since a proposal may be sent again after its id is forgotten.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    DeclareQueue(QueueDeclaration),
    DeleteQueue(QueueId),
    MarkConsumed(QueueId),
    /// The rows of these deleted queues are gone.
    ForgetQueues(Vec<QueueId>),
    DeclareExchange {
        vhost: String,
        name: String,
        options: ExchangeOptions,
    },
    DeleteExchange {
        vhost: String,
        name: String,
        if_unused: bool,
    },
    Bind(Binding),
    Unbind(Binding),
    PutPolicy(Policy),
    DeletePolicy {
        vhost: String,
        name: String,
    },

    /// A new vhost's creator gets every permission on it.
    PutVhost {
        name: String,
        creator: Option<String>,
        #[serde(default)]
        change: VhostChange,
    },
    DeleteVhost(String),
    /// What is `None` stays as it is.
    PutUser {
        name: String,
        password_hash: Option<PasswordHash>,
        tags: Option<Vec<String>>,
    },
    DeleteUser(String),
    SetPermissions {
        vhost: String,
        user: String,
        permissions: Permissions,
    },
    ClearPermissions {
        vhost: String,
        user: String,
    },
    CreateFirstAdministrator {
        name: String,
        password_hash: PasswordHash,
    },

    /// Part of the database's copy, during founding.
    Restore(Vec<(Id, Record)>),
    /// Ends founding.
    Open {
        generation: u32,
        founders: Vec<NodeId>,
        #[serde(default)]
        level: Level,
    },
    NodeUp {
        node: NodeId,
        #[serde(rename = "boot")]
        run_id: RunId,
        native_address: String,
        #[serde(default)]
        http_address: Option<String>,
        /// False in entries from before this rule, which must do again just what they did then.
        #[serde(default)]
        spares_others_exclusive_queues: bool,
        #[serde(default)]
        release: Option<NodeRelease>,
    },
    NodeDown {
        node: NodeId,
        #[serde(rename = "boot")]
        run_id: Option<RunId>,
        state: NodeState,
    },

    /// From now on the queue gets a copy of what is sent to `topic` by name.
    MakeGroup {
        queue: QueueId,
        topic: String,
    },
    PutApiKey(ApiKey),
    DeleteApiKey(Id),

    PutMaskingRule(MaskingRule),
    PutContentGrant(ContentGrant),
    StartMove(Box<Move>),
    EndMove(Id, MoveEnd),
    /// A masking rule, a content grant or a move.
    Remove(Id),
    /// In order, as far as the first that is refused.
    Batch(Vec<Command>),

    InviteNode(NodeId),
    /// The leader then takes it out of Raft.
    RemoveNode(NodeId),
    SetDrained(NodeId, bool),
    SetLacksDatabase(NodeId, bool),
    Rebalance,
    /// The owners of these epochs have made their last commits.
    HandOver(Vec<(QueueId, Id)>),

    /// A proposal whose answer is lost is sent again, and must then get its first outcome.
    Once(ProposalId, Box<Command>),
    /// What an owner decides counts only while it is the owner: it may have been paused and replaced.
    AsOwner {
        queue: QueueId,
        epoch: Id,
        command: Box<Command>,
    },

    /// `None` removes it.
    SetLimit(Limited, Limit, Option<i64>),
    SetTopicPermissions(TopicGrant),
    /// On one exchange, or on all.
    ClearTopicPermissions {
        vhost: String,
        user: String,
        exchange: Option<String>,
    },
    PutOperatorPolicy(Policy),
    DeleteOperatorPolicy {
        vhost: String,
        name: String,
    },
    PutGlobalParameter(GlobalParameter),
    DeleteGlobalParameter(String),
    NoteImportedOffset(QueueId, u64),
    /// Only if the object that it puts or deletes is just so. `None` asks that it is not there.
    If(Option<Box<Record>>, Box<Command>),
    /// Only if it does not take away the last administrator.
    KeepingAdministrator(Box<Command>),
    /// Ends the user's console login that would run out at this time.
    LogOut(String, Timestamp),
    NoteMoveResult(Id, MoveResult),
    PutSchedule(Box<Schedule>),
    DeleteSchedule {
        vhost: String,
        name: String,
    },
    /// Also makes the queue a group of `topic`. A webhook goes with its queue.
    PutWebhook {
        queue: QueueId,
        topic: String,
        webhook: Webhook,
    },
    /// Only if no binding leads to it.
    DeleteQueueIfUnbound(QueueId),
    /// Only if every member is up, and supports it.
    RaiseLevel(Level),
}

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VhostChange {
    pub description: Option<String>,
    pub tags: Option<Vec<String>>,
    pub default_queue_type: Option<String>,
    pub is_protected: Option<bool>,
}

/// A random number that tells one proposal from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProposalId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueDeclaration {
    pub vhost: String,
    pub name: String,
    pub options: QueueOptions,
    pub connection: ConnectionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Created(Id),
    Existed(Id),
    Changed,
    Unchanged,
}

impl Outcome {
    pub fn id(self) -> Option<Id> {
        match self {
            Self::Created(id) | Self::Existed(id) => Some(id),
            Self::Changed | Self::Unchanged => None,
        }
    }

    pub(crate) fn changed_if(changed: bool) -> Self {
        if changed {
            Self::Changed
        } else {
            Self::Unchanged
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("there is no vhost {0:?}")]
    NoVhost(String),
    #[error("there is no user {0:?}")]
    NoUser(String),
    #[error("there is no exchange {0:?}")]
    NoExchange(String),
    #[error("the queue has been deleted")]
    NoQueue,
    #[error("the dead-letter queue {0:?} does not exist; declare it first")]
    NoDeadLetterQueue(String),
    #[error("a queue cannot be its own dead-letter queue")]
    OwnDeadLetterQueue,
    #[error("queue {0:?} is exclusive to another connection")]
    Exclusive(String),
    #[error(
        "inequivalent arg '{}' for {name:?}, which already exists: received {} but current is {}",
        difference.setting, difference.received, difference.current
    )]
    Differs {
        name: String,
        difference: Difference,
    },
    #[error("exchange {0:?} is in use")]
    ExchangeInUse(String),
    #[error("a new user needs a password")]
    PasswordRequired,
    #[error("that key is registered already")]
    KeyInUse,
    #[error("a move named {0:?} is under way")]
    MoveUnderWay(String),
    #[error("a group of topic {0:?} has that name already")]
    OtherTopicsGroup(String),
    #[error("the cluster may have at most {0} queues, which max_queues sets")]
    TooManyQueues(usize),
    #[error("the cluster may have at most {0} bindings, which max_bindings sets")]
    TooManyBindings(usize),
    #[error("there is no node {0}")]
    NoNode(NodeId),
    #[error("no other node could take the queues of node {0}")]
    #[serde(rename = "NoHeir")]
    NoNextOwner(NodeId),
    #[error("without node {0}, no majority of the members would be up")]
    NoMajorityWithout(NodeId),
    #[error("{0} has reached its limit: {name} is {2}", name = .1.name())]
    LimitReached(Limited, Limit, u64),
    #[error("vhost {0:?} is protected from deletion")]
    Protected(String),
    #[error("it exists already")]
    Exists,
    #[error("it has changed since it was read")]
    Changed,
    #[error("it has been deleted")]
    Gone,
    #[error("user {0:?} is the last administrator; give that tag to another user first")]
    LastAdministrator(String),
    #[error("a vhost may have at most {0} schedules")]
    TooManySchedules(usize),
    #[error("the cluster may have at most {0} webhooks")]
    TooManyWebhooks(usize),
    #[error("node {0} runs a version that does not support level {1}; upgrade that node first")]
    NotUpgraded(NodeId, Level),
    #[error(
        "node {0} is not running, so it might come back with an older version; start or remove that node first"
    )]
    UnknownRelease(NodeId),
    #[error(
        "this feature needs cluster level {0}; upgrade every node, and then run `postern cluster raise-level`"
    )]
    NeedsLevel(Level),
}
