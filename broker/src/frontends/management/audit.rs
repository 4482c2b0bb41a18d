//! Reads the audit trail.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::Administrator;
use crate::admin::AuditTrail;
use crate::frontends::web::{Answer, Query, Route, limit_up_to, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/audit", list)
            .summary("Read the audit trail")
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

async fn list(_: Administrator, trail: Arc<AuditTrail>, Query(filter): Query<Filter>) -> Answer {
    let count = limit_up_to(1000, "limit", filter.limit.unwrap_or(100))?;
    let user = filter.user.as_deref();
    let action = filter.action.as_deref();
    let records = trail.list(filter.before, user, action, count).await?;
    let shown = records.into_iter().map(|(id, record)| Record {
        id: id.to_string(),
        time: record.at.to_string(),
        user: record.user,
        action: record.action,
        vhost: record.vhost,
        object: record.object,
        detail: record.detail,
        reason: record.reason,
    });
    ok(Vec::from_iter(shown))
}
