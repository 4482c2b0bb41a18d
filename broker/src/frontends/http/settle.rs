//! Settles a consumed message, or keeps it invisible for longer.

use std::time::Duration;

use actix_web::http::StatusCode;
use postern_protocol::http::{GoDuration, JsonMessage, Topic};
use postern_protocol::{MAX_DELAY_MILLIS, MessageId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{Done, done};
use super::caller::{Caller, InPath};
use crate::frontends::web::{Answer, ApiError, Extract, Incoming, Json, Query, Route};

/// Enough for the largest message of any protocol, in base64.
const MAX_REQUEUE_BYTES: usize = 48 << 20;

pub fn routes() -> Vec<Route> {
    let by_id = [
        Route::post("/ack/{topic:.*}/{id}", ack).summary("Remove a message"),
        Route::post("/nack/{topic:.*}/{id}", nack)
            .summary("Give a message back, which counts as a failure"),
        Route::post("/extend/{topic:.*}/{id}", extend)
            .summary("Keep a message invisible for longer"),
    ];
    let by_id = by_id.map(|route| {
        route
            .answers::<Done>(200, "Done")
            .or(404, "The topic has no such message")
    });
    let requeue = Route::post("/requeue", requeue)
        .summary("Give back a message as it was consumed, even after its ack")
        .answers::<Done>(202, "Its failure is committed");
    by_id.into_iter().chain([requeue]).collect()
}

#[derive(Deserialize, JsonSchema)]
struct NackQuery {
    /// Holds the message back for this long.
    delay: Option<GoDuration>,
    /// As it was consumed. With it, a repeat does nothing, and the nack counts even if a failover has made it visible.
    retry_count: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct ExtendQuery {
    /// How long the message stays invisible, from now.
    visibility: Option<GoDuration>,
}

struct Id(MessageId);

impl Extract for Id {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let id = incoming.request.match_info().get("id");
        id.and_then(MessageId::parse)
            .map(Self)
            .ok_or_else(|| ApiError::NotFound("there is no such message: an id is a UUID".into()))
    }
}

pub fn visibility(asked: Option<GoDuration>) -> Result<Option<Duration>, ApiError> {
    match asked {
        Some(GoDuration(Duration::ZERO)) => Err(ApiError::bad("visibility must be longer than 0s")),
        asked => Ok(asked.map(|time| time.0)),
    }
}

fn settled(was_there: bool, id: MessageId) -> Answer {
    if was_there {
        done(StatusCode::OK, "success")
    } else {
        Err(ApiError::no_such("message", &id.to_string()))
    }
}

async fn ack(mut caller: Caller, InPath(topic): InPath, Id(id): Id) -> Answer {
    settled(caller.client.ack(&topic, id).await?, id)
}

async fn nack(
    mut caller: Caller,
    InPath(topic): InPath,
    Id(id): Id,
    Query(query): Query<NackQuery>,
) -> Answer {
    let delay = query.delay.map(|delay| delay.0);
    if delay.is_some_and(|delay| delay > Duration::from_millis(MAX_DELAY_MILLIS)) {
        return Err(ApiError::bad("delay must be at most 366 days"));
    }
    // What a dead letter shows includes its failures in another queue.
    let failures = query
        .retry_count
        .filter(|_| Topic::source_of_dead_letters(&topic).is_none());
    settled(caller.client.nack(&topic, id, delay, failures).await?, id)
}

async fn extend(
    mut caller: Caller,
    InPath(topic): InPath,
    Id(id): Id,
    Query(query): Query<ExtendQuery>,
) -> Answer {
    let visibility = visibility(query.visibility)?;
    settled(caller.client.extend(&topic, id, visibility).await?, id)
}

async fn requeue(
    mut caller: Caller,
    Json(message): Json<JsonMessage, MAX_REQUEUE_BYTES>,
) -> Answer {
    let returned = message.returned(caller.client.now())?;
    caller.client.requeue(&message.topic, returned).await?;
    done(StatusCode::ACCEPTED, "requeued")
}
