//! The commands that change the catalog, and the shape that their payloads must have.

use super::field::{EXCHANGE_NAME, Field, QUEUE_NAME, ROUTING_KEY, fields, fields_with};
use super::{Code, Failure};
use crate::arguments::DELIVERY_LIMIT;
use crate::encoding::Raw;
use crate::{
    Dialect, ExchangeKind, ExchangeOptions, MAX_ARGUMENT_BYTES, Origin, QueueArguments,
    QueueOptions, Setting, Table,
};

const DEFAULT_DELIVERY_LIMIT: u32 = 5;
const MAX_BINDING_KEYS: usize = 32;

pub enum Change {
    QueueDeclare {
        name: String,
        options: QueueOptions,
    },
    QueueDelete {
        queue: String,
    },
    ExchangeDeclare {
        name: String,
        options: ExchangeOptions,
    },
    ExchangeDelete {
        exchange: String,
    },
    Bind(Binding),
    Unbind(Binding),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub exchange: String,
    pub queue: String,
    pub routing_key: String,
    pub arguments: Table,
}

impl Binding {
    pub(super) fn parse(payload: Raw<'_>) -> Result<Self, Failure> {
        let arguments = ("arguments", Code::InvalidBindingArguments);
        let wanted = [EXCHANGE_NAME, QUEUE_NAME, ROUTING_KEY, arguments];
        let [exchange, queue, key, arguments] = fields(payload, wanted)?;
        let binding = Self {
            exchange: exchange.name()?,
            queue: queue.name()?,
            routing_key: key.routing_key()?.into_owned(),
            arguments: arguments.table(MAX_ARGUMENT_BYTES)?,
        };
        if binding.arguments.len() > MAX_BINDING_KEYS {
            return Err(arguments.invalid(format!("must have at most {MAX_BINDING_KEYS} keys")));
        }
        let mode = binding.arguments.get("x-match");
        if mode.is_some_and(|mode| !matches!(mode.as_text(), Some("all" | "any"))) {
            return Err(arguments.invalid("may only have \"all\" or \"any\" as x-match"));
        }
        Ok(binding)
    }
}

pub fn delete_queue(payload: Raw<'_>) -> Result<Change, Failure> {
    let queue = fields(payload, [QUEUE_NAME])?[0].name()?;
    Ok(Change::QueueDelete { queue })
}

pub fn delete_exchange(payload: Raw<'_>) -> Result<Change, Failure> {
    let exchange = fields(payload, [EXCHANGE_NAME])?[0].name()?;
    Ok(Change::ExchangeDelete { exchange })
}

pub fn declare_queue(payload: Raw<'_>) -> Result<Change, Failure> {
    let wanted = [
        ("name", Code::InvalidQueueName),
        ("maxDeliveryCount", Code::InvalidMaxDeliveryCount),
        ("deadLetterQueue", Code::InvalidDeadLetterQueue),
    ];
    let [name, limit, dead_letter_queue] = fields(payload, wanted)?;
    let code = Code::InvalidQueueOptions;
    let keys = ["durable", "exclusive", "autoDelete", "arguments"];
    let [durable, exclusive, auto_delete, arguments] = fields_with(code, payload, keys)?;
    let name = name.name()?;
    let arguments = optional_arguments(arguments)?;
    let parsed = QueueArguments::parse(&arguments).map_err(|error| code.because(error))?;
    let has_limit_argument = QueueArguments::states_delivery_limit(&arguments);
    let delivery_limit = match (has_limit_argument, limit.raw) {
        (true, Some(_)) => {
            return Err(limit.invalid(format_args!("cannot be given with {DELIVERY_LIMIT}")));
        }
        (true, None) => parsed.delivery_limit(),
        (false, _) => Some(limit.number(DEFAULT_DELIVERY_LIMIT, 1..=i32::MAX as u32)?),
    };
    let target = dead_letter_queue.optional(Field::name)?;
    if target.is_some() && parsed.dead_letter_exchange.is_some() {
        return Err(dead_letter_queue.invalid("cannot be given with x-dead-letter-exchange"));
    }
    let states_limit = limit.raw.is_some() || has_limit_argument;
    let origin = origin([
        (Setting::Durable, durable.raw.is_some()),
        (Setting::Exclusive, exclusive.raw.is_some()),
        (Setting::AutoDelete, auto_delete.raw.is_some()),
        (Setting::DeliveryLimit, states_limit),
        (Setting::DeadLetterQueue, target.is_some()),
    ]);
    let options = QueueOptions {
        durable: durable.flag(true)?,
        exclusive: exclusive.flag(false)?,
        auto_delete: auto_delete.flag(false)?,
        delivery_limit,
        dead_letter_queue: target,
        arguments,
        origin,
    };
    let checked = options.check_stream();
    checked.map_err(|error| code.because(error))?;
    Ok(Change::QueueDeclare { name, options })
}

pub fn declare_exchange(payload: Raw<'_>) -> Result<Change, Failure> {
    let code = Code::InvalidExchangeOptions;
    let wanted = [
        ("name", Code::InvalidExchangeName),
        ("type", Code::InvalidExchangeType),
        ("durable", code),
        ("arguments", code),
    ];
    let [name, kind, durable, arguments] = fields(payload, wanted)?;
    let name = name.name()?;
    let rule = "must be direct, fanout, topic, headers, x-consistent-hash or x-delayed-message";
    let known = kind.text().ok().and_then(|name| ExchangeKind::parse(&name));
    let kind = known.ok_or_else(|| kind.invalid(rule))?;
    let origin = origin([
        (Setting::Durable, durable.raw.is_some()),
        (Setting::AutoDelete, false),
        (Setting::Internal, false),
    ]);
    let options = ExchangeOptions {
        arguments: optional_arguments(arguments)?,
        ..ExchangeOptions::plain(kind, durable.flag(true)?, origin)
    };
    options.routing().map_err(|error| code.because(error))?;
    Ok(Change::ExchangeDeclare { name, options })
}

fn optional_arguments(field: Field<'_>) -> Result<Table, Failure> {
    let table = field.optional(|field| field.table(MAX_ARGUMENT_BYTES))?;
    Ok(table.unwrap_or_default())
}

/// Each setting comes with whether the client stated it.
fn origin<const N: usize>(settings: [(Setting, bool); N]) -> Origin {
    let unstated = settings.into_iter().filter(|(_, is_stated)| !is_stated);
    Origin {
        dialect: Dialect::Native,
        unstated: unstated.map(|(setting, _)| setting).collect(),
    }
}
