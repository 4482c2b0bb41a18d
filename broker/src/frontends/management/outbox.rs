//! Publishes from SQL: how many wait to be routed, and those that have failed.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_protocol::masking::Contents;
use postern_store::{FailedPublish, FailedSelection};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::{Administrator, Caller, Monitor};
use crate::admin::{Entry, Masking, Masks, MessageTools, counted};
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, limit_up_to, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/outbox", levels)
            .summary("Count the pending and failed publishes from SQL and schedules")
            .answers::<Levels>(200, "Of the whole cluster"),
        Route::get("/api/outbox/failed", list)
            .summary("List the failed publishes from SQL and schedules, without headers or bodies")
            .answers::<Page>(200, "The oldest first"),
        Route::post("/api/outbox/failed/replay", replay)
            .summary("Route failed publishes from SQL and schedules again, unchanged")
            .answers::<Taken>(200, "They wait to be routed")
            .patient(),
        Route::post("/api/outbox/failed/discard", discard)
            .summary("Delete failed publishes from SQL and schedules")
            .answers::<Taken>(200, "Deleted")
            .patient(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Outbox")]
struct Levels {
    pending: u64,
    /// Null while none is pending.
    oldest_pending_seconds: Option<f64>,
    failed: u64,
    /// Give it as `up_to` to mean just those that are counted here.
    last_failed_id: u64,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Wanted {
    /// The previous page's `next`.
    after: u64,
    /// 50 by default, and at most 200.
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FailedPublishes")]
struct Page {
    failed: Vec<Failed>,
    next: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FailedPublish")]
struct Failed {
    id: u64,
    failed_at: String,
    reason: String,
    vhost: String,
    /// The one that refused it. A replay goes to that queue alone.
    queue: Option<String>,
    message_id: String,
    exchange: String,
    /// Masked, if a rule covers it.
    routing_key: String,
    size: u64,
}

/// Give one of these.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "FailedSelection")]
struct Chosen {
    ids: Option<Vec<u64>>,
    /// All whose id is no higher.
    up_to: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FailedPublishesTaken")]
struct Taken {
    count: u64,
    summary: String,
}

async fn levels(_: Monitor, tools: Arc<MessageTools>) -> Answer {
    let levels = tools.outbox.outbox_levels().await?;
    ok(Levels {
        pending: levels.pending,
        oldest_pending_seconds: (levels.pending > 0).then_some(levels.oldest_age.as_secs_f64()),
        failed: levels.failed,
        last_failed_id: levels.last_failed_id,
    })
}

async fn list(
    caller: Administrator,
    tools: Arc<MessageTools>,
    Query(wanted): Query<Wanted>,
) -> Answer {
    let limit = limit_up_to(200, "limit", wanted.limit.unwrap_or(50))? as usize;
    let mut rows = tools
        .outbox
        .failed_publishes(wanted.after, limit + 1)
        .await?;
    let next = (rows.len() > limit).then(|| rows[limit - 1].id);
    rows.truncate(limit);
    let mut masks = BTreeMap::new();
    let show = |row: FailedPublish| {
        let masks = masks
            .entry(row.vhost.clone())
            .or_insert_with(|| Masks::of(&caller.cluster.catalog(), &row.vhost));
        let rules = masks.on_message(row.queue.as_deref().unwrap_or_default(), &row.head);
        let mut contents = Contents::of(&row.head);
        Masking::apply(
            &Vec::from_iter(rules.into_iter().map(|(_, rule)| rule)),
            &mut contents,
        );
        Failed {
            id: row.id,
            failed_at: row.failed_at.to_string(),
            message_id: row.head.id().to_string(),
            exchange: row.head.exchange().to_owned(),
            routing_key: contents.routing_key,
            reason: row.reason,
            vhost: row.vhost,
            queue: row.queue,
            size: row.size,
        }
    };
    ok(Page {
        failed: rows.into_iter().map(show).collect(),
        next,
    })
}

async fn replay(
    caller: Administrator,
    tools: Arc<MessageTools>,
    Json(chosen): Json<Chosen>,
) -> Answer {
    let count = take(&caller, &tools, chosen, true).await?;
    let summary = format!(
        "Queued {} to be routed again. Any that fail again will be listed again.",
        counted(count, "message")
    );
    ok(Taken { count, summary })
}

async fn discard(
    caller: Administrator,
    tools: Arc<MessageTools>,
    Json(chosen): Json<Chosen>,
) -> Answer {
    let count = take(&caller, &tools, chosen, false).await?;
    ok(Taken {
        count,
        summary: format!("Deleted {}.", counted(count, "message")),
    })
}

async fn take(
    caller: &Caller,
    tools: &MessageTools,
    chosen: Chosen,
    replays: bool,
) -> Result<u64, ApiError> {
    let (detail, selection) = match (chosen.ids, chosen.up_to) {
        (Some(ids), None) => (format!("{} chosen", ids.len()), FailedSelection::These(ids)),
        (None, Some(last)) => {
            // What fails again gets a higher id, and must not be taken again.
            let last = last.min(tools.outbox.outbox_levels().await?.last_failed_id);
            (format!("all up to id {last}"), FailedSelection::UpTo(last))
        }
        _ => return Err(ApiError::bad("give either ids or up_to")),
    };
    let action = if replays {
        "outbox.replay"
    } else {
        "outbox.discard"
    };
    caller
        .auditor
        .record(Entry::new(action, "", "").with(detail))
        .await?;
    let mut count = 0;
    loop {
        caller.auditor.count(Some(count));
        match tools.outbox.take_failed(&selection, replays).await? {
            0 => return Ok(count),
            taken => count += taken,
        }
    }
}
