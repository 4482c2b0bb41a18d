//! Removes the rows of deleted queues.

use postern_cluster::QueueId;

use super::rows::{signed, unsigned};
use super::{Lane, Store, StoreError};

/// Deletes in slices, so that a large queue makes no long transaction.
macro_rules! delete_slice {
    ($table:literal) => {
        concat!(
            "WITH slice AS (DELETE FROM postern.",
            $table,
            " WHERE ctid = ANY (ARRAY(SELECT ctid FROM postern.",
            $table,
            " WHERE queue_id = ANY ($1) LIMIT 10000)) RETURNING 1) SELECT count(*) AS deleted FROM slice"
        )
    };
}

impl Store {
    /// Only for queues whose deletion is in the database's copy. Reports messages as they go.
    pub async fn reap(&self, queues: &[QueueId], count_messages: impl Fn(u64)) -> Result<(), StoreError> {
        let queues = signed(queues.iter().map(|queue| queue.0));
        let mut lane = self.reaper_lane.lock().await;
        // Without its fence row, a queue takes no more writes.
        lane.fetch_evicting_blockers(
            sqlx::query("DELETE FROM postern.queues WHERE id = ANY ($1)").bind(&queues),
        )
        .await?;
        delete_all(&mut lane, delete_slice!("messages"), &queues, &count_messages).await?;
        delete_all(&mut lane, delete_slice!("handoffs"), &queues, &count_messages).await?;
        delete_all(&mut lane, delete_slice!("delayed"), &queues, &count_messages).await?;
        delete_all(&mut lane, delete_slice!("body_parts"), &queues, &|_| {}).await?;
        delete_all(&mut lane, delete_slice!("seen_keys"), &queues, &|_| {}).await?;
        delete_all(&mut lane, delete_slice!("queue_states"), &queues, &|_| {}).await
    }

    /// Which of these queues the database itself shows to have been created and reaped.
    pub async fn already_reaped(&self, queues: &[QueueId]) -> Result<Vec<QueueId>, StoreError> {
        let query = sqlx::query(
            "SELECT wanted AS id FROM unnest($1::int8[]) AS wanted, postern.cluster
             WHERE wanted < next_id AND NOT EXISTS (SELECT FROM postern.queues WHERE id = wanted)",
        );
        let rows = self.readers.fetch(query.bind(signed(queues.iter().map(|queue| queue.0)))).await?;
        rows.iter().map(|row| unsigned(row, "id").map(postern_cluster::Id)).collect()
    }
}

async fn delete_all(
    lane: &mut Lane,
    slice: &'static str,
    queues: &[i64],
    count: &impl Fn(u64),
) -> Result<(), StoreError> {
    loop {
        match unsigned(&lane.fetch_one(sqlx::query(slice).bind(queues)).await?, "deleted")? {
            0 => return Ok(()),
            deleted => count(deleted),
        }
    }
}
