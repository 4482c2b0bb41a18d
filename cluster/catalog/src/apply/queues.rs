//! Queues.

use std::sync::Arc;

use postern_protocol::{Dialect, QueueArguments};

use super::{Catalog, Destination, Outcome, Queue, QueueDeclaration, Record, Refusal};
use crate::QueueId;

pub enum DeadLetterTarget {
    Queue(String),
    Exchange {
        name: String,
        routing_key: Option<String>,
    },
}

impl Catalog {
    /// A topic's own is only a default, which a policy replaces.
    pub fn dead_letter_target(&self, queue: &Queue) -> Option<DeadLetterTarget> {
        let QueueArguments {
            dead_letter_exchange,
            dead_letter_routing_key: routing_key,
            ..
        } = self.arguments_of(queue);
        let exchange =
            dead_letter_exchange.map(|name| DeadLetterTarget::Exchange { name, routing_key });
        let own = queue
            .options
            .dead_letter_queue
            .clone()
            .map(DeadLetterTarget::Queue);
        if queue.options.origin.dialect == Dialect::Http {
            exchange.or(own)
        } else {
            own.or(exchange)
        }
    }

    pub(super) fn declare_queue(
        &mut self,
        declaration: QueueDeclaration,
    ) -> Result<Outcome, Refusal> {
        let QueueDeclaration {
            vhost,
            name,
            options,
            connection,
        } = declaration;
        let neighbours = &self.vhost(&vhost)?.queues;
        match &options.dead_letter_queue {
            Some(target) if *target == name => return Err(Refusal::OwnDeadLetterQueue),
            Some(target)
                if !neighbours.contains_key(target) && options.origin.dialect != Dialect::Http =>
            {
                return Err(Refusal::NoDeadLetterQueue(target.clone()));
            }
            _ => {}
        }
        let owner = if options.exclusive {
            connection.node
        } else {
            self.owner_for_new_queue(connection.node)
        };
        let connection = options.exclusive.then_some(connection);
        let id = self.take_id();
        self.put(
            id,
            Record::Queue(Arc::new(Queue {
                id,
                vhost,
                name,
                options,
                connection,
                consumed: false,
                group_of: None,
            })),
        );
        self.queues
            .entry(id)
            .and_modify(|placed| placed.owner = owner);
        Ok(Outcome::Created(id))
    }

    pub(super) fn delete_queue(&mut self, id: QueueId) -> Outcome {
        let Some(placed) = self.queues.remove(&id) else {
            return Outcome::Unchanged;
        };
        if let Some(vhost) = self.vhosts.get_mut(&placed.queue.vhost) {
            vhost.queues.remove(&placed.queue.name);
        }
        self.remove_destination(&placed.queue.vhost, Destination::Queue(id));
        self.put(id, Record::DeletedQueue);
        Outcome::Changed
    }

    pub(super) fn amend_queue(&mut self, id: QueueId, amend: impl FnOnce(&mut Queue)) -> Outcome {
        let Some(mut queue) = self
            .queues
            .get(&id)
            .map(|placed| Queue::clone(&placed.queue))
        else {
            return Outcome::Unchanged;
        };
        amend(&mut queue);
        self.put(id, Record::Queue(Arc::new(queue)));
        Outcome::Changed
    }

    /// The queues that get a copy of what is sent to `topic` by name.
    pub fn groups_of(&self, vhost: &str, topic: &str) -> Vec<&Queue> {
        let prefix = format!("{topic}::");
        let later = self
            .vhosts
            .get(vhost)
            .into_iter()
            .flat_map(|vhost| vhost.queues.range::<String, _>(&prefix..));
        let named = later
            .take_while(|(name, _)| name.starts_with(&prefix))
            .filter_map(|(_, id)| self.queue(*id));
        named
            .map(|placed| &*placed.queue)
            .filter(|queue| queue.group_of.as_deref() == Some(topic))
            .collect()
    }

    pub(super) fn forget_queues(&mut self, ids: &[QueueId]) -> Outcome {
        for id in ids {
            if self.deleted_queues.remove(id) {
                self.note_removal(*id);
            }
        }
        Outcome::Changed
    }
}
