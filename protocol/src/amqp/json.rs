//! A message's properties as RabbitMQ's management API writes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::content::Published;
use super::{FieldTable, Properties, encode_table};
use crate::lenient::{Unreadable, spelled_as};
use crate::{Message, MessageId, Table, Timestamp};

macro_rules! json_properties {
    (texts: $($text:ident from $field:ident),*; numbers: $($number:ident: $type:ty),*) => {
        #[derive(Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub struct JsonProperties {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $text: Option<String>,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $number: Option<$type>,)*
            #[serde(skip_serializing_if = "Map::is_empty")]
            pub headers: Map<String, Value>,
        }

        impl JsonProperties {
            /// The names of all properties but the headers.
            pub fn names() -> impl Iterator<Item = &'static str> {
                [$(stringify!($text),)* $(stringify!($number),)*].into_iter().map(|name| name.trim_start_matches("r#"))
            }

            /// Only the properties that the message's publisher set.
            pub fn of(message: &Message) -> Self {
                let stored = message.basic_properties();
                Self {
                    $($text: stored.$field.map(|text| String::from_utf8_lossy(text).into_owned()),)*
                    $($number: stored.$number,)*
                    headers: message.headers().into_iter().map(|(name, value)| (name, value.to_json())).collect(),
                }
            }

            fn encodable<'a>(&'a self, headers: Option<FieldTable<'a>>) -> Result<Properties<'a>, Unreadable> {
                let short = |name: &str, text: &'a Option<String>| match text {
                    Some(text) if text.len() > 255 => Err(Unreadable(format!("properties.{name} must take at most 255 bytes"))),
                    text => Ok(text.as_deref().map(str::as_bytes)),
                };
                Ok(Properties { $($field: short(stringify!($text), &self.$text)?,)* $($number: self.$number,)* headers })
            }
        }
    };
}

json_properties! {
    texts: content_type from content_type, content_encoding from content_encoding, correlation_id from correlation_id,
        reply_to from reply_to, expiration from expiration, message_id from message_id, r#type from kind,
        user_id from user_id, app_id from app_id, cluster_id from cluster_id;
    numbers: delivery_mode: u8, priority: u8, timestamp: u64
}

impl JsonProperties {
    /// The fields of an object that are none of AMQP's properties.
    pub fn unknown_in(properties: &Value) -> Vec<String> {
        let known = Vec::from_iter(Self::names().chain(["headers"]));
        let given = properties
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        given
            .filter(|name| spelled_as(&known, name).is_none())
            .cloned()
            .collect()
    }

    pub fn refuse_unknown(properties: &Value) -> Result<(), Unreadable> {
        let known = Vec::from_iter(Self::names()).join(", ");
        Self::unknown_in(properties).first().map_or(Ok(()), |name| {
            Err(Unreadable(format!(
                "there is no property {name:?}; put it among the headers, or use one of {known}"
            )))
        })
    }

    /// [`Self::message_at`] the system clock's time.
    #[expect(clippy::disallowed_methods, reason = "for programs other than a node")]
    pub fn message(
        &self,
        id: MessageId,
        exchange: &str,
        routing_key: &str,
        body: &[u8],
    ) -> Result<Message, Unreadable> {
        self.message_at(id, Timestamp::now(), exchange, routing_key, body)
    }

    /// The message that an AMQP client would have published with these properties.
    pub fn message_at(
        &self,
        id: MessageId,
        now: Timestamp,
        exchange: &str,
        routing_key: &str,
        body: &[u8],
    ) -> Result<Message, Unreadable> {
        if routing_key.len() > 255 || self.headers.keys().any(|name| name.len() > 255) {
            let rule = "a routing key, and a header's name, must take at most 255 bytes";
            return Err(Unreadable(rule.into()));
        }
        let headers = self.headers.clone().into_iter();
        let table: Table = headers.map(|(name, value)| (name, value.into())).collect();
        let encoded = encode_table(&table);
        let properties = self.encodable((!table.is_empty()).then_some(FieldTable(&encoded)))?;
        let published = Published {
            exchange,
            routing_key,
            properties,
            body,
        };
        let message = published.into_message(id, now);
        message.map_err(|failure| Unreadable(failure.to_string()))
    }
}
