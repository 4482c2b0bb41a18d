use std::sync::Arc;

use postern_protocol::lenient;
use serde::Deserialize;

use super::{ApiError, Incoming};
use crate::admin::AuditTrail;
use crate::session::auth::Login;
use postern_store::AuditRecord;

const MAX_REASON_BYTES: usize = 1000;

/// Records what one request does, with who asked and why.
pub struct Auditor {
    trail: Arc<AuditTrail>,
    user: String,
    /// From `?reason=`, or from RabbitMQ's header `X-Reason`.
    pub reason: String,
}

#[derive(Deserialize)]
struct Reason {
    reason: Option<String>,
}

impl Auditor {
    pub fn new(incoming: &Incoming, login: &Login) -> Result<Self, ApiError> {
        let Reason { reason } = lenient::from_query(incoming.request.query_string())?;
        let header = || {
            incoming
                .request
                .headers()
                .get("x-reason")
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
        };
        Ok(Self {
            trail: incoming.part()?,
            user: login.name.clone(),
            reason: reason.or_else(header).unwrap_or_default(),
        })
    }

    /// Call it once the action is known to be allowed, and act only if it succeeds.
    pub async fn record(
        &self,
        action: &str,
        vhost: &str,
        object: &str,
        detail: impl Into<String>,
    ) -> Result<(), ApiError> {
        if self.reason.len() > MAX_REASON_BYTES {
            return Err(ApiError::BadRequest(format!(
                "reason must take at most {MAX_REASON_BYTES} bytes"
            )));
        }
        let [action, user, vhost, object, reason] =
            [action, &self.user, vhost, object, self.reason.trim()].map(str::to_owned);
        let record = |at| AuditRecord {
            at,
            action,
            user,
            vhost,
            object,
            detail: detail.into(),
            reason,
        };
        let failed = |error| {
            ApiError::Unavailable(format!(
                "nothing was done, since the audit record cannot be written: {error}"
            ))
        };
        self.trail.add(record).await.map_err(failed)
    }
}
