//! The catalog's state, and what can be read from it. Only `apply` changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use postern_protocol::{Dialect, InvalidArgument, QueueOptions};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::indexes::{BindingChange, Indexes};
use crate::{
    ApiKey, Binding, BoundExchange, Change, Command, ConnectionId, ContentGrant, DeadLetterTarget,
    Destination, GlobalParameter, Id, KeyHash, Level, Logouts, MaskingRule, Move, Node, NodeId,
    NodeState, PlacedQueue, Queue, QueueId, Refusal, Schedule, User, Vhost,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Catalog {
    /// Zero until founding is complete.
    pub(crate) next_id: Id,
    pub(crate) vhosts: BTreeMap<String, Vhost>,
    pub(crate) queues: BTreeMap<QueueId, PlacedQueue>,
    /// Deleted queues whose rows may still be in the database.
    pub(crate) deleted_queues: BTreeSet<QueueId>,
    pub(crate) users: BTreeMap<String, User>,
    pub(crate) administrator_created: Option<Id>,
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) policy_revision: u64,
    #[serde(default)]
    pub(crate) api_keys: BTreeMap<KeyHash, (Id, ApiKey)>,
    #[serde(default)]
    pub(crate) masking_rules: BTreeMap<Id, MaskingRule>,
    #[serde(default)]
    pub(crate) content_grants: BTreeMap<Id, ContentGrant>,
    #[serde(default)]
    pub(crate) moves: BTreeMap<Id, Move>,
    #[serde(default)]
    pub(crate) global_parameters: BTreeMap<String, (Id, GlobalParameter)>,
    /// The latest. Local mode takes any other key that it does not know for guest's.
    #[serde(default)]
    pub(crate) revoked_keys: BTreeMap<Id, KeyHash>,
    #[serde(default)]
    pub(crate) logouts: BTreeMap<String, (Id, Logouts)>,
    #[serde(default)]
    pub(crate) level: Level,
    #[serde(skip)]
    pub(crate) changes: Vec<Change>,
    #[serde(skip)]
    pub(crate) indexes: Indexes,
}

impl Serialize for Catalog {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Catalog {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut catalog = Self::deserialize(deserializer)?;
        let indexes = &mut catalog.indexes;
        catalog
            .queues
            .values()
            .for_each(|placed| indexes.add_queue(&placed.queue));
        let exchanges = catalog
            .vhosts
            .values()
            .flat_map(|vhost| vhost.exchanges.values());
        exchanges.for_each(|bound| indexes.add_exchange(bound));
        Ok(catalog)
    }
}

impl Catalog {
    pub fn is_open(&self) -> bool {
        self.next_id != Id::default()
    }

    pub fn next_id(&self) -> Id {
        self.next_id
    }

    pub fn vhosts(&self) -> &BTreeMap<String, Vhost> {
        &self.vhosts
    }

    pub fn vhost(&self, name: &str) -> Result<&Vhost, Refusal> {
        let vhost = self.vhosts.get(name);
        vhost.ok_or_else(|| Refusal::NoVhost(name.to_owned()))
    }

    pub fn queues(&self) -> impl Iterator<Item = &PlacedQueue> {
        self.queues.values()
    }

    pub fn queue(&self, id: QueueId) -> Option<&PlacedQueue> {
        self.queues.get(&id)
    }

    pub fn queue_named(&self, vhost: &str, name: &str) -> Option<&PlacedQueue> {
        self.queue(*self.vhosts.get(vhost)?.queues.get(name)?)
    }

    pub fn exclusive_queues_of(&self, connection: ConnectionId) -> impl Iterator<Item = QueueId> {
        self.indexes.exclusive_queues_of(connection)
    }

    pub fn webhook_queues(&self) -> impl Iterator<Item = &PlacedQueue> {
        let ids = self.indexes.webhook_queues.iter();
        ids.filter_map(|id| self.queue(*id))
    }

    /// Changes whenever any queue may have been given another owner, next owner or epoch. Each node counts for itself.
    pub fn placements(&self) -> u64 {
        self.indexes.placements
    }

    /// What has been bound to an exchange and unbound since one of its revisions, unless that is too long ago.
    pub fn binding_changes(&self, exchange: Id, after: u64) -> Option<Vec<BindingChange>> {
        self.indexes.binding_changes(exchange, after)
    }

    /// The names of the exchanges that have a binding to it.
    pub fn sources_of(&self, vhost: &str, destination: &Destination) -> Vec<String> {
        self.indexes.sources_of(vhost, destination)
    }

    pub fn deleted_queues(&self) -> &BTreeSet<QueueId> {
        &self.deleted_queues
    }

    pub fn exchange(&self, vhost: &str, name: &str) -> Option<&BoundExchange> {
        self.vhosts.get(vhost)?.exchanges.get(name)
    }

    pub fn users(&self) -> &BTreeMap<String, User> {
        &self.users
    }

    pub fn has_created_administrator(&self) -> bool {
        self.administrator_created.is_some()
    }

    pub fn moves(&self) -> &BTreeMap<Id, Move> {
        &self.moves
    }

    pub fn move_named(&self, vhost: &str, name: &str) -> Option<(Id, &Move)> {
        let mut moves = self.moves.iter().map(|(id, known)| (*id, known));
        moves.find(|(_, known)| known.vhost == vhost && known.name == name)
    }

    /// A schedule that replaces one with the same timing goes on with that one's ticks.
    pub fn keep_ticks(&self, schedule: &mut Schedule) {
        let old = self
            .vhosts
            .get(&schedule.vhost)
            .and_then(|vhost| vhost.schedules.get(&schedule.name));
        if let Some((_, old)) = old.filter(|(_, old)| old.timing == schedule.timing) {
            schedule.since = old.since;
        }
    }

    /// Changes whenever any policy does.
    pub fn policy_revision(&self) -> u64 {
        self.policy_revision
    }

    pub fn global_parameters(&self) -> &BTreeMap<String, (Id, GlobalParameter)> {
        &self.global_parameters
    }

    /// `options` with the vhost's default type, if they state none and it fits. A queue that is there keeps its type.
    pub fn with_default_type(
        &self,
        vhost: &str,
        name: &str,
        options: &QueueOptions,
    ) -> Result<QueueOptions, InvalidArgument> {
        let default = self
            .vhosts
            .get(vhost)
            .and_then(|vhost| vhost.settings.default_queue_type.as_deref());
        let existing = self
            .queue_named(vhost, name)
            .map(|placed| placed.queue.options.parsed_arguments().kind);
        match default {
            Some(kind) if existing.is_none_or(|existing| existing.name() == kind) => {
                options.with_default_type(kind)
            }
            _ => Ok(options.clone()),
        }
    }

    pub fn nodes(&self) -> &BTreeMap<NodeId, Node> {
        &self.nodes
    }

    pub fn level(&self) -> Level {
        self.level
    }

    /// The level that the most recently released of the members' versions supports.
    pub fn highest_level(&self) -> Level {
        let releases = self.nodes.values().filter_map(|node| node.release.as_ref());
        releases.fold(self.level, |level, release| {
            level.max(release.highest_level)
        })
    }

    /// A node that has only been invited is checked when it starts.
    pub fn check_members_support(&self, level: Level) -> Result<(), Refusal> {
        for (&id, node) in &self.nodes {
            match (node.state, &node.release) {
                (NodeState::Invited, _) => {}
                (NodeState::Up, Some(release)) if release.highest_level >= level => {}
                (NodeState::Up, Some(_)) => return Err(Refusal::NotUpgraded(id, level)),
                _ => return Err(Refusal::UnknownRelease(id)),
            }
        }
        Ok(())
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.nodes.get(&node).map(|node| node.state) == Some(NodeState::Up)
    }

    /// Whether it should be given queues, or the lead.
    pub fn is_fit(&self, node: NodeId) -> bool {
        let is_sound = |node: &Node| !node.is_drained && !node.lacks_database;
        self.is_up(node) && self.nodes.get(&node).is_some_and(is_sound)
    }

    /// A topic's own is only a default, which a policy replaces.
    pub fn dead_letter_target(&self, queue: &Queue) -> Option<DeadLetterTarget> {
        let arguments = self.arguments_of(queue);
        let routing_key = arguments.dead_letter_routing_key;
        let to_exchange = |name| DeadLetterTarget::Exchange { name, routing_key };
        let exchange = arguments.dead_letter_exchange.map(to_exchange);
        let own = queue.options.dead_letter_queue.clone();
        let own = own.map(DeadLetterTarget::Queue);
        if queue.options.origin.dialect == Dialect::Http {
            exchange.or(own)
        } else {
            own.or(exchange)
        }
    }

    /// The queues that get a copy of what is sent to `topic` by name.
    pub fn groups_of(&self, vhost: &str, topic: &str) -> Vec<&Queue> {
        let prefix = format!("{topic}::");
        let vhost = self.vhosts.get(vhost).into_iter();
        vhost
            .flat_map(|vhost| vhost.queues.range::<String, _>(&prefix..))
            .take_while(|(name, _)| name.starts_with(&prefix))
            .filter_map(|(_, id)| self.queue(*id))
            .map(|placed| &*placed.queue)
            .filter(|queue| queue.group_of.as_deref() == Some(topic))
            .collect()
    }

    pub fn content_grants(&self) -> &BTreeMap<Id, ContentGrant> {
        &self.content_grants
    }

    pub fn masking_rules(&self) -> &BTreeMap<Id, MaskingRule> {
        &self.masking_rules
    }

    pub fn masking_rule_named(&self, vhost: &str, name: &str) -> Option<(Id, &MaskingRule)> {
        let mut rules = self.masking_rules.iter().map(|(id, rule)| (*id, rule));
        rules.find(|(_, rule)| rule.vhost == vhost && rule.name == name)
    }

    pub fn api_keys(&self) -> &BTreeMap<KeyHash, (Id, ApiKey)> {
        &self.api_keys
    }

    pub fn revoked_keys(&self) -> &BTreeMap<Id, KeyHash> {
        &self.revoked_keys
    }

    pub fn logouts_of(&self, user: &str) -> Option<&Logouts> {
        Some(&self.logouts.get(user)?.1)
    }

    /// The id of the object that `command` declares, if it is already there just so.
    pub fn already_declared(&self, command: &Command) -> Result<Option<Id>, Refusal> {
        let (name, id, difference) = match command {
            Command::DeclareQueue(wanted) => {
                let name = &wanted.name;
                let Some(PlacedQueue { queue, .. }) = self.queue_named(&wanted.vhost, name) else {
                    return Ok(None);
                };
                if !queue.is_open_to(wanted.connection) {
                    return Err(Refusal::Exclusive(name.clone()));
                }
                let difference = queue.options.first_difference(&wanted.options);
                (name, queue.id, difference)
            }
            Command::DeclareExchange {
                vhost,
                name,
                options,
            } => {
                let Some(BoundExchange { exchange, .. }) = self.exchange(vhost, name) else {
                    return Ok(None);
                };
                let difference = exchange.options.first_difference(options);
                (name, exchange.id, difference)
            }
            Command::Bind(binding) => return Ok(self.binding_id(binding)),
            _ => return Ok(None),
        };
        difference.map_or(Ok(Some(id)), |difference| {
            let name = name.clone();
            Err(Refusal::Differs { name, difference })
        })
    }

    /// Finds a binding whichever protocol made it.
    pub(crate) fn binding_id(&self, wanted: &Binding) -> Option<Id> {
        let bound = self.exchange(&wanted.vhost, &wanted.exchange)?;
        let siblings = bound.bindings.get(&wanted.destination)?;
        let is_same = |binding: &Arc<Binding>| {
            binding.routing_key == wanted.routing_key && binding.arguments == wanted.arguments
        };
        let mut alike = self.indexes.bindings_like(wanted);
        alike.find(|id| siblings.get(id).is_some_and(is_same))
    }
}
