//! Publishes one message, and says where it went.

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::amqp::{Code, JsonProperties};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::management::exchanges::real_name;
use crate::frontends::web::{Answer, ApiError, Json, Route, ok};
use crate::session::Published;

const MAX_BODY_BYTES: usize = 10 << 20;

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/exchanges/{vhost}/{name:[^/]*}/publish", publish)
            .summary("Publish one message")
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
}

impl From<Published> for Report {
    fn from(published: Published) -> Self {
        let (outcome, reply) = if !published.refused_by.is_empty() {
            ("refused", None)
        } else if published.stored_in.is_empty() && published.duplicate_in.is_empty() {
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
        }
    }
}

async fn publish(
    caller: Manager,
    Named { vhost, name }: Named,
    Json(new): Json<NewMessage, MAX_BODY_BYTES>,
) -> Answer {
    let client = caller.client(&vhost)?;
    let body = match new.payload_encoding {
        PayloadEncoding::String => new.payload.into(),
        PayloadEncoding::Base64 => BASE64_STANDARD
            .decode(new.payload.trim())
            .map_err(|_| ApiError::bad("payload must be base64"))?,
    };
    let user_id = new.properties.user_id.as_ref();
    if user_id.is_some_and(|user| !client.may_claim_user(user.as_bytes())) {
        return Err(ApiError::Forbidden(
            "properties.user_id must be the caller's own name, unless it has the impersonator tag"
                .into(),
        ));
    }
    let message = new.properties.message_at(
        client.new_message_id(),
        client.now(),
        real_name(&name),
        &new.routing_key,
        &body,
    )?;
    let published = client.publish(message).await?;
    ok(Report::from(published))
}
