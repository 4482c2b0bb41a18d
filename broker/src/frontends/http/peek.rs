//! Looks at a topic's first messages, and changes nothing.

use std::sync::Arc;

use postern_memory::{Reservation, Share};
use postern_protocol::http::{JsonMessage, Standing, Topic};
use postern_queue::{Listed, Location};
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{Shown, respond};
use super::caller::Caller;
use crate::admin::{Browser, MessageTools};
use crate::frontends::web::{Answer, ApiError, Query, Route, limit_up_to, ok};
use crate::session::auth::ContentRight;

pub const MAX_LIMIT: u32 = 1000;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues/peek", peek_at_queue)
            .summary("Look at the first messages, and change nothing")
            .answers::<Vec<JsonMessage>>(200, "Ready messages, and then delayed ones"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct PeekQuery {
    queue: Topic,
    /// From 1 to 1,000; 10 by default.
    limit: Option<u32>,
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

pub async fn peek(
    caller: &mut Caller,
    tools: &Arc<MessageTools>,
    queue: &Topic,
    limit: u32,
) -> Result<(Shown, (Share, Reservation)), ApiError> {
    let browser = Browser::open(tools, &mut caller.client, queue)?;
    if browser.queue.options.is_stream() {
        return Err(ApiError::bad(
            "a peek at streams is not offered; read them at /stream/{topic}",
        ));
    }
    let (found, memory) = browser.peek(limit as usize).await?;
    let right = caller
        .client
        .login()
        .content_right(&tools.cluster.catalog(), &browser.queue);
    let mut viewer = browser.viewer(right == Some(ContentRight::ReadUnmasked));
    let show = |listed: Listed| {
        let due_at = match listed.location {
            Location::Delayed((time, _)) => Some(time),
            _ => None,
        };
        let standing = Standing {
            failures: listed.failures,
            expires_at: listed.expires_at.or(listed.message.fixed_expiry()),
            due_at,
            ..Standing::default()
        };
        Some((viewer.as_message(listed.message, None)?, standing))
    };
    let shown = found.into_iter().filter_map(show).collect();
    viewer.finish(&caller.auditor, "HTTP peek").await?;
    Ok((shown, memory))
}
