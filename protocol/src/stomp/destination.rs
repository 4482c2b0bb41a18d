//! RabbitMQ's destinations. In a name, `%2F` stands for a slash.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::failure::Failure;
use super::frame::{Frame, MAX_SHORT_BYTES};

const TOPIC_EXCHANGE: &str = "amq.topic";
const REPLY_QUEUE: &str = "/reply-queue/";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%').remove(0x7f);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// It is made if it does not exist.
    Queue(String),
    ExistingQueue(String),
    Topic(String),
    Exchange {
        name: String,
        key: String,
    },
}

impl Destination {
    /// A `reply-to` that starts so asks for a queue of the connection's own.
    pub const TEMPORARY: &str = "/temp-queue/";

    pub fn of(frame: &Frame<'_>) -> Result<Self, Failure> {
        let missing = || {
            Failure::new(
                "Missing destination",
                "this frame must have the header destination",
            )
        };
        Self::parse(frame.header("destination").ok_or_else(missing)?)
    }

    pub fn parse(text: &str) -> Result<Self, Failure> {
        let invalid = |rule: &str| Failure::new("Invalid destination", rule);
        let key = |text: &str| {
            let name = Some(text.replace("%2F", "/")).filter(|name| name.len() <= MAX_SHORT_BYTES);
            name.ok_or_else(|| invalid("a name in a destination may take at most 255 bytes"))
        };
        let name = |text: &str| {
            if text.is_empty() {
                Err(invalid("a name in a destination must not be empty"))
            } else {
                key(text)
            }
        };
        if let Some(queue) = text.strip_prefix(REPLY_QUEUE) {
            return name(queue).map(Self::ExistingQueue);
        }
        match Vec::from_iter(text.splitn(5, '/'))[..] {
            [queue] | ["", "queue", queue] => name(queue).map(Self::Queue),
            ["", "amq", "queue", queue] => name(queue).map(Self::ExistingQueue),
            ["", "topic", topic] => name(topic).map(Self::Topic),
            ["", "exchange", exchange] => Ok(Self::Exchange {
                name: name(exchange)?,
                key: String::new(),
            }),
            ["", "exchange", exchange, pattern] => Ok(Self::Exchange {
                name: name(exchange)?,
                key: key(pattern)?,
            }),
            ["", "temp-queue", ..] => {
                Err(invalid("/temp-queue/NAME is only for the header reply-to"))
            }
            ["", "queue" | "topic" | "exchange", ..] | ["", "amq", "queue", ..] => Err(invalid(
                "a destination needs a name, in which a slash is written %2F",
            )),
            _ => Err(Failure::new(
                "Unknown destination",
                "a destination is /queue/NAME, /amq/queue/NAME, /topic/KEY or /exchange/NAME/KEY",
            )),
        }
    }

    /// The exchange and the routing key.
    pub fn route(&self) -> (&str, &str) {
        match self {
            Self::Queue(name) | Self::ExistingQueue(name) => ("", name),
            Self::Topic(key) => (TOPIC_EXCHANGE, key),
            Self::Exchange { name, key } => (name, key),
        }
    }
}

/// Where a message has been sent.
pub(super) fn of_route(exchange: &str, key: &str) -> String {
    let [name, escaped_key] = [exchange, key].map(|text| utf8_percent_encode(text, ESCAPED));
    match (exchange, key) {
        ("", _) => format!("/queue/{escaped_key}"),
        (TOPIC_EXCHANGE, _) => format!("/topic/{escaped_key}"),
        (_, "") => format!("/exchange/{name}"),
        _ => format!("/exchange/{name}/{escaped_key}"),
    }
}

/// Another protocol's `reply_to` is the name of a queue.
pub(super) fn of_reply_to(text: &str) -> String {
    let is_destination = ["/exchange", "/topic", "/queue", "/amq/queue", REPLY_QUEUE]
        .iter()
        .any(|prefix| text.starts_with(prefix));
    format!("{}{text}", if is_destination { "" } else { REPLY_QUEUE })
}
