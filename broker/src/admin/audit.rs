//! What the audit trail says of changes to access, and how long it keeps its records.

use std::time::Duration;

use postern_catalog::{Command, ContentGrant, Limited, Permissions, TopicGrant};
use postern_cluster::Cluster;
use serde_json::json;
use tokio::time::sleep;

use crate::session::auth::ContentRight;
use crate::session::{AuditTrail, Entry};

const LONGEST_CLEANING_PAUSE: Duration = Duration::from_secs(60);

impl<'a> Entry<'a> {
    /// `None` unless the command changes who may do or see what.
    pub fn of_access_change(command: &'a Command) -> Option<Self> {
        Some(match command {
            Command::PutUser {
                name,
                password_hash,
                tags,
            } => {
                let password = password_hash.iter().map(|_| "a new password".to_owned());
                let tags = tags.iter().map(|tags| format!("tags {tags:?}"));
                let changes: Vec<_> = password.chain(tags).collect();
                Self::new("user.put", "", name).with(changes.join(", "))
            }
            Command::SetPermissions {
                vhost,
                user,
                permissions,
            } => {
                let Permissions {
                    configure,
                    write,
                    read,
                } = permissions;
                let detail = format!("configure {configure:?}, write {write:?}, read {read:?}");
                Self::new("permission.put", vhost, user).with(detail)
            }
            Command::SetTopicPermissions(TopicGrant {
                vhost,
                user,
                exchange,
                write,
                read,
            }) => Self::new("topic-permission.put", vhost, user).with(format!(
                "on exchange {exchange:?}: write {write:?}, read {read:?}"
            )),
            Command::SetLimit(limited, limit, value) => {
                let (vhost, object) = match limited {
                    Limited::Vhost(name) => (name.as_str(), name),
                    Limited::User(name) => ("", name),
                };
                match value {
                    Some(value) => Self::new("limit.put", vhost, object)
                        .with(format!("{} {value}", limit.name())),
                    None => Self::new("limit.delete", vhost, object).with(limit.name()),
                }
            }
            Command::PutContentGrant(grant) => Self::of_grant("grant.put", grant),
            Command::PutMaskingRule(rule) => {
                let detail = json!({ "queues": rule.queues, "exchange": rule.exchange, "fields": rule.fields });
                Self::new("rule.put", &rule.vhost, &rule.name).with(detail.to_string())
            }
            _ => return None,
        })
    }

    pub fn of_grant(action: &'a str, grant: &'a ContentGrant) -> Self {
        let right = ContentRight::of(grant).name();
        let queues = match grant.pattern.clone().map(String::from) {
            Some(pattern) => format!("queues that match {pattern:?}"),
            None => "every queue".to_owned(),
        };
        let vhost = grant.vhost.as_deref().unwrap_or_default();
        Self::new(action, vhost, &grant.user).with(format!("{right} on {queues}"))
    }
}

/// The leader deletes the records that are older than `retention`.
pub async fn forget_old_audit_records(cluster: &Cluster, trail: &AuditTrail, retention: Duration) {
    loop {
        let before = trail.clock.now().minus(retention);
        while cluster.is_leader() {
            match trail.store.forget_audit(before).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    tracing::debug!(%error, "cannot delete old audit records yet");
                    break;
                }
            }
        }
        sleep(retention.min(LONGEST_CLEANING_PAUSE)).await;
    }
}
