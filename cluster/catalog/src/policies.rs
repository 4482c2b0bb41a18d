//! Policies, which give settings to whatever their patterns match.

use std::cmp::Reverse;

use postern_protocol::routing::alternate_exchange;
use postern_protocol::{QueueArguments, QueueKind, Table};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Catalog, Exchange, Outcome, Queue, Record, Refusal};

const MAX_COMPILED_BYTES: usize = 1 << 20;
static NO_DEFINITION: Table = Table::new();

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub vhost: String,
    pub name: String,
    pub pattern: Pattern,
    pub applies_to: Scope,
    pub priority: i64,
    pub definition: Table,
}

/// By RabbitMQ's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
    Streams,
}

/// A regular expression that may match any part of a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        RegexBuilder::new(&text)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
            .map(Self)
    }
}

impl From<Pattern> for String {
    fn from(Pattern(regex): Pattern) -> Self {
        regex.as_str().to_owned()
    }
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Catalog {
    pub(super) fn put_policy(&mut self, policy: Policy) -> Result<Outcome, Refusal> {
        let existing = self
            .vhost(&policy.vhost)?
            .policies
            .get(&policy.name)
            .map(|(id, _)| *id);
        Ok(self.create_or_replace(existing, |_| Record::Policy(policy)))
    }

    pub(super) fn delete_policy(&mut self, vhost: &str, name: &str) -> Outcome {
        let removed = self
            .vhosts
            .get_mut(vhost)
            .and_then(|vhost| vhost.policies.remove(name));
        self.policy_revision += 1;
        Outcome::changed_if(removed.map(|(id, _)| self.note_removal(id)).is_some())
    }

    /// Changes whenever any policy does.
    pub fn policy_revision(&self) -> u64 {
        self.policy_revision
    }

    /// The queue's arguments together with its policy's.
    pub fn arguments_of(&self, queue: &Queue) -> QueueArguments {
        queue
            .options
            .arguments_under(definition(self.policy_of_queue(queue)))
    }

    pub fn alternate_of(&self, exchange: &Exchange) -> Option<String> {
        let tables = [
            &exchange.options.arguments,
            definition(self.policy_of_exchange(exchange)),
        ];
        tables
            .into_iter()
            .find_map(|table| alternate_exchange(table).ok()?)
    }

    pub fn policy_of_queue(&self, queue: &Queue) -> Option<&Policy> {
        let own_kind = match queue.options.parsed_arguments().kind {
            QueueKind::Classic => Scope::ClassicQueues,
            QueueKind::Quorum => Scope::QuorumQueues,
            QueueKind::Stream => Scope::Streams,
        };
        self.policy_for(&queue.vhost, &queue.name, &[Scope::Queues, own_kind])
    }

    pub fn policy_of_exchange(&self, exchange: &Exchange) -> Option<&Policy> {
        self.policy_for(&exchange.vhost, &exchange.name, &[Scope::Exchanges])
    }

    /// Only one policy counts: that with the highest priority, and of several such the first by name.
    fn policy_for(&self, vhost: &str, name: &str, scopes: &[Scope]) -> Option<&Policy> {
        let policies = self
            .vhosts
            .get(vhost)
            .into_iter()
            .flat_map(|vhost| vhost.policies.values());
        let matches = |policy: &&Policy| {
            (policy.applies_to == Scope::All || scopes.contains(&policy.applies_to))
                && policy.pattern.matches(name)
        };
        policies
            .map(|(_, policy)| policy)
            .filter(matches)
            .min_by_key(|policy| Reverse(policy.priority))
    }
}

fn definition(policy: Option<&Policy>) -> &Table {
    policy.map_or(&NO_DEFINITION, |policy| &policy.definition)
}
