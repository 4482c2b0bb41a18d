//! The masking rules that hold in one vhost at one moment.

use std::collections::BTreeSet;

use postern_protocol::Message;
use postern_protocol::death::former_places;

use crate::{Catalog, Id, MaskingRule};

pub struct Masks {
    /// The vhost's own, with the queues that each covers.
    own: Vec<(Id, MaskingRule, BTreeSet<String>)>,
    /// These cover only messages that have been moved here.
    foreign: Vec<(Id, MaskingRule)>,
}

impl Masks {
    pub fn of(catalog: &Catalog, vhost: &str) -> Self {
        let all = catalog
            .masking_rules()
            .iter()
            .map(|(id, rule)| (*id, rule.clone()));
        let (own, foreign): (Vec<_>, Vec<_>) = all.partition(|(_, rule)| rule.vhost == vhost);
        let with_queues = |(id, rule)| {
            let queues = catalog.queues_covered_by(&rule);
            (id, rule, queues)
        };
        Self {
            own: own.into_iter().map(with_queues).collect(),
            foreign,
        }
    }

    pub fn on_queue(&self, queue: &str) -> Vec<&MaskingRule> {
        let covering = self
            .own
            .iter()
            .filter(|(_, rule, queues)| queues.contains(queue) || rule.names(queue));
        covering.map(|(_, rule, _)| rule).collect()
    }

    /// `leaving` with the rules that cover it in this queue written into it, so that they go wherever it goes.
    pub fn stamp(&self, queue: &str, stored: &Message, leaving: Message) -> Message {
        match &Vec::from_iter(self.on_message(queue, stored).iter().map(|(id, _)| id.0))[..] {
            [] => leaving,
            rules => leaving.covered_by(rules),
        }
    }

    /// A message says itself where it has been, however the queues are set up now.
    pub fn on_message(&self, queue: &str, message: &Message) -> Vec<(Id, &MaskingRule)> {
        if self.own.is_empty() && self.foreign.is_empty() {
            return Vec::new();
        }
        let (carried, former) = (message.masking_rules(), former_places(message));
        let places = || {
            former
                .iter()
                .map(|(queue, _)| queue.as_str())
                .chain([queue])
        };
        let exchanges = || {
            former
                .iter()
                .map(|(_, exchange)| exchange.as_str())
                .chain([message.exchange()])
        };
        let own = self.own.iter().filter(|(id, rule, queues)| {
            carried.contains(&id.0)
                || exchanges().any(|name| rule.exchange.as_deref() == Some(name))
                || places().any(|name| queues.contains(name) || rule.names(name))
        });
        let foreign = self
            .foreign
            .iter()
            .filter(|(id, _)| carried.contains(&id.0));
        own.map(|(id, rule, _)| (*id, rule))
            .chain(foreign.map(|(id, rule)| (*id, rule)))
            .collect()
    }
}
