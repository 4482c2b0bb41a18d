//! A queue that a masking rule has covered stays covered when the way to it goes, since it may hold what came that way.

use std::collections::BTreeSet;

use super::queues::amend_queue;
use crate::{Catalog, Command, Id, PlacedQueue};

type Coverage = Vec<(Id, BTreeSet<String>)>;

/// The rules whose coverage this command could shrink, each with the queues that it covers now.
pub fn at_risk(catalog: &Catalog, command: &Command) -> Coverage {
    if catalog.masking_rules.is_empty() {
        return Vec::new();
    }
    let leads_on = |PlacedQueue { queue, .. }: &&PlacedQueue| {
        catalog.dead_letter_target(queue).is_some()
            || !catalog.groups_of(&queue.vhost, &queue.name).is_empty()
    };
    let only = match command {
        Command::DeleteQueue(id) | Command::DeleteQueueIfUnbound(id) => {
            match catalog.queue(*id).filter(leads_on) {
                Some(placed) => Some(&placed.queue.vhost),
                None => return Vec::new(),
            }
        }
        Command::Unbind(binding) => Some(&binding.vhost),
        Command::PutPolicy(policy) => Some(&policy.vhost),
        Command::PutMaskingRule(rule) => Some(&rule.vhost),
        Command::DeleteExchange { vhost, .. } | Command::DeletePolicy { vhost, .. } => Some(vhost),
        // These delete exclusive queues.
        Command::NodeUp { .. } | Command::NodeDown { .. } | Command::RemoveNode(_) => None,
        _ => return Vec::new(),
    };
    let rules = catalog.masking_rules.iter();
    let rules = rules.filter(|(_, rule)| only.is_none_or(|vhost| rule.vhost == *vhost));
    rules
        .map(|(id, rule)| (*id, catalog.queues_covered_by(rule)))
        .collect()
}

pub fn keep(catalog: &mut Catalog, before: Coverage) {
    for (id, covered) in before {
        let Some(rule) = catalog.masking_rules.get(&id) else {
            continue;
        };
        let still = catalog.queues_covered_by(rule);
        let lost = covered
            .difference(&still)
            .filter_map(|name| catalog.queue_named(&rule.vhost, name));
        for queue in Vec::from_iter(lost.map(|placed| placed.queue.id)) {
            amend_queue(catalog, queue, |queue| queue.masked_by.push(id));
        }
    }
}
