//! Polls a topic, or all that match a wildcard, for messages.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use postern_protocol::Message;
use postern_protocol::filter::Matcher;
use postern_protocol::http::{BodyFilter, GoDuration, JsonMessage, Topic, TopicPattern};
use postern_protocol::masking::Contents;
use postern_queue::Delivery;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::answer::{respond, shown};
use super::caller::{Caller, InPath};
use super::groups::make_group;
use super::large_answer::{LargeAnswer, Loaded};
use super::peek::{MAX_LIMIT, peek};
use super::settle::visibility;
use crate::admin::MessageTools;
use crate::frontends::web::{Answer, ApiError, PATIENCE, Query, Route, limit_up_to, within};
use crate::session::{PollTerms, Polled};

const LONGEST_POLL: Duration = Duration::from_secs(3600);
/// How long past its timeout a poll goes on through a backlog in which nothing matches its filter.
const FILTERING_TIME: Duration = Duration::from_secs(5);

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/consume/{topic:.*}", consume)
            .summary("Take messages and make them invisible, waiting for the first if need be")
            .answers::<OneOrMany>(200, "One object if limit is 1, and otherwise an array")
            .or(204, "Nothing came")
            .or(404, "A peek at an unknown topic")
            .patient(),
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

impl ConsumeQuery {
    fn terms(&self) -> Result<PollTerms, ApiError> {
        let limit = limit_up_to(MAX_LIMIT, "limit", self.limit.unwrap_or(1))?;
        let patience = self.timeout.map_or(Duration::ZERO, |time| time.0);
        if patience > LONGEST_POLL {
            return Err(ApiError::bad("timeout must be at most 1h"));
        }
        let visibility = visibility(self.visibility)?;
        Ok(PollTerms {
            limit,
            visibility,
            patience,
        })
    }

    fn check(&self, pattern: &TopicPattern, has_filter: bool) -> Result<(), ApiError> {
        Err(ApiError::bad(if self.peek && self.receipts {
            "receipts cannot be used with peek, because a peek does not deliver messages"
        } else if pattern.has_wildcard() && (self.peek || self.group.is_some()) {
            "peek and group cannot be used with a wildcard topic"
        } else if has_filter && (self.peek || self.group.is_none()) {
            "filter_key discards the messages that do not match, so it is not offered with peek or without a group"
        } else {
            return Ok(());
        }))
    }
}

async fn consume(
    mut caller: Caller,
    tools: Arc<MessageTools>,
    InPath(pattern): InPath<TopicPattern>,
    (Query(query), Query(filter)): (Query<ConsumeQuery>, Query<BodyFilter>),
) -> Answer {
    let (terms, filter) = (query.terms()?, filter.matcher()?.map(Box::new));
    query.check(&pattern, filter.is_some())?;
    let deadline = terms.patience + PATIENCE;
    // What is boxed takes no memory during the wait.
    let Some(topic) = pattern.topic() else {
        let taking = Box::pin(take_matching(&mut caller, &pattern, terms, &query));
        return within(deadline, taking).await?;
    };
    let group = query
        .group
        .as_ref()
        .map(|group| topic.group(group))
        .transpose();
    let group = group.map_err(|rule| ApiError::BadRequest(format!("group {rule}")))?;
    let queue = group.as_ref().unwrap_or(&topic);
    if query.peek {
        let peeking = Box::pin(peek(&mut caller, &tools, queue, terms.limit));
        let (messages, memory) = within(PATIENCE, peeking).await??;
        return Ok(if messages.is_empty() {
            HttpResponse::NoContent().finish()
        } else {
            respond(queue, messages, terms.limit > 1, memory)
        });
    }
    match &group {
        Some(group) => Box::pin(make_group(&mut caller, &topic, group)).await?,
        None => Box::pin(caller.use_topic(&topic)).await?,
    }
    within(
        deadline,
        take(&mut caller, queue, terms, &query, filter.as_deref()),
    )
    .await?
}

async fn take(
    caller: &mut Caller,
    queue: &Topic,
    mut terms: PollTerms,
    query: &ConsumeQuery,
    filter: Option<&Matcher>,
) -> Answer {
    let give_up_at = Instant::now() + terms.patience;
    loop {
        let mut polled = caller.client.poll(queue, terms, query.receipts).await?;
        let mut loaded = Box::pin(polled.load()).await;
        if let Some(filter) = filter.filter(|_| !polled.is_empty()) {
            let is_unwanted = |it: &mut Delivery<Message>| {
                !filter.matches(&it.message, &Contents::of(&it.message))
            };
            let unwanted = loaded
                .0
                .extract_if(.., is_unwanted)
                .map(|it| it.message.id());
            Box::pin(polled.discard(unwanted.collect())).await?;
            if loaded.0.is_empty() && Instant::now() < give_up_at + FILTERING_TIME {
                terms.patience = give_up_at.saturating_duration_since(Instant::now());
                continue;
            }
        }
        return Ok(hand_over(queue, polled, loaded, query).await);
    }
}

async fn take_matching(
    caller: &mut Caller,
    pattern: &TopicPattern,
    terms: PollTerms,
    query: &ConsumeQuery,
) -> Answer {
    let Some((topic, polled)) = caller
        .client
        .poll_matching(pattern, terms, query.receipts)
        .await?
    else {
        return Ok(HttpResponse::NoContent().finish());
    };
    let loaded = polled.load().await;
    Ok(hand_over(&topic, polled, loaded, query).await)
}

async fn hand_over(
    queue: &Topic,
    polled: Polled,
    loaded: Loaded,
    query: &ConsumeQuery,
) -> HttpResponse {
    // Lets the server notice a client that left while the messages were on their way.
    tokio::task::yield_now().await;
    let (as_array, acks) = (query.limit > Some(1), query.auto_ack);
    if loaded.0.is_empty() {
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
    }
}
