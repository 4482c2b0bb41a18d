//! Picks messages by what a person is shown of them, so that a masked value cannot be found by guessing it.

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::lenient::{self, Unreadable};
use crate::masking::{Contents, as_json, rooted};
use crate::{Message, Timestamp, matches_with_wildcards};

const MAX_FILTER_BYTES: usize = 4096;

/// All that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MessageFilter {
    /// Postern's id, or the `message_id` property.
    pub id: Option<String>,
    pub correlation_id: Option<String>,
    pub header: Option<HeaderFilter>,
    /// `*` stands for any text.
    pub routing_key: Option<String>,
    /// It was published at this time or later, in RFC 3339.
    pub since: Option<String>,
    /// It was published before this time.
    pub until: Option<String>,
    /// In the body, a header or a property, in any letter case.
    pub text: Option<String>,
    /// It must select something in the body.
    pub json_path: Option<String>,
    /// What `json_path` must select: a string without its quotes, or any other value as JSON.
    pub json_value: Option<String>,
    /// The queue in which it last died.
    pub died_in: Option<String>,
    /// Why it died there.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderFilter {
    /// In any letter case.
    pub name: String,
    /// Without it, any value matches.
    pub value: Option<String>,
}

/// For a filter in a stored record, to which a later release may have added fields. Only a user's is read strictly.
pub fn read_stored<'de, D: Deserializer<'de>>(
    stored: D,
) -> Result<Option<MessageFilter>, D::Error> {
    fn keep_known(given: &mut Value, known: &Value) {
        if let (Value::Object(given), Value::Object(known)) = (given, known) {
            given.retain(|name, _| known.contains_key(name));
            given
                .iter_mut()
                .for_each(|(name, value)| keep_known(value, &known[name]));
        }
    }
    let known = MessageFilter {
        header: Some(HeaderFilter::default()),
        ..MessageFilter::default()
    };
    let mut given = Value::deserialize(stored)?;
    keep_known(&mut given, &serde_json::json!(known));
    serde_json::from_value(given).map_err(serde::de::Error::custom)
}

/// A filter that is ready for use.
pub struct Matcher {
    filter: MessageFilter,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    text: Option<Regex>,
    path: Option<JsonPath>,
}

impl Matcher {
    pub fn new(filter: &MessageFilter) -> Result<Self, Unreadable> {
        if serde_json::json!(filter).to_string().len() > MAX_FILTER_BYTES {
            return Err(Unreadable(format!(
                "a filter may take at most {MAX_FILTER_BYTES} bytes"
            )));
        } else if filter.json_value.is_some() && filter.json_path.is_none() {
            return Err(Unreadable("json_value needs a json_path".into()));
        }
        let text = |text: &String| {
            let search = RegexBuilder::new(&regex::escape(text))
                .case_insensitive(true)
                .build();
            search.map_err(|_| Unreadable("text is too long".into()))
        };
        let path = |path: &String| {
            let path = JsonPath::parse(&rooted(path.trim()));
            path.map_err(|error| Unreadable(format!("json_path is not a valid JSONPath: {error}")))
        };
        Ok(Self {
            since: lenient::time("since", filter.since.as_deref())?,
            until: lenient::time("until", filter.until.as_deref())?,
            text: filter.text.as_ref().map(text).transpose()?,
            path: filter.json_path.as_ref().map(path).transpose()?,
            filter: filter.clone(),
        })
    }

    /// Of `message` it looks only at the id and the time, which no rule masks.
    pub fn matches(&self, message: &Message, shown: &Contents) -> bool {
        let filter = &self.filter;
        let has_property = |name, wanted: &String| {
            shown
                .properties
                .get(name)
                .is_some_and(|value| is_written_as(value, wanted))
        };
        let has_id = |id: &String| {
            has_property("message_id", id) || message.id().to_string().eq_ignore_ascii_case(id)
        };
        let has_header = |header: &HeaderFilter| {
            shown
                .header(&header.name)
                .is_some_and(|value| is_any_or(value, &header.value))
        };
        let has_key = |key: &String| matches_with_wildcards(key.split('*'), &shown.routing_key);
        let death = shown.death.as_ref();
        self.since.is_none_or(|since| message.created_at() >= since)
            && self.until.is_none_or(|until| message.created_at() < until)
            && filter.id.as_ref().is_none_or(has_id)
            && filter
                .correlation_id
                .as_ref()
                .is_none_or(|id| has_property("correlation_id", id))
            && filter.header.as_ref().is_none_or(has_header)
            && filter.routing_key.as_ref().is_none_or(has_key)
            && filter
                .died_in
                .as_ref()
                .is_none_or(|queue| death.is_some_and(|death| death.queue == *queue))
            && filter
                .reason
                .as_ref()
                .is_none_or(|reason| death.is_some_and(|death| death.reason == *reason))
            && self.text.as_ref().is_none_or(|text| has_text(shown, text))
            && self
                .path
                .as_ref()
                .is_none_or(|path| selects(shown, path, &filter.json_value))
    }
}

fn has_text(shown: &Contents, text: &Regex) -> bool {
    let body = shown.body_to_match();
    // Many programs write all that is not ASCII as escapes.
    let is_escaped = || {
        body.contains(&b'\\')
            && as_json(shown.body_to_match()).is_some_and(|json| holds_text(&json, text))
    };
    text.is_match(body)
        || shown
            .properties
            .values()
            .any(|value| holds_text(value, text))
        || is_escaped()
}

fn holds_text(value: &Value, text: &Regex) -> bool {
    match value {
        Value::String(string) => text.is_match(string.as_bytes()),
        Value::Array(items) => items.iter().any(|item| holds_text(item, text)),
        Value::Object(fields) => fields
            .iter()
            .any(|(name, field)| text.is_match(name.as_bytes()) || holds_text(field, text)),
        other => text.is_match(other.to_string().as_bytes()),
    }
}

fn selects(shown: &Contents, path: &JsonPath, wanted: &Option<String>) -> bool {
    as_json(shown.body_to_match()).is_some_and(|json| {
        path.query(&json)
            .iter()
            .any(|value| is_any_or(value, wanted))
    })
}

fn is_any_or(value: &Value, wanted: &Option<String>) -> bool {
    wanted
        .as_ref()
        .is_none_or(|wanted| is_written_as(value, wanted))
}

fn is_written_as(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string == text,
        other => serde_json::from_str::<Value>(text)
            .is_ok_and(|wanted| crate::Value::from(wanted) == other.clone().into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MessageId;
    use crate::amqp::JsonProperties;

    #[test]
    fn each_part_of_a_filter_finds_its_message_and_no_other() {
        let properties = json!({ "message_id": "m-1", "correlation_id": "c-1", "headers": { "Tenant": "acme", "tries": 2 } });
        let properties: JsonProperties = serde_json::from_value(properties).unwrap();
        let body = br#"{"name": "M\u00fcller", "total": 12.0, "lines": [{"sku": "A1"}]}"#;
        let at = Timestamp::parse("2026-01-31T12:00:00Z").unwrap();
        let message = properties
            .message_at(MessageId(7), at, "shop", "order.paid", body)
            .unwrap();
        let matches = |filter: Value| {
            let filter = serde_json::from_value(filter).unwrap();
            Matcher::new(&filter)
                .unwrap()
                .matches(&message, &Contents::of(&message))
        };
        for (found, missed) in [
            (json!({ "id": "m-1" }), json!({ "id": "m-" })),
            (
                json!({ "id": message.id().to_string() }),
                json!({ "id": MessageId(8).to_string() }),
            ),
            (
                json!({ "correlation_id": "c-1" }),
                json!({ "correlation_id": "m-1" }),
            ),
            (
                json!({ "header": { "name": "tenant" } }),
                json!({ "header": { "name": "other" } }),
            ),
            (
                json!({ "header": { "name": "tries", "value": "2" } }),
                json!({ "header": { "name": "tries", "value": "3" } }),
            ),
            (
                json!({ "routing_key": "order.*" }),
                json!({ "routing_key": "order" }),
            ),
            (
                json!({ "since": "2026-01-31T12:00:00Z" }),
                json!({ "until": "2026-01-31T12:00:00Z" }),
            ),
            (json!({ "text": "MÜLLER" }), json!({ "text": "m.ller" })),
            (
                json!({ "text": "acm" }),
                json!({ "text": "acm", "id": "other" }),
            ),
            (
                json!({ "json_path": "total", "json_value": "12" }),
                json!({ "json_path": "total", "json_value": "1" }),
            ),
            (
                json!({ "json_path": "$.lines[?@.sku == 'A1']" }),
                json!({ "json_path": "$.lines[?@.sku == 'A2']" }),
            ),
            (json!({}), json!({ "died_in": "orders" })),
        ] {
            assert!(matches(found.clone()), "{found}");
            assert!(!matches(missed.clone()), "{missed}");
        }
    }
}
