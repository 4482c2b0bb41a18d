//! How an exchange routes, which its type and its arguments decide together.

use crate::argument_values::{choice, optional};
use crate::topology::name;
use crate::{ExchangeKind, InvalidArgument, MAX_NAME_CHARS, Message, Table, Value};

pub(crate) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
const DELAYED_TYPE: &str = "x-delayed-type";
const HASH_HEADER: &str = "hash-header";
const HASH_PROPERTY: &str = "hash-property";
/// The arguments whose values a redeclare must repeat.
pub(crate) const COMPARED: [&str; 4] =
    [ALTERNATE_EXCHANGE, DELAYED_TYPE, HASH_HEADER, HASH_PROPERTY];

const MATCH_MODES: [&str; 4] = ["all", "any", "all-with-x", "any-with-x"];
pub const MATCH_MODE: &str = "x-match";
const MAX_WEIGHT: u32 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routing {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash(Hashed),
}

/// The part of a message that a consistent-hash exchange goes by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hashed {
    RoutingKey,
    Header(String),
    MessageId,
    CorrelationId,
    Timestamp,
}

/// The arguments of exchanges and bindings that have a meaning.
pub const ARGUMENTS: [&str; 5] = [
    ALTERNATE_EXCHANGE,
    DELAYED_TYPE,
    HASH_HEADER,
    HASH_PROPERTY,
    MATCH_MODE,
];

/// The exchange that gets what one cannot route, from that one's arguments or from a policy.
pub fn alternate_exchange(table: &Table) -> Result<Option<String>, InvalidArgument> {
    optional(table, ALTERNATE_EXCHANGE, name)
}

/// A binding's share of a consistent-hash exchange.
pub fn binding_weight(routing_key: &str) -> Option<u32> {
    let weight = routing_key.parse().ok();
    weight.filter(|weight| (1..=MAX_WEIGHT).contains(weight))
}

impl Routing {
    /// The queues hold delayed messages back, so `x-delayed-message` has only to route as another type does.
    pub(crate) fn of(mut kind: ExchangeKind, arguments: &Table) -> Result<Self, InvalidArgument> {
        if kind == ExchangeKind::DelayedMessage {
            let value = arguments.get(DELAYED_TYPE).unwrap_or(&Value::Null);
            kind = choice(value, ExchangeKind::ROUTING.map(|kind| (kind.name(), kind)))
                .map_err(|rule| InvalidArgument::new(DELAYED_TYPE, rule))?;
        }
        Ok(match kind {
            ExchangeKind::Direct | ExchangeKind::DelayedMessage => Routing::Direct,
            ExchangeKind::Fanout => Routing::Fanout,
            ExchangeKind::Topic => Routing::Topic,
            ExchangeKind::Headers => Routing::Headers,
            ExchangeKind::ConsistentHash => Routing::ConsistentHash(Hashed::parse(arguments)?),
        })
    }

    pub fn check_binding(
        &self,
        routing_key: &str,
        arguments: &Table,
    ) -> Result<(), InvalidArgument> {
        let bad_key = |rule| Err(InvalidArgument::new("routing key", rule));
        let known_mode = |mode: &Value| choice(mode, MATCH_MODES.map(|mode| (mode, ())));
        match self {
            _ if routing_key.chars().count() > MAX_NAME_CHARS => {
                bad_key(format!("at most {MAX_NAME_CHARS} characters"))
            }
            Self::Headers => optional(arguments, MATCH_MODE, known_mode).map(drop),
            Self::ConsistentHash(_) if binding_weight(routing_key).is_none() => {
                bad_key(format!("a weight from 1 to {MAX_WEIGHT}"))
            }
            _ => Ok(()),
        }
    }
}

impl Hashed {
    fn parse(arguments: &Table) -> Result<Self, InvalidArgument> {
        let properties = [
            ("message_id", Self::MessageId),
            ("correlation_id", Self::CorrelationId),
            ("timestamp", Self::Timestamp),
        ];
        let property = optional(arguments, HASH_PROPERTY, |value| choice(value, properties))?;
        match (optional(arguments, HASH_HEADER, name)?, property) {
            (Some(_), Some(_)) => Err(InvalidArgument::new(
                HASH_PROPERTY,
                format!("omitted when {HASH_HEADER} is set"),
            )),
            (Some(header), None) => Ok(Self::Header(header)),
            (None, property) => Ok(property.unwrap_or(Self::RoutingKey)),
        }
    }

    /// Empty if the message lacks it. One from another protocol has the id and time that AMQP consumers see.
    pub fn bytes_of(&self, message: &Message) -> Vec<u8> {
        let properties = || message.basic_properties();
        let has_own = !message.is_from_amqp();
        let bytes = match self {
            Self::RoutingKey => Some(message.routing_key().into()),
            Self::Header(name) => message.headers().get(name).and_then(Value::as_key),
            Self::MessageId => properties()
                .message_id
                .map(Vec::from)
                .or_else(|| has_own.then(|| message.id().to_string().into())),
            Self::CorrelationId => properties().correlation_id.map(Vec::from),
            Self::Timestamp => {
                let own = has_own.then(|| message.created_at().seconds());
                let seconds = properties().timestamp.or(own);
                seconds.map(|seconds| seconds.to_be_bytes().into())
            }
        };
        bytes.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Draft, MessageId, Timestamp};

    #[test]
    fn a_message_from_another_protocol_is_hashed_by_its_own_id_and_time() {
        let id = MessageId::from_random(1);
        let message = Message::new(id, Timestamp(7_000_000), Draft::default());
        let hashed = Hashed::MessageId.bytes_of(&message);
        assert_eq!(hashed, id.to_string().as_bytes());
        assert_eq!(Hashed::Timestamp.bytes_of(&message), 7_u64.to_be_bytes());
    }
}
