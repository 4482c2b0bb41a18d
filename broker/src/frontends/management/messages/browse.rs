//! Browses a queue's messages, and deletes one or makes it ready.

use std::sync::Arc;

use postern_protocol::Timestamp;
use postern_queue::{Listed, Location, PageSize};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::contents::{self, Form, MAX_READ_BYTES, Shown};
use crate::admin::{Entry, MessageState, MessageTools};
use crate::frontends::management::answer::no_content;
use crate::frontends::management::caller::{Caller, Manager, Named};
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, limit_up_to};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues/{vhost}/{name}/messages", browse)
            .summary("Browse messages, which changes nothing")
            .answers::<Page>(200, "In the order of delivery"),
        Route::delete("/api/queues/{vhost}/{name}/messages/{position}", delete)
            .removes("Delete one message"),
        Route::post(
            "/api/queues/{vhost}/{name}/messages/{position}/ready",
            make_ready,
        )
        .removes("Make a dead or delayed message ready"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    #[serde(default)]
    state: MessageState,
    /// 50 by default, and at most 500. A page also ends at 4 MiB.
    limit: Option<u32>,
    /// The previous page's `next`.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BrowsedPage")]
struct Page {
    messages: Vec<Browsed>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Browsed {
    #[serde(flatten)]
    message: Shown,
    position: String,
    due_at: Option<String>,
    dead_reason: Option<String>,
}

fn position(location: Location) -> String {
    match location {
        Location::Queued(seq) => format!("queued-{seq}"),
        Location::Dead(seq) => format!("dead-{seq}"),
        Location::Delayed((time, number)) => format!("delayed-{}-{number}", time.0),
    }
}

fn location(position: &str) -> Option<Location> {
    let number = |text: &str| text.parse().ok().filter(|number| *number < i64::MAX as u64);
    match position.split_once('-')? {
        ("queued", seq) => number(seq).map(Location::Queued),
        ("dead", seq) => number(seq).map(Location::Dead),
        ("delayed", key) => key.split_once('-').and_then(|(time, rest)| {
            Some(Location::Delayed((Timestamp(number(time)?), number(rest)?)))
        }),
        _ => None,
    }
}

async fn browse(
    caller: Manager,
    tools: Arc<MessageTools>,
    named: Named,
    Query(wanted): Query<Wanted>,
) -> Answer {
    let (browser, mut viewer) = contents::open(&caller, &tools, &named, false)?;
    let browser = browser.unless_stream("browsing")?;
    let size = PageSize {
        count: limit_up_to(500, "limit", wanted.limit.unwrap_or(50))? as usize,
        bytes: MAX_READ_BYTES,
    };
    let invalid = || ApiError::bad("after must be a page's next");
    let after = wanted.after.map(|text| location(&text).ok_or_else(invalid));
    let page = browser.page(wanted.state, after.transpose()?, size).await?;
    let last = page.last().map(|last| last.location);
    let form = Form::default();
    let browsed = |each: Listed| Browsed {
        message: Shown::of(
            &mut viewer,
            &each.message,
            each.failures,
            each.expires_at,
            form,
        ),
        position: position(each.location),
        due_at: match each.location {
            Location::Delayed((time, _)) => Some(time.to_string()),
            _ => None,
        },
        dead_reason: each.dead_reason,
    };
    let messages = page.into_iter().map(browsed).collect();
    let one = PageSize { count: 1, bytes: 1 };
    let has_more = last.is_some() && !browser.page(wanted.state, last, one).await?.is_empty();
    let next = last.filter(|_| has_more).map(position);
    let answer = HeldAnswer::new(&tools, Page { messages, next })?;
    viewer.finish(&caller.auditor, "browse").await?;
    answer.send()
}

/// A vhost, a queue's name and a position.
type MessagePath = Path<(String, String, String)>;

async fn delete(caller: Manager, tools: Arc<MessageTools>, path: MessagePath) -> Answer {
    revise(&caller, tools, path, false).await
}

async fn make_ready(caller: Manager, tools: Arc<MessageTools>, path: MessagePath) -> Answer {
    revise(&caller, tools, path, true).await
}

async fn revise(
    caller: &Caller,
    tools: Arc<MessageTools>,
    path: MessagePath,
    keeps: bool,
) -> Answer {
    let Path((vhost, name, position)) = path;
    let named = Named { vhost, name };
    let (browser, _) = contents::open(caller, &tools, &named, true)?;
    let browser = browser.unless_stream("changing a message")?;
    let gone = || ApiError::no_such("message at", &position);
    let location = location(&position).ok_or_else(gone)?;
    if keeps && matches!(location, Location::Queued(_)) {
        return Err(ApiError::bad(
            "only a dead or a delayed message can be made ready",
        ));
    }
    let id = browser.find(location).await?.ok_or_else(gone)?.message.id();
    let action = if keeps {
        "message.ready"
    } else {
        "message.delete"
    };
    let detail = format!("message {id} at {position}");
    let entry = Entry::new(action, &named.vhost, &named.name).with(detail);
    caller.auditor.record(entry).await?;
    if browser.revise(location, keeps).await? {
        no_content()
    } else {
        Err(gone())
    }
}
