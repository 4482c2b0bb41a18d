//! Who may see the contents of messages, and which queues each masking rule covers.

use std::collections::{BTreeMap, BTreeSet};

use postern_protocol::http::Topic;
use postern_protocol::masking::MaskedField;
use postern_protocol::routing::Routing;
use serde::{Deserialize, Serialize};

use super::{Catalog, DeadLetterTarget, Destination, Outcome, Pattern, Queue, Record, Refusal};
use crate::Id;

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
}

impl ContentGrant {
    pub fn covers(&self, queue: &Queue) -> bool {
        self.vhost
            .as_ref()
            .is_none_or(|vhost| *vhost == queue.vhost)
            && self
                .pattern
                .as_ref()
                .is_none_or(|pattern| pattern.matches(&queue.name))
    }
}

impl MaskingRule {
    /// Such a queue need not exist any more, so its groups and their dead letters are known by their names.
    pub fn names(&self, queue: &str) -> bool {
        let topics = queue.match_indices("::").map(|(end, _)| &queue[..end]);
        let mut origins = topics
            .chain([queue])
            .chain(Topic::source_of_dead_letters(queue));
        origins.any(|name| {
            self.queues
                .iter()
                .any(|wanted| matches_with_wildcards(wanted, name))
        })
    }
}

fn matches_with_wildcards(wanted: &str, name: &str) -> bool {
    let Some((start, rest)) = wanted.split_once('*') else {
        return wanted == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name
        .strip_prefix(start)
        .and_then(|name| name.strip_suffix(end));
    between
        .and_then(|text| {
            middle
                .split('*')
                .try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

/// Somewhere that covered messages can get to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Queue(String),
    /// With the key that they all have, if there is one.
    Exchange(String, Option<String>),
}

impl Catalog {
    pub(super) fn put_masking_rule(&mut self, rule: MaskingRule) -> Result<Outcome, Refusal> {
        self.vhost(&rule.vhost)?;
        let existing = self
            .masking_rule_named(&rule.vhost, &rule.name)
            .map(|(id, _)| id);
        Ok(self.create_or_replace(existing, |_| Record::MaskingRule(rule)))
    }

    pub(super) fn put_content_grant(&mut self, grant: ContentGrant) -> Result<Outcome, Refusal> {
        grant
            .vhost
            .as_ref()
            .map(|vhost| self.vhost(vhost))
            .transpose()?;
        match self
            .content_grants
            .iter()
            .find(|(_, known)| **known == grant)
        {
            Some((id, _)) => Ok(Outcome::Existed(*id)),
            None if !self.users.contains_key(&grant.user) => Err(Refusal::NoUser(grant.user)),
            None => Ok(self.create(|_| Record::ContentGrant(grant))),
        }
    }

    pub fn content_grants(&self) -> &BTreeMap<Id, ContentGrant> {
        &self.content_grants
    }

    pub fn masking_rules(&self) -> &BTreeMap<Id, MaskingRule> {
        &self.masking_rules
    }

    pub fn masking_rule_named(&self, vhost: &str, name: &str) -> Option<(Id, &MaskingRule)> {
        self.masking_rules
            .iter()
            .map(|(id, rule)| (*id, rule))
            .find(|(_, rule)| rule.vhost == vhost && rule.name == name)
    }

    /// The queues that it targets now, with their groups and wherever their dead letters go.
    pub fn queues_covered_by(&self, rule: &MaskingRule) -> BTreeSet<String> {
        let named = self
            .vhosts
            .get(&rule.vhost)
            .into_iter()
            .flat_map(|vhost| vhost.queues.keys());
        let mut ahead: Vec<_> = named
            .filter(|name| rule.names(name))
            .cloned()
            .map(Place::Queue)
            .collect();
        ahead.extend(
            rule.exchange
                .clone()
                .map(|name| Place::Exchange(name, None)),
        );

        let mut reached = BTreeSet::new();
        while let Some(place) = ahead.pop() {
            if reached.insert(place.clone()) {
                ahead.extend(match place {
                    Place::Queue(name) => self.places_after_queue(&rule.vhost, &name),
                    Place::Exchange(name, key) => {
                        self.places_after_exchange(&rule.vhost, &name, key)
                    }
                });
            }
        }
        reached
            .into_iter()
            .filter_map(|place| {
                if let Place::Queue(name) = place {
                    Some(name)
                } else {
                    None
                }
            })
            .collect()
    }

    fn places_after_queue(&self, vhost: &str, name: &str) -> Vec<Place> {
        let groups = self
            .groups_of(vhost, name)
            .into_iter()
            .map(|group| Place::Queue(group.name.clone()));
        let target = self
            .queue_named(vhost, name)
            .and_then(|placed| self.dead_letter_target(&placed.queue));
        let target = target.map(|target| match target {
            DeadLetterTarget::Queue(name) => Place::Queue(name),
            DeadLetterTarget::Exchange { name, routing_key } => Place::Exchange(name, routing_key),
        });
        groups.chain(target).collect()
    }

    fn places_after_exchange(&self, vhost: &str, name: &str, key: Option<String>) -> Vec<Place> {
        let Some(bound) = self.exchange(vhost, name) else {
            return key
                .filter(|_| name.is_empty())
                .map(Place::Queue)
                .into_iter()
                .collect();
        };
        let exact_key = key
            .as_ref()
            .filter(|_| bound.exchange.options.routing() == Ok(Routing::Direct));
        let bindings = bound.bindings.values().flat_map(BTreeMap::values);
        let followed =
            bindings.filter(|binding| exact_key.is_none_or(|key| binding.routing_key == *key));
        let places = followed.filter_map(|binding| match &binding.destination {
            Destination::Queue(id) => self
                .queue(*id)
                .map(|placed| Place::Queue(placed.queue.name.clone())),
            Destination::Exchange(next) => Some(Place::Exchange(next.clone(), key.clone())),
        });
        places
            .chain(
                self.alternate_of(&bound.exchange)
                    .map(|next| Place::Exchange(next, key.clone())),
            )
            .collect()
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
        assert!(
            ["eu.cards", "eu.cards.dlq", "eu.cards::g", "eu.cards::g.dlq"]
                .iter()
                .all(|name| rule.names(name))
        );
        assert!(
            !["eu.cards2", "eu.cards2::g", "eu::cards"]
                .iter()
                .any(|name| rule.names(name))
        );
    }

    #[test]
    fn a_wildcard_stands_for_any_text_and_nothing_else_does() {
        for (wanted, name) in [
            ("a.b", "a.b"),
            ("*", ""),
            ("a*", "a"),
            ("*.dlq", "x.dlq"),
            ("a*b*c", "a-b-b-c"),
            ("**", "x"),
        ] {
            assert!(matches_with_wildcards(wanted, name), "{wanted} {name}");
        }
        for (wanted, name) in [
            ("a.b", "a-b"),
            ("a", "ab"),
            ("a*a", "a"),
            ("a*b*c", "ac"),
            ("*b*a*", "ab"),
        ] {
            assert!(!matches_with_wildcards(wanted, name), "{wanted} {name}");
        }
    }
}
