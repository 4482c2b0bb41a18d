//! Removes the rows of deleted queues.

use postern_catalog::QueueId;

use super::rows::{signed, unsigned};
use super::{Statement, Store, StoreError};

const SLICE_BYTES: usize = 32 << 20;

/// Deletes in slices, so that a large queue makes no long transaction. `$size` is a row's, in bytes.
macro_rules! delete_slice {
    ($table:literal, $size:literal) => {
        concat!(
            "WITH slice AS (DELETE FROM postern.",
            $table,
            " WHERE ctid = ANY (ARRAY(
                 SELECT ctid FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before
                                   FROM (SELECT ctid, ",
            $size,
            " AS size FROM postern.",
            $table,
            " WHERE queue_id = ANY ($1) LIMIT 10000) selected) sized
                 WHERE before < $2)) RETURNING 1)
             SELECT count(*) AS deleted FROM slice"
        )
    };
    ($table:literal) => {
        delete_slice!($table, "octet_length(properties) + octet_length(body)")
    };
}

impl Store {
    /// Only for queues whose deletion is in the database's copy. Reports messages as they go.
    pub async fn reap(
        &self,
        queues: &[QueueId],
        count_messages: impl Fn(u64),
    ) -> Result<(), StoreError> {
        let queues = signed(queues.iter().map(|queue| queue.0));
        // Without its fence row, a queue takes no more writes. What blocks this is most likely a healthy commit,
        // which has other queues' messages in it too, so it is ended only after a whole deadline.
        let unfence =
            || sqlx::query("DELETE FROM postern.queues WHERE id = ANY ($1)").bind(&queues);
        match self.do_chore(unfence()).await {
            Err(StoreError::TimedOut(_)) => self.pool.fetch_evicting_blockers(unfence()).await?,
            outcome => outcome?,
        };
        for slice in [
            delete_slice!("messages"),
            delete_slice!("handoffs"),
            delete_slice!("delayed"),
        ] {
            self.delete_all(slice, &queues, &count_messages).await?;
        }
        for slice in [
            delete_slice!("body_parts", "octet_length(bytes)"),
            delete_slice!("seen_keys", "0"),
            delete_slice!("queue_states", "0"),
        ] {
            self.delete_all(slice, &queues, &|_| {}).await?;
        }
        Ok(())
    }

    async fn delete_all(
        &self,
        slice: &'static str,
        queues: &[i64],
        count: &impl Fn(u64),
    ) -> Result<(), StoreError> {
        loop {
            let query = sqlx::query(slice).bind(queues).bind(SLICE_BYTES as i64);
            let rows = self
                .do_chore(Statement {
                    query,
                    bytes_written: SLICE_BYTES,
                })
                .await?;
            match rows
                .first()
                .map(|row| unsigned(row, "deleted"))
                .transpose()?
            {
                None | Some(0) => return Ok(()),
                Some(deleted) => count(deleted),
            }
        }
    }

    /// Which of these queues the database itself shows to have been created and reaped.
    pub async fn already_reaped(&self, queues: &[QueueId]) -> Result<Vec<QueueId>, StoreError> {
        let query = sqlx::query(
            "SELECT wanted AS id FROM unnest($1::int8[]) AS wanted, postern.cluster
             WHERE wanted < next_id AND NOT EXISTS (SELECT FROM postern.queues WHERE id = wanted)",
        );
        let rows = self
            .pool
            .fetch(query.bind(signed(queues.iter().map(|queue| queue.0))))
            .await?;
        rows.iter()
            .map(|row| unsigned(row, "id").map(postern_catalog::Id))
            .collect()
    }
}
