//! Browses a queue's messages, and deletes one or makes it ready.

use std::sync::Arc;

use postern_queue::{Listed, Location, PageSize};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::contents::{self, Browsed, MAX_READ_BYTES};
use super::position::{location, position};
use crate::admin::{Browser, ClusterStats, Entry, MessageState, MessageTools};
use crate::frontends::management::answer::no_content;
use crate::frontends::management::caller::{Caller, Manager, Named};
use crate::frontends::management::connections::{Holder, holders};
use crate::frontends::management::input::yes;
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, limit_up_to};
use crate::session::SoughtMessages;
use crate::session::auth::{Access, ContentRight};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues/{vhost}/{name}/messages", browse)
            .summary("Browse a queue's messages without taking them")
            .answers::<Page>(200, "In the order of delivery"),
        Route::delete("/api/queues/{vhost}/{name}/messages/{position}", delete)
            .removes("Delete one message from a queue"),
        Route::post(
            "/api/queues/{vhost}/{name}/messages/{position}/ready",
            make_ready,
        )
        .removes("Make a dead or delayed message ready for delivery")
        .or(409, "The queue is full, and would drop another"),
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
    /// How many to pass over first.
    #[serde(default)]
    offset: u32,
    /// With false, even a caller who may see real values gets the masked ones.
    #[serde(default = "yes")]
    unmask: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BrowsedPage")]
struct Page {
    messages: Vec<Row>,
    next: Option<String>,
    /// How many are in that state. Null while the queue's owner does not answer.
    total: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BrowsedRow")]
struct Row {
    #[serde(flatten)]
    message: Browsed,
    /// Of a message in flight, unless an HTTP poll has taken it.
    holder: Option<Holder>,
}

async fn browse(
    caller: Manager,
    tools: Arc<MessageTools>,
    stats: Arc<ClusterStats>,
    named: Named,
    Query(wanted): Query<Wanted>,
) -> Answer {
    let (browser, mut viewer) =
        contents::open(&caller, &tools, &named, ContentRight::Browse, wanted.unmask)?;
    let browser = browser.unless_stream("browsing")?;
    let page = wanted.read(&browser).await?;
    let last = page.last().map(|last| last.location);
    let seq_of = |listed: &Listed| match listed.location {
        Location::Queued(seq) if wanted.state == MessageState::InFlight => Some(seq),
        _ => None,
    };
    let sought = SoughtMessages {
        queue: browser.queue.id,
        seqs: page.iter().filter_map(seq_of).collect(),
    };
    let mut holders = if sought.seqs.is_empty() {
        Default::default()
    } else {
        holders(&stats, sought).await
    };
    let row = |listed: Listed| Row {
        holder: seq_of(&listed).and_then(|seq| holders.remove(&seq)),
        message: Browsed::of(viewer.view_listed(&listed), listed),
    };
    let messages = page.into_iter().map(row).collect();
    let has_more = last.is_some() && browser.pass(wanted.state, last, 1).await?.is_some();
    let next = last.filter(|_| has_more).map(position);
    let total = tools
        .queues
        .levels_of(&browser.queue)
        .await
        .map(|levels| wanted.state.count_in(&levels));
    let answer = HeldAnswer::new(
        &tools,
        Page {
            messages,
            next,
            total,
        },
    )?;
    viewer.finish(&caller.auditor, "browse").await?;
    answer.send()
}

impl Wanted {
    async fn read(&self, browser: &Browser) -> Result<Vec<Listed>, ApiError> {
        let size = PageSize {
            count: limit_up_to(500, "limit", self.limit.unwrap_or(50))? as usize,
            bytes: MAX_READ_BYTES,
        };
        let invalid = || ApiError::bad("after must be the `next` value from a page of results");
        let after = self
            .after
            .as_ref()
            .map(|text| location(text).ok_or_else(invalid))
            .transpose()?;
        match browser
            .pass(self.state, after, self.offset as usize)
            .await?
        {
            None if self.offset > 0 => Ok(Vec::new()),
            after => Ok(browser.page(self.state, after, size).await?),
        }
    }
}

/// A vhost, a queue's name and a position.
type MessagePath = Path<(String, String, String)>;

async fn delete(caller: Manager, tools: Arc<MessageTools>, path: MessagePath) -> Answer {
    revise(&caller, tools, path, None).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Leave {
    /// Do it even if the queue is full, and then drops or dead-letters its oldest message.
    may_drop: bool,
}

async fn make_ready(
    caller: Manager,
    tools: Arc<MessageTools>,
    path: MessagePath,
    Query(leave): Query<Leave>,
) -> Answer {
    revise(&caller, tools, path, Some(leave)).await
}

/// Without `keeping`, the message is deleted.
async fn revise(
    caller: &Caller,
    tools: Arc<MessageTools>,
    path: MessagePath,
    keeping: Option<Leave>,
) -> Answer {
    let keeps = keeping.is_some();
    let Path((vhost, name, position)) = path;
    let named = Named { vhost, name };
    let (browser, _) = contents::open(caller, &tools, &named, ContentRight::Read, false)?;
    caller
        .client(&named.vhost)?
        .check(Access::Read, &named.name)?;
    let browser = browser.unless_stream("changing a message")?;
    let gone = || ApiError::no_such("message at", &position);
    let location = location(&position).ok_or_else(gone)?;
    if keeps && matches!(location, Location::Queued(_)) {
        return Err(ApiError::bad(
            "only a dead or a delayed message can be made ready",
        ));
    }
    let message = browser.find(location).await?.ok_or_else(gone)?.message;
    if keeping.is_some_and(|leave| !leave.may_drop) && browser.would_drop_for(&message).await? {
        let cause = format!(
            "queue {:?} is full, and would drop its oldest message to make room for this one; set may_drop to allow that",
            named.name
        );
        return Err(ApiError::Conflict(cause));
    }
    let id = message.id();
    let action = if keeps {
        "message.ready"
    } else {
        "message.delete"
    };
    let detail = format!("message {id} at {position}");
    let entry = Entry::new(action, &named.vhost, &named.name).with(detail);
    caller.auditor.record(entry).await?;
    if browser.revise(location, keeps).await? {
        caller.auditor.count(Some(1));
        no_content()
    } else {
        Err(gone())
    }
}
