//! A policy's definition, in RabbitMQ's form: queue arguments without their `x-`.

use crate::arguments::{ARGUMENTS, Argument};
use crate::http::NORMAL_PRIORITY;
use crate::routing::{ALTERNATE_EXCHANGE, alternate_exchange};
use crate::{Dialect, InvalidArgument, QueueArguments, QueueOptions, Setting, Table, Value};

/// They tune RabbitMQ's replicas and files, whose work PostgreSQL does here.
const WITHOUT_EFFECT: [&str; 16] = [
    "dead-letter-strategy",
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-batch-size",
    "ha-sync-mode",
    "initial-cluster-size",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-version",
    "stream-filter-size-bytes",
    "stream-max-segment-size-bytes",
    "target-group-size",
];

/// All that an operator policy may set.
pub const OPERATOR_KEYS: [&str; 10] = [
    "delivery-limit",
    "expires",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
    "queue-version",
    "target-group-size",
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDefinition {
    #[error("the definition must have at least one key")]
    Empty,
    #[error("a policy cannot set {0:?}; it can set {known}", known = known_keys().collect::<Vec<_>>().join(", "))]
    UnknownKey(String),
    #[error("{} must be {}", key_of(.0.name), .0.rule)]
    Value(#[from] InvalidArgument),
}

fn key_of(argument: &str) -> &str {
    argument.strip_prefix("x-").unwrap_or(argument)
}

fn known_keys() -> impl Iterator<Item = &'static str> {
    let changeable = ARGUMENTS.into_iter().filter(Argument::can_change);
    let keys = changeable.map(|each| key_of(each.0));
    keys.chain([ALTERNATE_EXCHANGE])
}

fn as_arguments(definition: &Table, counts: impl Fn(&Argument) -> bool) -> Table {
    let entry = |each: Argument| Some((each.0.to_owned(), definition.get(key_of(each.0))?.clone()));
    let changeable = ARGUMENTS.into_iter().filter(Argument::can_change);
    changeable.filter(counts).filter_map(entry).collect()
}

pub fn is_known_key(key: &str) -> bool {
    known_keys().chain(WITHOUT_EFFECT).any(|known| known == key)
}

pub fn check_definition(definition: &Table) -> Result<(), InvalidDefinition> {
    if definition.is_empty() {
        return Err(InvalidDefinition::Empty);
    }
    if let Some(key) = definition.keys().find(|key| !is_known_key(key)) {
        return Err(InvalidDefinition::UnknownKey(key.clone()));
    }
    alternate_exchange(definition)?;
    Ok(QueueArguments::read(&as_arguments(definition, |_| true))?.check_retry()?)
}

/// Of two limits the lower counts, and otherwise the operator's value.
pub fn under_operator_policy(definition: &Table, operators: &Table) -> Table {
    // Below zero, a delivery limit is none.
    let limit = |value: &Value| {
        value
            .as_whole_number()
            .map(|number| if number < 0 { i128::MAX } else { number })
    };
    let mut merged = definition.clone();
    for (key, value) in operators {
        let limits = definition.get(key).and_then(limit).zip(limit(value));
        if limits.is_none_or(|(users, operators)| operators < users) {
            merged.insert(key.clone(), value.clone());
        }
    }
    merged
}

/// Whether it only tunes what RabbitMQ does itself and Postern leaves to PostgreSQL.
pub fn is_without_effect(key: &str) -> bool {
    WITHOUT_EFFECT.contains(&key)
}

impl QueueOptions {
    /// What holds under a policy. Of two limits the lower counts, and otherwise the queue's own argument.
    /// An HTTP topic's arguments are only defaults, so there the policy counts.
    pub fn arguments_under(&self, definition: &Table) -> QueueArguments {
        let kind = self.parsed_arguments().kind;
        let is_topic = self.origin.dialect == Dialect::Http;
        let mut table = as_arguments(definition, |argument| argument.suits(kind));
        let mut stated = self.arguments.clone();
        stated.retain(|name, _| !is_topic || !table.contains_key(name));
        let [own, theirs] = [&stated, &table].map(QueueArguments::of_declared);
        table.extend(stated);
        let delivery_limit = match theirs.redeliveries {
            Some(_) if self.origin.unstated.contains(&Setting::DeliveryLimit) => {
                theirs.delivery_limit()
            }
            _ => least(self.delivery_limit, theirs.delivery_limit()),
        };
        QueueArguments {
            message_ttl: least(own.message_ttl, theirs.message_ttl),
            expires: least(own.expires, theirs.expires),
            max_length: least(own.max_length, theirs.max_length),
            max_length_bytes: least(own.max_length_bytes, theirs.max_length_bytes),
            max_age: least(own.max_age, theirs.max_age),
            consumer_timeout: least(own.consumer_timeout, theirs.consumer_timeout),
            redeliveries: Some(delivery_limit.map_or(-1, |limit| i64::from(limit) - 1)),
            default_priority: if is_topic { NORMAL_PRIORITY } else { 0 },
            is_ttl_a_default: is_topic,
            drops_lowest_priority: is_topic,
            ..QueueArguments::of_declared(&table)
        }
    }
}

fn least<T: Ord>(own: Option<T>, theirs: Option<T>) -> Option<T> {
    own.into_iter().chain(theirs).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Overflow, table};

    #[test]
    fn an_operator_policy_only_lowers_limits() {
        let definition = |length, limit, overflow: &str| {
            table([
                ("max-length", Value::Int(length)),
                ("delivery-limit", Value::Int(limit)),
                ("overflow", overflow.into()),
            ])
        };
        let (first, second) = (
            definition(5, -1, "drop-head"),
            definition(9, 3, "reject-publish"),
        );
        assert_eq!(
            under_operator_policy(&first, &second),
            definition(5, 3, "reject-publish")
        );
        assert_eq!(
            under_operator_policy(&second, &first),
            definition(5, 3, "drop-head")
        );
    }

    #[test]
    fn the_lower_limit_counts_and_otherwise_the_queues_own_argument() {
        let arguments = table([
            ("x-max-length", Value::Int(5)),
            ("x-max-length-bytes", Value::Int(500)),
            ("x-dead-letter-exchange", "own".into()),
        ]);
        let mut options = QueueOptions {
            arguments,
            delivery_limit: Some(5),
            ..QueueOptions::default()
        };
        let definition = table([
            ("max-length", Value::Int(9)),
            ("max-length-bytes", Value::Int(90)),
            ("dead-letter-exchange", "theirs".into()),
            ("overflow", "reject-publish".into()),
            ("delivery-limit", Value::Int(9)),
            ("max-age", "1h".into()),
        ]);
        assert_eq!(check_definition(&definition), Ok(()));
        let merged = options.arguments_under(&definition);
        assert_eq!((merged.max_length, merged.max_age), (Some(5), None));
        assert_eq!(merged.max_length_bytes, Some(90));
        assert_eq!(merged.dead_letter_exchange.as_deref(), Some("own"));
        assert_eq!(merged.overflow, Overflow::RejectPublish);
        assert_eq!(merged.delivery_limit(), Some(5));
        options.origin.unstated.push(Setting::DeliveryLimit);
        let limit_under = |definition| options.arguments_under(definition).delivery_limit();
        assert_eq!(limit_under(&definition), Some(10));
        assert_eq!(limit_under(&Table::new()), Some(5));
    }
}
