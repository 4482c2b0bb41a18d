use actix_web::{HttpRequest, HttpResponse};
use postern_protocol::http::{MAX_PAYLOAD_BYTES, PublishQuery, Topic};

use schemars::JsonSchema;
use serde::Serialize;

use super::caller::{Caller, InPath};
use crate::frontends::web::{Answer, ApiError, Body, Extract, Incoming, Operation, Query, Route};
use crate::session;

pub fn routes() -> Vec<Route> {
    vec![
        Route::post(
            "/publish/{topic:.*}",
            "Publish the body as one message",
            publish,
        )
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
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_bytes()));
    let message = query.message(
        (caller.client.new_message_id(), caller.client.now()),
        &topic,
        headers,
        &payload,
    )?;
    drop(payload);
    caller.use_topic(&topic).await?;
    let session::Published {
        stored_in,
        duplicate_in,
        refused_by,
    } = caller.client.publish(message).await?;
    if let Some(full) = refused_by.first() {
        let others = if stored_in.is_empty() {
            String::new()
        } else {
            format!("; a copy is stored in {}", stored_in.join(", "))
        };
        Err(ApiError::Full(format!("queue {full:?} is full{others}")))
    } else if stored_in.is_empty() && duplicate_in.is_empty() {
        Err(ApiError::Conflict(format!(
            "topic {:?} was deleted during the publish",
            &*topic
        )))
    } else if stored_in.is_empty() {
        Ok(HttpResponse::Ok().json(Published {
            status: "ignored",
            reason: Some("idempotency_key_exists"),
            topic,
        }))
    } else {
        Ok(HttpResponse::Accepted().json(Published {
            status: "accepted",
            reason: None,
            topic,
        }))
    }
}
