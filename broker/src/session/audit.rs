//! The audit trail. An action is recorded before it begins, and gets its outcome when it has ended.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postern_seams::Clock;
use postern_store::{AuditLog, AuditOutcome, AuditRecord};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::error::SessionError;

const MAX_REASON_BYTES: usize = 1000;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long an answer waits for its outcome to be written, and how long the node then goes on trying.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(2);
const OUTCOME_LIFETIME: Duration = Duration::from_secs(300);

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
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActionOutcome {
    Done,
    Refused,
    /// These two were carried out in part.
    Stopped,
    Cancelled,
    /// It is under way, or may or may not have taken effect.
    Unknown,
}

impl ActionOutcome {
    pub fn name(self) -> &'static str {
        ["done", "refused", "stopped", "cancelled", "unknown"][self as usize]
    }

    pub fn stored(self, count: Option<u64>, error: impl ToString) -> AuditOutcome {
        AuditOutcome {
            name: self.name().to_owned(),
            count,
            error: error.to_string(),
        }
    }
}

pub struct AuditTrail {
    pub store: Arc<dyn AuditLog>,
    pub clock: Clock,
}

/// The records that await their outcome.
#[derive(Default)]
struct Open {
    ids: Vec<u64>,
    count: Option<u64>,
}

/// Records what one request does, with who asked and why. Its clones share their open records.
#[derive(Clone)]
pub struct Auditor {
    trail: Arc<AuditTrail>,
    user: String,
    pub reason: String,
    /// `None` for the management API.
    pub protocol: Option<&'static str>,
    /// A client with a connection waits for the database, as its publishes do.
    pub(super) is_patient: bool,
    open: Arc<Mutex<Open>>,
}

impl Auditor {
    pub fn new(trail: Arc<AuditTrail>, user: String, reason: String) -> Self {
        Self {
            trail,
            user,
            reason,
            protocol: None,
            is_patient: false,
            open: Arc::default(),
        }
    }

    /// Call it once the action is known to be allowed, and act only if it succeeds.
    pub async fn record(&self, entry: Entry<'_>) -> Result<(), SessionError> {
        let id = self.record_lasting(entry).await?;
        self.adopt(id);
        Ok(())
    }

    /// For an action that outlasts its request. Whoever ends it gives the record with this id its outcome.
    pub async fn record_lasting(&self, entry: Entry<'_>) -> Result<u64, SessionError> {
        if self.reason.len() > MAX_REASON_BYTES {
            return Err(SessionError::LongReason(MAX_REASON_BYTES));
        }
        let details = Some(entry.detail).filter(|detail| !detail.is_empty());
        let details = details
            .into_iter()
            .chain(self.protocol.map(|name| format!("over {name}")));
        let record = AuditRecord {
            at: self.trail.clock.now(),
            action: entry.action.to_owned(),
            user: self.user.clone(),
            vhost: entry.vhost.to_owned(),
            object: entry.object.to_owned(),
            detail: Vec::from_iter(details).join(", "),
            reason: self.reason.trim().to_owned(),
        };
        loop {
            match self.trail.store.audit(&record).await {
                Err(error) if self.is_patient && error.may_pass() => sleep(RETRY_PAUSE).await,
                written => {
                    return written.map_err(|error| SessionError::NotRecorded(error.to_string()));
                }
            }
        }
    }

    /// The record with this id gets the outcome of this request.
    pub fn adopt(&self, id: u64) {
        self.open.lock().ids.push(id);
    }

    /// Says how many messages the action has concerned.
    pub fn count(&self, messages: Option<u64>) {
        self.open.lock().count = messages;
    }

    /// Gives the open records their outcome.
    pub async fn conclude(&self, outcome: ActionOutcome, error: impl ToString) {
        let Open { ids, count } = std::mem::take(&mut *self.open.lock());
        if ids.is_empty() {
            return;
        }
        let (store, outcome) = (self.trail.store.clone(), outcome.stored(count, error));
        let writing = async move {
            while store
                .conclude(&ids, &outcome)
                .await
                .is_err_and(|error| error.may_pass())
            {
                sleep(RETRY_PAUSE).await;
            }
        };
        _ = timeout(
            OUTCOME_PATIENCE,
            actix_rt::spawn(timeout(OUTCOME_LIFETIME, writing)),
        )
        .await;
    }

    pub(super) async fn conclude_by<T>(
        &self,
        result: Result<T, SessionError>,
    ) -> Result<T, SessionError> {
        match &result {
            Ok(_) => self.conclude(ActionOutcome::Done, "").await,
            Err(error) if error.leaves_doubt() => {
                self.conclude(ActionOutcome::Unknown, error).await
            }
            Err(error) => self.conclude(ActionOutcome::Refused, error).await,
        }
        result
    }
}
