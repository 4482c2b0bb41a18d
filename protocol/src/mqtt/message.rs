//! Turns a PUBLISH into a [`Message`] and back. What AMQP has no property for is kept in headers.

use super::incoming::Publish;
use super::properties::Properties;
use super::reason::{Failure, Reason};
use super::topic::{EXCHANGE, key_by_levels, routing_key, topic_of_key};
use super::wire::{Qos, as_string};
use crate::amqp::content::{PERSISTENT, TRANSIENT, delivered_properties};
use crate::amqp::{self, FieldTable, encode_entries};
use crate::{
    DeduplicationKey, Draft, Handling, MAX_EXPIRY_MILLIS, Message, MessageId, Timestamp, Value,
    table,
};

const OWN_PREFIX: &str = "x-mqtt-";
const QOS: &str = "x-mqtt-publish-qos";
const RETAIN: &str = "x-mqtt-retain";
const IS_TEXT: &str = "x-mqtt-payload-is-text";
/// These two are only for a topic with a dot in it, which its routing key does not tell from a slash.
pub(crate) const EXACT_TOPIC: &str = "x-mqtt-topic";
const EXACT_RESPONSE_TOPIC: &str = "x-mqtt-response-topic";
/// Only where its publisher may not want it back.
const PUBLISHER: &str = "x-mqtt-client-id";
/// On the copy of a retained message: the filter whose SUBSCRIBE has brought it.
const RETAINED_FOR: &str = "x-mqtt-retained-for";
/// These two are RabbitMQ's.
const RESPONSE_TOPIC: &str = "x-reply-to-topic";
const CORRELATION_DATA: &str = "x-correlation-id";

const MAX_SHORT_STRING: usize = u8::MAX as usize;

impl Publish<'_> {
    /// `publisher` is the client's id, if it has a subscription with No Local.
    pub fn to_message(
        &self,
        id: MessageId,
        now: Timestamp,
        publisher: Option<&str>,
    ) -> Result<Message, Failure> {
        let given = &self.properties;
        let mut short_strings = given
            .user
            .iter()
            .map(|(name, _)| *name)
            .chain(given.content_type);
        if short_strings.any(|text| text.len() > MAX_SHORT_STRING) {
            let rule = format!(
                "a content type, and the name of a user property, must take at most {MAX_SHORT_STRING} bytes"
            );
            return Err(Reason::ImplementationSpecificError.because(rule));
        }
        let correlation_id = given
            .correlation_data
            .filter(|data| data.len() <= MAX_SHORT_STRING && as_string(data).is_some());
        let if_dotted = |topic: &str| topic.contains('.').then(|| topic.into());
        let own = [
            (QOS, Some(Value::Int(self.qos as i64))),
            (RETAIN, self.is_retained.then_some(Value::Bool(true))),
            (IS_TEXT, given.is_payload_text.map(Value::Bool)),
            (PUBLISHER, publisher.map(Value::from)),
            (
                RESPONSE_TOPIC,
                given
                    .response_topic
                    .map(routing_key)
                    .transpose()?
                    .map(Value::Text),
            ),
            (EXACT_TOPIC, if_dotted(self.topic)),
            (
                EXACT_RESPONSE_TOPIC,
                given.response_topic.and_then(if_dotted),
            ),
            (
                CORRELATION_DATA,
                given
                    .correlation_data
                    .filter(|_| correlation_id.is_none())
                    .map(|data| Value::Bytes(data.to_vec().into())),
            ),
        ];
        let own = own
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        let user = given
            .user
            .iter()
            .filter(|(name, _)| !name.starts_with(OWN_PREFIX));
        let headers =
            encode_entries(own.chain(user.map(|(name, value)| (*name, Value::from(*value)))));
        let expiration = given.message_expiry.map(|seconds| {
            (1000 * u64::from(seconds))
                .min(MAX_EXPIRY_MILLIS)
                .to_string()
        });
        let properties = amqp::Properties {
            content_type: given.content_type.map(str::as_bytes),
            headers: Some(FieldTable(&headers)),
            delivery_mode: Some(if self.qos == Qos::AtMostOnce {
                TRANSIENT
            } else {
                PERSISTENT
            }),
            correlation_id,
            timestamp: Some(now.seconds()),
            expiration: expiration.as_deref().map(str::as_bytes),
            ..amqp::Properties::default()
        };
        let routing_key = &routing_key(self.topic)?;
        let other_key =
            key_by_levels(self.topic).map(|key| [&[key.len() as u8], key.as_bytes()].concat());
        let draft = Draft {
            exchange: EXCHANGE,
            routing_key,
            other_keys: other_key.as_deref().unwrap_or_default(),
            // So that a retained message's copies expire when it does.
            handling: Handling {
                ages_while_delayed: expiration.is_some(),
                ..Handling::default()
            },
            basic_properties: &properties.encode(),
            body: self.payload,
            is_from_amqp: true,
            ..Draft::default()
        };
        Ok(Message::new(id, now, draft))
    }
}

fn header(message: &Message, name: &str) -> Option<Value> {
    let mut entries = message.basic_properties().headers?.entries().ok()?;
    entries
        .find(|entry| entry.key == name.as_bytes())
        .map(|entry| entry.value())
}

pub fn is_from_mqtt(message: &Message) -> bool {
    message.exchange() == EXCHANGE && header(message, QOS).is_some()
}

pub fn is_to_be_retained(message: &Message) -> bool {
    header(message, RETAIN) == Some(Value::Bool(true))
}

/// A will as it is published at `now`. Queues take it only once, whoever sends it.
pub fn due_will(will: &Message, now: Timestamp) -> Message {
    let mut draft = will.draft();
    draft.handling.key = Some(DeduplicationKey::new(&will.id().to_bytes(), true));
    Message::new(will.id(), now, draft)
}

/// A retained message, for the queue of a client that has subscribed with this filter.
pub fn retained_copy(retained: &Message, id: MessageId, filter: &str) -> Message {
    let mut properties = retained.basic_properties();
    let headers = properties
        .headers
        .unwrap_or_default()
        .edited(&table([(RETAINED_FOR, filter.into())]), &[]);
    properties.headers = Some(FieldTable(&headers));
    let draft = Draft {
        basic_properties: &properties.encode(),
        handling: Handling {
            key: None,
            ..retained.handling()
        },
        ..retained.draft()
    };
    Message::new(id, retained.created_at(), draft)
}

/// A message of any protocol, as a subscriber sees it.
#[derive(Default)]
pub struct Published {
    pub topic: String,
    /// It was published over MQTT, so its topic is not only a reading of its routing key.
    pub is_exact: bool,
    pub qos: Qos,
    pub was_retained: bool,
    pub retained_for: Option<String>,
    pub publisher: Option<String>,
    expires: bool,
    is_text: Option<bool>,
    content_type: Option<String>,
    response_topic: Option<String>,
    correlation_data: Option<Vec<u8>>,
    user: Vec<(String, String)>,
}

impl Published {
    /// What MQTT cannot carry is left out.
    pub fn of(message: &Message) -> Self {
        let encoded = delivered_properties(message, None);
        let properties = amqp::Properties::parse(&encoded).unwrap_or_default();
        let mut published = Self {
            topic: topic_of_key(message.routing_key()),
            qos: if properties.delivery_mode == Some(PERSISTENT) {
                Qos::AtLeastOnce
            } else {
                Qos::AtMostOnce
            },
            expires: properties.expiration.is_some(),
            content_type: properties
                .content_type
                .and_then(as_string)
                .map(str::to_owned),
            correlation_data: properties.correlation_id.map(Vec::from),
            ..Self::default()
        };
        for entry in properties
            .headers
            .unwrap_or_default()
            .entries()
            .into_iter()
            .flatten()
        {
            if let Some(name) = as_string(entry.key) {
                published.note_header(name, entry.value());
            }
        }
        published
    }

    fn note_header(&mut self, name: &str, value: Value) {
        match (name, value) {
            (QOS, Value::Int(level @ 0..=2)) => {
                self.is_exact = true;
                self.qos = Qos::in_low_bits(level as u8).unwrap_or_default();
            }
            // A dead letter may have another routing key by now.
            (EXACT_TOPIC, Value::Text(topic)) if topic_of_key(&topic) == self.topic => {
                self.topic = topic
            }
            (EXACT_RESPONSE_TOPIC, Value::Text(topic)) if is_topic(&topic) => {
                self.response_topic = Some(topic)
            }
            (RETAIN, Value::Bool(flag)) => self.was_retained = flag,
            (IS_TEXT, Value::Bool(flag)) => self.is_text = Some(flag),
            (PUBLISHER, Value::Text(id)) => self.publisher = Some(id),
            (RETAINED_FOR, Value::Text(filter)) => self.retained_for = Some(filter),
            (RESPONSE_TOPIC, Value::Text(key)) => {
                self.response_topic = Some(topic_of_key(&key)).filter(|topic| is_topic(topic))
            }
            (CORRELATION_DATA, value @ (Value::Bytes(_) | Value::Text(_))) => {
                self.correlation_data = value.as_key()
            }
            _ if name.starts_with(OWN_PREFIX) => {}
            (_, value) => {
                let text = match value {
                    Value::Text(text) => text,
                    other => other.to_plain_text(),
                };
                if as_string(text.as_bytes()).is_some() {
                    self.user.push((name.to_owned(), text));
                }
            }
        }
    }

    /// A routing key from another protocol may be empty, or have a wildcard in it.
    pub fn has_valid_topic(&self) -> bool {
        is_topic(&self.topic)
    }

    pub fn properties(&self, seconds_left: Option<u32>) -> Properties<'_> {
        Properties {
            is_payload_text: self.is_text,
            message_expiry: seconds_left.filter(|_| self.expires),
            content_type: self.content_type.as_deref(),
            response_topic: self.response_topic.as_deref(),
            correlation_data: self.correlation_data.as_deref(),
            user: self
                .user
                .iter()
                .map(|(name, value)| (&**name, &**value))
                .collect(),
            ..Properties::default()
        }
    }
}

fn is_topic(text: &str) -> bool {
    !text.is_empty() && !text.contains(['+', '#']) && as_string(text.as_bytes()).is_some()
}
