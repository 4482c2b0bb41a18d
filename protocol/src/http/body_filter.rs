//! TinyMQ's filter on one field of a JSON body.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::filter::{Matcher, MessageFilter};
use crate::lenient::Unreadable;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BodyFilter {
    /// The body must be a JSON object that has this field.
    pub filter_key: Option<String>,
    /// What that field must be: a string without its quotes, or any other value as JSON.
    pub filter_val: Option<String>,
}

impl BodyFilter {
    /// `None` lets every message pass.
    pub fn matcher(&self) -> Result<Option<Matcher>, Unreadable> {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        match (given(&self.filter_key), given(&self.filter_val)) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Unreadable("filter_val needs a filter_key".into())),
            (Some(key), json_value) => Matcher::new(&MessageFilter {
                json_path: Some(format!("$[{}]", serde_json::Value::from(key))),
                json_value,
                ..MessageFilter::default()
            })
            .map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::masking::Contents;
    use crate::{Draft, Message, MessageId, Timestamp};

    #[test]
    fn the_key_is_one_fields_name_and_no_path() {
        for (key, value, body, matches) in [
            ("status", "paid", r#"{"status": "paid"}"#, true),
            ("status", "paid", r#"{"status": "Paid"}"#, false),
            ("status", "", r#"{"status": null}"#, true),
            ("status", "", r#"{"other": 1}"#, false),
            ("n", "1000000", r#"{"n": 1000000}"#, true),
            ("n", "true", r#"{"n": true}"#, true),
            ("a.b", "1", r#"{"a": {"b": 1}}"#, false),
            ("a.\"b']", "1", r#"{"a.\"b']": 1}"#, true),
            ("*", "1", r#"{"n": 1}"#, false),
            ("n", "1", "not JSON", false),
        ] {
            let filter = BodyFilter {
                filter_key: Some(key.into()),
                filter_val: Some(value.into()),
            };
            let draft = Draft {
                body: body.as_bytes(),
                ..Draft::default()
            };
            let message = Message::new(MessageId::from_random(0), Timestamp(0), draft);
            let matcher = filter.matcher().unwrap().unwrap();
            let found = matcher.matches(&message, &Contents::of(&message));
            assert_eq!(found, matches, "{key} in {body}");
        }
    }
}
