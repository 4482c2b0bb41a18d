//! Reads the audit trail.

use std::sync::Arc;

use postern_protocol::lenient;
use postern_store::AuditFilter;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Administrator;
use crate::admin::{ActionOutcome, AuditTrail};
use crate::frontends::web::{Answer, Query, Route, limit_up_to, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/audit", list)
            .summary("Search the audit trail")
            .answers::<Vec<Record>>(200, "The newest first"),
    ]
}

/// All that is given must match. A part of a text matches in any case of ASCII's letters.
#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// 100 by default, and at most 1,000.
    limit: Option<u32>,
    /// The last id of the previous page.
    before: Option<u64>,
    /// In RFC 3339.
    since: Option<String>,
    until: Option<String>,
    user: Option<String>,
    vhost: Option<String>,
    outcome: Option<ActionOutcome>,
    /// An action, or its start, such as `read.`.
    action: Option<String>,
    /// A part of the object's name.
    object: Option<String>,
    /// A part of the reason that was given.
    reason: Option<String>,
    /// A part of the user, action, vhost, object, detail or reason.
    search: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditRecord")]
struct Record {
    id: String,
    time: String,
    user: String,
    action: String,
    vhost: String,
    object: String,
    detail: String,
    reason: String,
    #[schemars(with = "ActionOutcome")]
    outcome: String,
    /// Of the messages that it removed or moved.
    count: Option<u64>,
    /// Why it is not done.
    error: String,
}

async fn list(_: Administrator, trail: Arc<AuditTrail>, Query(asked): Query<Filter>) -> Answer {
    let count = limit_up_to(1000, "limit", asked.limit.unwrap_or(100))?;
    let filter = AuditFilter {
        before: asked.before,
        since: lenient::time("since", asked.since.as_deref())?,
        until: lenient::time("until", asked.until.as_deref())?,
        user: asked.user,
        vhost: asked.vhost,
        outcome: asked.outcome.map(|outcome| outcome.name().to_owned()),
        action: asked.action,
        object: asked.object,
        reason: asked.reason,
        anywhere: asked.search,
    };
    let records = trail.store.audit_trail(&filter, count).await?;
    let shown = records.into_iter().map(|(id, record, outcome)| Record {
        id: id.to_string(),
        time: record.at.to_string(),
        user: record.user,
        action: record.action,
        vhost: record.vhost,
        object: record.object,
        detail: record.detail,
        reason: record.reason,
        outcome: outcome.name,
        count: outcome.count,
        error: outcome.error,
    });
    ok(Vec::from_iter(shown))
}
