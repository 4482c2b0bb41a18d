//! Queues, exchanges and bindings.

use std::sync::Arc;

use super::{Binding, Catalog, Command, Outcome, Queue, QueueDeclaration, Record, Refusal};
use crate::{Id, QueueId};

impl Catalog {
    /// The id of the object that `command` declares, if it is already there just so.
    pub fn already_declared(&self, command: &Command) -> Result<Option<Id>, Refusal> {
        let differs =
            |name: &str, setting: &str| Refusal::Differs { name: name.into(), setting: setting.into() };
        match command {
            Command::DeclareQueue(QueueDeclaration { vhost, name, options, connection }) => {
                let Some(placed) = self.queue_named(vhost, name) else { return Ok(None) };
                if !placed.queue.is_open_to(*connection) {
                    return Err(Refusal::Exclusive(name.clone()));
                }
                match placed.queue.options.first_difference(options) {
                    Some(setting) => Err(differs(name, setting)),
                    None => Ok(Some(placed.queue.id)),
                }
            }
            Command::DeclareExchange { vhost, name, kind, durable } => match self.exchange(vhost, name) {
                Some(bound) if bound.exchange.kind != *kind => Err(differs(name, "type")),
                Some(bound) if bound.exchange.durable != *durable => Err(differs(name, "durability")),
                found => Ok(found.map(|bound| bound.exchange.id)),
            },
            Command::Bind(binding) => Ok(self.binding_id(binding)),
            _ => Ok(None),
        }
    }

    pub(super) fn declare_queue(&mut self, declaration: QueueDeclaration) -> Result<Outcome, Refusal> {
        let QueueDeclaration { vhost, name, options, connection } = declaration;
        let neighbours = &self.vhost(&vhost)?.queues;
        match &options.dead_letter_queue {
            Some(target) if *target == name => return Err(Refusal::OwnDeadLetterQueue),
            Some(target) if !neighbours.contains_key(target) => {
                return Err(Refusal::NoDeadLetterQueue(target.clone()));
            }
            _ => {}
        }
        let owner =
            if options.exclusive { connection.node } else { self.owner_for_new_queue(connection.node) };
        let connection = options.exclusive.then_some(connection);
        let id = self.take_id();
        self.put(
            id,
            Record::Queue(Arc::new(Queue { id, vhost, name, options, connection, consumed: false })),
        );
        self.queues.entry(id).and_modify(|placed| placed.owner = owner);
        Ok(Outcome::Created(id))
    }

    pub(super) fn delete_queue(&mut self, id: QueueId) -> Outcome {
        let Some(placed) = self.queues.remove(&id) else { return Outcome::Unchanged };
        if let Some(vhost) = self.vhosts.get_mut(&placed.queue.vhost) {
            vhost.queues.remove(&placed.queue.name);
            for bound in vhost.exchanges.values_mut() {
                if let Some(bindings) = bound.bindings.remove(&id) {
                    bound.revision += 1;
                    self.changes.extend(bindings.into_keys().map(|binding| (binding, None)));
                }
            }
        }
        self.put(id, Record::DeletedQueue);
        Outcome::Changed
    }

    pub(super) fn mark_consumed(&mut self, id: QueueId) -> Outcome {
        let Some(placed) = self.queues.get(&id) else { return Outcome::Unchanged };
        self.put(id, Record::Queue(Arc::new(Queue { consumed: true, ..Queue::clone(&placed.queue) })));
        Outcome::Changed
    }

    pub(super) fn forget_queues(&mut self, ids: &[QueueId]) -> Outcome {
        for id in ids {
            if self.deleted_queues.remove(id) {
                self.note_removal(*id);
            }
        }
        Outcome::Changed
    }

    pub(super) fn delete_exchange(&mut self, vhost: &str, name: &str) -> Outcome {
        let removed = self.vhosts.get_mut(vhost).and_then(|vhost| vhost.exchanges.remove(name));
        let Some(bound) = removed else { return Outcome::Unchanged };
        bound.bindings.values().flatten().for_each(|(id, _)| self.note_removal(*id));
        self.note_removal(bound.exchange.id);
        Outcome::Changed
    }

    pub(super) fn bind(&mut self, binding: Binding) -> Result<Outcome, Refusal> {
        if self.exchange(&binding.vhost, &binding.exchange).is_none() {
            return Err(Refusal::NoExchange(binding.exchange));
        }
        if self.queue(binding.queue).is_none_or(|placed| placed.queue.vhost != binding.vhost) {
            return Err(Refusal::NoQueue);
        }
        Ok(self.create(|_| Record::Binding(Arc::new(binding))))
    }

    pub(super) fn unbind(&mut self, binding: &Binding) -> Outcome {
        let Some(id) = self.binding_id(binding) else { return Outcome::Unchanged };
        if let Some(bound) = self.exchange_mut(&binding.vhost, &binding.exchange) {
            bound.revision += 1;
            let siblings = bound.bindings.entry(binding.queue).or_default();
            siblings.remove(&id);
            if siblings.is_empty() {
                bound.bindings.remove(&binding.queue);
            }
        }
        self.note_removal(id);
        Outcome::Changed
    }

    fn binding_id(&self, wanted: &Binding) -> Option<Id> {
        let siblings = self.exchange(&wanted.vhost, &wanted.exchange)?.bindings.get(&wanted.queue)?;
        siblings.iter().find_map(|(id, binding)| (**binding == *wanted).then_some(*id))
    }
}
