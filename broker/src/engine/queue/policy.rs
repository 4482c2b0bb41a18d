//! Keeps a queue's arguments and its dead-letter target in step with the catalog.

use std::collections::BTreeMap;

use postern_catalog::{Catalog, DeadLetterTarget, Id, Policy, Queue};
use postern_protocol::death::{Death, Reason, Target};
use postern_protocol::{Dialect, QueueArguments, Timestamp};

use super::owned::OwnedQueue;

/// The revision of the policies from which the arguments were last worked out.
pub(super) struct PolicyRevision(u64);

impl PolicyRevision {
    pub fn read(owned: &OwnedQueue) -> (Self, QueueArguments) {
        let catalog = owned.resources.cluster.catalog();
        let arguments = catalog.arguments_of(&owned.queue);
        (Self(catalog.policy_revision()), arguments)
    }

    /// The queue's arguments, if any policy has changed.
    pub fn advance(&mut self, owned: &OwnedQueue) -> Option<QueueArguments> {
        let catalog = owned.resources.cluster.catalog();
        let last = std::mem::replace(&mut self.0, catalog.policy_revision());
        (last != self.0).then(|| catalog.arguments_of(&owned.queue))
    }
}

/// All the policies, as of one revision.
#[derive(Default)]
pub(super) struct KnownPolicies {
    revision: u64,
    by_id: BTreeMap<Id, Policy>,
}

impl KnownPolicies {
    /// Returns those that have changed, as they were and as they are.
    pub fn advance(&mut self, catalog: &Catalog) -> Vec<Policy> {
        if std::mem::replace(&mut self.revision, catalog.policy_revision()) == self.revision {
            return Vec::new();
        }
        let all = catalog.vhosts().values().flat_map(|vhost| {
            vhost
                .policies
                .values()
                .chain(vhost.operator_policies.values())
        });
        let old = std::mem::replace(&mut self.by_id, all.cloned().collect());
        let differing = |one: &BTreeMap<Id, Policy>, other: &BTreeMap<Id, Policy>| {
            let differing = one
                .iter()
                .filter(|(id, policy)| other.get(id) != Some(policy));
            Vec::from_iter(differing.map(|(_, policy)| policy.clone()))
        };
        [differing(&old, &self.by_id), differing(&self.by_id, &old)].concat()
    }
}

/// What each dead letter's record starts from. `last` is the previous answer, if the policies are as they were.
/// A dead-letter queue counts only while it exists, so that a message at its limit is kept and not lost.
pub fn model_death(catalog: &Catalog, queue: &Queue, last: Option<Death>) -> Option<Death> {
    let is_topic = queue.options.origin.dialect == Dialect::Http;
    if !is_topic && let Some(name) = &queue.options.dead_letter_queue {
        catalog.queue_named(&queue.vhost, name)?;
    }
    if last.is_some() {
        return last;
    }
    let target = match catalog.dead_letter_target(queue)? {
        DeadLetterTarget::Queue(name) if is_topic => Target::Topic(name),
        DeadLetterTarget::Queue(name) => Target::Queue(name),
        DeadLetterTarget::Exchange { name, routing_key } => Target::Exchange { name, routing_key },
    };

    Some(Death {
        vhost: queue.vhost.clone(),
        queue: queue.name.clone(),
        target,
        reason: Reason::Rejected,
        failures: 0,
        time: Timestamp::default(),
    })
}
