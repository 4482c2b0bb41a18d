//! The messages that applications have acked with `postern.ack`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use postern_catalog::{Id, QueueId};
use postern_protocol::receipt::ReceiptKey;
use postern_protocol::{Message, MessageId};
use postern_queue::Location;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Statement, with_numbers};
use crate::error::{Result, StoreError};
use crate::rows::{signed, time_in, unsigned};

/// How many acks one read brings at most.
pub const MAX_ACKS: usize = 2000;

/// One call of `postern.ack` whose message may still be in its queue.
#[derive(Debug, PartialEq)]
pub struct PendingAck {
    pub number: u64,
    pub queue: QueueId,
    /// Of the message, by [`postern_protocol::receipt::source_of`].
    pub source: u64,
    /// Where the queue has a message with that id, with its properties if it has been a dead letter.
    pub copies: Vec<(Location, Option<Message>)>,
}

/// How long a receipt can be judged at least.
#[derive(Clone, Copy)]
pub struct ReceiptLifetime(pub Duration);

impl ReceiptLifetime {
    /// A used receipt is kept this much longer, since a node's clock dates a delivery and the database's its end.
    pub fn margin(self) -> Duration {
        self.0.min(Duration::from_secs(300))
    }

    /// A message that leaves within this time of its ack keeps the time of the ack, which spares a write.
    pub fn slack(self) -> Duration {
        self.margin() / 10
    }
}

/// What it reads is durable, since messages are deleted on the strength of it.
#[async_trait]
pub trait ReceiptStore: Send + Sync {
    fn receipt_key(&self) -> ReceiptKey;

    /// The first with numbers above `after`, in order, and where their messages are at one moment.
    async fn pending_acks(&self, after: u64) -> Result<Vec<PendingAck>>;

    /// For acks whose messages have gone. Their receipts' lifetime counts from now.
    async fn finish_acks(&self, numbers: Vec<u64>, lifetime: ReceiptLifetime) -> Result<()>;

    /// The queue and the source of each copy of these messages that has been acked in SQL.
    async fn used_among(&self, ids: Vec<MessageId>) -> Result<BTreeSet<(QueueId, MessageId, u64)>>;

    /// Returns whether there may be more.
    async fn forget_receipts(&self, lifetime: ReceiptLifetime) -> Result<bool>;
}

pub struct PgReceipts {
    pub pool: Arc<DbPool>,
    pub key: ReceiptKey,
}

pub async fn read_key(pool: &DbPool) -> Result<ReceiptKey> {
    let row = pool
        .fetch_one(sqlx::query("SELECT secret FROM postern.receipt_key"))
        .await?;
    Ok(ReceiptKey(row.try_get(0)?))
}

#[async_trait]
impl ReceiptStore for PgReceipts {
    fn receipt_key(&self) -> ReceiptKey {
        self.key
    }

    async fn pending_acks(&self, after: u64) -> Result<Vec<PendingAck>> {
        // While nobody acks in SQL, no query touches the tables of messages.
        let any = with_numbers("SELECT FROM postern.acks WHERE id > $1 LIMIT 1", [after]);
        if self.pool.fetch(any).await?.is_empty() {
            return Ok(Vec::new());
        }
        // `IS TRUE` leaves the planner only the index that is meant.
        let sql = "SELECT a.id, a.queue_id, a.source, found.number, found.due_at, found.is_dead,
                          CASE WHEN get_byte(properties, 1) & 8 > 0 THEN properties END AS properties
                   FROM (SELECT * FROM postern.acks WHERE id > $1 ORDER BY id LIMIT $2) a
                   LEFT JOIN LATERAL (
                       SELECT seq AS number, NULL::int8 AS due_at, dead_reason IS NOT NULL AS is_dead, properties
                       FROM postern.messages
                       WHERE queue_id = a.queue_id AND seq = a.seq AND substr(properties, 4, 16) = a.message_id
                       UNION ALL
                       SELECT seq, NULL, dead_reason IS NOT NULL, properties FROM postern.messages
                       WHERE failures > 0 AND substr(properties, 4, 16) = a.message_id
                         AND (queue_id = a.queue_id AND seq <> a.seq) IS TRUE
                       UNION ALL
                       SELECT number, due_at, false, properties FROM postern.delayed
                       WHERE substr(properties, 4, 16) = a.message_id AND (queue_id = a.queue_id AND failures > 0) IS TRUE
                       OFFSET 0) found ON true
                   ORDER BY a.id";
        let mut acks = Vec::<PendingAck>::new();
        for row in self
            .pool
            .fetch_durable(with_numbers(sql, [after, MAX_ACKS as u64]))
            .await?
        {
            let number = unsigned(&row, "id")?;
            let mut ack = acks
                .pop_if(|last| last.number == number)
                .unwrap_or(PendingAck {
                    number,
                    queue: Id(unsigned(&row, "queue_id")?),
                    source: unsigned(&row, "source")?,
                    copies: Vec::new(),
                });
            ack.copies.extend(copy_in(&row)?);
            acks.push(ack);
        }
        Ok(acks)
    }

    async fn finish_acks(&self, numbers: Vec<u64>, lifetime: ReceiptLifetime) -> Result<()> {
        let sql = "WITH done AS (DELETE FROM postern.acks WHERE id = ANY ($2) RETURNING queue_id, source, message_id)
                   UPDATE postern.used_receipts u SET gone_at = postern.micros_now() FROM done
                   WHERE u.message_id = ANY (ARRAY[done.message_id]) AND (u.queue_id, u.source) = (done.queue_id, done.source)
                     AND (u.gone_at < postern.micros_now() - $1) IS TRUE";
        let query = with_numbers(sql, [lifetime.slack().as_micros() as u64]).bind(signed(numbers));
        // A leader that was paused in the middle of this statement holds the rows.
        self.pool
            .fetch_evicting_blockers(Statement::from(query))
            .await
            .map(drop)
    }

    async fn used_among(&self, ids: Vec<MessageId>) -> Result<BTreeSet<(QueueId, MessageId, u64)>> {
        let sql = "SELECT queue_id, message_id, source FROM postern.used_receipts WHERE message_id = ANY ($1)";
        let query = sqlx::query(sql).bind(Vec::from_iter(ids.into_iter().map(MessageId::to_bytes)));
        let read = |row: &PgRow| {
            let id = MessageId::from_bytes(row.try_get("message_id")?);
            Ok((Id(unsigned(row, "queue_id")?), id, unsigned(row, "source")?))
        };
        let rows = self.pool.fetch_durable(query).await?;
        rows.iter().map(read).collect()
    }

    async fn forget_receipts(&self, lifetime: ReceiptLifetime) -> Result<bool> {
        // A receipt whose message may still be in its queue stays, and with it all later ones.
        let sql = "WITH forgotten AS (
                       DELETE FROM postern.used_receipts WHERE ctid = ANY (ARRAY(
                           SELECT ctid FROM postern.used_receipts
                           WHERE gone_at < (SELECT least(postern.micros_now() - $1 - $2, min(acked_at)) FROM postern.acks)
                           ORDER BY gone_at LIMIT 10000))
                       RETURNING gone_at)
                   SELECT setval('postern.oldest_receipt',
                                 greatest(max(gone_at) + $2, (SELECT last_value FROM postern.oldest_receipt)))
                   FROM forgotten HAVING count(*) > 0";
        let times = [lifetime.0, lifetime.margin()].map(|time| time.as_micros() as u64);
        Ok(!self.pool.fetch(with_numbers(sql, times)).await?.is_empty())
    }
}

fn copy_in(row: &PgRow) -> Result<Option<(Location, Option<Message>)>> {
    let Some(is_dead) = row.try_get("is_dead")? else {
        return Ok(None);
    };
    let number = unsigned(row, "number")?;
    let location = match (time_in(row, "due_at")?, is_dead) {
        (Some(due_at), _) => Location::Delayed((due_at, number)),
        (None, true) => Location::Dead(number),
        (None, false) => Location::Queued(number),
    };
    let properties: Option<&[u8]> = row.try_get("properties")?;
    let head = properties.map(|properties| Message::from_stored(properties, &[]));
    Ok(Some((
        location,
        head.transpose().map_err(StoreError::damaged)?,
    )))
}
