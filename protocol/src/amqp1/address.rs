//! RabbitMQ's addresses. Names in them are percent-encoded.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::condition::{Condition, Failure};
use crate::DEFAULT_EXCHANGE;

pub const MANAGEMENT: &str = "/management";
const QUEUES: &str = "/queues/";
const MAX_NAME_BYTES: usize = 255;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Where a message is published. A queue is a key of the default exchange.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub exchange: String,
    pub routing_key: String,
}

pub fn decoded(name: &str) -> Result<String, Failure> {
    let name = percent_decode_str(name)
        .decode_utf8()
        .ok()
        .filter(|name| name.len() <= MAX_NAME_BYTES && !name.contains('\0'));
    name.map(Into::into).ok_or_else(|| {
        Condition::InvalidField.because(format_args!(
            "a name in an address must be UTF-8 of at most {MAX_NAME_BYTES} bytes, with no NUL"
        ))
    })
}

pub fn percent_encoded(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

pub fn of_queue(name: &str) -> String {
    format!("{QUEUES}{}", percent_encoded(name))
}

/// The name of the queue in an address of the form `/queues/NAME`.
pub(super) fn queue_in(address: &str) -> Option<String> {
    decoded(address.strip_prefix(QUEUES)?).ok()
}

impl Address {
    pub fn parse(address: &str) -> Result<Self, Failure> {
        let (exchange, key) = match Vec::from_iter(address.splitn(5, '/'))[..] {
            ["", "queues", queue] if !queue.is_empty() => ("", queue),
            ["", "exchanges", exchange] if !exchange.is_empty() => (exchange, ""),
            ["", "exchanges", exchange, key] if !exchange.is_empty() => (exchange, key),
            // As clients that are not made for RabbitMQ give it.
            [first, ..] if !first.is_empty() => {
                return Ok(Self {
                    exchange: String::new(),
                    routing_key: decoded(&percent_encoded(address))?,
                });
            }
            _ => {
                return Err(Condition::InvalidField.because(
                    "an address is /queues/NAME, /exchanges/NAME or /exchanges/NAME/KEY",
                ));
            }
        };
        let exchange = Some(decoded(exchange)?)
            .filter(|name| name != DEFAULT_EXCHANGE)
            .unwrap_or_default();
        Ok(Self {
            exchange,
            routing_key: decoded(key)?,
        })
    }

    pub fn queue(&self) -> Option<&str> {
        self.exchange.is_empty().then_some(&self.routing_key)
    }
}
