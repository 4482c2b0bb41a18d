//! The record of what operators have done.

use std::sync::Arc;

use postern_seams::Clock;
use postern_store::{AuditRecord, Store, StoreError};

pub struct AuditTrail {
    pub store: Arc<Store>,
    pub clock: Clock,
}

impl AuditTrail {
    /// `record` is given the time.
    pub async fn add(
        &self,
        record: impl FnOnce(postern_protocol::Timestamp) -> AuditRecord,
    ) -> Result<(), StoreError> {
        self.store.audit(&record(self.clock.now())).await
    }
}
