//! The messages that applications publish from SQL.

use postern_protocol::{Message, MessageId, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::handoff::{bind_handoffs, bytes_of, insert_handoffs};
use super::lane::Statement;
use super::rows::{signed, unsigned};
use super::{Handoff, Store, StoreError};

/// The arguments of one call of `postern.publish`.
pub struct Posted {
    pub number: u64,
    pub id: MessageId,
    pub published_at: Timestamp,
    pub delay_millis: u64,
    pub vhost: String,
    pub exchange: String,
    pub routing_key: String,
    pub content_type: Option<String>,
    pub headers: Option<String>,
    pub body: Vec<u8>,
}

/// A posted message that is to reach no queue.
pub struct Undelivered<'a> {
    pub posted: &'a Posted,
    pub message: Message,
    pub reason: String,
}

impl Store {
    /// The first that are committed, in order.
    pub async fn posted(&self, max_bytes: usize) -> Result<Vec<Posted>, StoreError> {
        let query = sqlx::query(
            "SELECT *, uuid_send(message_id) AS id_bytes
             FROM (SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS before
                   FROM (SELECT *, octet_length(body) + coalesce(octet_length(headers), 0) AS size
                         FROM postern.inbox ORDER BY id LIMIT 2000) first) sized
             WHERE before < $1 ORDER BY id",
        );
        self.inbox_lane
            .lock()
            .await
            .fetch(query.bind(max_bytes as i64))
            .await?
            .iter()
            .map(read_posted)
            .collect()
    }

    /// Moves each message out of the inbox, unless another node has done so first.
    pub async fn forward_posted(
        &self,
        handoffs: &[Handoff],
        undelivered: &[Undelivered<'_>],
    ) -> Result<(), StoreError> {
        let query = sqlx::query(concat!(
            "WITH taken AS (DELETE FROM postern.inbox WHERE id = ANY ($4::int8[] || $8::int8[]) RETURNING id),
             kept AS (
                 INSERT INTO postern.undelivered (reason, vhost, properties, body)
                 SELECT reason, vhost, properties, body
                 FROM unnest($8::int8[], $9::text[], $10::bytea[], $11::bytea[], $12::bytea[])
                      AS u (number, reason, vhost, properties, body)
                 WHERE (number IN (SELECT id FROM taken)) IS TRUE
             ) ",
            insert_handoffs!("now()"),
            " WHERE (number IN (SELECT id FROM taken)) IS TRUE"
        ));
        let each = || undelivered.iter();
        let query = bind_handoffs(query, handoffs.iter())
            .bind(signed(each().map(|each| each.posted.number)))
            .bind(Vec::from_iter(each().map(|each| each.reason.as_str())))
            .bind(Vec::from_iter(each().map(|each| each.posted.vhost.as_bytes())))
            .bind(Vec::from_iter(each().map(|each| each.message.properties())))
            .bind(Vec::from_iter(each().map(|each| each.message.body())));
        // A leader that was paused in the middle of this statement holds the rows.
        self.inbox_lane
            .lock()
            .await
            .fetch_evicting_blockers(Statement { query, bytes_written: bytes_of(handoffs) })
            .await
            .map(drop)
    }
}

fn read_posted(row: &PgRow) -> Result<Posted, StoreError> {
    Ok(Posted {
        number: unsigned(row, "id")?,
        id: MessageId::from_random(u128::from_be_bytes(row.try_get("id_bytes")?)),
        published_at: Timestamp(unsigned(row, "published_at")?),
        delay_millis: unsigned(row, "delay_ms")?,
        vhost: row.try_get("vhost")?,
        exchange: row.try_get("exchange")?,
        routing_key: row.try_get("routing_key")?,
        content_type: row.try_get("content_type")?,
        headers: row.try_get("headers")?,
        body: row.try_get("body")?,
    })
}
