//! The filters of a stream's source: where to start, and which messages to take.

use super::condition::{Condition, Failure};
use super::descriptor::{
    APPLICATION_PROPERTIES, APPLICATION_PROPERTIES_FILTER, PROPERTIES, PROPERTIES_FILTER,
};
use super::item::Item;
use super::outbound::Outbound;
use crate::{StreamStart, Timestamp, Value};

const OFFSET: &str = "rabbitmq:stream-offset-spec";
/// RabbitMQ may let any message pass these, so a client has to check each itself.
const APPROXIMATE: [&str; 2] = ["rabbitmq:stream-filter", "rabbitmq:stream-match-unfiltered"];
const MAX_CONDITIONS: usize = 32;
const PROPERTY_NAMES: [&str; 13] = [
    "message-id",
    "user-id",
    "to",
    "subject",
    "reply-to",
    "correlation-id",
    "content-type",
    "content-encoding",
    "absolute-expiry-time",
    "creation-time",
    "group-id",
    "group-sequence",
    "reply-to-group-id",
];

#[derive(Default)]
pub struct Filters {
    pub start: Option<StreamStart>,
    /// Each with its place among the fields.
    properties: Vec<(usize, Value)>,
    application_properties: Vec<(String, Value)>,
}

impl Filters {
    pub fn parse(filters: Item<'_>, now: Timestamp) -> Result<Self, Failure> {
        let mut parsed = Self::default();
        for entry in filters.entries()? {
            let (key, filter) = entry?;
            match (filter.descriptor(), filter.descriptor_symbol().or(key.text()).unwrap_or_default()) {
                (Some(kind @ (PROPERTIES_FILTER | APPLICATION_PROPERTIES_FILTER)), _) => parsed.add_conditions(kind, filter)?,
                (_, OFFSET) => parsed.start = Some(start_in(filter, now)?),
                (_, name) if APPROXIMATE.contains(&name) => {}
                (_, name) => return Err(Condition::NotImplemented.because(format_args!("there is no filter {name:?}; filter by offset, properties or application properties"))),
            }
        }
        Ok(parsed)
    }

    fn add_conditions(&mut self, kind: u64, filter: Item<'_>) -> Result<(), Failure> {
        for entry in filter.entries()? {
            let (key, value) = entry?;
            let (name, wanted) = (key.text().unwrap_or_default(), comparable(value)?);
            match PROPERTY_NAMES.iter().position(|known| *known == name) {
                _ if self.properties.len() + self.application_properties.len()
                    == MAX_CONDITIONS =>
                {
                    return Err(Condition::InvalidField.because(format_args!(
                        "a link may filter by at most {MAX_CONDITIONS} fields"
                    )));
                }
                _ if kind == APPLICATION_PROPERTIES_FILTER => {
                    self.application_properties.push((name.to_owned(), wanted))
                }
                Some(place) => self.properties.push((place, wanted)),
                None => {
                    return Err(Condition::InvalidField
                        .because(format_args!("a message has no property {name:?}")));
                }
            }
        }
        Ok(())
    }

    pub fn skips_any(&self) -> bool {
        !(self.properties.is_empty() && self.application_properties.is_empty())
    }

    pub fn admit(&self, message: &Outbound<'_>) -> bool {
        let property = |place| message.section(PROPERTIES).items().ok()?.nth(place)?.ok();
        self.properties
            .iter()
            .all(|(place, wanted)| matches(wanted, property(*place).unwrap_or_default()))
            && self.application_properties.iter().all(|(name, wanted)| {
                matches(wanted, message.section(APPLICATION_PROPERTIES).get(name))
            })
    }
}

fn start_in(filter: Item<'_>, now: Timestamp) -> Result<StreamStart, Failure> {
    match filter.timestamp() {
        Some(millis) => Ok(StreamStart::Time(Timestamp(
            millis.max(0).cast_unsigned().saturating_mul(1000),
        ))),
        None => StreamStart::parse(&filter.to_value()?, now).map_err(|rule| {
            Condition::InvalidField.because(format_args!("{OFFSET} must be {rule}"))
        }),
    }
}

/// A time keeps its milliseconds.
fn comparable(item: Item<'_>) -> Result<Value, Failure> {
    item.timestamp()
        .map_or_else(|| item.to_value(), |millis| Ok(Value::Int(millis)))
}

/// `&p:` asks for a prefix, `&s:` for a suffix, and `&&` stands for `&`. A null matches anything.
fn matches(wanted: &Value, actual: Item<'_>) -> bool {
    let modified = wanted
        .as_text()
        .and_then(|text| text.strip_prefix('&'))
        .zip(actual.text());
    match modified {
        Some((rest, text)) if rest.starts_with("p:") => text.starts_with(&rest[2..]),
        Some((rest, text)) if rest.starts_with("s:") => text.ends_with(&rest[2..]),
        Some((rest, text)) if rest.starts_with('&') => text == rest,
        _ => *wanted == Value::Null || comparable(actual).as_ref() == Ok(wanted),
    }
}
