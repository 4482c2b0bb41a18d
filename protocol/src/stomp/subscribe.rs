//! What SUBSCRIBE asks for, and the queue that a frame's headers describe.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use md5::{Digest, Md5};

use super::destination::Destination;
use super::failure::Failure;
use super::frame::{Command, Frame};
use crate::{
    ConsumerArguments, InvalidArgument, QueueOptions, RECEIPTS, STREAM_OFFSET, Table, Timestamp,
    Value,
};

const TEXT_ARGUMENTS: [&str; 4] = [
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-max-age",
    "x-queue-type",
];
const NUMBER_ARGUMENTS: [&str; 7] = [
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-message-ttl",
    "x-stream-filter-size-bytes",
    "x-stream-max-segment-size-bytes",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckMode {
    Auto,
    /// An ACK or NACK also covers the subscription's earlier messages.
    Client,
    ClientIndividual,
}

/// STOMP 1.0 lets a client do without an id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SubscriptionKey {
    Id(String),
    Destination(String),
}

impl SubscriptionKey {
    pub fn of(frame: &Frame<'_>) -> Result<Self, Failure> {
        match (frame.short("id")?, frame.header("destination")) {
            (Some(id), _) if id.starts_with(Destination::TEMPORARY) => Err(Failure::new(
                "Invalid id",
                "an id must not start with /temp-queue/",
            )),
            (Some(id), _) => Ok(Self::Id(id.to_owned())),
            (None, Some(destination)) if !frame.is_durable()? => {
                Ok(Self::Destination(destination.to_owned()))
            }
            (None, _) => frame.required("id").map(|id| Self::Id(id.to_owned())),
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Id(text) | Self::Destination(text)) = self;
        text
    }
}

/// A queue that is to exist.
pub struct Declaration {
    pub name: String,
    pub options: QueueOptions,
    /// The client has asked for some option, so a queue that exists must agree.
    pub is_stated: bool,
}

impl Declaration {
    /// `unstated` is whether it is durable, exclusive and auto-delete if the headers do not say.
    fn new(name: String, frame: &Frame<'_>, unstated: [bool; 3]) -> Result<Self, Failure> {
        let mut arguments = Table::new();
        for name in TEXT_ARGUMENTS {
            arguments.extend(
                frame
                    .short(name)?
                    .map(|text| (name.to_owned(), text.trim().into())),
            );
        }
        for name in NUMBER_ARGUMENTS {
            arguments.extend(
                frame
                    .number(name, "a whole number")?
                    .map(|number| (name.to_owned(), Value::Int(number))),
            );
        }
        let stated = [
            frame.stated_durability()?,
            frame.flag("exclusive")?,
            frame.flag("auto-delete")?,
        ];
        let is_stated = stated.iter().any(Option::is_some) || !arguments.is_empty();
        let [durable, exclusive, auto_delete] =
            [0, 1, 2].map(|place| stated[place].unwrap_or(unstated[place]));
        let options =
            QueueOptions::of_amqp(durable, exclusive, auto_delete, arguments).map_err(invalid)?;
        Ok(Self {
            name,
            options,
            is_stated,
        })
    }

    /// For `/queue/NAME`.
    pub fn of_queue(name: &str, frame: &Frame<'_>) -> Result<Self, Failure> {
        let is_transient = frame.stated_durability()? == Some(false);
        Self::new(name.to_owned(), frame, [true, is_transient, is_transient])
    }
}

impl Frame<'_> {
    /// On SEND, `persistent` is about the message alone.
    fn stated_durability(&self) -> Result<Option<bool>, Failure> {
        let alias = self
            .flag("persistent")?
            .filter(|_| self.command != Command::Send);
        Ok(self.flag("durable")?.or(alias))
    }

    pub fn is_durable(&self) -> Result<bool, Failure> {
        Ok(self.stated_durability()? == Some(true))
    }
}

pub struct Subscribe {
    pub key: SubscriptionKey,
    pub destination: Destination,
    pub queue: String,
    /// `None` if the queue must exist.
    pub declaration: Option<Declaration>,
    pub ack_mode: AckMode,
    pub prefetch: Option<u32>,
    pub arguments: ConsumerArguments,
}

impl Subscribe {
    /// `random` makes the name of a queue that the subscription has to itself.
    pub fn parse(frame: &Frame<'_>, random: [u8; 16], now: Timestamp) -> Result<Self, Failure> {
        let (destination, key) = (Destination::of(frame)?, SubscriptionKey::of(frame)?);
        if frame
            .header("selector")
            .is_some_and(|selector| !selector.is_empty())
        {
            return Err(Failure::invalid_header(
                "selector",
                "omitted, since selectors are not supported; bind a queue to a headers exchange",
            ));
        }
        let declaration = match &destination {
            Destination::ExistingQueue(_) => None,
            Destination::Queue(name) => Some(Declaration::of_queue(name, frame)?),
            bound => {
                let lasting_digest = frame
                    .is_durable()?
                    .then(|| digest_of([bound.route().1, key.text()]));
                let given = frame.short("x-queue-name")?.filter(|name| !name.is_empty());
                // Nobody could come back to a queue with a random name.
                let is_exclusive = (given.is_none() && lasting_digest.is_none())
                    || matches!(bound, Destination::Exchange { .. });
                let made = || {
                    format!(
                        "stomp-subscription-{}",
                        BASE64_URL_SAFE_NO_PAD.encode(lasting_digest.unwrap_or(random))
                    )
                };
                Some(Declaration::new(
                    given.map_or_else(made, str::to_owned),
                    frame,
                    [false, is_exclusive, true],
                )?)
            }
        };
        Ok(Self {
            queue: declaration
                .as_ref()
                .map_or(destination.route().1, |declaration| &declaration.name)
                .to_owned(),
            ack_mode: match frame.header("ack").unwrap_or("auto") {
                "auto" => AckMode::Auto,
                "client" => AckMode::Client,
                "client-individual" => AckMode::ClientIndividual,
                _ => {
                    return Err(Failure::invalid_header(
                        "ack",
                        "auto, client or client-individual",
                    ));
                }
            },
            prefetch: frame
                .number::<u16>("prefetch-count", "0 to 65535")?
                .filter(|count| *count > 0)
                .map(u32::from),
            arguments: consumer_arguments(frame, now)?,
            key,
            destination,
            declaration,
        })
    }
}

fn consumer_arguments(frame: &Frame<'_>, now: Timestamp) -> Result<ConsumerArguments, Failure> {
    let start = |text: &str| {
        let numbered = match text.split_once('=') {
            Some(("offset", number)) => number.parse().ok().map(Value::Int),
            Some(("timestamp", seconds)) => seconds.parse().ok().map(Value::Timestamp),
            _ => text.parse().ok().map(Value::Int),
        };
        numbered.unwrap_or_else(|| text.into())
    };
    let given = [
        (
            "x-priority",
            frame
                .number("x-priority", "a whole number")?
                .map(Value::Int),
        ),
        (STREAM_OFFSET, frame.short(STREAM_OFFSET)?.map(start)),
        (RECEIPTS, frame.flag(RECEIPTS)?.map(Value::Bool)),
    ];
    let arguments = given
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)));
    ConsumerArguments::parse(&arguments.collect(), now).map_err(invalid)
}

fn invalid(error: InvalidArgument) -> Failure {
    Failure::new("precondition_failed", error)
}

/// As RabbitMQ names a durable subscription's queue, so that an imported one is found: the MD5 of a pair of strings in
/// Erlang's external term format.
fn digest_of(pair: [&str; 2]) -> [u8; 16] {
    const PAIR: [u8; 3] = [131, 104, 2];
    const EMPTY_STRING: u8 = 106;
    const STRING: u8 = 107;
    let mut term = PAIR.to_vec();
    for text in pair {
        match text.len() {
            0 => term.push(EMPTY_STRING),
            length => term.extend(
                [
                    &[STRING][..],
                    &(length as u16).to_be_bytes(),
                    text.as_bytes(),
                ]
                .concat(),
            ),
        }
    }
    Md5::digest(term).into()
}
