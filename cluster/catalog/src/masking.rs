//! Who may see the contents of messages, and which queues each masking rule covers.

use postern_protocol::http::Topic;
use postern_protocol::masking::MaskedField;
use serde::{Deserialize, Serialize};

use crate::{Pattern, Queue, matches_with_wildcards};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaskingRule {
    pub vhost: String,
    pub name: String,
    /// In a name, `*` stands for any text.
    pub queues: Vec<String>,
    pub exchange: Option<String>,
    pub fields: Vec<MaskedField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContentGrant {
    pub user: String,
    pub is_unmasked: bool,
    /// `None` is the whole cluster.
    pub vhost: Option<String>,
    pub pattern: Option<Pattern>,
    /// It lets its user look at messages, and take none.
    #[serde(default)]
    pub is_only_to_browse: bool,
}

impl ContentGrant {
    pub fn covers(&self, queue: &Queue) -> bool {
        let is_in = |vhost: &String| *vhost == queue.vhost;
        let matches = |pattern: &Pattern| pattern.matches(&queue.name);
        self.vhost.as_ref().is_none_or(is_in) && self.pattern.as_ref().is_none_or(matches)
    }
}

impl MaskingRule {
    /// Such a queue need not exist any more, so its groups and their dead letters are known by their names.
    pub fn names(&self, queue: &str) -> bool {
        let topics = queue.match_indices("::").map(|(end, _)| &queue[..end]);
        let source = Topic::source_of_dead_letters(queue);
        let mut origins = topics.chain([queue]).chain(source);
        let patterns = || self.queues.iter();
        origins.any(|name| patterns().any(|wanted| matches_with_wildcards(wanted.split('*'), name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_names_what_follows_from_a_queue_by_name_alone() {
        let rule = MaskingRule {
            vhost: "/".into(),
            name: "r".into(),
            queues: vec!["*.cards".into()],
            exchange: None,
            fields: vec![],
        };
        let named = ["eu.cards", "eu.cards.dlq", "eu.cards::g", "eu.cards::g.dlq"];
        assert!(named.iter().all(|name| rule.names(name)));
        let others = ["eu.cards2", "eu.cards2::g", "eu::cards"];
        assert!(!others.iter().any(|name| rule.names(name)));
    }
}
