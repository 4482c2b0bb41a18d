//! Follows the bindings and dead-letter targets to every queue that a masking rule covers.

use std::collections::{BTreeMap, BTreeSet};

use postern_protocol::routing::Routing;

use crate::{Catalog, DeadLetterTarget, Destination, MaskingRule, Queue};

/// Somewhere that covered messages can get to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Queue(String),
    /// With the key that they all have, if there is one.
    Exchange(String, Option<String>),
}

impl Catalog {
    /// The queues that it targets or once covered, with their groups and wherever their dead letters go.
    pub fn queues_covered_by(&self, rule: &MaskingRule) -> BTreeSet<String> {
        let known = self.masking_rule_named(&rule.vhost, &rule.name);
        self.reach(rule, |queue| {
            known.is_some_and(|(id, _)| queue.masked_by.contains(&id))
        })
    }

    /// Those that it would cover if it were new.
    pub fn queues_reached_by(&self, rule: &MaskingRule) -> BTreeSet<String> {
        self.reach(rule, |_| false)
    }

    fn reach(&self, rule: &MaskingRule, was_covered: impl Fn(&Queue) -> bool) -> BTreeSet<String> {
        let vhost = self.vhosts.get(&rule.vhost).into_iter();
        let all = vhost
            .flat_map(|vhost| vhost.queues.values())
            .filter_map(|id| self.queue(*id));
        let first =
            all.filter(|placed| rule.names(&placed.queue.name) || was_covered(&placed.queue));
        let mut ahead = Vec::from_iter(first.map(|placed| Place::Queue(placed.queue.name.clone())));
        if let Some(name) = &rule.exchange {
            ahead.push(Place::Exchange(name.clone(), None));
        }
        let mut reached = BTreeSet::new();
        let mut queues = BTreeSet::new();
        while let Some(place) = ahead.pop() {
            if !reached.insert(place.clone()) {
                continue;
            }
            match place {
                Place::Queue(name) => {
                    ahead.extend(after_queue(self, &rule.vhost, &name));
                    queues.insert(name);
                }
                Place::Exchange(name, key) => {
                    ahead.extend(after_exchange(self, &rule.vhost, &name, key))
                }
            }
        }
        queues
    }
}

fn after_queue(catalog: &Catalog, vhost: &str, name: &str) -> Vec<Place> {
    let groups = catalog.groups_of(vhost, name).into_iter();
    let groups = groups.map(|group| Place::Queue(group.name.clone()));
    let placed = catalog.queue_named(vhost, name);
    let target = placed.and_then(|placed| catalog.dead_letter_target(&placed.queue));
    let target = target.map(|target| match target {
        DeadLetterTarget::Queue(name) => Place::Queue(name),
        DeadLetterTarget::Exchange { name, routing_key } => Place::Exchange(name, routing_key),
    });
    groups.chain(target).collect()
}

fn after_exchange(catalog: &Catalog, vhost: &str, name: &str, key: Option<String>) -> Vec<Place> {
    let Some(bound) = catalog.exchange(vhost, name) else {
        return Vec::from_iter(key.filter(|_| name.is_empty()).map(Place::Queue));
    };
    let is_direct = bound.exchange.options.routing() == Ok(Routing::Direct);
    let exact_key = key.as_ref().filter(|_| is_direct);
    let bindings = bound.bindings.values().flat_map(BTreeMap::values);
    let followed =
        bindings.filter(|binding| exact_key.is_none_or(|key| binding.routing_key == *key));
    let places = followed.filter_map(|binding| match &binding.destination {
        Destination::Queue(id) => Some(Place::Queue(catalog.queue(*id)?.queue.name.clone())),
        Destination::Exchange(next) => Some(Place::Exchange(next.clone(), key.clone())),
    });
    let alternate = catalog.alternate_of(&bound.exchange);
    let alternate = alternate.map(|next| Place::Exchange(next, key.clone()));
    places.chain(alternate).collect()
}
