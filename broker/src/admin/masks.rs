//! The masking rules that hold for one queue at one moment.

use std::collections::BTreeSet;

use postern_catalog::{Catalog, MaskingRule, Queue};
use postern_protocol::Message;
use postern_protocol::death::former_queues;

pub struct Masks {
    queue: String,
    /// All of its vhost's, with the queues that each covers.
    rules: Vec<(MaskingRule, BTreeSet<String>)>,
}

impl Masks {
    pub fn of(catalog: &Catalog, queue: &Queue) -> Self {
        let all = catalog.masking_rules().values();
        let own = all.filter(|rule| rule.vhost == queue.vhost);
        let rules = own.map(|rule| (rule.clone(), catalog.queues_covered_by(rule)));
        Self {
            queue: queue.name.clone(),
            rules: rules.collect(),
        }
    }

    pub fn on_queue(&self) -> Vec<&MaskingRule> {
        self.covering(&[])
    }

    /// A dead letter's history says where it has been, however the queues are set up now.
    pub fn on_message(&self, message: &Message) -> Vec<&MaskingRule> {
        if self.rules.is_empty() {
            Vec::new()
        } else {
            self.covering(&former_queues(message))
        }
    }

    fn covering(&self, former: &[String]) -> Vec<&MaskingRule> {
        let queues = || former.iter().chain([&self.queue]);
        let covers = |(rule, covered): &&(MaskingRule, BTreeSet<String>)| {
            queues().any(|name| covered.contains(name) || rule.names(name))
        };
        let covering = self.rules.iter().filter(covers);
        covering.map(|(rule, _)| rule).collect()
    }
}
