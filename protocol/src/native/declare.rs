//! The payloads of QUEUE_DECLARE and EXCHANGE_DECLARE.

use super::field::{Field, fields};
use super::{Change, Code, Failure};
use crate::arguments::DELIVERY_LIMIT;
use crate::encoding::Raw;
use crate::{
    Dialect, ExchangeKind, ExchangeOptions, MAX_ARGUMENT_BYTES, Origin, QueueArguments,
    QueueOptions, Setting,
};

const DEFAULT_DELIVERY_LIMIT: u32 = 5;

pub fn queue(payload: Raw<'_>) -> Result<Change, Failure> {
    let [
        name,
        durable,
        exclusive,
        auto_delete,
        limit,
        dead_letter_queue,
        arguments,
    ] = fields(
        payload,
        [
            ("name", Code::InvalidQueueName),
            ("durable", Code::InvalidQueueOptions),
            ("exclusive", Code::InvalidQueueOptions),
            ("autoDelete", Code::InvalidQueueOptions),
            ("maxDeliveryCount", Code::InvalidMaxDeliveryCount),
            ("deadLetterQueue", Code::InvalidDeadLetterQueue),
            ("arguments", Code::InvalidQueueOptions),
        ],
    )?;
    let name = name.name()?;
    let arguments = arguments
        .optional(|field| field.table(MAX_ARGUMENT_BYTES))?
        .unwrap_or_default();
    let parsed = QueueArguments::parse(&arguments)
        .map_err(|error| Code::InvalidQueueOptions.because(error))?;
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
    let origin = origin([
        (Setting::Durable, durable.raw.is_some()),
        (Setting::Exclusive, exclusive.raw.is_some()),
        (Setting::AutoDelete, auto_delete.raw.is_some()),
        (
            Setting::DeliveryLimit,
            limit.raw.is_some() || has_limit_argument,
        ),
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
    options
        .check_stream()
        .map_err(|error| Code::InvalidQueueOptions.because(error))?;
    Ok(Change::QueueDeclare { name, options })
}

pub fn exchange(payload: Raw<'_>) -> Result<Change, Failure> {
    let [name, kind, durable, arguments] = fields(
        payload,
        [
            ("name", Code::InvalidExchangeName),
            ("type", Code::InvalidExchangeType),
            ("durable", Code::InvalidExchangeOptions),
            ("arguments", Code::InvalidExchangeOptions),
        ],
    )?;
    let name = name.name()?;
    let kind = (kind.text().ok().and_then(|name| ExchangeKind::parse(&name))).ok_or_else(|| {
        kind.invalid(
            "must be direct, fanout, topic, headers, x-consistent-hash or x-delayed-message",
        )
    })?;
    let origin = origin([
        (Setting::Durable, durable.raw.is_some()),
        (Setting::AutoDelete, false),
        (Setting::Internal, false),
    ]);
    let arguments = arguments
        .optional(|field| field.table(MAX_ARGUMENT_BYTES))?
        .unwrap_or_default();
    let options = ExchangeOptions {
        arguments,
        ..ExchangeOptions::plain(kind, durable.flag(true)?, origin)
    };
    options
        .routing()
        .map_err(|error| Code::InvalidExchangeOptions.because(error))?;
    Ok(Change::ExchangeDeclare { name, options })
}

/// Each setting comes with whether the client stated it.
fn origin<const N: usize>(settings: [(Setting, bool); N]) -> Origin {
    let unstated = settings
        .into_iter()
        .filter(|(_, is_stated)| !is_stated)
        .map(|(setting, _)| setting);
    Origin {
        dialect: Dialect::Native,
        unstated: unstated.collect(),
    }
}
