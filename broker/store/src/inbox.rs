//! The messages that applications publish from SQL.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use postern_protocol::{Message, MessageId, Timestamp};
use postern_queue::Handoff;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Statement};
use crate::error::Result;
use crate::handoff::{bind_handoffs, bytes_of, insert_handoffs};
use crate::rows::{signed, unsigned};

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
    /// An argument that has no form in UTF-8, which the database's encoding may allow.
    pub garbled: Option<&'static str>,
}

impl Posted {
    pub fn size(&self) -> usize {
        self.body.len() + self.headers.as_ref().map_or(0, String::len)
    }
}

/// A posted message that is to reach no queue.
pub struct Undelivered<'a> {
    pub posted: &'a Posted,
    pub message: Message,
    pub reason: String,
}

#[async_trait]
pub trait InboxStore: Send + Sync {
    /// The first that are committed, in order.
    async fn posted(&self, max_bytes: usize) -> Result<Vec<Posted>>;

    /// Moves each message out of the inbox, unless another node has done so first.
    async fn forward_posted(&self, handoffs: &[Handoff], kept: &[Undelivered<'_>]) -> Result<()>;
}

pub struct PgInbox(pub Arc<DbPool>);

#[async_trait]
impl InboxStore for PgInbox {
    async fn posted(&self, max_bytes: usize) -> Result<Vec<Posted>> {
        let query = sqlx::query(
            "SELECT id, published_at, delay_ms, uuid_send(message_id) AS id_bytes, postern.as_bytes(vhost) AS vhost,
                    postern.as_bytes(exchange) AS exchange, postern.as_bytes(routing_key) AS routing_key,
                    postern.as_bytes(content_type) AS content_type, postern.as_bytes(headers) AS headers, body
             FROM (SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS before
                   FROM (SELECT *, 1 + octet_length(body) + coalesce(octet_length(headers), 0) AS size
                         FROM postern.inbox ORDER BY id LIMIT 2000) first) sized
             WHERE before < $1 ORDER BY id",
        );
        self.0.all(query.bind(max_bytes as i64), read_posted).await
    }

    async fn forward_posted(&self, handoffs: &[Handoff], kept: &[Undelivered<'_>]) -> Result<()> {
        let query = sqlx::query(concat!(
            "WITH taken AS (DELETE FROM postern.inbox WHERE id = ANY ($4::int8[] || $8::int8[]) RETURNING id),
             kept AS (
                 INSERT INTO postern.undelivered (reason, vhost, properties, body)
                 SELECT postern.as_text(reason), vhost, properties, body
                 FROM unnest($8::int8[], $9::bytea[], $10::bytea[], $11::bytea[], $12::bytea[])
                      AS u (number, reason, vhost, properties, body)
                 WHERE (number IN (SELECT id FROM taken)) IS TRUE
             ) ",
            insert_handoffs!("now()"),
            " WHERE (number IN (SELECT id FROM taken)) IS TRUE"
        ));
        let column =
            |read: for<'a> fn(&'a Undelivered) -> &'a [u8]| Vec::from_iter(kept.iter().map(read));
        let query = bind_handoffs(query, handoffs.iter().collect())
            .bind(signed(kept.iter().map(|it| it.posted.number)))
            .bind(column(|it| it.reason.as_bytes()))
            .bind(column(|it| it.posted.vhost.as_bytes()))
            .bind(column(|it| it.message.properties()))
            .bind(column(|it| it.message.body()));
        let kept_bytes: usize = kept.iter().map(|it| it.message.size()).sum();
        let statement = Statement::writing(bytes_of(handoffs) + kept_bytes, query);
        // A leader that was paused in the middle of this statement holds the rows.
        self.0.fetch_evicting_blockers(statement).await.map(drop)
    }
}

fn read_posted(row: &PgRow) -> Result<Posted> {
    let mut garbled = None;
    let mut text = |column: &'static str| -> Result<Option<String>> {
        let text = row
            .try_get::<Option<&[u8]>, _>(column)?
            .map(String::from_utf8_lossy);
        if let Some(Cow::Owned(_)) = text {
            garbled = Some(column);
        }
        Ok(text.map(Cow::into_owned))
    };
    Ok(Posted {
        number: unsigned(row, "id")?,
        id: MessageId::from_random(u128::from_be_bytes(row.try_get("id_bytes")?)),
        published_at: Timestamp(unsigned(row, "published_at")?),
        delay_millis: unsigned(row, "delay_ms")?,
        vhost: text("vhost")?.unwrap_or_default(),
        exchange: text("exchange")?.unwrap_or_default(),
        routing_key: text("routing_key")?.unwrap_or_default(),
        content_type: text("content_type")?,
        headers: text("headers")?,
        body: row.try_get("body")?,
        garbled,
    })
}
