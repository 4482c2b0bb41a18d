//! The keys of an ordered queue that are held up by their first message.

use std::sync::Arc;

use postern_protocol::OrderedBy;
use postern_protocol::masking::Contents;
use postern_queue::{Listed, StuckKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::contents;
use super::position::position;
use crate::admin::MessageTools;
use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::web::{Answer, ApiError, Query, Route, limit_up_to};
use crate::session::auth::ContentRight;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues/{vhost}/{name}/stuck-keys", list)
            .summary("List an ordered queue's stuck keys, whose first message has failed or has been unacknowledged for 5 s")
            .answers::<Page>(200, "The oldest message first"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// 50 by default, and at most 500. The list also ends at 4 MiB of messages.
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StuckKeys")]
struct Page {
    keys: Vec<Stuck>,
    total: u64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StuckKey")]
struct Stuck {
    /// Masked, if a rule covers it.
    key: String,
    /// `in_flight`, `backing_off` or `ready`.
    state: &'static str,
    /// These are of the message that holds the key up. Delete it by its position to free the key.
    position: String,
    message_id: String,
    published_at: String,
    failures: u32,
    delivered_at: Option<String>,
    retry_at: Option<String>,
}

async fn list(
    caller: Manager,
    tools: Arc<MessageTools>,
    named: Named,
    Query(wanted): Query<Wanted>,
) -> Answer {
    let (browser, mut viewer) =
        contents::open(&caller, &tools, &named, ContentRight::Browse, false)?;
    let unordered = || {
        ApiError::bad(format!(
            "queue {:?} is not an ordered queue: it has no x-ordered-by argument",
            named.name
        ))
    };
    let ordered_by = browser
        .queue
        .options
        .parsed_arguments()
        .ordered_by
        .ok_or_else(unordered)?;
    let limit = limit_up_to(500, "limit", wanted.limit.unwrap_or(50))?;
    let (stuck, total) = browser.stuck_keys(limit as usize).await?;
    let show = |(stuck, listed): (StuckKey, Listed)| Stuck {
        key: key_in(viewer.view_listed(&listed).contents, &ordered_by),
        state: match (stuck.delivered_at, stuck.retry_at) {
            (Some(_), _) => "in_flight",
            (None, Some(_)) => "backing_off",
            (None, None) => "ready",
        },
        position: position(listed.location),
        message_id: listed.message.id().to_string(),
        published_at: listed.message.created_at().to_string(),
        failures: stuck.failures,
        delivered_at: stuck.delivered_at.map(|time| time.to_string()),
        retry_at: stuck.retry_at.map(|time| time.to_string()),
    };
    HeldAnswer::new(
        &tools,
        Page {
            keys: stuck.into_iter().map(show).collect(),
            total,
        },
    )?
    .send()
}

fn key_in(contents: Contents, ordered_by: &OrderedBy) -> String {
    match ordered_by {
        OrderedBy::RoutingKey => contents.routing_key,
        OrderedBy::Header(name) => match contents.header(name) {
            Some(serde_json::Value::String(text)) => text.clone(),
            other => other.map(ToString::to_string).unwrap_or_default(),
        },
    }
}
