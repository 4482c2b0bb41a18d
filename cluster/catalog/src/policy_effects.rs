//! Which policies hold for a queue or an exchange, and what they make of its arguments.

use std::borrow::Cow;
use std::cmp::Reverse;

use postern_protocol::policy::under_operator_policy;
use postern_protocol::routing::alternate_exchange;
use postern_protocol::{QueueArguments, QueueKind, Table};

use crate::{Catalog, Exchange, Policies, Policy, Queue, Scope};

static NO_DEFINITION: Table = Table::new();

impl Catalog {
    /// The queue's arguments together with its policies'.
    pub fn arguments_of(&self, queue: &Queue) -> QueueArguments {
        queue.options.arguments_under(&self.definition_for(queue))
    }

    /// What its policy and its operator policy say together.
    pub fn definition_for(&self, queue: &Queue) -> Cow<'_, Table> {
        let users = definition(self.policy_of_queue(queue));
        match self.operator_policy_of(queue) {
            Some(operators) => Cow::Owned(under_operator_policy(users, &operators.definition)),
            None => Cow::Borrowed(users),
        }
    }

    pub fn alternate_of(&self, exchange: &Exchange) -> Option<String> {
        let policy = self.policy_of_exchange(exchange);
        let mut tables = [&exchange.options.arguments, definition(policy)].into_iter();
        tables.find_map(|table| alternate_exchange(table).ok()?)
    }

    pub fn policy_of_queue(&self, queue: &Queue) -> Option<&Policy> {
        for_queue(&self.vhosts.get(&queue.vhost)?.policies, queue)
    }

    pub fn operator_policy_of(&self, queue: &Queue) -> Option<&Policy> {
        for_queue(&self.vhosts.get(&queue.vhost)?.operator_policies, queue)
    }

    pub fn policy_of_exchange(&self, exchange: &Exchange) -> Option<&Policy> {
        let policies = &self.vhosts.get(&exchange.vhost)?.policies;
        choose(policies, &exchange.name, &[Scope::Exchanges])
    }
}

fn for_queue<'a>(policies: &'a Policies, queue: &Queue) -> Option<&'a Policy> {
    policies.first_key_value()?;
    let own_kind = match queue.options.parsed_arguments().kind {
        QueueKind::Classic => Scope::ClassicQueues,
        QueueKind::Quorum => Scope::QuorumQueues,
        QueueKind::Stream => Scope::Streams,
    };
    choose(policies, &queue.name, &[Scope::Queues, own_kind])
}

/// Only one policy counts: that with the highest priority, and of several such the first by name.
fn choose<'a>(policies: &'a Policies, name: &str, scopes: &[Scope]) -> Option<&'a Policy> {
    let matches = |policy: &&Policy| {
        (policy.applies_to == Scope::All || scopes.contains(&policy.applies_to))
            && policy.pattern.matches(name)
    };
    let all = policies.values().map(|(_, policy)| policy);
    all.filter(matches)
        .min_by_key(|policy| Reverse(policy.priority))
}

fn definition(policy: Option<&Policy>) -> &Table {
    policy.map_or(&NO_DEFINITION, |policy| &policy.definition)
}
