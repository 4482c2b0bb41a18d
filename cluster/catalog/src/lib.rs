//! The catalog: a deterministic state machine with no clock and no I/O.

mod access;
mod command;
mod copy;
mod exchanges;
mod ids;
mod masking;
mod members;
mod model;
mod moves;
mod placement;
mod policies;
mod queues;
mod quota;
mod record;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use command::{Command, Outcome, ProposalId, QueueDeclaration, Refusal};
pub use copy::{CatalogCopy, CopyStatus, CopyWrite};
pub use exchanges::is_predeclared;
pub use ids::{ConnectionId, Id, Identity, NodeId, QueueId, RunId};
pub use masking::{ContentGrant, MaskingRule};
pub use model::*;
pub use moves::{EndCause, Move, MoveEnd, MoveOrder, MoveTarget};
pub use policies::{Pattern, Policy, Scope};
pub use queues::DeadLetterTarget;
pub use quota::Quota;
pub use record::{Change, Record};

pub const DEFAULT_VHOST: &str = "/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// Zero until founding is complete.
    next_id: Id,
    vhosts: BTreeMap<String, Vhost>,
    queues: BTreeMap<QueueId, PlacedQueue>,
    /// Deleted queues whose rows may still be in the database.
    deleted_queues: BTreeSet<QueueId>,
    users: BTreeMap<String, User>,
    administrator_created: Option<Id>,
    nodes: BTreeMap<NodeId, Node>,
    policy_revision: u64,
    #[serde(default)]
    api_keys: BTreeMap<KeyHash, (Id, ApiKey)>,
    #[serde(default)]
    masking_rules: BTreeMap<Id, MaskingRule>,
    #[serde(default)]
    content_grants: BTreeMap<Id, ContentGrant>,
    #[serde(default)]
    moves: BTreeMap<Id, Move>,
    #[serde(skip)]
    changes: Vec<Change>,
}

impl Catalog {
    /// Returns the outcome, and what it changes in the database's copy.
    pub fn apply(&mut self, command: Command) -> (Result<Outcome, Refusal>, Vec<Change>) {
        (self.execute(command), std::mem::take(&mut self.changes))
    }

    fn execute(&mut self, command: Command) -> Result<Outcome, Refusal> {
        if let Some(id) = self.already_declared(&command)? {
            return Ok(Outcome::Existed(id));
        }
        Ok(match command {
            Command::DeclareQueue(declaration) => self.declare_queue(declaration)?,
            Command::DeleteQueue(id) => self.delete_queue(id),
            Command::MarkConsumed(id) => self.amend_queue(id, |queue| queue.consumed = true),
            Command::MakeGroup { queue, topic } => {
                match self
                    .queue(queue)
                    .and_then(|placed| placed.queue.group_of.clone())
                {
                    Some(other) if other != topic => return Err(Refusal::OtherTopicsGroup(other)),
                    _ => self.amend_queue(queue, |queue| queue.group_of = Some(topic)),
                }
            }
            Command::PutMaskingRule(rule) => self.put_masking_rule(rule)?,
            Command::PutContentGrant(grant) => self.put_content_grant(grant)?,
            Command::StartMove(new) => self.start_move(*new)?,
            Command::EndMove(id, end) => self.end_move(id, end),
            Command::Remove(id) => self.remove(id),
            Command::Batch(commands) => {
                commands
                    .into_iter()
                    .try_for_each(|command| self.execute(command).map(drop))?;
                Outcome::Changed
            }
            Command::PutApiKey(key) => self.put_api_key(key)?,
            Command::DeleteApiKey(id) => self.delete_api_keys(|other, _| other == id),
            Command::ForgetQueues(ids) => self.forget_queues(&ids),
            Command::DeclareExchange {
                vhost,
                name,
                options,
            } => {
                self.vhost(&vhost)?;
                self.create(|id| {
                    Record::Exchange(Exchange {
                        id,
                        vhost,
                        name,
                        options,
                    })
                })
            }
            Command::DeleteExchange {
                vhost,
                name,
                if_unused,
            } => self.delete_exchange(&vhost, name, if_unused)?,
            Command::Bind(binding) => self.bind(binding)?,
            Command::Unbind(binding) => self.unbind(&binding),
            Command::PutPolicy(policy) => self.put_policy(policy)?,
            Command::DeletePolicy { vhost, name } => self.delete_policy(&vhost, &name),
            Command::PutVhost { name, creator } => self.put_vhost(name, creator),
            Command::DeleteVhost(name) => self.delete_vhost(&name),
            Command::PutUser {
                name,
                password_hash,
                tags,
            } => self.put_user(name, password_hash, tags)?,
            Command::DeleteUser(name) => self.delete_user(&name),
            Command::SetPermissions {
                vhost,
                user,
                permissions,
            } => self.grant(vhost, user, permissions)?,
            Command::ClearPermissions { vhost, user } => self.revoke(&vhost, &user),
            Command::CreateFirstAdministrator {
                name,
                password_hash,
            } => self.create_first_administrator(name, password_hash)?,
            Command::Restore(_) | Command::Open { .. } if self.is_open() => Outcome::Unchanged,
            Command::Restore(records) => {
                self.restore(records);
                Outcome::Changed
            }
            Command::Open {
                generation,
                founders,
            } => self.open(generation, &founders),
            Command::NodeUp {
                node,
                run_id,
                native_address,
                http_address,
                spares_others_exclusive_queues,
            } => self.node_up(
                node,
                run_id,
                native_address,
                http_address,
                spares_others_exclusive_queues,
            ),
            Command::NodeDown {
                node,
                run_id,
                state,
            } => self.node_down(node, run_id, state),
            Command::InviteNode(node) => self.invite_node(node),
            Command::RemoveNode(node) => self.remove_node(node)?,
            Command::SetDrained(node, is_drained) => self.set_drained(node, is_drained)?,
            Command::SetLacksDatabase(node, lacks) => {
                self.amend_node(node, |known| known.lacks_database = lacks)?
            }
            Command::Rebalance => self.rebalance(),
            Command::HandOver(closed) => self.hand_over(&closed),
            Command::Once(_, command) => self.execute(*command)?,
            Command::AsOwner {
                queue,
                epoch,
                command,
            } => match self.queue(queue) {
                Some(placed) if placed.epoch == epoch => self.execute(*command)?,
                _ => Outcome::Unchanged,
            },
        })
    }

    /// The id of the object that `command` declares, if it is already there just so.
    pub fn already_declared(&self, command: &Command) -> Result<Option<Id>, Refusal> {
        let (name, id, difference) = match command {
            Command::DeclareQueue(QueueDeclaration {
                vhost,
                name,
                options,
                connection,
            }) => {
                let Some(PlacedQueue { queue, .. }) = self.queue_named(vhost, name) else {
                    return Ok(None);
                };
                if !queue.is_open_to(*connection) {
                    return Err(Refusal::Exclusive(name.clone()));
                }
                (name, queue.id, queue.options.first_difference(options))
            }
            Command::DeclareExchange {
                vhost,
                name,
                options,
            } => {
                let Some(BoundExchange { exchange, .. }) = self.exchange(vhost, name) else {
                    return Ok(None);
                };
                (
                    name,
                    exchange.id,
                    exchange.options.first_difference(options),
                )
            }
            Command::Bind(binding) => return Ok(self.binding_id(binding)),
            _ => return Ok(None),
        };
        difference.map_or(Ok(Some(id)), |difference| {
            Err(Refusal::Differs {
                name: name.clone(),
                difference,
            })
        })
    }

    fn open(&mut self, generation: u32, founders: &[NodeId]) -> Outcome {
        self.next_id = Id::first_of(generation);
        if self.vhosts.is_empty() && self.users.is_empty() {
            self.put_vhost(DEFAULT_VHOST.to_owned(), None);
        }
        let expected = Node {
            state: NodeState::Up,
            ..Node::default()
        };
        self.nodes = founders.iter().map(|id| (*id, expected.clone())).collect();
        self.place_orphans();
        Outcome::Changed
    }

    fn create(&mut self, record: impl FnOnce(Id) -> Record) -> Outcome {
        let id = self.take_id();
        self.put(id, record(id));
        Outcome::Created(id)
    }

    fn create_or_replace(
        &mut self,
        existing: Option<Id>,
        record: impl FnOnce(Id) -> Record,
    ) -> Outcome {
        let Some(id) = existing else {
            return self.create(record);
        };
        self.put(id, record(id));
        Outcome::Changed
    }

    fn remove(&mut self, id: Id) -> Outcome {
        let was_there = [
            self.masking_rules.remove(&id).is_some(),
            self.content_grants.remove(&id).is_some(),
            self.moves.remove(&id).is_some(),
        ];
        Outcome::changed_if(
            was_there
                .contains(&true)
                .then(|| self.note_removal(id))
                .is_some(),
        )
    }

    fn take_id(&mut self) -> Id {
        let id = self.next_id;
        self.next_id.0 += 1;
        id
    }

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
        self.vhosts
            .get(name)
            .ok_or_else(|| Refusal::NoVhost(name.to_owned()))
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

    pub fn deleted_queues(&self) -> &BTreeSet<QueueId> {
        &self.deleted_queues
    }

    pub fn exchange(&self, vhost: &str, name: &str) -> Option<&BoundExchange> {
        self.vhosts.get(vhost)?.exchanges.get(name)
    }

    fn exchange_mut(&mut self, vhost: &str, name: &str) -> Option<&mut BoundExchange> {
        self.vhosts.get_mut(vhost)?.exchanges.get_mut(name)
    }

    pub fn users(&self) -> &BTreeMap<String, User> {
        &self.users
    }

    pub fn has_created_administrator(&self) -> bool {
        self.administrator_created.is_some()
    }
}

#[cfg(test)]
mod tests;
