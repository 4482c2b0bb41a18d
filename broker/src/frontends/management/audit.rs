use postern_catalog::{Command, MaskingRule, Permissions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::{Administrator, Entry};
use super::grants;
use super::ok;
use crate::admin::AuditTrail;
use crate::frontends::web::{Answer, Query, Route, limit_up_to};
use postern_store::AuditRecord;
use std::sync::Arc;

/// What the trail says of a command that changes who may do or see what.
pub fn entry_for(command: &Command) -> Option<Entry<'_>> {
    Some(match command {
        Command::PutUser {
            name,
            password_hash,
            tags,
        } => {
            let changes = [
                password_hash.as_ref().map(|_| "a new password".to_owned()),
                tags.as_ref().map(|tags| format!("tags {tags:?}")),
            ];
            (
                "user.put",
                "",
                name,
                Vec::from_iter(changes.into_iter().flatten()).join(", "),
            )
        }
        Command::SetPermissions {
            vhost,
            user,
            permissions:
                Permissions {
                    configure,
                    write,
                    read,
                },
        } => (
            "permission.put",
            vhost,
            user,
            format!("configure {configure:?}, write {write:?}, read {read:?}"),
        ),
        Command::PutContentGrant(grant) => (
            "grant.put",
            grant.vhost.as_deref().unwrap_or_default(),
            &grant.user,
            grants::detail(grant),
        ),
        Command::PutMaskingRule(MaskingRule {
            vhost,
            name,
            queues,
            exchange,
            fields,
        }) => (
            "rule.put",
            vhost,
            name,
            serde_json::json!({ "queues": queues, "exchange": exchange, "fields": fields })
                .to_string(),
        ),
        _ => return None,
    })
}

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
    _: Administrator,
    trail: Arc<AuditTrail>,
    Query(Filter {
        limit,
        before,
        user,
        action,
    }): Query<Filter>,
) -> Answer {
    let count = limit_up_to(1000, "limit", limit.unwrap_or(100))?;
    let trail = trail
        .store
        .audit_trail(
            before.unwrap_or(u64::MAX),
            user.as_deref(),
            action.as_deref(),
            count,
        )
        .await?;
    let shown = |(
        id,
        AuditRecord {
            at,
            action,
            user,
            vhost,
            object,
            detail,
            reason,
        },
    ): (u64, _)| Record {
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
