//! Polls a topic for messages, or only looks at them.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use postern_memory::{Reservation, Share};
use postern_protocol::http::{GoDuration, JsonMessage, Standing, Topic};
use postern_queue::{Listed, Location};
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{Shown, respond, shown};
use super::caller::{Caller, InPath};
use super::groups::make_group;
use super::large_answer::LargeAnswer;
use super::settle::visibility;
use crate::admin::{Browser, MessageTools, View};
use crate::frontends::web::{Answer, ApiError, PATIENCE, Query, Route, limit_up_to, ok, within};
use crate::session::PollTerms;
use crate::session::auth::ContentRight;

const MAX_LIMIT: u32 = 1000;
const LONGEST_POLL: Duration = Duration::from_secs(3600);

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/consume/{topic:.*}", consume)
            .summary("Take messages and make them invisible, waiting for the first if need be")
            .answers::<OneOrMany>(200, "One object if limit is 1, and otherwise an array")
            .or(204, "Nothing came")
            .or(404, "A peek at an unknown topic")
            .patient(),
        Route::get("/api/queues/peek", peek_at_queue)
            .summary("Look at the first messages, and change nothing")
            .answers::<Vec<JsonMessage>>(200, "Ready messages, and then delayed ones"),
    ]
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum OneOrMany {
    One(Box<JsonMessage>),
    Many(Vec<JsonMessage>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ConsumeQuery {
    /// How long to wait for a first message, up to an hour.
    timeout: Option<GoDuration>,
    /// The most messages to take, from 1 to 1,000. A batch also ends at 4 MiB.
    limit: Option<u32>,
    /// Removes the messages as they are sent.
    auto_ack: bool,
    /// Takes from this group of the topic, which is created if need be.
    group: Option<Topic>,
    /// Only looks, and does not wait.
    peek: bool,
    /// How long the messages stay invisible.
    visibility: Option<GoDuration>,
    /// Gives each message the header `x-receipt`, for `postern.ack`.
    receipts: bool,
}

#[derive(Deserialize, JsonSchema)]
struct PeekQuery {
    queue: Topic,
    /// From 1 to 1,000; 10 by default.
    limit: Option<u32>,
}

async fn consume(
    mut caller: Caller,
    tools: Arc<MessageTools>,
    InPath(topic): InPath,
    Query(query): Query<ConsumeQuery>,
) -> Answer {
    let limit = limit_up_to(MAX_LIMIT, "limit", query.limit.unwrap_or(1))?;
    let patience = query.timeout.map_or(Duration::ZERO, |time| time.0);
    if patience > LONGEST_POLL {
        return Err(ApiError::bad("timeout must be at most 1h"));
    }
    let terms = PollTerms {
        limit,
        visibility: visibility(query.visibility)?,
        patience,
    };
    if query.peek && query.receipts {
        return Err(ApiError::bad(
            "a peek delivers nothing, and so has no receipts",
        ));
    }
    let group = query
        .group
        .as_ref()
        .map(|group| topic.group(group))
        .transpose();
    let group = group.map_err(|rule| ApiError::BadRequest(format!("group {rule}")))?;
    let queue = group.as_ref().unwrap_or(&topic);
    // What is boxed takes no memory during the wait.
    if query.peek {
        let (messages, memory) =
            within(PATIENCE, Box::pin(peek(&mut caller, &tools, queue, limit))).await??;
        return Ok(if messages.is_empty() {
            HttpResponse::NoContent().finish()
        } else {
            respond(queue, messages, limit > 1, memory)
        });
    }
    match &group {
        Some(group) => Box::pin(make_group(&mut caller, &topic, group)).await?,
        None => Box::pin(caller.use_topic(&topic)).await?,
    }
    let deadline = patience + PATIENCE;
    within(deadline, take(&mut caller, queue, terms, &query)).await?
}

async fn peek_at_queue(
    mut caller: Caller,
    tools: Arc<MessageTools>,
    Query(PeekQuery { queue, limit }): Query<PeekQuery>,
) -> Answer {
    let limit = limit_up_to(MAX_LIMIT, "limit", limit.unwrap_or(10))?;
    match peek(&mut caller, &tools, &queue, limit).await {
        Err(ApiError::NotFound(_)) => ok([(); 0]),
        peeked => peeked.map(|(messages, memory)| respond(&queue, messages, true, memory)),
    }
}

async fn take(
    caller: &mut Caller,
    queue: &Topic,
    terms: PollTerms,
    query: &ConsumeQuery,
) -> Answer {
    let acks = query.auto_ack;
    let polled = caller.client.poll(queue, terms, query.receipts).await?;
    let loaded = Box::pin(polled.load()).await;
    // Lets the server notice a client that left while the messages were on their way.
    tokio::task::yield_now().await;
    let as_array = terms.limit > 1;
    Ok(if loaded.0.is_empty() {
        HttpResponse::NoContent().finish()
    } else if polled.has_outlines() {
        let answer = LargeAnswer::new(polled, loaded, queue.clone(), as_array, acks);
        HttpResponse::Ok()
            .content_type(ContentType::json())
            .streaming(answer.into_body())
    } else {
        respond(
            queue,
            shown(&polled, loaded.0),
            as_array,
            polled.hand_over(acks),
        )
    })
}

async fn peek(
    caller: &mut Caller,
    tools: &Arc<MessageTools>,
    queue: &Topic,
    limit: u32,
) -> Result<(Shown, (Share, Reservation)), ApiError> {
    let browser = Browser::open(tools, &mut caller.client, queue)?;
    if browser.queue.options.is_stream() {
        return Err(ApiError::bad(
            "streams are not offered over HTTP; read them with AMQP or the native protocol",
        ));
    }
    let (found, memory) = browser.peek(limit as usize).await?;
    let right = caller
        .client
        .login()
        .content_right(&tools.cluster.catalog(), &browser.queue);
    let mut viewer = browser.viewer(right == Some(ContentRight::ReadUnmasked));
    let show = |listed: Listed| {
        let message = listed.message;
        let due_at = match listed.location {
            Location::Delayed((time, _)) => Some(time),
            _ => None,
        };
        let standing = Standing {
            failures: listed.failures,
            expires_at: listed.expires_at.or(message.fixed_expiry()),
            due_at,
            receipt: None,
        };
        match viewer.view(&message) {
            View {
                contents,
                masking: Some(masking),
            } if !masking.unmasked => (contents.into_message(&message), standing),
            _ => (message, standing),
        }
    };
    let shown = found.into_iter().map(show).collect();
    viewer.finish(&caller.auditor, "HTTP peek").await?;
    Ok((shown, memory))
}
