//! Queues.

use std::sync::Arc;

use super::{Catalog, Destination, Outcome, Queue, QueueDeclaration, Record, Refusal};
use crate::QueueId;

impl Catalog {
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
        }
        self.remove_destination(&placed.queue.vhost, Destination::Queue(id));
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
}
