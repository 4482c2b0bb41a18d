//! AMQP's properties, as the native protocol names them.

use super::field::{Field, fields};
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
    let Properties {
        content_type,
        content_encoding,
        correlation_id,
        reply_to,
        message_id,
        kind,
        app_id,
        ..
    } = properties;
    [
        content_type,
        content_encoding,
        correlation_id,
        reply_to,
        message_id,
        kind,
        app_id,
    ]
}

/// Encodes the fields of a PUBLISH that are properties to AMQP. Empty if there are none.
pub fn parse(object: Field<'_>, priority: Field<'_>, ttl: Field<'_>) -> Result<Vec<u8>, Failure> {
    if [object, priority, ttl]
        .iter()
        .all(|field| field.raw.is_none())
    {
        return Ok(Vec::new());
    }
    let expiration = ttl
        .optional(|ttl| ttl.whole_number(0..=MAX_EXPIRY_MILLIS))?
        .map(|ttl| ttl.to_string());
    let (mut values, mut timestamp) = (Vec::new(), None);
    if let Some(raw) = object.raw.filter(|raw| !raw.is_null()) {
        if !raw.is_object() {
            return Err(object.invalid("must be an object"));
        }
        for field in fields(raw, TEXTS.map(|key| (key, Code::InvalidProperties)))? {
            values.push(field.optional(Field::short_text)?);
        }
        let [field] = fields(raw, [("timestamp", Code::InvalidProperties)])?;
        timestamp = field.optional(|field| field.whole_number(0..=i64::MAX as u64))?;
    }
    let mut properties = Properties {
        priority: priority
            .optional(|priority| priority.whole_number(0..=255))?
            .map(|priority| priority as u8),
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
        for (key, text) in TEXTS
            .into_iter()
            .zip(texts(&mut shown).map(|slot| *slot))
            .chain([user])
        {
            if let Some(text) = text {
                object.field(key, &*String::from_utf8_lossy(text));
            }
        }
    });
}
