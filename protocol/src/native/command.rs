//! The commands, and the shape that each one's payload must have.

use std::fmt;
use std::time::Duration;

use super::field::{Field, fields};
use super::{Code, Failure, FrameLimit, Publish, declare, frame};
use crate::encoding::{Encoding, Raw};
use crate::{
    ExchangeOptions, MAX_ARGUMENT_BYTES, QueueOptions, StreamStart, Table, Timestamp, Value,
};

const MAX_CLIENT_NAME_CHARS: usize = 64;
const MAX_PREFETCH: u32 = 65_535;
const MAX_BINDING_KEYS: usize = 32;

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
        start: Option<StreamStart>,
    },
    Ack {
        tag: Tag,
    },
    Nack {
        tag: Tag,
        requeue: bool,
        /// In place of the queue's own back-off.
        delay: Option<Duration>,
    },
    /// `None` is a well-formed string that no consumer can have.
    Cancel {
        tag: Option<Tag>,
    },
    Heartbeat,
}

/// A command that changes the catalog.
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

/// A delivery or consumer tag. It names its connection, so that another connection's tag never matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub connection: u64,
    pub number: u64,
}

impl Tag {
    fn parse(text: &str) -> Option<Self> {
        let (connection, number) = text.split_once('.')?;
        Some(Self {
            connection: u64::from_str_radix(connection, 16).ok()?,
            number: number.parse().ok()?,
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}.{}", self.connection, self.number)
    }
}

const QUEUE_NAME: (&str, Code) = ("queueName", Code::InvalidQueueName);
pub(super) const EXCHANGE_NAME: (&str, Code) = ("exchangeName", Code::InvalidExchangeName);
pub(super) const ROUTING_KEY: (&str, Code) = ("routingKey", Code::InvalidRoutingKey);
pub(super) const DELAY: (&str, Code) = ("delayMs", Code::InvalidDelay);
const DELIVERY_TAG: (&str, Code) = ("deliveryTag", Code::InvalidDeliveryTag);

impl<'a> Command<'a> {
    pub(super) fn parse(verb: Verb, payload: Raw<'a>) -> Result<Self, Failure> {
        Ok(match verb {
            Verb::Connect => Self::Connect(Connect::parse(payload)?),
            Verb::Auth => parse_auth(payload)?,
            Verb::QueueDeclare => Self::Change(declare::queue(payload)?),
            Verb::QueueDelete => Self::Change(Change::QueueDelete {
                queue: fields(payload, [QUEUE_NAME])?[0].name()?,
            }),
            Verb::ExchangeDeclare => Self::Change(declare::exchange(payload)?),
            Verb::ExchangeDelete => Self::Change(Change::ExchangeDelete {
                exchange: fields(payload, [EXCHANGE_NAME])?[0].name()?,
            }),
            Verb::Bind => Self::Change(Change::Bind(Binding::parse(payload)?)),
            Verb::Unbind => Self::Change(Change::Unbind(Binding::parse(payload)?)),
            Verb::Publish => Self::Publish(Publish::parse(payload)?),
            Verb::Consume => parse_consume(payload)?,
            Verb::Ack => Self::Ack {
                tag: delivery_tag(fields(payload, [DELIVERY_TAG])?[0])?,
            },
            Verb::Nack => parse_nack(payload)?,
            Verb::Cancel => {
                let [tag] = fields(payload, [("consumerTag", Code::InvalidConsumerTag)])?;
                Self::Cancel {
                    tag: Tag::parse(&tag.name()?),
                }
            }
            Verb::Heartbeat => Self::Heartbeat,
        })
    }
}

fn delivery_tag(field: Field<'_>) -> Result<Tag, Failure> {
    Tag::parse(&field.text()?)
        .ok_or_else(|| field.invalid("is not a tag that this broker gave out"))
}

fn parse_consume(payload: Raw<'_>) -> Result<Command<'_>, Failure> {
    let [queue, prefetch, offset] = fields(
        payload,
        [
            QUEUE_NAME,
            ("prefetch", Code::InvalidPrefetch),
            ("offset", Code::InvalidOffset),
        ],
    )?;
    let start = |field: Field<'_>| {
        let value = field
            .raw
            .filter(|raw| raw.bytes().len() <= MAX_ARGUMENT_BYTES)
            .and_then(Raw::to_value);
        StreamStart::parse(&value.unwrap_or(Value::Null), Timestamp::now())
            .map_err(|rule| field.invalid(format_args!("must be {rule}")))
    };
    Ok(Command::Consume {
        queue: queue.name()?,
        prefetch: prefetch.number(1, 1..=MAX_PREFETCH)?,
        start: offset.optional(start)?,
    })
}

fn parse_nack(payload: Raw<'_>) -> Result<Command<'_>, Failure> {
    let [tag, requeue, delay] = fields(
        payload,
        [DELIVERY_TAG, ("requeue", Code::InvalidRequeue), DELAY],
    )?;
    match (requeue.flag(true)?, delay.optional(Field::delay)?) {
        (false, Some(_)) => Err(delay.invalid("cannot be given without requeue")),
        (requeue, delay) => Ok(Command::Nack {
            requeue,
            delay,
            tag: delivery_tag(tag)?,
        }),
    }
}

fn parse_auth(payload: Raw<'_>) -> Result<Command<'_>, Failure> {
    let [username, password] = fields(
        payload,
        ["username", "password"].map(|key| (key, Code::InvalidCredentials)),
    )?;
    match password.text()? {
        empty if empty.is_empty() => Err(password.invalid("must not be empty")),
        password => Ok(Command::Auth {
            username: username.name()?,
            password: password.into_owned(),
        }),
    }
}

impl Connect {
    fn parse(payload: Raw<'_>) -> Result<Self, Failure> {
        let [name] = fields(payload, [("clientName", Code::InvalidClientName)])?;
        let client_name = name.name_up_to(MAX_CLIENT_NAME_CHARS)?;
        let options = ["vhost", "maxFrameSize", "heartbeat", "encoding"];
        let [vhost, max_size, heartbeat, encoding] = fields(
            payload,
            options.map(|key| (key, Code::InvalidConnectOptions)),
        )?;
        let encoding = (encoding
            .optional(Field::text)?
            .map_or(Some(Encoding::Json), |name| Encoding::parse(&name)))
        .ok_or_else(|| encoding.invalid("must be json or msgpack"))?;
        let sizes = frame::SMALLEST_MAX_SIZE as u32..=frame::LARGEST_MAX_SIZE as u32;
        let max_size = max_size.number(frame::DEFAULT_MAX_SIZE as u32, sizes)? as usize;
        let heartbeat = heartbeat.number(0, 0..=3600)?;
        Ok(Self {
            client_name,
            vhost: vhost
                .optional(Field::name)?
                .unwrap_or_else(|| "/".to_owned()),
            frames: FrameLimit { encoding, max_size },
            heartbeat: (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into())),
        })
    }
}

impl Binding {
    fn parse(payload: Raw<'_>) -> Result<Self, Failure> {
        let [exchange, queue, key, arguments] = fields(
            payload,
            [
                EXCHANGE_NAME,
                QUEUE_NAME,
                ROUTING_KEY,
                ("arguments", Code::InvalidBindingArguments),
            ],
        )?;
        let binding = Self {
            exchange: exchange.name()?,
            queue: queue.name()?,
            routing_key: key.routing_key()?.into_owned(),
            arguments: arguments.table(MAX_ARGUMENT_BYTES)?,
        };
        if binding.arguments.len() > MAX_BINDING_KEYS {
            return Err(
                arguments.invalid(format_args!("must have at most {MAX_BINDING_KEYS} keys"))
            );
        }
        if binding
            .arguments
            .get("x-match")
            .is_some_and(|mode| !matches!(mode.as_text(), Some("all" | "any")))
        {
            return Err(arguments.invalid("may only have \"all\" or \"any\" as x-match"));
        }
        Ok(binding)
    }
}
