//! A schedule as users write it, and as they are shown it, in every protocol.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_catalog::{Schedule, Timing};
use postern_protocol::amqp::JsonProperties;
use postern_protocol::lenient::{self, Unreadable};
use postern_protocol::masking::Contents;
use postern_protocol::{
    DEFAULT_EXCHANGE, MAX_EXPIRY_MILLIS, MAX_NAME_CHARS, Message, MessageId, Timestamp, clean_name,
};
use postern_store::LastRun;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_CRON_BYTES: usize = 1000;
const DEFAULT_GRACE: Duration = Duration::from_secs(60);

/// A misspelt field would publish at the wrong time, or to the wrong place, so an unknown one is refused.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleSpec {
    /// Five fields from minute to weekday, or six that begin with the second. Give this or `interval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// Of `cron`, such as Europe/Berlin. UTC by default.
    #[serde(
        skip_serializing_if = "Option::is_none",
        alias = "timezone",
        alias = "timeZone"
    )]
    pub time_zone: Option<String>,
    /// Such as 30s or 1h 30m, and at least 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// A tick that cannot be published within this time is missed. 1m by default.
    pub grace: Option<String>,
    pub missed: Missed,
    /// The default exchange is "".
    #[serde(alias = "exchangeName")]
    pub exchange: String,
    #[serde(alias = "routingKey")]
    pub routing_key: String,
    /// With the headers among them.
    #[schemars(with = "JsonProperties")]
    properties: Map<String, Value>,
    pub payload: String,
    #[serde(alias = "payloadEncoding")]
    pub payload_encoding: PayloadEncoding,
    /// What is shown beside a schedule may be sent back with it.
    #[serde(skip_serializing)]
    #[schemars(skip)]
    name: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    vhost: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    last_run: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    next_run: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    etag: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    warnings: IgnoredAny,
}

/// What becomes of the ticks that were missed.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    Skip,
    /// The last of them is published.
    #[default]
    CatchUpOnce,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PayloadEncoding {
    #[default]
    String,
    Base64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Schedule")]
pub struct ShownSchedule {
    pub vhost: String,
    pub name: String,
    #[serde(flatten)]
    pub spec: ScheduleSpec,
    /// Null until the first tick.
    pub last_run: Option<ShownRun>,
    /// Null if there is no further tick.
    pub next_run: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct ShownRun {
    pub scheduled_at: String,
    pub published_at: String,
    pub message_id: String,
}

impl ScheduleSpec {
    pub fn of(schedule: &Schedule) -> Self {
        let template = &schedule.template;
        let text = |time| Some(humantime::format_duration(time).to_string());
        let (payload, payload_encoding) = match str::from_utf8(template.body()) {
            Ok(text) => (text.to_owned(), PayloadEncoding::String),
            Err(_) => (
                BASE64_STANDARD.encode(template.body()),
                PayloadEncoding::Base64,
            ),
        };
        let (cron, time_zone, interval) = match schedule.timing.clone() {
            Timing::Cron {
                expression,
                time_zone,
            } => (Some(expression), Some(time_zone), None),
            Timing::Interval(interval) => (None, None, text(interval)),
        };
        Self {
            cron,
            time_zone,
            interval,
            grace: text(schedule.grace),
            missed: if schedule.catches_up {
                Missed::CatchUpOnce
            } else {
                Missed::Skip
            },
            exchange: template.exchange().to_owned(),
            routing_key: template.routing_key().to_owned(),
            properties: Contents::of(template).properties,
            payload,
            payload_encoding,
            ..Self::default()
        }
    }

    pub fn schedule(
        &self,
        vhost: &str,
        name: &str,
        now: Timestamp,
    ) -> Result<Schedule, Unreadable> {
        let name = clean_name(name, MAX_NAME_CHARS)
            .map_err(|error| Unreadable(format!("the name {error}")))?;
        let schedule = Schedule {
            vhost: vhost.to_owned(),
            name: name.to_owned(),
            timing: self.timing()?,
            // A tick's header has no finer time.
            since: Timestamp(now.0 / 1000 * 1000),
            grace: given(&self.grace).map_or(Ok(DEFAULT_GRACE), |text| duration("grace", text))?,
            catches_up: self.missed == Missed::CatchUpOnce,
            template: self.template()?,
        };
        let ticks = schedule
            .ticks()
            .map_err(|error| Unreadable(error.to_string()))?;
        // One whose last year has passed is still part of a definitions file.
        match ticks.after(Timestamp::default()) {
            Some(_) => Ok(schedule),
            None => Err(invalid("the cron expression matches no time that exists")),
        }
    }

    fn timing(&self) -> Result<Timing, Unreadable> {
        match (
            given(&self.cron),
            given(&self.interval),
            given(&self.time_zone),
        ) {
            (Some(expression), None, _) if expression.len() > MAX_CRON_BYTES => Err(Unreadable(
                format!("cron must take at most {MAX_CRON_BYTES} bytes"),
            )),
            (Some(expression), None, zone) => Ok(Timing::Cron {
                expression: Vec::from_iter(expression.split_whitespace()).join(" "),
                time_zone: zone.unwrap_or("UTC").to_owned(),
            }),
            (None, Some(interval), None) => duration("interval", interval).map(Timing::Interval),
            (None, Some(_), Some(_)) => Err(invalid(
                "time_zone can be used only with cron, not with interval",
            )),
            _ => Err(invalid("a schedule needs either cron or interval")),
        }
    }

    fn template(&self) -> Result<Message, Unreadable> {
        let body = match self.payload_encoding {
            PayloadEncoding::String => self.payload.clone().into_bytes(),
            PayloadEncoding::Base64 => BASE64_STANDARD
                .decode(self.payload.trim())
                .map_err(|_| invalid("payload must be base64"))?,
        };
        let exchange = if self.exchange == DEFAULT_EXCHANGE {
            ""
        } else {
            &self.exchange
        };
        let given = Value::Object(self.properties.clone());
        JsonProperties::refuse_unknown(&given)?;
        let properties: JsonProperties = lenient::from_value(given)
            .map_err(|error| Unreadable(format!("properties: {error}")))?;
        if exchange.is_empty() && self.routing_key.is_empty() {
            return Err(invalid(
                "a schedule needs an exchange, or a queue's name as routing_key",
            ));
        } else if properties.headers.contains_key("BCC") {
            return Err(invalid("a schedule cannot have the header BCC; use CC"));
        }
        let template = properties.message_at(
            MessageId::from_random(0),
            Timestamp(0),
            exchange,
            &self.routing_key,
            &body,
        )?;
        if template.size() > MAX_MESSAGE_BYTES {
            return Err(invalid(
                "a schedule's message must take at most 16 KiB, with its properties",
            ));
        }
        Ok(template)
    }
}

impl ShownSchedule {
    pub fn of(schedule: &Schedule, last: Option<&LastRun>, now: Timestamp) -> Self {
        let next = |ticks| schedule.next_tick(&ticks, last.map(|run| run.tick), now);
        Self {
            vhost: schedule.vhost.clone(),
            name: schedule.name.clone(),
            spec: ScheduleSpec::of(schedule),
            last_run: last.map(|run| ShownRun {
                scheduled_at: run.tick.to_string(),
                published_at: run.published_at.to_string(),
                message_id: run.message_id.to_string(),
            }),
            next_run: schedule
                .ticks()
                .ok()
                .and_then(next)
                .map(|time| time.to_string()),
        }
    }
}

/// A form sends a field that was left blank as empty text.
fn given(field: &Option<String>) -> Option<&str> {
    field
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn duration(field: &str, text: &str) -> Result<Duration, Unreadable> {
    let is_fit = |time: &Duration| {
        (1000..=MAX_EXPIRY_MILLIS.into()).contains(&time.as_millis())
            && time.subsec_nanos().is_multiple_of(1_000_000)
    };
    // A capital M would be months, and a typed one is more likely minutes.
    let parsed = humantime::parse_duration(text)
        .ok()
        .filter(|_| !text.contains('M'));
    parsed.filter(is_fit).ok_or_else(|| {
        Unreadable(format!("{field} must be a duration with its unit in lower case, such as 30s, 5m or 1h 30m, from 1s to ten years"))
    })
}

fn invalid(cause: &str) -> Unreadable {
    Unreadable(cause.to_owned())
}
