//! The commands that declare, change and delete queues.

use std::sync::Arc;

use postern_protocol::Dialect;

use super::exchanges::remove_destination;
use super::placement::owner_for_new_queue;
use crate::{
    Catalog, Destination, MAX_WEBHOOKS, Outcome, PlacedQueue, Queue, QueueDeclaration, QueueId,
    Record, Refusal, Webhook,
};

pub fn declare_queue(catalog: &mut Catalog, wanted: QueueDeclaration) -> Result<Outcome, Refusal> {
    if !wanted.is_for_topics_dead_letters() {
        catalog.check_queue_limit(&wanted)?;
    }
    let options = wanted.options;
    let neighbours = &catalog.vhost(&wanted.vhost)?.queues;
    if let Some(target) = &options.dead_letter_queue {
        if *target == wanted.name {
            return Err(Refusal::OwnDeadLetterQueue);
        }
        if !neighbours.contains_key(target) && options.origin.dialect != Dialect::Http {
            return Err(Refusal::NoDeadLetterQueue(target.clone()));
        }
    }
    let owner = if options.exclusive {
        wanted.connection.node
    } else {
        owner_for_new_queue(catalog, wanted.connection.node)
    };
    let id = catalog.take_id();
    let queue = Queue {
        id,
        vhost: wanted.vhost,
        name: wanted.name,
        connection: options.exclusive.then_some(wanted.connection),
        options,
        consumed: false,
        group_of: None,
        imported_offset: None,
        masked_by: Vec::new(),
        webhook: None,
    };
    catalog.put(id, Record::Queue(Arc::new(queue)));
    catalog.queues.entry(id).and_modify(|it| it.owner = owner);
    if let Some(loads) = &mut catalog.indexes.loads {
        *loads.entry(owner).or_default() += 1;
    }
    Ok(Outcome::Created(id))
}

pub fn delete_queue(catalog: &mut Catalog, id: QueueId) -> Outcome {
    let Some(placed) = catalog.queues.remove(&id) else {
        return Outcome::Unchanged;
    };
    catalog.indexes.remove_queue(&placed.queue);
    if let Some(loads) = &mut catalog.indexes.loads {
        loads
            .entry(placed.bound_for())
            .and_modify(|load| *load -= 1);
    }
    if let Some(vhost) = catalog.vhosts.get_mut(&placed.queue.vhost) {
        vhost.queues.remove(&placed.queue.name);
    }
    remove_destination(catalog, &placed.queue.vhost, Destination::Queue(id));
    catalog.put(id, Record::DeletedQueue);
    Outcome::Changed
}

pub fn delete_queue_if_unbound(catalog: &mut Catalog, id: QueueId) -> Outcome {
    let is_unbound = |placed: &PlacedQueue| {
        catalog
            .sources_of(&placed.queue.vhost, &Destination::Queue(id))
            .is_empty()
    };
    match catalog.queue(id).is_some_and(is_unbound) {
        true => delete_queue(catalog, id),
        false => Outcome::Unchanged,
    }
}

pub fn amend_queue(catalog: &mut Catalog, id: QueueId, amend: impl FnOnce(&mut Queue)) -> Outcome {
    let Some(placed) = catalog.queue(id) else {
        return Outcome::Unchanged;
    };
    let mut queue = Queue::clone(&placed.queue);
    amend(&mut queue);
    catalog.put(id, Record::Queue(Arc::new(queue)));
    Outcome::Changed
}

pub fn make_group(catalog: &mut Catalog, id: QueueId, topic: String) -> Result<Outcome, Refusal> {
    match catalog.queue(id).and_then(|it| it.queue.group_of.clone()) {
        Some(other) if other != topic => Err(Refusal::OtherTopicsGroup(other)),
        _ => Ok(amend_queue(catalog, id, |queue| {
            queue.group_of = Some(topic)
        })),
    }
}

pub fn put_webhook(
    catalog: &mut Catalog,
    id: QueueId,
    topic: String,
    webhook: Webhook,
) -> Result<Outcome, Refusal> {
    let known = &catalog.indexes.webhook_queues;
    if !known.contains(&id) && known.len() >= MAX_WEBHOOKS {
        return Err(Refusal::TooManyWebhooks(MAX_WEBHOOKS));
    }
    make_group(catalog, id, topic)?;
    Ok(amend_queue(catalog, id, |queue| {
        queue.webhook = Some(webhook.into())
    }))
}

pub fn forget_queues(catalog: &mut Catalog, ids: &[QueueId]) -> Outcome {
    for id in ids {
        if catalog.deleted_queues.remove(id) {
            catalog.note_removals([*id]);
        }
    }
    Outcome::Changed
}
