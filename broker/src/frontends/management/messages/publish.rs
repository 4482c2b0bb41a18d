//! Publishes one message, and says where it went.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::amqp::{Code, JsonProperties};
use postern_protocol::lenient;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admin::{Foresight, MessageTools, named};
use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::management::exchanges::real_name;
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};
use crate::session::Published;

const MAX_BODY_BYTES: usize = 10 << 20;

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/exchanges/{vhost}/{name:[^/]*}/publish", publish)
            .summary("Publish one message to an exchange")
            .answers::<Report>(
                200,
                "What the broker did with it. A confirm says nothing of consumers",
            ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewMessage {
    #[serde(default)]
    routing_key: String,
    payload: String,
    #[serde(default)]
    payload_encoding: PayloadEncoding,
    #[serde(default)]
    #[schemars(with = "JsonProperties")]
    properties: Value,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Strictness {
    /// Refuse a message with a property that AMQP does not have, where RabbitMQ leaves that out.
    strict: bool,
}

/// Only for its name, by which an error says where it is.
#[derive(Deserialize)]
struct WithProperties {
    #[serde(default)]
    properties: JsonProperties,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PayloadEncoding {
    #[default]
    String,
    Base64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PublishReport")]
struct Report {
    /// Whether the outcome is `confirmed`.
    routed: bool,
    /// `confirmed`, `returned` or `refused`.
    outcome: &'static str,
    stored_in: Vec<String>,
    /// These had its deduplication key, and stored nothing.
    duplicate_in: Vec<String>,
    refused_by: Vec<String>,
    reply_code: Option<u16>,
    reply_text: Option<&'static str>,
    /// The queues that get it as a dead letter, from a full one with `reject-publish-dlx`.
    dead_lettered_to: Vec<String>,
    /// These are none of AMQP's, and were left out.
    ignored_properties: Vec<String>,
    summary: String,
    /// Of a delayed message, which can be cancelled by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
}

impl Report {
    fn new(
        published: Published,
        dead_lettered_to: Vec<String>,
        ignored_properties: Vec<String>,
    ) -> Self {
        let parts = [
            ("Stored in", "queue", &published.stored_in, ""),
            (
                "Not stored in",
                "queue",
                &published.duplicate_in,
                ", as a duplicate",
            ),
            ("Refused by the full", "queue", &published.refused_by, ""),
            ("Dead-lettered to", "queue", &dead_lettered_to, ""),
            ("Left out the unknown", "field", &ignored_properties, ""),
        ];
        let parts = parts
            .into_iter()
            .filter(|(_, _, names, _)| !names.is_empty());
        let mut sentences = Vec::from_iter(
            parts.map(|(verb, noun, names, rest)| format!("{verb} {}{rest}.", named(noun, names))),
        );
        let (outcome, reply) = if !published.refused_by.is_empty() {
            ("refused", None)
        } else if published.stored_in.is_empty() && published.duplicate_in.is_empty() {
            sentences.insert(
                0,
                "Returned: it matched no binding, so no queue has it.".to_owned(),
            );
            ("returned", Some((Code::NoRoute as u16, "NO_ROUTE")))
        } else {
            ("confirmed", None)
        };
        let (reply_code, reply_text) = reply.unzip();
        Self {
            routed: outcome == "confirmed",
            outcome,
            stored_in: published.stored_in,
            duplicate_in: published.duplicate_in,
            refused_by: published.refused_by,
            reply_code,
            reply_text,
            dead_lettered_to,
            ignored_properties,
            summary: sentences.join(" "),
            id: None,
        }
    }
}

async fn publish(
    caller: Manager,
    tools: Arc<MessageTools>,
    Named { vhost, name }: Named,
    Query(Strictness { strict }): Query<Strictness>,
    Json(new): Json<NewMessage, MAX_BODY_BYTES>,
) -> Answer {
    let client = caller.client(&vhost)?;
    let body = match new.payload_encoding {
        PayloadEncoding::String => new.payload.into(),
        PayloadEncoding::Base64 => BASE64_STANDARD
            .decode(new.payload.trim())
            .map_err(|_| ApiError::bad("payload must be base64"))?,
    };
    let unknown = JsonProperties::unknown_in(&new.properties);
    if strict {
        JsonProperties::refuse_unknown(&new.properties)?;
    }
    let WithProperties { properties } =
        lenient::from_value(Value::from_iter([("properties", new.properties)]))?;
    let user_id = properties.user_id.as_ref();
    if user_id.is_some_and(|user| !client.may_claim_user(user.as_bytes())) {
        return Err(ApiError::Forbidden(
            "properties.user_id must be the caller's own name, unless it has the impersonator tag"
                .into(),
        ));
    }
    let message = properties.message_at(
        client.new_message_id(),
        client.now(),
        real_name(&name),
        &new.routing_key,
        &body,
    )?;
    let published = client.publish(message.clone()).await?;
    let browser = |name: &String| {
        Some(
            tools.browser(
                caller
                    .cluster
                    .catalog()
                    .queue_named(&vhost, name)?
                    .queue
                    .clone(),
            ),
        )
    };
    let (mut dead_lettered_to, mut at_limit) = (Vec::new(), Vec::new());
    for refuser in published.refused_by.iter().filter_map(browser) {
        dead_lettered_to.extend(Foresight::new(&refuser).of_refusal(&message).await);
    }
    for taker in published.stored_in.iter().filter_map(browser) {
        if taker.would_drop_for(&message).await == Ok(true) {
            at_limit.push(taker.queue.name.clone());
        }
    }
    let mut report = Report::new(published, dead_lettered_to, unknown);
    if let Some(id) = message
        .id_if_delayed()
        .filter(|_| !report.stored_in.is_empty())
    {
        report.summary += &format!(" It is delayed, and can be cancelled by its id, {id}.");
        report.id = Some(id.to_string());
    }
    if !at_limit.is_empty() {
        report.summary += &format!(
            " At the limit, where each new message pushes out the oldest: {}.",
            named("queue", &at_limit)
        );
    }
    ok(report)
}
