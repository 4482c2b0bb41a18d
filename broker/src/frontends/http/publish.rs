//! Publishes a request's body as one message.

use actix_web::{HttpRequest, HttpResponse};
use postern_protocol::Message;
use postern_protocol::http::{MAX_PAYLOAD_BYTES, PublishQuery, Topic};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::{Caller, InPath};
use crate::frontends::web::{
    Answer, ApiError, Body, Extract, Incoming, Operation, Path, Query, Route, ok,
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/publish/{topic:.*}", publish)
            .summary("Publish the body as one message")
            .answers::<Published>(202, "The message is committed")
            .answers::<Published>(200, "Its key has been seen, so nothing was stored")
            .or(413, "The payload is over 2 MiB")
            .or(429, "The topic, or one of its groups, is full"),
        Route::post("/api/exchanges/{exchange}/publish", publish_to_exchange)
            .summary("Publish the body as one message to an exchange")
            .answers::<Routed>(202, "The message is committed")
            .answers::<Routed>(200, "Every queue has seen its key, so nothing was stored")
            .or(404, "There is no such exchange")
            .or(413, "The payload is over 2 MiB")
            .or(422, "It matches no binding, so nothing was stored")
            .or(429, "One of its queues is full"),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Published {
    /// `accepted` or `ignored`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    /// Of a delayed message, which can be cancelled by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    topic: Topic,
}

#[derive(Serialize, JsonSchema)]
struct Routed {
    /// `accepted` or `ignored`.
    status: &'static str,
    /// Those that have stored it.
    queues: Vec<String>,
    /// Of a delayed message, which can be cancelled by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Routing {
    routing_key: String,
}

struct Headers(HttpRequest);

impl Headers {
    fn all(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0
            .headers()
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_bytes()))
    }
}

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
    headers: Headers,
    Body(payload): Body<MAX_PAYLOAD_BYTES>,
) -> Answer {
    let stamp = (caller.client.new_message_id(), caller.client.now());
    let message = query.message(stamp, &topic, headers.all(), &payload)?;
    drop(payload);
    let id = message.id_if_delayed().map(|id| id.to_string());
    if store_in_topic(&mut caller, &topic, message)
        .await?
        .is_empty()
    {
        ok(Published {
            status: "ignored",
            id: None,
            reason: Some("idempotency_key_exists"),
            topic,
        })
    } else {
        Ok(HttpResponse::Accepted().json(Published {
            status: "accepted",
            id,
            reason: None,
            topic,
        }))
    }
}

async fn publish_to_exchange(
    caller: Caller,
    Path(exchange): Path<String>,
    (Query(Routing { routing_key }), Query(query)): (Query<Routing>, Query<PublishQuery>),
    headers: Headers,
    Body(payload): Body<MAX_PAYLOAD_BYTES>,
) -> Answer {
    if routing_key.len() > 255 {
        return Err(ApiError::bad("routing_key must take at most 255 bytes"));
    }
    let stamp = (caller.client.new_message_id(), caller.client.now());
    let message = query.message_to(stamp, (&exchange, &routing_key), headers.all(), &payload)?;
    drop(payload);
    let id = message.id_if_delayed().map(|id| id.to_string());
    let unroutable = || {
        ApiError::Unroutable(format!(
            "the message matches no binding of exchange {exchange:?}"
        ))
    };
    let queues = store(&caller, message).await?.ok_or_else(unroutable)?;
    if queues.is_empty() {
        ok(Routed {
            status: "ignored",
            id: None,
            queues,
        })
    } else {
        Ok(HttpResponse::Accepted().json(Routed {
            status: "accepted",
            id,
            queues,
        }))
    }
}

/// Returns those of the topic and its groups that had not seen it before.
pub async fn store_in_topic(
    caller: &mut Caller,
    topic: &Topic,
    message: Message,
) -> Result<Vec<String>, ApiError> {
    caller.use_topic(topic).await?;
    let deleted = || {
        ApiError::Conflict(format!(
            "topic {:?} was deleted during the publish",
            &**topic
        ))
    };
    store(caller, message).await?.ok_or_else(deleted)
}

/// Returns the queues that had not seen it before. `None` if it reached no queue.
async fn store(caller: &Caller, message: Message) -> Result<Option<Vec<String>>, ApiError> {
    let published = caller.client.publish(message).await?;
    let stored_in = published.stored_in;
    if let Some(full) = published.refused_by.first() {
        let others = match stored_in.is_empty() {
            true => String::new(),
            false => format!("; a copy is stored in {}", stored_in.join(", ")),
        };
        return Err(ApiError::Full(format!("queue {full:?} is full{others}")));
    }
    Ok((stored_in.len() + published.duplicate_in.len() > 0).then_some(stored_in))
}
