//! What operators see of publishes from SQL: those that wait to be routed, and those that have failed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use postern_protocol::{Message, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Statement, with_numbers};
use crate::error::{Result, StoreError};
use crate::rows::{signed, text_in, unsigned};

const SLICE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct OutboxLevels {
    /// Committed, and not yet routed.
    pub pending: u64,
    /// Since the call of the oldest of those.
    pub oldest_age: Duration,
    pub failed: u64,
    pub last_failed_id: u64,
}

pub struct FailedPublish {
    pub id: u64,
    pub failed_at: Timestamp,
    pub reason: String,
    pub vhost: String,
    /// The one that refused it.
    pub queue: Option<String>,
    /// Without its body.
    pub head: Message,
    pub size: u64,
}

/// Which failed publishes are meant.
#[derive(Clone)]
pub enum FailedSelection {
    These(Vec<u64>),
    UpTo(u64),
}

#[async_trait]
pub trait OutboxStore: Send + Sync {
    async fn outbox_levels(&self) -> Result<OutboxLevels>;

    /// The oldest first.
    async fn failed_publishes(&self, after: u64, count: usize) -> Result<Vec<FailedPublish>>;

    /// Takes the first of them out, and with `replays` has them routed again. Returns how many; call it until that is 0.
    async fn take_failed(&self, selection: &FailedSelection, replays: bool) -> Result<u64>;
}

pub struct PgOutbox(pub Arc<DbPool>);

pub(crate) async fn measure(pool: &DbPool) -> Result<OutboxLevels> {
    let sql = "SELECT * FROM (SELECT count(*) AS pending, greatest(postern.micros_now() - min(published_at), 0) AS age
                              FROM postern.inbox) posted,
                             (SELECT count(*) AS failed, coalesce(max(id), 0) AS last FROM postern.undelivered) kept";
    let row = pool.fetch_one(sqlx::query(sql)).await?;
    Ok(OutboxLevels {
        pending: unsigned(&row, "pending")?,
        oldest_age: Duration::from_micros(unsigned(&row, "age")?),
        failed: unsigned(&row, "failed")?,
        last_failed_id: unsigned(&row, "last")?,
    })
}

#[async_trait]
impl OutboxStore for PgOutbox {
    async fn outbox_levels(&self) -> Result<OutboxLevels> {
        measure(&self.0).await
    }

    async fn failed_publishes(&self, after: u64, count: usize) -> Result<Vec<FailedPublish>> {
        let sql = "SELECT id, (1000000 * extract(epoch FROM failed_at))::int8 AS failed_at, postern.as_bytes(reason) AS reason,
                          vhost, queue, properties, octet_length(body)::int8 AS size
                   FROM postern.undelivered WHERE id > $1 ORDER BY id LIMIT $2";
        self.0
            .all(with_numbers(sql, [after, count as u64]), read_failed)
            .await
    }

    async fn take_failed(&self, selection: &FailedSelection, replays: bool) -> Result<u64> {
        macro_rules! taking {
            ($condition:literal) => {
                concat!(
                    "WITH taken AS (
                         DELETE FROM postern.undelivered WHERE id = ANY (ARRAY(
                             SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS before
                                             FROM (SELECT id, octet_length(properties) + octet_length(body) AS size
                                                   FROM postern.undelivered WHERE ", $condition, " ORDER BY id LIMIT 2000) first) sized
                             WHERE before < $1))
                         RETURNING *)
                     SELECT CASE WHEN $2 THEN postern.post(vhost, queue, properties, body)::text END
                     FROM (SELECT * FROM taken ORDER BY id OFFSET 0) in_order"
                )
            };
        }
        let begin = |sql| with_numbers(sql, [SLICE_BYTES as u64]).bind(replays);
        let query = match selection {
            FailedSelection::These(ids) => {
                begin(taking!("id = ANY ($3)")).bind(signed(ids.iter().copied()))
            }
            FailedSelection::UpTo(last) => begin(taking!("id <= $3")).bind(last.cast_signed()),
        };
        Ok(self
            .0
            .fetch(Statement::writing(SLICE_BYTES, query))
            .await?
            .len() as u64)
    }
}

fn read_failed(row: &PgRow) -> Result<FailedPublish> {
    let is_refused = row.try_get::<Option<&[u8]>, _>("queue")?.is_some();
    Ok(FailedPublish {
        id: unsigned(row, "id")?,
        failed_at: Timestamp(unsigned(row, "failed_at")?),
        reason: text_in(row, "reason")?,
        vhost: text_in(row, "vhost")?,
        queue: is_refused.then(|| text_in(row, "queue")).transpose()?,
        head: Message::from_stored(row.try_get("properties")?, &[]).map_err(StoreError::damaged)?,
        size: unsigned(row, "size")?,
    })
}
