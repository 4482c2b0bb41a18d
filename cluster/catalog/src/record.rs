//! The catalog as the database keeps it: one record per durable object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    ApiKey, Binding, BoundExchange, Catalog, ContentGrant, Destination, Exchange, Grant,
    MaskingRule, Move, PlacedQueue, Policy, Queue, User, Vhost,
};
use crate::Id;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Vhost(String),
    User(User),
    Grant(Grant),
    Exchange(Exchange),
    Binding(Arc<Binding>),
    Queue(Arc<Queue>),
    Policy(Policy),
    /// These two are there for SQL to see. The next founding removes them, and clears such a queue's rows.
    TransientQueue(Arc<Queue>),
    TransientExchange(Exchange),
    /// The only licence to delete a queue's rows.
    DeletedQueue,
    AdministratorCreated,
    ApiKey(ApiKey),
    MaskingRule(MaskingRule),
    ContentGrant(ContentGrant),
    Move(Move),
}

/// `None` removes the record.
pub type Change = (Id, Option<Record>);

impl Record {
    pub(super) fn for_queue(queue: &Arc<Queue>) -> Self {
        if queue.is_durable() {
            Self::Queue(queue.clone())
        } else {
            Self::TransientQueue(queue.clone())
        }
    }

    fn for_exchange(exchange: Exchange) -> Self {
        if exchange.options.durable {
            Self::Exchange(exchange)
        } else {
            Self::TransientExchange(exchange)
        }
    }

    pub fn is_live_queue(&self) -> bool {
        matches!(self, Self::Queue(_) | Self::TransientQueue(_))
    }
}

impl Catalog {
    /// Everything that the database's copy should hold, in id order.
    pub fn records(&self) -> Vec<(Id, Record)> {
        let mut records = Vec::new();
        records.extend(
            self.administrator_created
                .map(|id| (id, Record::AdministratorCreated)),
        );
        records.extend(
            self.users
                .values()
                .map(|user| (user.id, Record::User(user.clone()))),
        );
        records.extend(
            self.queues
                .iter()
                .map(|(id, placed)| (*id, Record::for_queue(&placed.queue))),
        );
        records.extend(
            self.deleted_queues
                .iter()
                .map(|id| (*id, Record::DeletedQueue)),
        );
        records.extend(
            self.api_keys
                .values()
                .map(|(id, key)| (*id, Record::ApiKey(key.clone()))),
        );
        records.extend(
            self.masking_rules
                .iter()
                .map(|(id, rule)| (*id, Record::MaskingRule(rule.clone()))),
        );
        records.extend(
            self.content_grants
                .iter()
                .map(|(id, grant)| (*id, Record::ContentGrant(grant.clone()))),
        );
        records.extend(
            self.moves
                .iter()
                .map(|(id, known)| (*id, Record::Move(known.clone()))),
        );
        for (name, vhost) in &self.vhosts {
            records.push((vhost.id, Record::Vhost(name.clone())));
            records.extend(
                vhost
                    .grants
                    .values()
                    .map(|grant| (grant.id, Record::Grant(grant.clone()))),
            );
            records.extend(
                vhost
                    .policies
                    .values()
                    .map(|(id, policy)| (*id, Record::Policy(policy.clone()))),
            );
            for bound in vhost.exchanges.values() {
                records.push((
                    bound.exchange.id,
                    Record::for_exchange(bound.exchange.clone()),
                ));
                let bindings = bound
                    .bindings
                    .values()
                    .flatten()
                    .filter(|(_, binding)| self.is_durable(binding));
                records
                    .extend(bindings.map(|(id, binding)| (*id, Record::Binding(binding.clone()))));
            }
        }
        records.sort_by_key(|(id, _)| *id);
        records
    }

    pub(super) fn is_durable(&self, binding: &Binding) -> bool {
        let is_durable = |name| {
            self.exchange(&binding.vhost, name)
                .is_some_and(|bound| bound.exchange.options.durable)
        };
        is_durable(&binding.exchange)
            && match &binding.destination {
                Destination::Queue(id) => self
                    .queue(*id)
                    .is_some_and(|placed| placed.queue.is_durable()),
                Destination::Exchange(name) => is_durable(name),
            }
    }

    /// Adds or replaces an object, and notes the change for the database if it is durable.
    pub(super) fn put(&mut self, id: Id, record: Record) {
        let stored = match &record {
            Record::Queue(queue) => Some(Record::for_queue(queue)),
            Record::Exchange(exchange) => Some(Record::for_exchange(exchange.clone())),
            Record::Binding(binding) if !self.is_durable(binding) => None,
            durable => Some(durable.clone()),
        };
        self.changes.extend(stored.map(|record| (id, Some(record))));
        self.insert(id, record);
    }

    pub(super) fn note_removal(&mut self, id: Id) {
        self.changes.push((id, None));
    }

    /// Records come in id order, so whatever one depends on is already here.
    pub(super) fn restore(&mut self, records: Vec<(Id, Record)>) {
        for (id, record) in records {
            match record {
                Record::TransientQueue(_) => self.put(id, Record::DeletedQueue),
                Record::TransientExchange(_) => self.note_removal(id),
                record => self.insert(id, record),
            }
        }
    }

    fn insert(&mut self, id: Id, record: Record) {
        match record {
            Record::Vhost(name) => {
                let (queues, exchanges, grants, policies) = Default::default();
                self.vhosts.entry(name).or_insert(Vhost {
                    id,
                    queues,
                    exchanges,
                    grants,
                    policies,
                });
            }
            Record::User(user) => _ = self.users.insert(user.name.clone(), user),
            Record::Grant(grant) => {
                if let Some(vhost) = self.vhosts.get_mut(&grant.vhost) {
                    vhost.grants.insert(grant.user.clone(), grant);
                }
            }
            Record::Exchange(exchange) => {
                if let Some(vhost) = self.vhosts.get_mut(&exchange.vhost) {
                    let entry = vhost.exchanges.entry(exchange.name.clone());
                    entry.or_insert(BoundExchange {
                        exchange,
                        bindings: Default::default(),
                        revision: 0,
                    });
                }
            }
            Record::Binding(binding) => {
                if let Some(bound) = self.exchange_mut(&binding.vhost, &binding.exchange) {
                    bound.revision += 1;
                    bound
                        .bindings
                        .entry(binding.destination.clone())
                        .or_default()
                        .insert(id, binding);
                }
            }
            Record::Queue(queue) => {
                if let Some(vhost) = self.vhosts.get_mut(&queue.vhost) {
                    vhost.queues.insert(queue.name.clone(), id);
                }
                let unplaced = || PlacedQueue {
                    queue: queue.clone(),
                    owner: 0,
                    epoch: id,
                    next_owner: None,
                };
                self.queues.entry(id).or_insert_with(unplaced).queue = queue.clone();
            }
            Record::Policy(policy) => {
                self.policy_revision += 1;
                if let Some(vhost) = self.vhosts.get_mut(&policy.vhost) {
                    vhost.policies.insert(policy.name.clone(), (id, policy));
                }
            }
            Record::TransientQueue(_) | Record::TransientExchange(_) => {}
            Record::ApiKey(key) => _ = self.api_keys.insert(key.hash.clone(), (id, key)),
            Record::MaskingRule(rule) => _ = self.masking_rules.insert(id, rule),
            Record::ContentGrant(grant) => _ = self.content_grants.insert(id, grant),
            Record::Move(known) => _ = self.moves.insert(id, known),
            Record::DeletedQueue => _ = self.deleted_queues.insert(id),
            Record::AdministratorCreated => self.administrator_created = Some(id),
        }
    }
}
