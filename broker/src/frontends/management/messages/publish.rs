use base64::prelude::{BASE64_STANDARD, Engine};

use postern_protocol::amqp::{Code, JsonProperties};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::management::exchanges::real_name;
use crate::frontends::management::ok;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};
use crate::session::Published;

const MAX_BODY_BYTES: usize = 10 << 20;

pub fn routes() -> Vec<Route> {
    let route = Route::post(
        "/api/exchanges/{vhost}/{name}/publish",
        "Publish one message",
        publish,
    );
    vec![route.answers::<Report>(
        200,
        "What the broker did with it. A confirm says nothing of consumers",
    )]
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

async fn publish(
    Manager(caller): Manager,
    Path(Named { vhost, name }): Path<Named>,
    Json(new): Json<NewMessage, MAX_BODY_BYTES>,
) -> Answer {
    let client = caller.client(&vhost)?;
    let body = match new.payload_encoding {
        PayloadEncoding::String => new.payload.into(),
        PayloadEncoding::Base64 => BASE64_STANDARD
            .decode(new.payload.trim())
            .map_err(|_| ApiError::bad("payload must be base64"))?,
    };
    if new
        .properties
        .user_id
        .as_ref()
        .is_some_and(|user| user != client.user())
    {
        return Err(ApiError::Forbidden(
            "properties.user_id must be the caller's own name".into(),
        ));
    }
    let message = new.properties.message_at(
        client.new_message_id(),
        client.now(),
        real_name(&name),
        &new.routing_key,
        &body,
    )?;
    let Published {
        stored_in,
        duplicate_in,
        refused_by,
    } = client.publish(message).await?;
    let is_returned = [&stored_in, &duplicate_in, &refused_by]
        .iter()
        .all(|queues| queues.is_empty());
    let routed = !is_returned && refused_by.is_empty();
    let outcome = if routed {
        "confirmed"
    } else if is_returned {
        "returned"
    } else {
        "refused"
    };
    let (reply_code, reply_text) = is_returned
        .then_some((Code::NoRoute as u16, "NO_ROUTE"))
        .unzip();
    ok(Report {
        routed,
        outcome,
        stored_in,
        duplicate_in,
        refused_by,
        reply_code,
        reply_text,
    })
}
