//! The record of what operators have done.

use std::sync::Arc;

use postern_catalog::{Command, ContentGrant, Limited, Permissions, TopicGrant};
use postern_seams::Clock;
use postern_store::{AuditLog, AuditRecord, StoreError};
use serde_json::json;

use super::AdminError;

const MAX_REASON_BYTES: usize = 1000;

/// What the trail says of one action. A field that does not apply is empty.
#[derive(Default)]
pub struct Entry<'a> {
    pub action: &'a str,
    pub vhost: &'a str,
    pub object: &'a str,
    pub detail: String,
}

impl<'a> Entry<'a> {
    pub fn new(action: &'a str, vhost: &'a str, object: &'a str) -> Self {
        Self {
            action,
            vhost,
            object,
            detail: String::new(),
        }
    }

    pub fn with(mut self, detail: impl Into<String>) -> Self {
        self.detail = detail.into();
        self
    }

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
        let suffix = if grant.is_unmasked { ".unmasked" } else { "" };
        let queues = match grant.pattern.clone().map(String::from) {
            Some(pattern) => format!("queues that match {pattern:?}"),
            None => "every queue".to_owned(),
        };
        let vhost = grant.vhost.as_deref().unwrap_or_default();
        Self::new(action, vhost, &grant.user).with(format!("messages.read{suffix} on {queues}"))
    }
}

pub struct AuditTrail {
    store: Arc<dyn AuditLog>,
    clock: Clock,
}

impl AuditTrail {
    pub fn new(store: Arc<dyn AuditLog>, clock: Clock) -> Self {
        Self { store, clock }
    }

    pub async fn add(&self, user: &str, reason: &str, entry: Entry<'_>) -> Result<(), StoreError> {
        let record = AuditRecord {
            at: self.clock.now(),
            action: entry.action.to_owned(),
            user: user.to_owned(),
            vhost: entry.vhost.to_owned(),
            object: entry.object.to_owned(),
            detail: entry.detail,
            reason: reason.to_owned(),
        };
        self.store.audit(&record).await
    }

    /// The newest first, each with its id. `action` may be only the start of one.
    pub async fn list(
        &self,
        before: Option<u64>,
        user: Option<&str>,
        action: Option<&str>,
        count: u32,
    ) -> Result<Vec<(u64, AuditRecord)>, StoreError> {
        let before = before.unwrap_or(u64::MAX);
        self.store.audit_trail(before, user, action, count).await
    }
}

/// Records what one request does, with who asked and why.
pub struct Auditor {
    pub trail: Arc<AuditTrail>,
    pub user: String,
    pub reason: String,
}

impl Auditor {
    /// Call it once the action is known to be allowed, and act only if it succeeds.
    pub async fn record(&self, entry: Entry<'_>) -> Result<(), AdminError> {
        if self.reason.len() > MAX_REASON_BYTES {
            return Err(AdminError::LongReason(MAX_REASON_BYTES));
        }
        let added = self.trail.add(&self.user, self.reason.trim(), entry).await;
        added.map_err(AdminError::NotRecorded)
    }
}
