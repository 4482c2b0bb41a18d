//! Reads the payload of PUBLISH into the parts of a message.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::field::{DELAY, EXCHANGE_NAME, Field, ROUTING_KEY, fields};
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
        let wanted = [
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
        ];
        let [exchange, key, headers, message, encoding, rest @ ..] = fields(payload, wanted)?;
        let [properties, priority, ttl, handling @ ..] = rest;
        let exchange = if exchange.text()?.is_empty() {
            String::new()
        } else {
            exchange.name()?
        };
        let routing_key = key.routing_key()?;
        let missing = || Code::MissingMessage.because("message is required; it may be null");
        let raw = message.raw.ok_or_else(missing)?;
        let table = headers.table(MAX_HEADER_BYTES)?;
        let encoding_name = encoding.optional(Field::text)?;
        let (body, body_is_json) = match (encoding_name.as_deref(), raw.as_binary()) {
            (Some("base64"), _) => {
                let decoded = BASE64_STANDARD.decode(message.text()?.as_bytes());
                let decoded = decoded.map_err(|_| message.invalid("must be valid base64"))?;
                (decoded.into(), false)
            }
            (Some(_), _) => return Err(encoding.invalid("must be base64 or absent")),
            (None, Some(binary)) => (binary.into(), false),
            (None, None) => {
                let no_json = || message.invalid("must be binary or convertible to JSON");
                (raw.to_json().ok_or_else(no_json)?, true)
            }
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
fn parse_handling(headers: &Table, fields: [Field<'_>; 3]) -> Result<Handling, Failure> {
    let [delay, broadcast, key] = fields;
    let implied =
        Handling::from_headers(headers).map_err(|error| Code::InvalidHeaders.because(error))?;
    let delay = delay.optional(Field::delay)?;
    let is_broadcast = broadcast.optional(|field| field.flag(false))?;
    let key = key.optional(Field::nonempty_text)?;
    let key = key.map(|text| DeduplicationKey::new(text.as_bytes(), true));
    let handling = Handling {
        delay: delay.unwrap_or(implied.delay),
        is_broadcast: is_broadcast.unwrap_or(implied.is_broadcast),
        key: key.or(implied.key),
        ..implied
    };
    let checked = handling.checked();
    checked.map_err(|error| Code::InvalidBroadcast.because(error))
}
