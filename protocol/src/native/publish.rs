//! The payload of PUBLISH.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::command::{DELAY, EXCHANGE_NAME, ROUTING_KEY};
use super::field::{Field, fields};
use super::{Code, Failure, frame, properties};
use crate::encoding::Raw;
use crate::{DeduplicationKey, Draft, Handling, Table};

const MAX_HEADER_BYTES: usize = frame::DEFAULT_MAX_SIZE;

pub struct Publish<'a> {
    exchange: String,
    routing_key: Cow<'a, str>,
    headers: Option<Raw<'a>>,
    handling: Handling,
    basic_properties: Vec<u8>,
    body: Cow<'a, [u8]>,
    body_is_json: bool,
}

impl<'a> Publish<'a> {
    pub(super) fn parse(payload: Raw<'a>) -> Result<Self, Failure> {
        let [
            exchange,
            key,
            headers,
            message,
            body_encoding,
            properties,
            priority,
            ttl,
            handling @ ..,
        ] = fields(
            payload,
            [
                EXCHANGE_NAME,
                ROUTING_KEY,
                ("headers", Code::InvalidHeaders),
                ("message", Code::InvalidMessage),
                ("bodyEncoding", Code::InvalidMessage),
                ("properties", Code::InvalidProperties),
                ("priority", Code::InvalidProperties),
                ("ttlMs", Code::InvalidProperties),
                DELAY,
                ("broadcast", Code::InvalidBroadcast),
                ("idempotencyKey", Code::InvalidIdempotencyKey),
            ],
        )?;
        let exchange = if exchange.text()?.is_empty() {
            String::new()
        } else {
            exchange.name()?
        };
        let routing_key = key.routing_key()?;
        let raw = message
            .raw
            .ok_or_else(|| Code::MissingMessage.because("message is required; it may be null"))?;
        let table = headers.table(MAX_HEADER_BYTES)?;
        let (body, body_is_json) = match (
            body_encoding.optional(Field::text)?.as_deref(),
            raw.as_binary(),
        ) {
            (Some("base64"), _) => {
                let decoded = BASE64_STANDARD.decode(message.text()?.as_bytes());
                (
                    decoded
                        .map_err(|_| message.invalid("must be valid base64"))?
                        .into(),
                    false,
                )
            }
            (Some(_), _) => return Err(body_encoding.invalid("must be base64 or absent")),
            (None, Some(binary)) => (binary.into(), false),
            (None, None) => (
                raw.to_json()
                    .ok_or_else(|| message.invalid("must be binary or have a JSON form"))?,
                true,
            ),
        };
        Ok(Self {
            headers: headers.raw.filter(|_| !table.is_empty()),
            handling: parse_handling(&table, handling)?,
            basic_properties: properties::parse(properties, priority, ttl)?,
            exchange,
            routing_key,
            body,
            body_is_json,
        })
    }

    pub fn draft(&self) -> Draft<'_> {
        Draft {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            headers: self.headers,
            handling: self.handling,
            body: &self.body,
            body_is_json: self.body_is_json,
            basic_properties: &self.basic_properties,
            ..Draft::default()
        }
    }
}

/// A field counts over the header that means the same.
fn parse_handling(
    headers: &Table,
    [delay, broadcast, key]: [Field<'_>; 3],
) -> Result<Handling, Failure> {
    let implied =
        Handling::from_headers(headers).map_err(|error| Code::InvalidHeaders.because(error))?;
    let read_key = |field: Field<'_>| match field.text()? {
        empty if empty.is_empty() => Err(field.invalid("must not be empty")),
        text => Ok(DeduplicationKey::new(text.as_bytes(), true)),
    };
    let handling = Handling {
        delay: delay.optional(Field::delay)?.unwrap_or(implied.delay),
        is_broadcast: broadcast
            .optional(|field| field.flag(false))?
            .unwrap_or(implied.is_broadcast),
        key: key.optional(read_key)?.or(implied.key),
        ..implied
    };
    handling
        .checked()
        .map_err(|error| Code::InvalidBroadcast.because(error))
}
