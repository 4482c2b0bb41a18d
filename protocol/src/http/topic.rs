//! An HTTP topic is the durable queue of the same name. This has its naming rules and its queue's options.

use std::ops::Deref;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ordering::short_digest;
use crate::{Dialect, MAX_NAME_CHARS, Origin, QueueOptions, Setting, Value, table};

const DEAD_LETTER_SUFFIX: &str = ".dlq";
const DELIVERY_LIMIT: u32 = 3;
const HIGHEST_PRIORITY: i64 = 2;
const WEBHOOK_ATTEMPTS: u32 = 30;
const SHORTEST_WEBHOOK_RETRY_MILLIS: u64 = 1000;
const LONGEST_WEBHOOK_RETRY_MILLIS: u64 = 300_000;

/// 1 to 255 letters, digits, and the characters `. _ : / -`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Topic(String);

impl TryFrom<String> for Topic {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        // The longest topic has a dead-letter topic too.
        let length = name.strip_suffix(DEAD_LETTER_SUFFIX).unwrap_or(&name).len();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte);
        if name.contains('*') {
            Err("must be one topic's name here, without a wildcard")
        } else if name.is_empty() || length > MAX_NAME_CHARS || !name.bytes().all(is_allowed) {
            Err("must be 1 to 255 letters, digits, and the characters . _ : / -")
        } else {
            Ok(Self(name))
        }
    }
}

impl Deref for Topic {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Topic {
    pub fn dead_letters(&self) -> String {
        format!("{}{DEAD_LETTER_SUFFIX}", self.0)
    }

    /// The topic whose dead letters this one holds.
    pub fn source_of_dead_letters(name: &str) -> Option<&str> {
        name.strip_suffix(DEAD_LETTER_SUFFIX)
    }

    pub fn group(&self, group: &Self) -> Result<Self, &'static str> {
        Self::try_from(format!("{}::{}", self.0, group.0))
            .map_err(|_| "must be short enough that topic::group has at most 255 characters")
    }

    /// The queue, and its options, in which this topic's messages wait to be sent to `url`.
    pub fn webhook_queue(&self, url: &str) -> Result<(Self, QueueOptions), &'static str> {
        let digest = short_digest(url.as_bytes());
        let name = Self::try_from(format!("{}::webhook-{digest:016x}", self.0))
            .map_err(|_| "must be at most 229 characters long to have a webhook")?;
        // It has no length limit, so that an outage of any length loses nothing.
        let mut options = dead_letter_topic_options();
        options.arguments.extend(table([
            ("x-delayed-retry-min", SHORTEST_WEBHOOK_RETRY_MILLIS.into()),
            ("x-delayed-retry-max", LONGEST_WEBHOOK_RETRY_MILLIS.into()),
        ]));
        options.delivery_limit = Some(WEBHOOK_ATTEMPTS);
        options.dead_letter_queue = Some(name.dead_letters());
        Ok((name, options))
    }

    pub fn options(&self, settings: TopicSettings) -> QueueOptions {
        let mut options = dead_letter_topic_options();
        if let Some(ttl) = settings.retain {
            let millis = Value::from(ttl.as_millis() as u64);
            options.arguments.insert("x-message-ttl".into(), millis);
        }
        if Self::source_of_dead_letters(self).is_none() {
            let overflow = match settings.when_full {
                WhenFull::Reject => "reject-publish",
                WhenFull::DropOldest => "drop-head",
            };
            options.arguments.extend(table([
                ("x-max-length", settings.capacity.into()),
                ("x-overflow", overflow.into()),
            ]));
            options.delivery_limit = Some(DELIVERY_LIMIT);
            options.dead_letter_queue = Some(self.dead_letters());
        }
        options
    }
}

/// It has no limit of any kind, since what it turned away would be lost.
pub fn dead_letter_topic_options() -> QueueOptions {
    QueueOptions {
        durable: true,
        arguments: table([("x-max-priority", Value::Int(HIGHEST_PRIORITY))]),
        origin: Origin {
            dialect: Dialect::Http,
            unstated: vec![Setting::DeliveryLimit, Setting::DeadLetterQueue],
        },
        ..QueueOptions::default()
    }
}

#[derive(Clone, Copy)]
pub struct TopicSettings {
    pub capacity: u64,
    pub when_full: WhenFull,
    /// The time to live of a message that has none.
    pub retain: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WhenFull {
    // Go programs send a field that they have not set as an empty string.
    #[default]
    #[serde(alias = "")]
    Reject,
    DropOldest,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Table;

    #[test]
    fn a_webhooks_queue_retries_for_well_over_an_hour_and_has_no_limit() {
        let longest = Topic("t".repeat(229));
        let (_, options) = longest.webhook_queue("http://a/").unwrap();
        let arguments = options.arguments_under(&Table::new());
        let retries = 1..arguments.delivery_limit().unwrap();
        let in_all: Duration = retries
            .map(|failures| arguments.retry_delay(failures))
            .sum();
        assert_eq!(in_all.as_secs() / 60, 108);
        assert_eq!((arguments.max_length, arguments.message_ttl), (None, None));
        assert!(Topic("t".repeat(230)).webhook_queue("http://a/").is_err());
    }
}
