//! The commands, and the shape that each one's payload must have.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::field::{Field, fields};
use super::{Code, Failure, FrameLimit, declare, frame, properties};
use crate::encoding::{Encoding, Raw};
use crate::{Draft, ExchangeOptions, MAX_ARGUMENT_BYTES, QueueOptions, Table};

const MAX_CLIENT_NAME_CHARS: usize = 64;

const MAX_PREFETCH: u32 = 65_535;
const MAX_BINDING_KEYS: usize = 32;

const MAX_HEADER_BYTES: usize = frame::DEFAULT_MAX_SIZE;

macro_rules! verbs {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Verb { $($variant,)* }

        impl Verb {
            pub fn parse(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

verbs! {
    Connect = "CONNECT",
    Auth = "AUTH",
    QueueDeclare = "QUEUE_DECLARE",
    QueueDelete = "QUEUE_DELETE",
    ExchangeDeclare = "EXCHANGE_DECLARE",
    ExchangeDelete = "EXCHANGE_DELETE",
    Bind = "BIND",
    Unbind = "UNBIND",
    Publish = "PUBLISH",
    Consume = "CONSUME",
    Ack = "ACK",
    Nack = "NACK",
    Cancel = "CANCEL",
    Heartbeat = "HEARTBEAT",
}

pub enum Command<'a> {
    Connect(Connect),
    Auth {
        username: String,
        password: String,
    },
    Change(Change),
    Publish(Publish<'a>),
    Consume {
        queue: String,
        prefetch: u32,
    },
    Ack {
        tag: Tag,
    },
    Nack {
        tag: Tag,
        requeue: bool,
    },
    /// `None` is a well-formed string that no consumer can have.
    Cancel {
        tag: Option<Tag>,
    },
    Heartbeat,
}

/// A command that changes the catalog.
pub enum Change {
    QueueDeclare { name: String, options: QueueOptions },
    QueueDelete { queue: String },
    ExchangeDeclare { name: String, options: ExchangeOptions },
    ExchangeDelete { exchange: String },
    Bind(Binding),
    Unbind(Binding),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connect {
    pub client_name: String,
    pub vhost: String,
    pub frames: FrameLimit,
    pub heartbeat: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub exchange: String,
    pub queue: String,
    pub routing_key: String,
    pub arguments: Table,
}

pub struct Publish<'a> {
    exchange: String,
    routing_key: Cow<'a, str>,
    headers: Option<Raw<'a>>,
    basic_properties: Vec<u8>,
    body: Cow<'a, [u8]>,
    body_is_json: bool,
}

/// A delivery or consumer tag. It names its connection, so that another connection's tag never matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub connection: u64,
    pub number: u64,
}

impl Tag {
    fn parse(text: &str) -> Option<Self> {
        let (connection, number) = text.split_once('.')?;
        Some(Self { connection: u64::from_str_radix(connection, 16).ok()?, number: number.parse().ok()? })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}.{}", self.connection, self.number)
    }
}

const QUEUE_NAME: (&str, Code) = ("queueName", Code::InvalidQueueName);
const EXCHANGE_NAME: (&str, Code) = ("exchangeName", Code::InvalidExchangeName);
const ROUTING_KEY: (&str, Code) = ("routingKey", Code::InvalidRoutingKey);
const DELIVERY_TAG: (&str, Code) = ("deliveryTag", Code::InvalidDeliveryTag);

impl<'a> Command<'a> {
    pub(super) fn parse(verb: Verb, payload: Raw<'a>) -> Result<Self, Failure> {
        Ok(match verb {
            Verb::Connect => Self::Connect(Connect::parse(payload)?),
            Verb::Auth => parse_auth(payload)?,
            Verb::QueueDeclare => Self::Change(declare::queue(payload)?),
            Verb::QueueDelete => {
                Self::Change(Change::QueueDelete { queue: fields(payload, [QUEUE_NAME])?[0].name()? })
            }
            Verb::ExchangeDeclare => Self::Change(declare::exchange(payload)?),
            Verb::ExchangeDelete => Self::Change(Change::ExchangeDelete {
                exchange: fields(payload, [EXCHANGE_NAME])?[0].name()?,
            }),
            Verb::Bind => Self::Change(Change::Bind(Binding::parse(payload)?)),
            Verb::Unbind => Self::Change(Change::Unbind(Binding::parse(payload)?)),
            Verb::Publish => Self::Publish(Publish::parse(payload)?),
            Verb::Consume => {
                let [queue, prefetch] = fields(payload, [QUEUE_NAME, ("prefetch", Code::InvalidPrefetch)])?;
                Self::Consume { queue: queue.name()?, prefetch: prefetch.number(1, 1..=MAX_PREFETCH)? }
            }
            Verb::Ack => Self::Ack { tag: delivery_tag(fields(payload, [DELIVERY_TAG])?[0])? },
            Verb::Nack => {
                let [tag, requeue] = fields(payload, [DELIVERY_TAG, ("requeue", Code::InvalidRequeue)])?;
                Self::Nack { requeue: requeue.flag(true)?, tag: delivery_tag(tag)? }
            }
            Verb::Cancel => {
                let [tag] = fields(payload, [("consumerTag", Code::InvalidConsumerTag)])?;
                Self::Cancel { tag: Tag::parse(&tag.name()?) }
            }
            Verb::Heartbeat => Self::Heartbeat,
        })
    }
}

fn delivery_tag(field: Field<'_>) -> Result<Tag, Failure> {
    Tag::parse(&field.text()?).ok_or_else(|| field.invalid("is not a tag that this broker gave out"))
}

fn parse_auth(payload: Raw<'_>) -> Result<Command<'_>, Failure> {
    let [username, password] =
        fields(payload, ["username", "password"].map(|key| (key, Code::InvalidCredentials)))?;
    match password.text()? {
        empty if empty.is_empty() => Err(password.invalid("must not be empty")),
        password => Ok(Command::Auth { username: username.name()?, password: password.into_owned() }),
    }
}

impl Connect {
    fn parse(payload: Raw<'_>) -> Result<Self, Failure> {
        let [name] = fields(payload, [("clientName", Code::InvalidClientName)])?;
        let client_name = name.name_up_to(MAX_CLIENT_NAME_CHARS)?;
        let options = ["vhost", "maxFrameSize", "heartbeat", "encoding"];
        let [vhost, max_size, heartbeat, encoding] =
            fields(payload, options.map(|key| (key, Code::InvalidConnectOptions)))?;
        let encoding =
            (encoding.optional(Field::text)?.map_or(Some(Encoding::Json), |name| Encoding::parse(&name)))
                .ok_or_else(|| encoding.invalid("must be json or msgpack"))?;
        let sizes = frame::SMALLEST_MAX_SIZE as u32..=frame::LARGEST_MAX_SIZE as u32;
        let max_size = max_size.number(frame::DEFAULT_MAX_SIZE as u32, sizes)? as usize;
        let heartbeat = heartbeat.number(0, 0..=3600)?;
        Ok(Self {
            client_name,
            vhost: vhost.optional(Field::name)?.unwrap_or_else(|| "/".to_owned()),
            frames: FrameLimit { encoding, max_size },
            heartbeat: (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into())),
        })
    }
}

impl Binding {
    fn parse(payload: Raw<'_>) -> Result<Self, Failure> {
        let [exchange, queue, key, arguments] = fields(
            payload,
            [EXCHANGE_NAME, QUEUE_NAME, ROUTING_KEY, ("arguments", Code::InvalidBindingArguments)],
        )?;
        let binding = Self {
            exchange: exchange.name()?,
            queue: queue.name()?,
            routing_key: key.routing_key()?.into_owned(),
            arguments: arguments.table(MAX_ARGUMENT_BYTES)?,
        };
        if binding.arguments.len() > MAX_BINDING_KEYS {
            return Err(arguments.invalid(format_args!("must have at most {MAX_BINDING_KEYS} keys")));
        }
        if binding.arguments.get("x-match").is_some_and(|mode| !matches!(mode.as_text(), Some("all" | "any")))
        {
            return Err(arguments.invalid("may only have \"all\" or \"any\" as x-match"));
        }
        Ok(binding)
    }
}

impl<'a> Publish<'a> {
    fn parse(payload: Raw<'a>) -> Result<Self, Failure> {
        let [exchange, key, headers, message, body_encoding, properties, priority, ttl] = fields(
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
            ],
        )?;
        let exchange = if exchange.text()?.is_empty() { String::new() } else { exchange.name()? };
        let routing_key = key.routing_key()?;
        let raw =
            message.raw.ok_or_else(|| Code::MissingMessage.because("message is required; it may be null"))?;
        let has_headers = !headers.table(MAX_HEADER_BYTES)?.is_empty();
        let (body, body_is_json) = match (body_encoding.optional(Field::text)?.as_deref(), raw.as_binary()) {
            (Some("base64"), _) => {
                let decoded = BASE64_STANDARD.decode(message.text()?.as_bytes());
                (decoded.map_err(|_| message.invalid("must be valid base64"))?.into(), false)
            }
            (Some(_), _) => return Err(body_encoding.invalid("must be base64 or absent")),
            (None, Some(binary)) => (binary.into(), false),
            (None, None) => {
                (raw.to_json().ok_or_else(|| message.invalid("must be binary or have a JSON form"))?, true)
            }
        };
        let (headers, basic_properties) =
            (headers.raw.filter(|_| has_headers), properties::parse(properties, priority, ttl)?);
        Ok(Self { exchange, routing_key, headers, basic_properties, body, body_is_json })
    }

    pub fn draft(&self) -> Draft<'_> {
        Draft {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            headers: self.headers,
            body: &self.body,
            body_is_json: self.body_is_json,
            basic_properties: &self.basic_properties,
            ..Draft::default()
        }
    }
}
