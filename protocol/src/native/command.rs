//! The commands, and the shape that each one's payload must have.

use std::time::Duration;

use super::field::{DELAY, Field, QUEUE_NAME, fields, fields_with};
use super::{
    Binding, Change, Code, Failure, FrameLimit, Publish, Scheduling, Tag, Verb, change, frame,
};
use crate::encoding::{Encoding, Raw};
use crate::{MAX_ARGUMENT_BYTES, StreamStart, Timestamp, Value};

const MAX_CLIENT_NAME_CHARS: usize = 64;
const MAX_PREFETCH: u32 = 65_535;
const DELIVERY_TAG: (&str, Code) = ("deliveryTag", Code::InvalidDeliveryTag);

pub enum Command<'a> {
    Connect(Connect),
    Auth {
        username: String,
        password: String,
    },
    Change(Change),
    Scheduling(Scheduling),
    Publish(Publish<'a>),
    Consume {
        queue: String,
        prefetch: u32,
        start: Option<StreamStart>,
        wants_receipts: bool,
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
    /// A NACK with `deadLetter`.
    DeadLetter {
        tag: Tag,
    },
    /// `None` is a well-formed string that no consumer can have.
    Cancel {
        tag: Option<Tag>,
    },
    Heartbeat,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connect {
    pub client_name: String,
    pub vhost: String,
    pub frames: FrameLimit,
    pub heartbeat: Option<Duration>,
}

impl<'a> Command<'a> {
    pub(super) fn parse(
        verb: Verb,
        payload: Raw<'a>,
        now: impl Fn() -> Timestamp,
    ) -> Result<Self, Failure> {
        Ok(match verb {
            Verb::Connect => Self::Connect(Connect::parse(payload)?),
            Verb::Auth => parse_auth(payload)?,
            Verb::QueueDeclare => Self::Change(change::declare_queue(payload)?),
            Verb::QueueDelete => Self::Change(change::delete_queue(payload)?),
            Verb::ExchangeDeclare => Self::Change(change::declare_exchange(payload)?),
            Verb::ExchangeDelete => Self::Change(change::delete_exchange(payload)?),
            Verb::Bind => Self::Change(Change::Bind(Binding::parse(payload)?)),
            Verb::Unbind => Self::Change(Change::Unbind(Binding::parse(payload)?)),
            Verb::Publish => Self::Publish(Publish::parse(payload)?),
            Verb::Consume => parse_consume(payload, now)?,
            Verb::Ack => Self::Ack {
                tag: delivery_tag(fields(payload, [DELIVERY_TAG])?[0])?,
            },
            Verb::Nack => parse_nack(payload)?,
            Verb::Cancel => {
                let [tag] = fields(payload, [("consumerTag", Code::InvalidConsumerTag)])?;
                let tag = Tag::parse(&tag.name()?);
                Self::Cancel { tag }
            }
            Verb::Heartbeat => Self::Heartbeat,
            Verb::SchedulePut | Verb::ScheduleDelete | Verb::ScheduleList | Verb::CancelDelayed => {
                Self::Scheduling(Scheduling::parse(verb, payload)?)
            }
        })
    }
}

fn delivery_tag(field: Field<'_>) -> Result<Tag, Failure> {
    Tag::parse(&field.text()?)
        .ok_or_else(|| field.invalid("is not a tag that this broker gave out"))
}

fn parse_consume(payload: Raw<'_>, now: impl Fn() -> Timestamp) -> Result<Command<'_>, Failure> {
    let wanted = [
        QUEUE_NAME,
        ("prefetch", Code::InvalidPrefetch),
        ("offset", Code::InvalidOffset),
        ("receipts", Code::InvalidReceipts),
    ];
    let [queue, prefetch, offset, receipts] = fields(payload, wanted)?;
    let start = |field: Field<'_>| {
        let is_small = |raw: &Raw<'_>| raw.bytes().len() <= MAX_ARGUMENT_BYTES;
        let value = field.raw.filter(is_small).and_then(Raw::to_value);
        StreamStart::parse(&value.unwrap_or(Value::Null), now())
            .map_err(|rule| field.invalid(format_args!("must be {rule}")))
    };
    Ok(Command::Consume {
        queue: queue.name()?,
        prefetch: prefetch.number(1, 1..=MAX_PREFETCH)?,
        start: offset.optional(start)?,
        wants_receipts: receipts.flag(false)?,
    })
}

fn parse_nack(payload: Raw<'_>) -> Result<Command<'_>, Failure> {
    let wanted = [
        DELIVERY_TAG,
        ("requeue", Code::InvalidRequeue),
        DELAY,
        ("deadLetter", Code::InvalidRequeue),
    ];
    let [tag, requeue, delay, dead_letter] = fields(payload, wanted)?;
    let is_dead_letter = dead_letter.flag(false)?;
    match (
        requeue.flag(!is_dead_letter)?,
        delay.optional(Field::delay)?,
    ) {
        (false, Some(_)) => Err(delay.invalid("cannot be given without requeue")),
        (true, _) if is_dead_letter => Err(dead_letter.invalid("cannot be given with requeue")),
        _ if is_dead_letter => Ok(Command::DeadLetter {
            tag: delivery_tag(tag)?,
        }),
        (requeue, delay) => Ok(Command::Nack {
            requeue,
            delay,
            tag: delivery_tag(tag)?,
        }),
    }
}

fn parse_auth(payload: Raw<'_>) -> Result<Command<'_>, Failure> {
    let keys = ["username", "password"];
    let [username, password] = fields_with(Code::InvalidCredentials, payload, keys)?;
    let password = password.nonempty_text()?.into_owned();
    let username = username.name()?;
    Ok(Command::Auth { username, password })
}

impl Connect {
    fn parse(payload: Raw<'_>) -> Result<Self, Failure> {
        let [name] = fields(payload, [("clientName", Code::InvalidClientName)])?;
        let client_name = name.name_up_to(MAX_CLIENT_NAME_CHARS)?;
        let options = ["vhost", "maxFrameSize", "heartbeat", "encoding"];
        let [vhost, max_size, heartbeat, encoding] =
            fields_with(Code::InvalidConnectOptions, payload, options)?;
        let name = encoding.optional(Field::text)?.unwrap_or("json".into());
        let encoding =
            Encoding::parse(&name).ok_or_else(|| encoding.invalid("must be json or msgpack"))?;
        let sizes = frame::SMALLEST_MAX_SIZE as u32..=frame::LARGEST_MAX_SIZE as u32;
        let max_size = max_size.number(frame::DEFAULT_MAX_SIZE as u32, sizes)? as usize;
        let heartbeat = heartbeat.number(0, 0..=3600)?;
        Ok(Self {
            client_name,
            vhost: vhost.optional(Field::name)?.unwrap_or("/".into()),
            frames: FrameLimit { encoding, max_size },
            heartbeat: (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into())),
        })
    }
}
