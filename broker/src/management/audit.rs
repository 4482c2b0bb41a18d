use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Administrator;
use super::ok;
use crate::store::AuditRecord;
use crate::web::{Answer, Query, Route, limit_up_to};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/audit", "Read the audit trail", list)
            .answers::<Vec<Record>>(200, "The newest first"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// 100 by default, and at most 1,000.
    limit: Option<u32>,
    /// The last id of the previous page.
    before: Option<u64>,
    user: Option<String>,
    /// An action, or its start, such as `read.`.
    action: Option<String>,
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
}

async fn list(
    Administrator(caller): Administrator,
    Query(Filter { limit, before, user, action }): Query<Filter>,
) -> Answer {
    let count = limit_up_to(1000, "limit", limit.unwrap_or(100))?;
    let trail = caller
        .node
        .store
        .audit_trail(before.unwrap_or(u64::MAX), user.as_deref(), action.as_deref(), count)
        .await?;
    let shown = |(id, AuditRecord { at, action, user, vhost, object, detail, reason }): (u64, _)| Record {
        id: id.to_string(),
        time: at.to_string(),
        user,
        action,
        vhost,
        object,
        detail,
        reason,
    };
    ok(trail.into_iter().map(shown).collect::<Vec<_>>())
}
