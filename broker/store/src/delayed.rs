//! An owner's reads of its delayed messages.

use postern_catalog::QueueId;
use postern_protocol::{Message, Timestamp};
use sqlx::postgres::PgRow;

use super::database::Query;
use super::rows::{message_in, particulars, signed, unsigned, within_bytes};
use super::{Store, StoreError};
use postern_queue::{Delayed, TimeKey};

impl Store {
    /// In order, the first from `start` on that are due by `until`.
    pub async fn due(
        &self,
        queue: QueueId,
        start: TimeKey,
        until: Timestamp,
        max_bytes: usize,
    ) -> Result<Vec<Delayed<Message>>, StoreError> {
        let query = sqlx::query(within_bytes!(
            "due_at, number",
            "postern.delayed WHERE queue_id = $1 AND (due_at, number) >= ($3, $4) AND due_at <= $5
             ORDER BY due_at, number LIMIT 2000"
        ));
        let query = signed([queue.0, max_bytes as u64, start.0.0, start.1, until.0])
            .into_iter()
            .fold(query, Query::bind);
        let read = |row: &PgRow| {
            let (failures, expires_at) = particulars(row)?;
            Ok(Delayed {
                key: key_in(row)?,
                failures,
                expires_at,
                contents: message_in(row)?,
            })
        };
        self.pool.fetch(query).await?.iter().map(read).collect()
    }

    pub async fn first_delayed(
        &self,
        queue: QueueId,
        start: TimeKey,
    ) -> Result<Option<TimeKey>, StoreError> {
        let query = sqlx::query(
            "SELECT due_at, number FROM postern.delayed WHERE queue_id = $1 AND (due_at, number) >= ($2, $3)
             ORDER BY due_at, number LIMIT 1",
        );
        let query = signed([queue.0, start.0.0, start.1])
            .into_iter()
            .fold(query, Query::bind);
        self.pool
            .fetch(query)
            .await?
            .first()
            .map(key_in)
            .transpose()
    }
}

pub fn key_in(row: &PgRow) -> Result<TimeKey, StoreError> {
    Ok((
        Timestamp(unsigned(row, "due_at")?),
        unsigned(row, "number")?,
    ))
}
