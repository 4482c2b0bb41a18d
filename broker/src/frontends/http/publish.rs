//! Publishes a request's body as one message.

use actix_web::{HttpRequest, HttpResponse};
use postern_protocol::http::{MAX_PAYLOAD_BYTES, PublishQuery, Topic};
use schemars::JsonSchema;
use serde::Serialize;

use super::caller::{Caller, InPath};
use crate::frontends::web::{
    Answer, ApiError, Body, Extract, Incoming, Operation, Query, Route, ok,
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/publish/{topic:.*}", publish)
            .summary("Publish the body as one message")
            .answers::<Published>(202, "The message is committed")
            .answers::<Published>(200, "Its key has been seen, so nothing was stored")
            .or(413, "The payload is over 2 MiB")
            .or(429, "The topic, or one of its groups, is full"),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Published {
    /// `accepted` or `ignored`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    topic: Topic,
}

struct Headers(HttpRequest);

impl Extract for Headers {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        Ok(Self(incoming.request.clone()))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.add_header("Idempotency-Key", "A repeat within 5 minutes is ignored");
        operation.add_header(
            "X-MQ-Example",
            "Any header that starts with X-MQ- is kept with the message",
        );
    }
}

async fn publish(
    mut caller: Caller,
    InPath(topic): InPath,
    Query(query): Query<PublishQuery>,
    Headers(request): Headers,
    Body(payload): Body<MAX_PAYLOAD_BYTES>,
) -> Answer {
    let headers = request.headers().iter();
    let headers = headers.map(|(name, value)| (name.as_str(), value.as_bytes()));
    let stamp = (caller.client.new_message_id(), caller.client.now());
    let message = query.message(stamp, &topic, headers, &payload)?;
    drop(payload);
    caller.use_topic(&topic).await?;
    let published = caller.client.publish(message).await?;
    let stored_in = published.stored_in;
    if let Some(full) = published.refused_by.first() {
        let others = if stored_in.is_empty() {
            String::new()
        } else {
            format!("; a copy is stored in {}", stored_in.join(", "))
        };
        Err(ApiError::Full(format!("queue {full:?} is full{others}")))
    } else if stored_in.is_empty() && published.duplicate_in.is_empty() {
        let cause = format!("topic {:?} was deleted during the publish", &*topic);
        Err(ApiError::Conflict(cause))
    } else if stored_in.is_empty() {
        ok(Published {
            status: "ignored",
            reason: Some("idempotency_key_exists"),
            topic,
        })
    } else {
        Ok(HttpResponse::Accepted().json(Published {
            status: "accepted",
            reason: None,
            topic,
        }))
    }
}
