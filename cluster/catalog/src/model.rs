//! The objects in the catalog. They are stored by field name: add fields with a default, and rename none.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use postern_protocol::{Dialect, ExchangeOptions, QueueOptions, Table, Timestamp, Value};
use serde::{Deserialize, Serialize};

use crate::{
    ConnectionId, Id, Limits, NodeId, NodeRelease, Policies, QueueId, RunId, Schedule, Webhook,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vhost {
    pub id: Id,
    pub queues: BTreeMap<String, QueueId>,
    pub exchanges: BTreeMap<String, BoundExchange>,
    pub grants: BTreeMap<String, Grant>,
    pub policies: Policies,
    #[serde(default)]
    pub operator_policies: Policies,
    /// By user, and then by exchange.
    #[serde(default)]
    pub topic_grants: BTreeMap<String, BTreeMap<String, (Id, TopicGrant)>>,
    #[serde(default)]
    pub settings: VhostSettings,
    #[serde(default)]
    pub schedules: BTreeMap<String, (Id, Arc<Schedule>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VhostSettings {
    pub description: String,
    pub tags: Vec<String>,
    /// For a durable queue that is declared over AMQP or the API without `x-queue-type`. `None` is classic.
    pub default_queue_type: Option<String>,
    /// It cannot be deleted.
    pub is_protected: bool,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub vhost: String,
    pub name: String,
    pub options: QueueOptions,
    /// The only connection that may use an exclusive queue.
    pub connection: Option<ConnectionId>,
    /// An auto-delete queue has had its first consumer.
    pub consumed: bool,
    /// It gets a copy of what is sent to this queue by name. Its own name starts with that one and `::`.
    #[serde(default)]
    pub group_of: Option<String>,
    /// For a stream that is being copied from another broker: the offset there of the last message that it has.
    #[serde(default)]
    pub imported_offset: Option<u64>,
    /// The masking rules that cover it because they once did.
    #[serde(default)]
    pub masked_by: Vec<Id>,
    /// Its owner sends its messages there.
    #[serde(default)]
    pub webhook: Option<Arc<Webhook>>,
}

impl Queue {
    /// Whether it is in the database's copy. An exclusive queue cannot outlive its connection's cluster.
    pub fn is_durable(&self) -> bool {
        self.options.durable && self.connection.is_none()
    }

    pub fn is_open_to(&self, connection: ConnectionId) -> bool {
        self.connection.is_none_or(|owner| owner == connection)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedQueue {
    pub queue: Arc<Queue>,
    pub owner: NodeId,
    /// Raised whenever the queue passes to another process.
    pub epoch: Id,
    /// The node that gets it once its owner has made its last commit.
    #[serde(rename = "heir")]
    pub next_owner: Option<NodeId>,
}

impl PlacedQueue {
    /// The node that has it, or is about to get it.
    pub(crate) fn bound_for(&self) -> NodeId {
        self.next_owner.unwrap_or(self.owner)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub id: Id,
    pub vhost: String,
    pub name: String,
    pub options: ExchangeOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundExchange {
    pub exchange: Exchange,
    pub bindings: BTreeMap<Destination, BTreeMap<Id, Arc<Binding>>>,
    /// Counts changes to the bindings, so that a routing table knows when it is stale.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub vhost: String,
    pub exchange: String,
    pub destination: Destination,
    pub routing_key: String,
    pub arguments: Table,
    /// Decides the few cases in which the protocols match differently.
    pub dialect: Dialect,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Destination {
    Queue(QueueId),
    Exchange(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub id: Id,
    pub name: String,
    pub password_hash: PasswordHash,
    pub tags: Vec<String>,
    #[serde(default)]
    pub limits: Limits,
}

/// Logs in to HTTP messaging as its user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiKey {
    pub user: String,
    pub name: String,
    pub hash: KeyHash,
    pub created_at: Timestamp,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyHash(pub [u8; 32]);

impl fmt::Debug for KeyHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("KeyHash(..)")
    }
}

pub const ADMINISTRATOR_TAG: &str = "administrator";
/// Lets a user publish with another's name as the `user_id`. Unlike the others, it is no part of the administrator's.
pub const IMPERSONATOR_TAG: &str = "impersonator";

/// A hash in PHC string form.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PasswordHash(pub String);

impl fmt::Debug for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("PasswordHash(..)")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub id: Id,
    pub vhost: String,
    pub user: String,
    pub permissions: Permissions,
}

/// Regular expressions over the routing keys that a user may use on one topic exchange.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TopicGrant {
    pub vhost: String,
    pub user: String,
    pub exchange: String,
    pub write: String,
    pub read: String,
}

/// A value that tools keep in the broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GlobalParameter {
    pub name: String,
    pub value: Value,
}

/// The global parameter that the cluster is known by.
pub const CLUSTER_NAME: &str = "cluster_name";

/// Regular expressions over queue and exchange names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Permissions {
    pub configure: String,
    pub write: String,
    pub read: String,
}

impl Permissions {
    pub fn all() -> Self {
        Self {
            configure: ".*".into(),
            write: ".*".into(),
            read: ".*".into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub state: NodeState,
    /// Tells one run of the process from the next. `None` for a founder that has yet to report.
    #[serde(rename = "boot")]
    pub run_id: Option<RunId>,
    pub native_address: Option<String>,
    #[serde(default)]
    pub http_address: Option<String>,
    /// These two hold until it is restarted, or told otherwise.
    pub is_drained: bool,
    /// Others can reach the database, and it cannot.
    pub lacks_database: bool,
    /// In this run. Each time cost it its exclusive queues, so it must close its connections.
    #[serde(default)]
    pub times_gone: u64,
    /// That of its latest run. `None` if it has yet to report.
    #[serde(default)]
    pub release: Option<NodeRelease>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    /// May join, and has not started yet.
    #[default]
    Invited,
    Up,
    /// Shut down on purpose.
    Left,
    /// It has died, or its lease ran out. Its clients may still be connected to it.
    Silent,
    /// Silent for so long that its connections count as closed.
    Gone,
}

impl NodeState {
    pub fn name(self) -> &'static str {
        ["invited", "up", "left", "silent", "gone"][self as usize]
    }
}

pub enum DeadLetterTarget {
    Queue(String),
    Exchange {
        name: String,
        routing_key: Option<String>,
    },
}

pub const DEFAULT_VHOST: &str = "/";
