//! What a declaration says about a queue or an exchange, and when a second one says the same.

use serde::{Deserialize, Serialize};

use crate::arguments::{self, QUEUE_TYPE};
use crate::routing::{self, Routing};
use crate::{ExchangeKind, InvalidArgument, QueueArguments, QueueKind, Table, Value};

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

type Settings = Vec<(Setting, Value)>;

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
            let rule = "classic for a queue that is transient, exclusive or auto-delete";
            return Err(InvalidArgument::new(QUEUE_TYPE, rule));
        }
        let mut unstated = vec![Setting::DeadLetterQueue];
        if !QueueArguments::states_delivery_limit(&arguments) {
            unstated.insert(0, Setting::DeliveryLimit);
        }
        Ok(Self {
            durable: durable && !exclusive,
            exclusive,
            auto_delete,
            delivery_limit: parsed.delivery_limit(),
            dead_letter_queue: None,
            arguments,
            origin: Origin {
                dialect: Dialect::Amqp,
                unstated,
            },
        })
    }

    /// Only for a durable queue that is declared as over AMQP, and that states no type.
    pub fn with_default_type(&self, kind: &str) -> Result<Self, InvalidArgument> {
        let takes_any_type =
            self.origin.dialect == Dialect::Amqp && self.durable && !self.auto_delete;
        if !takes_any_type || self.arguments.contains_key(QUEUE_TYPE) {
            return Ok(self.clone());
        }
        let mut arguments = self.arguments.clone();
        arguments.insert(QUEUE_TYPE.into(), kind.into());
        Self::of_amqp(true, false, false, arguments)
    }

    /// The arguments were checked when the queue was declared.
    pub fn parsed_arguments(&self) -> QueueArguments {
        QueueArguments::of_declared(&self.arguments)
    }

    pub fn is_stream(&self) -> bool {
        self.arguments.get(QUEUE_TYPE).and_then(Value::as_text) == Some(QueueKind::Stream.name())
    }

    /// A stream's history must outlast any connection or node, and it makes no dead letters.
    pub fn check_stream(&self) -> Result<(), InvalidArgument> {
        let is_lasting = self.durable && !self.exclusive && !self.auto_delete;
        if self.is_stream() && (!is_lasting || self.dead_letter_queue.is_some()) {
            let rule = "classic for a queue that is transient, exclusive or auto-delete, or has a dead-letter queue";
            return Err(InvalidArgument::new(QUEUE_TYPE, rule));
        }
        Ok(())
    }

    pub fn first_difference(&self, received: &Self) -> Option<Difference> {
        let comparison = Comparison::new(&self.origin, &received.origin);
        let [flags, limits] =
            [Self::flags, Self::limits].map(|read| comparison.settings(read(self), read(received)));
        let argument = |name| comparison.argument(name, &self.arguments, &received.arguments);
        flags
            .or_else(|| QueueArguments::compared().find_map(argument))
            .or(limits)
    }

    fn flags(&self) -> Settings {
        vec![
            (Setting::Exclusive, Value::Bool(self.exclusive)),
            (Setting::Durable, Value::Bool(self.durable)),
            (Setting::AutoDelete, Value::Bool(self.auto_delete)),
        ]
    }

    fn limits(&self) -> Settings {
        let limit = self.delivery_limit.map(|limit| i64::from(limit) - 1);
        let target = self.dead_letter_queue.as_deref().map(Value::from);
        vec![
            (
                Setting::DeliveryLimit,
                limit.map_or(Value::Null, Value::Int),
            ),
            (Setting::DeadLetterQueue, target.unwrap_or(Value::Null)),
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

    pub fn routing(&self) -> Result<Routing, InvalidArgument> {
        Routing::of(self.kind, &self.arguments)
    }

    pub fn first_difference(&self, received: &Self) -> Option<Difference> {
        let comparison = Comparison::new(&self.origin, &received.origin);
        let argument = |name| comparison.argument(name, &self.arguments, &received.arguments);
        let [current_kind, received_kind] = [self, received].map(|each| each.kind.name().into());
        difference("type", &current_kind, &received_kind)
            .or_else(|| comparison.settings(self.flags(), received.flags()))
            .or_else(|| routing::COMPARED.into_iter().find_map(argument))
    }

    fn flags(&self) -> Settings {
        vec![
            (Setting::Durable, Value::Bool(self.durable)),
            (Setting::AutoDelete, Value::Bool(self.auto_delete)),
            (Setting::Internal, Value::Bool(self.internal)),
        ]
    }
}

/// A redeclare from another protocol compares only the settings that it states.
struct Comparison<'a> {
    is_same_dialect: bool,
    unstated: &'a [Setting],
}

impl<'a> Comparison<'a> {
    fn new(current: &Origin, received: &'a Origin) -> Self {
        Self {
            is_same_dialect: current.dialect == received.dialect,
            unstated: &received.unstated,
        }
    }

    fn settings(&self, current: Settings, received: Settings) -> Option<Difference> {
        let mut pairs = current.iter().zip(&received);
        pairs.find_map(|((setting, current), (_, received))| {
            let counts = self.is_same_dialect || !self.unstated.contains(setting);
            difference(setting.name(), current, received).filter(|_| counts)
        })
    }

    fn argument(&self, name: &str, current: &Table, received: &Table) -> Option<Difference> {
        let counts = self.is_same_dialect || received.contains_key(name);
        let default = match name {
            QUEUE_TYPE => "classic".into(),
            _ => Value::Null,
        };
        let [current, received] = [current, received].map(|all| all.get(name).unwrap_or(&default));
        difference(name, current, received).filter(|_| counts)
    }
}

fn difference(setting: &str, current: &Value, received: &Value) -> Option<Difference> {
    let shown = |value: &Value| match value {
        Value::Null => "none".to_owned(),
        _ => value.to_json().to_string(),
    };
    (current != received).then(|| Difference {
        setting: setting.to_owned(),
        received: shown(received),
        current: shown(current),
    })
}
