use postern_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::{Form, MAX_READ_BYTES, Shown};
use crate::admin::{MessageTools, Shelf};
use crate::frontends::management::caller::{Caller, Manager, Named};
use crate::frontends::management::no_content;
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, limit_up_to};
use postern_queue::{Listed, Location, PageSize};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/api/queues/{vhost}/{name}/messages",
            "Browse messages, which changes nothing",
            browse,
        )
        .answers::<Page>(200, "In the order of delivery"),
        Route::delete(
            "/api/queues/{vhost}/{name}/messages/{position}",
            "Delete one message",
            delete,
        )
        .removes(),
        Route::post(
            "/api/queues/{vhost}/{name}/messages/{position}/ready",
            "Make a dead or delayed message ready",
            make_ready,
        )
        .removes(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    #[serde(default)]
    state: Shelf,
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
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(named): Path<Named>,
    Query(Wanted {
        state,
        limit,
        after,
    }): Query<Wanted>,
) -> Answer {
    let (browser, mut viewer) = caller.open_contents(&tools, &named, false)?;
    let (browser, count) = (
        browser.unless_stream("browsing")?,
        limit_up_to(500, "limit", limit.unwrap_or(50))? as usize,
    );
    let after = after
        .map(|after| location(&after).ok_or_else(|| ApiError::bad("after must be a page's next")))
        .transpose()?;
    let page = browser
        .page(
            state,
            after,
            PageSize {
                count,
                bytes: MAX_READ_BYTES,
            },
        )
        .await?;
    let last = page.last().map(|last| last.location);
    let browsed = |Listed {
                       location,
                       failures,
                       expires_at,
                       dead_reason,
                       message,
                       ..
                   }| Browsed {
        message: Shown::of(
            &mut viewer,
            &message,
            (failures, expires_at),
            Form::default(),
        ),
        position: position(location),
        due_at: if let Location::Delayed((time, _)) = location {
            Some(time.to_string())
        } else {
            None
        },
        dead_reason,
    };
    let messages = page.into_iter().map(browsed).collect();
    let has_more = last.is_some()
        && !browser
            .page(state, last, PageSize { count: 1, bytes: 1 })
            .await?
            .is_empty();
    let answer = HeldAnswer::new(
        &tools.queues.memory,
        Page {
            messages,
            next: last.filter(|_| has_more).map(position),
        },
    )?;
    viewer.finish(&caller.auditor, "browse").await?;
    answer.send()
}

async fn delete(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(path): Path<(String, String, String)>,
) -> Answer {
    revise(&caller, tools, path, false).await
}

async fn make_ready(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(path): Path<(String, String, String)>,
) -> Answer {
    revise(&caller, tools, path, true).await
}

async fn revise(
    caller: &Caller,
    tools: Arc<MessageTools>,
    (vhost, name, position): (String, String, String),
    keeps: bool,
) -> Answer {
    let named = Named { vhost, name };
    let browser = caller
        .open_contents(&tools, &named, true)?
        .0
        .unless_stream("changing a message")?;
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
    caller
        .auditor
        .record(
            action,
            &named.vhost,
            &named.name,
            format!("message {id} at {position}"),
        )
        .await?;
    if browser.revise(location, keeps).await? {
        no_content()
    } else {
        Err(gone())
    }
}
