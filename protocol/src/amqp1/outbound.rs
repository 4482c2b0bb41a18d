//! Turns a [`Message`] into sections. One that came over AMQP 1.0 keeps its bare message byte for byte.

use super::address::of_queue;
use super::descriptor::*;
use super::encode::{
    ARRAY, Binary, Composite, Described, Encode, MAP, Milliseconds, Null, Strings, Symbol,
    container, contents, describe, entries, variable_header,
};
use super::inbound::{BASIC_TYPE, CORRELATION_ID, MESSAGE_ID};
use super::item::Item;
use super::sections::{ENCODED_BODY, Sections, restored};
use crate::amqp::Properties;
use crate::amqp::content::{HISTORY, PERSISTENT, delivered_properties};
use crate::death::ROUTING_KEYS;
use crate::receipt::RECEIPT_HEADER;
use crate::{Message, STREAM_OFFSET, Table, Value};

const DEATHS: &str = "x-opt-deaths";

/// What a consumer is told beside the message.
#[derive(Clone, Default)]
pub struct Standing {
    pub is_redelivered: bool,
    pub failures: u32,
    pub offset: Option<u64>,
    pub receipt: Option<String>,
}

pub struct Outbound<'a> {
    /// The sections that the node has written.
    start: Vec<u8>,
    rest: Vec<&'a [u8]>,
}

impl<'a> Outbound<'a> {
    pub fn of(message: &'a Message, standing: &Standing) -> Self {
        let encoded = delivered_properties(message, None);
        let properties = Properties::parse(&encoded).unwrap_or_default();
        let mut start = Vec::with_capacity(256);
        let ttl = properties
            .time_to_live()
            .map(|ttl| u32::try_from(ttl.as_millis()).unwrap_or(u32::MAX));
        let is_durable = properties.delivery_mode == Some(PERSISTENT);
        Composite(
            HEADER,
            &[
                &is_durable,
                &properties.priority,
                &ttl,
                &!standing.is_redelivered,
                &standing.failures,
            ],
        )
        .encode(&mut start);

        let original = message
            .sections()
            .and_then(|stored| restored(stored, message.body()));
        let has_headers = original.is_none() || message.has_died();
        let headers = has_headers
            .then(|| properties.headers?.to_table().ok())
            .flatten()
            .unwrap_or_default();
        let annotations = Annotations {
            message,
            standing,
            headers: &headers,
        };
        if let Some((given, rest)) = original {
            annotations.write(given, |name| name.contains("-death"), None, &mut start);
            return Self { start, rest };
        }
        let is_encoded =
            properties.kind == Some(ENCODED_BODY) && Sections::are_a_body(message.body());
        let is_annotation =
            |name: &str| name.starts_with("x-") && ![MESSAGE_ID, CORRELATION_ID].contains(&name);
        annotations.write(
            Item::default(),
            is_annotation,
            text(properties.kind).filter(|_| !is_encoded),
            &mut start,
        );
        write_properties(&properties, &headers, &mut start);
        if !is_encoded {
            describe(&mut start, DATA);
            variable_header(&mut start, 0xa0, message.body().len());
        }
        Self {
            start,
            rest: vec![message.body()],
        }
    }

    /// The answer to a request to `/management`.
    pub fn response(request_id: Item<'_>, status: u16, body: &dyn Encode) -> Self {
        let mut start = Vec::new();
        Composite(
            PROPERTIES,
            &[&Null, &Null, &Null, &status.to_string(), &Null, &request_id],
        )
        .encode(&mut start);
        Described(
            APPLICATION_PROPERTIES,
            &crate::table([("http:response", "1.1".into())]),
        )
        .encode(&mut start);
        Described(AMQP_VALUE, body).encode(&mut start);
        Self {
            start,
            rest: Vec::new(),
        }
    }

    pub fn parts(&self) -> Vec<&[u8]> {
        [&self.start[..]]
            .into_iter()
            .chain(self.rest.iter().copied())
            .collect()
    }

    pub fn size(&self) -> usize {
        self.start.len() + self.rest.iter().map(|part| part.len()).sum::<usize>()
    }

    /// One that comes before the body. A null if it has none.
    pub(super) fn section(&self, descriptor: u64) -> Item<'_> {
        let find = |mut bytes| {
            std::iter::from_fn(move || Item::split(&mut bytes).ok())
                .find(|item| item.descriptor() == Some(descriptor))
        };
        find(&self.start)
            .or_else(|| find(self.rest.first()?))
            .unwrap_or_default()
    }
}

fn text(bytes: Option<&[u8]>) -> Option<&str> {
    str::from_utf8(bytes?).ok()
}

struct Annotations<'a> {
    message: &'a Message,
    standing: &'a Standing,
    headers: &'a Table,
}

impl Annotations<'_> {
    /// The node's own, the headers that `is_annotation` picks, and those of `given` that these do not replace.
    fn write(
        &self,
        given: Item<'_>,
        is_annotation: impl Fn(&str) -> bool,
        kind: Option<&str>,
        out: &mut Vec<u8>,
    ) {
        let Self {
            message,
            standing,
            headers,
        } = self;
        let (exchange, key, offset) = (
            message.exchange(),
            message.routing_key(),
            standing.offset.map(Value::from),
        );
        let deaths = headers
            .get(HISTORY)
            .filter(|_| message.has_died())
            .map(Deaths);
        let notes: [(&str, Option<&dyn Encode>); 6] = [
            ("x-exchange", Some(&exchange)),
            ("x-routing-key", Some(&key)),
            (STREAM_OFFSET, offset.as_ref().map(|offset| offset as _)),
            (
                RECEIPT_HEADER,
                standing.receipt.as_ref().map(|receipt| receipt as _),
            ),
            (BASIC_TYPE, kind.as_ref().map(|kind| kind as _)),
            (DEATHS, deaths.as_ref().map(|deaths| deaths as _)),
        ];
        let notes = notes
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        let is_note = |name: &str| notes.clone().any(|(note, _)| note == name);
        let is_taken = |name: &str| {
            name.starts_with("x-") && is_annotation(name) && name != HISTORY && !is_note(name)
        };
        let is_replaced =
            |name: &str| is_note(name) || (is_taken(name) && headers.contains_key(name));
        describe(out, MESSAGE_ANNOTATIONS);
        container(out, MAP, |out| {
            let taken = headers
                .iter()
                .filter(|(name, _)| is_taken(name))
                .map(|(name, value)| (Symbol(name), value));
            let kept = given
                .entries()
                .into_iter()
                .flatten()
                .map_while(Result::ok)
                .filter(|(key, _)| !key.text().is_some_and(is_replaced));
            entries(
                out,
                notes.clone().map(|(name, value)| (Symbol(name), value)),
            ) + entries(out, taken)
                + entries(out, kept)
        });
    }
}

/// The header `x-death`, in the form that RabbitMQ gives it for AMQP 1.0.
struct Deaths<'a>(&'a Value);

impl Encode for Deaths<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let history = if let Value::Array(history) = self.0 {
            &history[..]
        } else {
            &[]
        };
        let deaths = history.iter().filter_map(|death| {
            if let Value::Table(death) = death {
                Some(death)
            } else {
                None
            }
        });
        container(out, ARRAY, |out| {
            out.push(MAP);
            deaths
                .inspect(|death| contents(out, |out| write_death(death, out)))
                .count()
        });
    }
}

fn write_death(death: &Table, out: &mut Vec<u8>) -> usize {
    let keys = if let Some(Value::Array(keys)) = death.get(ROUTING_KEYS) {
        &keys[..]
    } else {
        &[]
    };
    let count = death
        .get("count")
        .and_then(Value::as_whole_number)
        .map(|count| count as u64);
    let fields: [(&str, &dyn Encode); 7] = [
        ("queue", &death.get("queue")),
        (
            "reason",
            &death.get("reason").and_then(Value::as_text).map(Symbol),
        ),
        ("count", &count),
        ("first-time", &death.get("time")),
        ("last-time", &death.get("time")),
        ("exchange", &death.get("exchange")),
        (
            ROUTING_KEYS,
            &Strings(&Vec::from_iter(keys.iter().filter_map(Value::as_text))),
        ),
    ];
    entries(out, fields.map(|(name, value)| (Symbol(name), value)))
}

/// A property of AMQP 0-9-1, or else the header that stands for it.
struct Id<'a>(Option<&'a [u8]>, Option<&'a Value>);

impl Encode for Id<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let uuid = text(self.0)
            .and_then(|text| uuid::Uuid::try_parse(text.strip_prefix("urn:uuid:")?).ok());
        match (uuid, text(self.0), self.0) {
            (Some(uuid), ..) => uuid.encode(out),
            (_, Some(text), _) => text.encode(out),
            (.., Some(bytes)) => Binary(bytes).encode(out),
            _ => self
                .1
                .filter(|value| matches!(value, Value::Text(_) | Value::Bytes(_)))
                .encode(out),
        }
    }
}

fn write_properties(properties: &Properties<'_>, headers: &Table, out: &mut Vec<u8>) {
    let symbol = |bytes| text(bytes).filter(|text| text.is_ascii()).map(Symbol);
    let reply_to = text(properties.reply_to).map(|name| {
        if name.starts_with('/') {
            name.to_owned()
        } else {
            of_queue(name)
        }
    });
    let fields: [&dyn Encode; 11] = [
        &Id(properties.message_id, headers.get(MESSAGE_ID)),
        &properties.user_id.map(Binary),
        &Null,
        &Null,
        &reply_to,
        &Id(properties.correlation_id, headers.get(CORRELATION_ID)),
        &symbol(properties.content_type),
        &symbol(properties.content_encoding),
        &Null,
        &properties.timestamp.map(Milliseconds::of_seconds),
        &text(properties.app_id),
    ];
    Composite(PROPERTIES, &fields).encode(out);
    // An application property cannot be a list or a map.
    let mut simple = headers
        .iter()
        .filter(|(name, value)| {
            !name.starts_with("x-") && !matches!(value, Value::Array(_) | Value::Table(_))
        })
        .peekable();
    if simple.peek().is_some() {
        describe(out, APPLICATION_PROPERTIES);
        container(out, MAP, |out| entries(out, simple));
    }
}
