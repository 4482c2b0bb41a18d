//! The statements on the catalog's copy, and those that clear away what it no longer lists.

use async_trait::async_trait;
use postern_catalog::{CatalogCopy, CopyStatus, CopyWrite, Id, Identity, Level, QueueId, Record};
use postern_protocol::Timestamp;
use postern_store::{
    AuditFilter, AuditLog, AuditOutcome, AuditRecord, Cleaner, Counter, StoreError,
};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::Tables;

impl CatalogCopy for Driver {
    type Error = StoreError;

    fn is_away(&self) -> bool {
        self.has_lost_primary()
    }

    fn may_pass(error: &StoreError) -> bool {
        error.may_pass()
    }

    async fn find_primary(&self) -> Result<()> {
        self.look_for_primary().await
    }

    async fn status(&self) -> Result<Option<CopyStatus>> {
        self.read(|tables, _| tables.cluster.map(|(status, _)| status))
            .await
    }

    async fn found(&self, cluster: u64) -> Result<Identity> {
        loop {
            let last = self
                .status()
                .await?
                .map_or(0, |last| last.identity.generation);
            let identity = Identity {
                cluster,
                generation: last + 1,
            };
            if Driver::write(self, Lock::None, move |tables, _| found(tables, identity)).await? {
                return Ok(identity);
            }
        }
    }

    async fn records(&self) -> Result<Vec<(Id, Record)>> {
        self.read(|tables, _| tables.catalog.clone().into_iter().collect())
            .await
    }

    async fn write(&self, write: CopyWrite) -> Result<bool> {
        Driver::write(self, Lock::None, |tables, _| advance(tables, write)).await
    }
}

fn found(tables: &mut Tables, identity: Identity) -> bool {
    let (last, next_id) = tables
        .cluster
        .map_or((0, Id(0)), |(last, id)| (last.identity.generation, id));
    let level = tables.cluster.map_or(Level::FIRST, |(last, _)| last.level);
    let is_next = identity.generation == last + 1;
    if is_next {
        tables.cluster = Some((
            CopyStatus {
                identity,
                position: 0,
                level,
            },
            next_id,
        ));
    }
    is_next
}

fn advance(tables: &mut Tables, write: CopyWrite) -> bool {
    let key = |status: CopyStatus| (status.identity.cluster, status.position);
    let Some((status, next_id)) = tables
        .cluster
        .as_mut()
        .filter(|(status, _)| key(*status) == key(write.expected))
    else {
        return false;
    };
    status.position = write.position;
    status.level = status.level.max(write.level);
    *next_id = write.next_id;
    if write.is_complete {
        tables.catalog.clear();
    }
    for (id, record) in write.changes {
        let Some(record) = record else {
            tables.catalog.remove(&id);
            continue;
        };
        if record.is_live_queue() {
            tables.fences.entry(id).or_default();
        }
        tables.catalog.insert(id, record);
    }
    true
}

#[async_trait]
impl Cleaner for Driver {
    async fn reap(&self, queues: &[QueueId], count: &Counter<'_>) -> Result<()> {
        for &queue in queues {
            let reap = move |tables: &mut Tables, _| {
                tables.fences.remove(&queue);
                let rows = tables.queues.remove(&queue).unwrap_or_default();
                rows.messages.len() + rows.handoffs.len() + rows.delayed.len()
            };
            count(self.write(Lock::Takeover(queue), reap).await? as u64);
        }
        Ok(())
    }

    async fn already_reaped(&self, queues: &[QueueId]) -> Result<Vec<QueueId>> {
        let mut queues = queues.to_vec();
        self.read(|tables, _| {
            let next_id = tables.cluster.map_or(Id(0), |(_, id)| id);
            queues.retain(|queue| *queue < next_id && !tables.fences.contains_key(queue));
            queues
        })
        .await
    }

    /// Each row here has its whole message.
    async fn remove_unused_bodies(&self) -> Result<()> {
        Ok(())
    }

    async fn forget_expired_keys(&self, now: Timestamp) -> Result<()> {
        self.write(Lock::None, move |tables, _| {
            for rows in tables.queues.values_mut() {
                rows.seen_keys.retain(|_, expires_at| *expires_at >= now);
            }
        })
        .await
    }
}

/// No client of the simulation reads the trail, so a record only takes its time, and can fail.
#[async_trait]
impl AuditLog for Driver {
    async fn audit(&self, _: &AuditRecord) -> Result<u64> {
        self.write(Lock::None, |_, _| 0).await
    }

    async fn conclude(&self, _: &[u64], _: &AuditOutcome) -> Result<()> {
        self.write(Lock::None, |_, _| {}).await
    }

    async fn audit_trail(
        &self,
        _: &AuditFilter,
        _: u32,
    ) -> Result<Vec<(u64, AuditRecord, AuditOutcome)>> {
        Err(StoreError::Rejected(
            "the model keeps no audit trail".into(),
        ))
    }

    async fn forget_audit(&self, _: Timestamp) -> Result<bool> {
        self.write(Lock::None, |_, _| false).await
    }
}
