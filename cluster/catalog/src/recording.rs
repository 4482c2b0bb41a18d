//! Puts objects in the catalog as records, and notes each change for the database's copy.

use std::collections::BTreeMap;

use crate::{
    Binding, BindingChange, BoundExchange, Catalog, Destination, Id, Outcome, PlacedQueue, Record,
    VhostSettings,
};

impl Catalog {
    /// Everything that the database's copy should hold, in id order.
    pub fn records(&self) -> Vec<(Id, Record)> {
        let mut records = Vec::new();
        let mut add = |id: &Id, record| records.push((*id, record));
        if let Some(id) = &self.administrator_created {
            add(id, Record::AdministratorCreated);
        }
        for user in self.users.values() {
            add(&user.id, Record::User(user.clone()));
        }
        for (id, placed) in &self.queues {
            add(id, Record::for_queue(&placed.queue));
        }
        for id in &self.deleted_queues {
            add(id, Record::DeletedQueue);
        }
        for (id, key) in self.api_keys.values() {
            add(id, Record::ApiKey(key.clone()));
        }
        for (id, hash) in &self.revoked_keys {
            add(id, Record::RevokedKey(hash.clone()));
        }
        for (id, logouts) in self.logouts.values() {
            add(id, Record::Logouts(logouts.clone()));
        }
        for (id, rule) in &self.masking_rules {
            add(id, Record::MaskingRule(rule.clone()));
        }
        for (id, grant) in &self.content_grants {
            add(id, Record::ContentGrant(grant.clone()));
        }
        for (id, known) in &self.moves {
            add(id, Record::Move(known.clone().into()));
        }
        for (id, parameter) in self.global_parameters.values() {
            add(id, Record::GlobalParameter(parameter.clone()));
        }
        for (name, vhost) in &self.vhosts {
            add(
                &vhost.id,
                Record::for_vhost(name.clone(), vhost.settings.clone()),
            );
            for (id, grant) in vhost.topic_grants.values().flat_map(BTreeMap::values) {
                add(id, Record::TopicGrant(grant.clone()));
            }
            for (id, policy) in vhost.operator_policies.values() {
                add(id, Record::OperatorPolicy(policy.clone()));
            }
            for (id, schedule) in vhost.schedules.values() {
                add(id, Record::Schedule(schedule.clone()));
            }
            for grant in vhost.grants.values() {
                add(&grant.id, Record::Grant(grant.clone()));
            }
            for (id, policy) in vhost.policies.values() {
                add(id, Record::Policy(policy.clone()));
            }
            for bound in vhost.exchanges.values() {
                add(&bound.exchange.id, Record::for_exchange(&bound.exchange));
                for (id, binding) in bound.bindings.values().flatten() {
                    if self.is_durable(binding) {
                        add(id, Record::Binding(binding.clone()));
                    }
                }
            }
        }
        records.sort_by_key(|(id, _)| *id);
        records
    }

    fn is_durable(&self, binding: &Binding) -> bool {
        let is_durable = |name| {
            let bound = self.exchange(&binding.vhost, name);
            bound.is_some_and(|bound| bound.exchange.options.durable)
        };
        is_durable(&binding.exchange)
            && match &binding.destination {
                Destination::Queue(id) => self.queue(*id).is_some_and(|it| it.queue.is_durable()),
                Destination::Exchange(name) => is_durable(name),
            }
    }

    pub(crate) fn take_id(&mut self) -> Id {
        let id = self.next_id;
        self.next_id.0 += 1;
        id
    }

    pub(crate) fn create(&mut self, record: impl FnOnce(Id) -> Record) -> Outcome {
        let id = self.take_id();
        self.put(id, record(id));
        Outcome::Created(id)
    }

    pub(crate) fn create_or_replace(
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

    /// Adds or replaces an object, and notes the change for the database if it is durable.
    pub(crate) fn put(&mut self, id: Id, record: Record) {
        let stored = match &record {
            Record::Queue(queue) => Some(Record::for_queue(queue)),
            Record::Exchange(exchange) => Some(Record::for_exchange(exchange)),
            Record::Binding(binding) if !self.is_durable(binding) => None,
            durable => Some(durable.clone()),
        };
        self.changes.extend(stored.map(|record| (id, Some(record))));
        self.insert(id, record);
    }

    /// Notes for the database that these objects are gone.
    pub(crate) fn note_removals(&mut self, ids: impl IntoIterator<Item = Id>) -> Outcome {
        let before = self.changes.len();
        self.changes.extend(ids.into_iter().map(|id| (id, None)));
        Outcome::changed_if(self.changes.len() > before)
    }

    /// Records come in id order, so whatever one depends on is already here.
    pub(crate) fn restore(&mut self, records: Vec<(Id, Record)>) -> Outcome {
        for (id, record) in records {
            match record {
                Record::TransientQueue(_) => self.put(id, Record::DeletedQueue),
                Record::TransientExchange(_) => _ = self.note_removals([id]),
                record => self.insert(id, record),
            }
        }
        Outcome::Changed
    }

    fn insert(&mut self, id: Id, record: Record) {
        match record {
            Record::Vhost(name) => self.insert(
                id,
                Record::VhostWithSettings(name, VhostSettings::default()),
            ),
            Record::VhostWithSettings(name, settings) => {
                let vhost = self.vhosts.entry(name).or_default();
                vhost.id = id;
                vhost.settings = settings;
            }
            Record::TopicGrant(grant) => {
                if let Some(vhost) = self.vhosts.get_mut(&grant.vhost) {
                    let of_user = vhost.topic_grants.entry(grant.user.clone()).or_default();
                    of_user.insert(grant.exchange.clone(), (id, grant));
                }
            }
            Record::OperatorPolicy(policy) => {
                self.policy_revision += 1;
                if let Some(vhost) = self.vhosts.get_mut(&policy.vhost) {
                    vhost
                        .operator_policies
                        .insert(policy.name.clone(), (id, policy));
                }
            }
            Record::Schedule(schedule) => {
                if let Some(vhost) = self.vhosts.get_mut(&schedule.vhost) {
                    vhost
                        .schedules
                        .insert(schedule.name.clone(), (id, schedule));
                }
            }
            Record::GlobalParameter(parameter) => {
                self.global_parameters
                    .insert(parameter.name.clone(), (id, parameter));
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
                let vhost = self.vhosts.get_mut(&binding.vhost);
                if let Some(bound) =
                    vhost.and_then(|vhost| vhost.exchanges.get_mut(&binding.exchange))
                {
                    bound.revision += 1;
                    let siblings = bound.bindings.entry(binding.destination.clone());
                    siblings.or_default().insert(id, binding.clone());
                    self.indexes.note_binding(
                        bound,
                        BindingChange {
                            id,
                            binding,
                            is_added: true,
                        },
                    );
                }
            }
            Record::Queue(queue) => {
                if let Some(vhost) = self.vhosts.get_mut(&queue.vhost) {
                    vhost.queues.insert(queue.name.clone(), id);
                }
                self.indexes.add_queue(&queue);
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
            Record::RevokedKey(hash) => _ = self.revoked_keys.insert(id, hash),
            Record::Logouts(logouts) => {
                _ = self.logouts.insert(logouts.user.clone(), (id, logouts))
            }
            Record::MaskingRule(rule) => _ = self.masking_rules.insert(id, rule),
            Record::ContentGrant(grant) => _ = self.content_grants.insert(id, grant),
            Record::Move(known) => _ = self.moves.insert(id, *known),
            Record::DeletedQueue => _ = self.deleted_queues.insert(id),
            Record::AdministratorCreated => self.administrator_created = Some(id),
        }
    }
}
