//! The deduplication keys that queues have taken.

use postern_catalog::QueueId;
use postern_protocol::{KeyDigest, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::rows::time_in;
use super::{Store, StoreError};

impl Store {
    /// Each key with the end of its window, which for an unseen key is long past.
    pub async fn seen_keys(
        &self,
        queue: QueueId,
        keys: &[KeyDigest],
    ) -> Result<Vec<(KeyDigest, Timestamp)>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let query = sqlx::query(
            "SELECT wanted, (SELECT expires_at FROM postern.seen_keys WHERE queue_id = $1 AND digest = wanted)
             FROM unnest($2::bytea[]) AS wanted",
        );
        let read = |row: &PgRow| {
            Ok((
                row.try_get("wanted")?,
                time_in(row, "expires_at")?.unwrap_or_default(),
            ))
        };
        self.pool
            .fetch(query.bind(queue.0.cast_signed()).bind(keys))
            .await?
            .iter()
            .map(read)
            .collect()
    }

    pub async fn forget_expired_keys(&self, now: Timestamp) -> Result<(), StoreError> {
        // Waiting for a commit that renews a key could deadlock with it.
        let slice = "WITH slice AS (
                         DELETE FROM postern.seen_keys WHERE expires_at < $1 AND ctid = ANY (ARRAY(
                             SELECT ctid FROM postern.seen_keys WHERE expires_at < $1
                             LIMIT 10000 FOR UPDATE SKIP LOCKED))
                         RETURNING 1)
                     SELECT FROM slice LIMIT 1";
        while !self
            .do_chore(sqlx::query(slice).bind(now.0.cast_signed()))
            .await?
            .is_empty()
        {}
        Ok(())
    }
}
