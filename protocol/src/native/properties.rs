//! AMQP's properties, as the native protocol names them.

use super::field::{Field, fields_with};
use super::{Code, Failure};
use crate::MAX_EXPIRY_MILLIS;
use crate::amqp::Properties;
use crate::encoding::ObjectWriter;

const TEXTS: [&str; 7] = [
    "contentType",
    "contentEncoding",
    "correlationId",
    "replyTo",
    "messageId",
    "type",
    "appId",
];

/// In the order of [`TEXTS`].
fn texts<'a, 'b>(properties: &'b mut Properties<'a>) -> [&'b mut Option<&'a [u8]>; 7] {
    [
        &mut properties.content_type,
        &mut properties.content_encoding,
        &mut properties.correlation_id,
        &mut properties.reply_to,
        &mut properties.message_id,
        &mut properties.kind,
        &mut properties.app_id,
    ]
}

/// Encodes the fields of a PUBLISH that are properties to AMQP. Empty if there are none.
pub fn parse(object: Field<'_>, priority: Field<'_>, ttl: Field<'_>) -> Result<Vec<u8>, Failure> {
    if object.raw.is_none() && priority.raw.is_none() && ttl.raw.is_none() {
        return Ok(Vec::new());
    }
    let ttl = ttl.optional(|ttl| ttl.whole_number(0..=MAX_EXPIRY_MILLIS))?;
    let expiration = ttl.map(|ttl| ttl.to_string());
    let mut values = Vec::new();
    let mut timestamp = None;
    if let Some(raw) = object.raw.filter(|raw| !raw.is_null()) {
        if !raw.is_object() {
            return Err(object.invalid("must be an object"));
        }
        for field in fields_with(Code::InvalidProperties, raw, TEXTS)? {
            values.push(field.optional(Field::short_text)?);
        }
        let [field] = fields_with(Code::InvalidProperties, raw, ["timestamp"])?;
        timestamp = field.optional(|field| field.whole_number(0..=i64::MAX as u64))?;
    }
    let priority = priority.optional(|priority| priority.whole_number(0..=255))?;
    let mut properties = Properties {
        priority: priority.map(|priority| priority as u8),
        expiration: expiration.as_deref().map(str::as_bytes),
        timestamp,
        ..Properties::default()
    };
    for (slot, value) in texts(&mut properties).into_iter().zip(&values) {
        *slot = value.as_deref().map(str::as_bytes);
    }
    Ok(properties.encode())
}

/// Adds the field `properties` to a delivery, unless it would be empty.
pub fn write(payload: &mut ObjectWriter<'_>, properties: Properties<'_>) {
    let mut shown = Properties {
        headers: None,
        delivery_mode: None,
        cluster_id: None,
        ..properties
    };
    if shown == Properties::default() {
        return;
    }
    payload.object("properties", |object| {
        let ttl = shown.time_to_live().map(|ttl| ttl.as_millis() as u64);
        let numbers = [
            ("priority", shown.priority.map(u64::from)),
            ("ttlMs", ttl),
            ("timestamp", shown.timestamp),
        ];
        for (key, number) in numbers.into_iter().filter(|(_, number)| number.is_some()) {
            object.field(key, number);
        }
        let user = ("userId", shown.user_id);
        let values = texts(&mut shown).map(|slot| *slot);
        for (key, text) in TEXTS.into_iter().zip(values).chain([user]) {
            if let Some(text) = text {
                object.field(key, &*String::from_utf8_lossy(text));
            }
        }
    });
}
