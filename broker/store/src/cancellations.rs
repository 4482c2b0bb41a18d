//! Delayed messages that have been cancelled by their id.

use std::sync::Arc;

use async_trait::async_trait;
use postern_catalog::{Id, QueueId};
use postern_protocol::MessageId;
use postern_queue::TimeKey;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::DbPool;
use crate::error::Result;
use crate::rows::{due_key_in, text_in, unsigned};

#[async_trait]
pub trait CancellationStore: Send + Sync {
    /// The vhost and the exchange of a message that waits for its delay to end.
    async fn address_of_delayed(&self, id: MessageId) -> Result<Option<(String, String)>>;

    /// Returns false if the message does not wait, is about to be due, or is cancelled already.
    async fn cancel(&self, id: MessageId) -> Result<bool>;

    /// The first cancellations after this one, in order, each with its rows in queues. `None` starts at the first.
    /// They are durable.
    async fn cancelled(&self, after: Option<MessageId>) -> Result<Vec<Cancelled>>;

    /// Forgets those of these of which no copy is left, on its way or in a queue.
    async fn forget_cancellations(&self, ids: Vec<MessageId>) -> Result<()>;
}

pub type Cancelled = (MessageId, Option<(QueueId, TimeKey)>);

pub struct PgCancellations(pub Arc<DbPool>);

#[async_trait]
impl CancellationStore for PgCancellations {
    async fn address_of_delayed(&self, id: MessageId) -> Result<Option<(String, String)>> {
        let sql = "SELECT vhost, exchange FROM postern.waiting_messages WHERE message_id = $1 AND vhost IS NOT NULL LIMIT 1";
        let read = |row: &PgRow| Ok((text_in(row, "vhost")?, text_in(row, "exchange")?));
        self.0
            .first(sqlx::query(sql).bind(id.to_bytes()), read)
            .await
    }

    async fn cancel(&self, id: MessageId) -> Result<bool> {
        let query = sqlx::query("SELECT postern.cancel($1::uuid)").bind(id.to_string());
        Ok(self.0.fetch_one(query).await?.try_get(0)?)
    }

    async fn cancelled(&self, after: Option<MessageId>) -> Result<Vec<Cancelled>> {
        // While nothing is cancelled, no query touches the delayed messages.
        let any = sqlx::query("SELECT FROM postern.cancellations WHERE message_id > '' LIMIT 1");
        if self.0.fetch(any).await?.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT c.message_id, d.queue_id, d.due_at, d.number
                   FROM (SELECT message_id FROM postern.cancellations WHERE message_id > $1 ORDER BY message_id LIMIT 1000) c
                   LEFT JOIN LATERAL (SELECT * FROM postern.delayed
                                      WHERE substr(properties, 4, 16) = c.message_id AND failures = 0 OFFSET 0) d ON true
                   ORDER BY c.message_id, d.queue_id";
        let read = |row: &PgRow| {
            let place = match row.try_get::<Option<i64>, _>("queue_id")? {
                Some(_) => Some((Id(unsigned(row, "queue_id")?), due_key_in(row)?)),
                None => None,
            };
            Ok((MessageId::from_bytes(row.try_get("message_id")?), place))
        };
        let after = after.map_or(Vec::new(), |id| id.to_bytes().into());
        let rows = self.0.fetch_durable(sqlx::query(sql).bind(after)).await?;
        rows.iter().map(read).collect()
    }

    async fn forget_cancellations(&self, ids: Vec<MessageId>) -> Result<()> {
        let sql = "DELETE FROM postern.cancellations c WHERE message_id = ANY ($1)
                   AND NOT EXISTS (SELECT FROM postern.waiting_messages w WHERE w.message_id = c.message_id OFFSET 0)";
        let ids = Vec::from_iter(ids.into_iter().map(MessageId::to_bytes));
        self.0
            .fetch_evicting_blockers(sqlx::query(sql).bind(ids).into())
            .await
            .map(drop)
    }
}
