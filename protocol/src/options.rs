//! What a declaration says about a queue or an exchange, and when a second one says the same.

use serde::{Deserialize, Serialize};

use crate::arguments::{self, QUEUE_TYPE};
use crate::{ExchangeKind, InvalidArgument, QueueArguments, QueueKind, Table, Value, routing};

/// The protocol that made a queue, an exchange or a binding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    #[default]
    Native,
    Amqp,
    Http,
}

/// A setting that some protocol lets a declaration leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setting {
    Durable,
    Exclusive,
    AutoDelete,
    Internal,
    DeliveryLimit,
    DeadLetterQueue,
}

impl Setting {
    pub fn name(self) -> &'static str {
        match self {
            Self::Durable => "durable",
            Self::Exclusive => "exclusive",
            Self::AutoDelete => "auto_delete",
            Self::Internal => "internal",
            Self::DeliveryLimit => arguments::DELIVERY_LIMIT,
            Self::DeadLetterQueue => "deadLetterQueue",
        }
    }
}

/// Who declares, and which settings are only that protocol's defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub dialect: Dialect,
    pub unstated: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub setting: String,
    pub received: String,
    pub current: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueOptions {
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    /// How many failed deliveries make a message a dead letter.
    pub delivery_limit: Option<u32>,
    pub dead_letter_queue: Option<String>,
    pub arguments: Table,
    pub origin: Origin,
}

impl QueueOptions {
    /// As `queue.declare` and RabbitMQ's management API mean them.
    pub fn of_amqp(
        durable: bool,
        exclusive: bool,
        auto_delete: bool,
        arguments: Table,
    ) -> Result<Self, InvalidArgument> {
        let parsed = QueueArguments::parse(&arguments)?;
        if parsed.kind != QueueKind::Classic && (!durable || exclusive || auto_delete) {
            return Err(InvalidArgument::new(
                QUEUE_TYPE,
                "classic for a queue that is transient, exclusive or auto-delete",
            ));
        }
        let limit =
            (!QueueArguments::states_delivery_limit(&arguments)).then_some(Setting::DeliveryLimit);
        Ok(Self {
            durable: durable && !exclusive,
            exclusive,
            auto_delete,
            delivery_limit: parsed.delivery_limit(),
            dead_letter_queue: None,
            arguments,
            origin: Origin {
                dialect: Dialect::Amqp,
                unstated: limit
                    .into_iter()
                    .chain([Setting::DeadLetterQueue])
                    .collect(),
            },
        })
    }

    /// The arguments were checked when the queue was declared.
    pub fn parsed_arguments(&self) -> QueueArguments {
        QueueArguments::read(&self.arguments).unwrap_or_default()
    }

    pub fn is_stream(&self) -> bool {
        self.arguments.get(QUEUE_TYPE).and_then(Value::as_text) == Some(QueueKind::Stream.name())
    }

    /// A stream's history must not go with a connection or a node, and it expels nothing.
    pub fn check_stream(&self) -> Result<(), InvalidArgument> {
        let is_lasting = self.durable && !self.exclusive && !self.auto_delete;
        if self.is_stream() && (!is_lasting || self.dead_letter_queue.is_some()) {
            let rule = "classic for a queue that is transient, exclusive or auto-delete, or has a dead-letter queue";
            return Err(InvalidArgument::new(QUEUE_TYPE, rule));
        }
        Ok(())
    }

    pub fn first_difference(&self, received: &Self) -> Option<Difference> {
        let comparison = Comparison {
            current: &self.origin,
            received: &received.origin,
        };
        let [flags, limits] =
            [Self::flags, Self::limits].map(|read| comparison.settings(read(self), read(received)));
        let argument = |name| comparison.argument(name, &self.arguments, &received.arguments);
        flags
            .or_else(|| QueueArguments::compared().find_map(argument))
            .or(limits)
    }

    fn flags(&self) -> Vec<(Setting, Value)> {
        vec![
            (Setting::Exclusive, Value::Bool(self.exclusive)),
            (Setting::Durable, Value::Bool(self.durable)),
            (Setting::AutoDelete, Value::Bool(self.auto_delete)),
        ]
    }

    fn limits(&self) -> Vec<(Setting, Value)> {
        vec![
            (
                Setting::DeliveryLimit,
                self.delivery_limit
                    .map_or(Value::Null, |limit| Value::Int(i64::from(limit) - 1)),
            ),
            (
                Setting::DeadLetterQueue,
                self.dead_letter_queue
                    .as_deref()
                    .map_or(Value::Null, Value::from),
            ),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExchangeOptions {
    pub kind: ExchangeKind,
    pub durable: bool,
    /// It goes with the last binding that leads from it.
    pub auto_delete: bool,
    /// Only other exchanges may publish to it.
    pub internal: bool,
    pub arguments: Table,
    pub origin: Origin,
}

impl ExchangeOptions {
    pub fn plain(kind: ExchangeKind, durable: bool, origin: Origin) -> Self {
        Self {
            kind,
            durable,
            auto_delete: false,
            internal: false,
            arguments: Table::new(),
            origin,
        }
    }

    pub fn first_difference(&self, received: &Self) -> Option<Difference> {
        let comparison = Comparison {
            current: &self.origin,
            received: &received.origin,
        };
        let argument = |name| comparison.argument(name, &self.arguments, &received.arguments);
        difference(
            "type",
            &self.kind.name().into(),
            &received.kind.name().into(),
        )
        .or_else(|| comparison.settings(self.flags(), received.flags()))
        .or_else(|| routing::COMPARED.into_iter().find_map(argument))
    }

    fn flags(&self) -> Vec<(Setting, Value)> {
        vec![
            (Setting::Durable, Value::Bool(self.durable)),
            (Setting::AutoDelete, Value::Bool(self.auto_delete)),
            (Setting::Internal, Value::Bool(self.internal)),
        ]
    }
}

/// A redeclare from another protocol compares only the settings that it states.
struct Comparison<'a> {
    current: &'a Origin,
    received: &'a Origin,
}

impl Comparison<'_> {
    fn counts(&self, is_stated: bool) -> bool {
        is_stated || self.current.dialect == self.received.dialect
    }

    fn settings(
        &self,
        current: Vec<(Setting, Value)>,
        received: Vec<(Setting, Value)>,
    ) -> Option<Difference> {
        let pairs = current.iter().zip(&received);
        (pairs.filter(|((setting, _), _)| self.counts(!self.received.unstated.contains(setting))))
            .find_map(|((setting, current), (_, received))| {
                difference(setting.name(), current, received)
            })
    }

    fn argument(&self, name: &str, current: &Table, received: &Table) -> Option<Difference> {
        let default = if name == QUEUE_TYPE {
            "classic".into()
        } else {
            Value::Null
        };
        difference(
            name,
            current.get(name).unwrap_or(&default),
            received.get(name).unwrap_or(&default),
        )
        .filter(|_| self.counts(received.contains_key(name)))
    }
}

fn difference(setting: &str, current: &Value, received: &Value) -> Option<Difference> {
    let shown = |value: &Value| {
        if *value == Value::Null {
            "none".to_owned()
        } else {
            value.to_json().to_string()
        }
    };
    (current != received).then(|| Difference {
        setting: setting.to_owned(),
        received: shown(received),
        current: shown(current),
    })
}
