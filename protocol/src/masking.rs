//! Hides parts of a message from a person who looks at it. The stored message never changes.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_json_path::JsonPath;

use crate::amqp::JsonProperties;
use crate::amqp::content::{BCC, CC, HISTORY};
use crate::death::{LastDeath, ROUTING_KEYS};
use crate::encoding::{Encode, Encoding, Raw, write_object};
use crate::mqtt::message::EXACT_TOPIC;
use crate::{Draft, Message, lenient};

const HIDDEN: &str = "••••";
const HEADERS: &str = "headers";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MaskedField {
    #[serde(rename = "in")]
    pub part: Part,
    /// A JSONPath such as `$.card.number`, or the name of a header or a property. The routing key needs none.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Json,
    Header,
    Property,
    #[serde(rename = "routing_key")]
    RoutingKey,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Redact,
    Last4,
}

impl MaskedField {
    /// In the form in which it is applied.
    pub fn checked(mut self) -> Result<Self, String> {
        let name = self.name.trim();
        self.name = match self.part {
            Part::Json if name.is_empty() => return Err("a JSONPath must not be blank".into()),
            Part::RoutingKey if !name.is_empty() => {
                return Err("the routing key takes no name".into());
            }
            Part::Json => rooted(name),
            Part::Property => name.to_ascii_lowercase().replace('-', "_"),
            _ => name.to_owned(),
        };
        let name = &self.name;
        match self.part {
            Part::Json => JsonPath::parse(name)
                .map(drop)
                .map_err(|error| format!("{name:?} is not a valid JSONPath: {error}")),
            Part::Header if name.is_empty() => Err("a header's name must not be blank".into()),
            Part::Property if !JsonProperties::names().any(|known| known == name) => Err(format!(
                "{name:?} is none of the properties {}",
                JsonProperties::names().collect::<Vec<_>>().join(", ")
            )),
            _ => Ok(()),
        }
        .map(|()| self)
    }
}

/// `None` for a body that is not JSON, or that would take too much memory as such.
pub(crate) fn as_json(body: &[u8]) -> Option<Value> {
    let is_small = lenient::count_values(body) <= lenient::MAX_VALUES;
    is_small.then(|| serde_json::from_slice(body).ok())?
}

/// A path may leave out its `$.`.
pub(crate) fn rooted(path: &str) -> String {
    match path.as_bytes().first() {
        Some(b'$') => path.to_owned(),
        Some(b'[') => format!("${path}"),
        _ => format!("$.{path}"),
    }
}

/// What a person is shown of a message.
#[derive(Clone, Default)]
pub struct Contents {
    /// By RabbitMQ's names, with the headers among them.
    pub properties: Map<String, Value>,
    pub body: Vec<u8>,
    pub is_body_hidden: bool,
    /// If the body shows 0 or false for a masked value: the same with dots, so that no filter takes those for real.
    pub(crate) body_without_stand_ins: Option<Vec<u8>>,
    pub routing_key: String,
    pub death: Option<LastDeath>,
}

impl Contents {
    pub fn of(message: &Message) -> Self {
        let properties = match serde_json::to_value(JsonProperties::of(message)) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        Self {
            properties,
            body: message.body().to_vec(),
            is_body_hidden: false,
            routing_key: message.routing_key().to_owned(),
            death: None,
            body_without_stand_ins: None,
        }
    }

    pub(crate) fn body_to_match(&self) -> &[u8] {
        self.body_without_stand_ins.as_ref().unwrap_or(&self.body)
    }

    pub fn header(&self, name: &str) -> Option<&Value> {
        let mut headers = self.properties.get(HEADERS)?.as_object()?.iter();
        headers.find_map(|(known, value)| known.eq_ignore_ascii_case(name).then_some(value))
    }

    /// Wherever the broker or a publisher repeats it.
    fn mask_routing_keys(&mut self, method: Method) -> bool {
        let death = self.death.as_mut().map(|death| &mut death.routing_key);
        let mut is_found = false;
        for key in death
            .into_iter()
            .chain([&mut self.routing_key])
            .filter(|key| !key.is_empty())
        {
            *key = masked_str(key, method);
            is_found = true;
        }
        let headers = self
            .properties
            .get_mut(HEADERS)
            .and_then(Value::as_object_mut);
        for (name, value) in headers.into_iter().flatten() {
            let keys = match (name.as_str(), value) {
                (HISTORY, Value::Array(deaths)) => Vec::from_iter(
                    deaths
                        .iter_mut()
                        .filter_map(|each| each.get_mut(ROUTING_KEYS)),
                ),
                (CC | BCC | EXACT_TOPIC, keys) => vec![keys],
                _ => continue,
            };
            is_found |= !keys.is_empty();
            keys.into_iter().for_each(|keys| mask_json(keys, method));
        }
        is_found
    }

    /// Returns for each field whether the message has it.
    pub fn mask(&mut self, fields: &[&MaskedField]) -> Vec<bool> {
        let has_paths = fields.iter().any(|field| field.part == Part::Json);
        // No path reaches into a string, which may well hold JSON itself.
        let json = has_paths.then(|| as_json(&self.body));
        let mut json = json.flatten().filter(|json| !json.is_string());
        // All are found before any is masked, since a path's filter may depend on a masked value.
        let pointers = Vec::from_iter(fields.iter().map(|field| locate(field, json.as_ref())));
        let mask_one = |(field, pointers): (&&MaskedField, &Vec<String>)| match field.part {
            Part::Json => {
                let mut mask_at = |pointer: &String| {
                    let value = json.as_mut()?.pointer_mut(pointer);
                    value.map(|value| mask_json(value, field.method))
                };
                pointers.iter().filter_map(&mut mask_at).count() > 0
            }
            Part::RoutingKey => self.mask_routing_keys(field.method),
            Part::Property => mask_named(Some(&mut self.properties), field),
            Part::Header => {
                let headers = self.properties.get_mut(HEADERS);
                mask_named(headers.and_then(Value::as_object_mut), field)
            }
        };
        let found = fields.iter().zip(&pointers).map(mask_one).collect();
        if has_paths {
            self.is_body_hidden = json.is_none();
            let original = Raw::trusted(Encoding::Json, self.body.trim_ascii());
            let mut shown = Vec::new();
            match &json {
                Some(masked) => write_like(original, masked, &mut shown),
                None => shown.extend(HIDDEN.bytes()),
            }
            if let Some(json) = &mut json {
                let blank_at =
                    |pointer: &String| json.pointer_mut(pointer).is_some_and(blank_stand_ins);
                if pointers
                    .iter()
                    .flatten()
                    .map(blank_at)
                    .filter(|any| *any)
                    .count()
                    > 0
                {
                    write_like(
                        original,
                        json,
                        self.body_without_stand_ins.insert(Vec::new()),
                    );
                }
            }
            self.body = shown;
        }
        found
    }

    /// `original` with this body and these headers, and no properties.
    pub fn into_message(self, original: &Message) -> Message {
        let headers = self.properties.get(HEADERS).map(Value::to_string);
        let headers = headers.as_deref().map(str::as_bytes);
        let draft = Draft {
            handling: original.handling(),
            headers: headers.map(|json| Raw::trusted(Encoding::Json, json)),
            body: &self.body,
            ..Draft::default()
        };
        Message::new(original.id(), original.created_at(), draft)
    }
}

/// Writes `masked` with the order and the digits of `original`. Of a repeated key only the last is written, since
/// the paths have seen no other.
fn write_like(original: Raw<'_>, masked: &Value, out: &mut Vec<u8>) {
    match masked {
        Value::Object(values) => {
            let mut fields = Vec::new();
            original.visit_fields(|key, field| fields.push((key.to_owned(), field)));
            let mut seen = HashSet::new();
            let last = Vec::from_iter(fields.iter().rev().filter(|(key, _)| seen.insert(key)));
            write_object(out, Encoding::Json, |object| {
                for (key, field) in last.into_iter().rev() {
                    object.field(key, values.get(key).map(|value| Like(*field, value)));
                }
            });
        }
        Value::Array(values) => {
            let items: Vec<&RawValue> =
                serde_json::from_slice(original.bytes()).unwrap_or_default();
            let items = items.iter().zip(values).map(|(item, value)| {
                Like(Raw::trusted(Encoding::Json, item.get().as_bytes()), value)
            });
            items.collect::<Vec<_>>().encode(out, Encoding::Json);
        }
        _ => match serde_json::from_slice::<Value>(original.bytes()) {
            Ok(read) if read == *masked => out.extend(original.bytes()),
            _ => out.extend(masked.to_string().bytes()),
        },
    }
}

struct Like<'a>(Raw<'a>, &'a Value);

impl Encode for Like<'_> {
    fn encode(&self, out: &mut Vec<u8>, _: Encoding) {
        write_like(self.0, self.1, out);
    }
}

fn locate(field: &MaskedField, json: Option<&Value>) -> Vec<String> {
    let Some(json) = json.filter(|_| field.part == Part::Json) else {
        return Vec::new();
    };
    // A path that cannot be read hides all, and not nothing.
    let Ok(path) = JsonPath::parse(&field.name) else {
        return vec![String::new()];
    };
    let found = path.query_located(json);
    found.locations().map(|at| at.to_json_pointer()).collect()
}

/// Names match in any letter case, since HTTP changes it.
fn mask_named(values: Option<&mut Map<String, Value>>, field: &MaskedField) -> bool {
    let mut is_found = false;
    for (name, value) in values.into_iter().flatten() {
        if name.eq_ignore_ascii_case(&field.name) {
            *value = masked_text(value, field.method);
            is_found = true;
        }
    }
    is_found
}

fn mask_json(value: &mut Value, method: Method) {
    match value {
        Value::Null => {}
        Value::Bool(flag) => *flag = false,
        Value::Number(number) if method == Method::Redact => *number = 0.into(),
        Value::Number(_) | Value::String(_) => *value = masked_text(value, method),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_json(item, method)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| mask_json(field, method)),
    }
}

/// For a value that has been masked. Returns whether it held any number or boolean.
fn blank_stand_ins(value: &mut Value) -> bool {
    match value {
        Value::Null | Value::String(_) => false,
        Value::Bool(_) | Value::Number(_) => {
            *value = HIDDEN.into();
            true
        }
        Value::Array(items) => {
            items
                .iter_mut()
                .map(blank_stand_ins)
                .filter(|any| *any)
                .count()
                > 0
        }
        Value::Object(fields) => {
            fields
                .values_mut()
                .map(blank_stand_ins)
                .filter(|any| *any)
                .count()
                > 0
        }
    }
}

fn masked_text(value: &Value, method: Method) -> Value {
    match value {
        Value::String(text) => masked_str(text, method).into(),
        Value::Number(number) => masked_str(&number.to_string(), method).into(),
        _ => HIDDEN.into(),
    }
}

/// A value of four characters or fewer is hidden whole, since its last four would be all of it.
fn masked_str(text: &str, method: Method) -> String {
    match text.char_indices().nth_back(3) {
        Some((start, _)) if start > 0 && method == Method::Last4 => {
            format!("{HIDDEN}{}", &text[start..])
        }
        _ => HIDDEN.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(body: &str, fields: &[(Part, &str, Method)]) -> (Contents, Vec<bool>) {
        let properties = json!({ "reply_to": "inbox-12345", "priority": 3, "headers": { "X-Token": 7, "kept": 1 } });
        let mut contents = Contents {
            properties: serde_json::from_value(properties).unwrap(),
            body: body.into(),
            ..Contents::default()
        };
        let field = |&(part, name, method): &(_, &str, _)| {
            let name = name.into();
            MaskedField { part, name, method }.checked().unwrap()
        };
        let fields: Vec<_> = fields.iter().map(field).collect();
        let found = contents.mask(&fields.iter().collect::<Vec<_>>());
        (contents, found)
    }

    #[test]
    fn each_type_is_masked_by_each_method_wherever_it_stands() {
        let body = json!({
            "card": { "number": "4242é4242", "cvc": 123, "valid": true, "name": null },
            "items": [{ "pin": "1234" }, { "pin": 987654 }],
            "a/b~": { "secret": ["x"] },
            "both": "123456",
            "kept": 1.5,
        });
        let fields = [
            (Part::Json, "card", Method::Redact),
            (Part::Json, "$.items[*].pin", Method::Last4),
            (Part::Json, "$..secret", Method::Redact),
            (Part::Json, "both", Method::Redact),
            (Part::Json, "both", Method::Last4),
            (Part::Header, "x-token", Method::Redact),
            (Part::Property, "Reply-To", Method::Last4),
            (Part::Property, "priority", Method::Redact),
            (Part::Json, "absent", Method::Redact),
        ];
        let (contents, found) = masked(&body.to_string(), &fields);
        let expected = json!({
            "card": { "number": "••••", "cvc": 0, "valid": false, "name": null },
            "items": [{ "pin": "••••" }, { "pin": "••••7654" }],
            "a/b~": { "secret": ["••••"] },
            "both": "••••",
            "kept": 1.5,
        });
        let shown: Value = serde_json::from_slice(&contents.body).unwrap();
        assert_eq!(shown, expected);
        let properties = json!({ "reply_to": "••••2345", "priority": "••••", "headers": { "X-Token": "••••", "kept": 1 } });
        assert_eq!(Value::from(contents.properties), properties);
        assert_eq!(found.iter().position(|found| !found), Some(8));
    }

    #[test]
    fn what_is_not_masked_keeps_its_order_and_its_digits() {
        let body = r#" {"z": [19.00, 123456789012345678901234567890], "a": {"b": "x"}} "#;
        let (contents, _) = masked(body, &[(Part::Json, "a", Method::Redact)]);
        let expected = r#"{"z":[19.00,123456789012345678901234567890],"a":{"b":"••••"}}"#;
        assert_eq!(contents.body, expected.as_bytes());
    }

    #[test]
    fn a_string_is_hidden_whole() {
        let body = r#""{\"card\":\"4242\"}""#;
        let (contents, _) = masked(body, &[(Part::Json, "card", Method::Redact)]);
        assert_eq!(contents.body, HIDDEN.as_bytes());
    }

    #[test]
    fn a_body_that_the_paths_cannot_be_sure_of_shows_nothing() {
        let path = [(Part::Json, "a.b", Method::Redact)];
        let (broken, _) = masked(r#"{"a":{"b":"secret"}"#, &path);
        assert_eq!((broken.is_body_hidden, broken.body), (true, HIDDEN.into()));
        let (repeated, _) = masked(r#"{"a":{"b":"secret"},"a":1}"#, &path);
        assert_eq!(repeated.body, br#"{"a":1}"#);
        let (plain, _) = masked("plain", &[(Part::Header, "h", Method::Redact)]);
        assert_eq!(plain.body, b"plain");
    }
}
