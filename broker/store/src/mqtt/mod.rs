//! MQTT's sessions and retained messages.

mod model;
mod sessions;

use std::sync::Arc;

use async_trait::async_trait;
pub use model::{RetainedTopic, SessionChange, SessionKey, SessionRow, SessionWrite, TopicRange};
use postern_catalog::Id;
use postern_protocol::{Message, MessageId, Timestamp};
use sessions::{SessionReader, SessionWriter};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::batch::Batcher;
use crate::database::{DbPool, with_numbers};
use crate::error::{Result, StoreError};
use crate::rows::{signed, text_in, unsigned, unsigned_32};

/// How many rows one statement lists or deletes at most.
pub const MQTT_PAGE: usize = 500;

#[async_trait]
pub trait MqttStore: Send + Sync {
    async fn session(&self, key: SessionKey) -> Result<Option<SessionRow>>;

    /// Returns false if the row has another version. Safe to repeat, but a repeated deletion gives false.
    async fn save(&self, write: SessionWrite) -> Result<bool>;

    /// The longest overdue.
    async fn due_sessions(&self, now: Timestamp) -> Result<Vec<SessionKey>>;

    /// The first after this key that are held by none of these runs.
    async fn abandoned_sessions(
        &self,
        live_runs: Vec<u64>,
        after: Option<SessionKey>,
    ) -> Result<Vec<SessionKey>>;

    /// The first in the range, in order.
    async fn retained_topics(
        &self,
        vhost: Id,
        range: TopicRange,
        now: Timestamp,
    ) -> Result<Vec<RetainedTopic>>;

    /// In the order of their topics.
    async fn retained_messages(&self, vhost: Id, topics: Vec<String>) -> Result<Vec<Message>>;

    /// Returns whether there may be more.
    async fn forget_expired(&self, now: Timestamp) -> Result<bool>;

    /// Deletes what belongs to any other vhost with an id below `next_id`. Returns whether there may be more.
    async fn forget_deleted_vhosts(&self, live: Vec<Id>, next_id: Id) -> Result<bool>;
}

pub struct PgMqtt {
    pool: Arc<DbPool>,
    reader: Batcher<SessionReader>,
    writer: Batcher<SessionWriter>,
}

impl PgMqtt {
    pub fn start(pool: Arc<DbPool>) -> Self {
        Self {
            reader: Batcher::spawn(SessionReader(pool.clone())),
            writer: Batcher::spawn(SessionWriter(pool.clone())),
            pool,
        }
    }
}

#[async_trait]
impl MqttStore for PgMqtt {
    async fn session(&self, key: SessionKey) -> Result<Option<SessionRow>> {
        self.reader.submit(key).await
    }

    async fn save(&self, write: SessionWrite) -> Result<bool> {
        self.writer.submit(write).await
    }

    async fn due_sessions(&self, now: Timestamp) -> Result<Vec<SessionKey>> {
        let sql = "SELECT vhost_id, client_id FROM postern.mqtt_sessions WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
        self.pool
            .all(with_numbers(sql, [now.0, MQTT_PAGE as u64]), key_in)
            .await
    }

    async fn abandoned_sessions(
        &self,
        live_runs: Vec<u64>,
        after: Option<SessionKey>,
    ) -> Result<Vec<SessionKey>> {
        let sql = "SELECT vhost_id, client_id FROM postern.mqtt_sessions
                   WHERE (vhost_id, client_id) > ($2, $3) AND holder_run IS NOT NULL AND holder_run <> ALL ($4)
                   ORDER BY vhost_id, client_id LIMIT $1";
        let (vhost, client_id) = after
            .map(|key| (key.vhost.0, key.client_id))
            .unwrap_or_default();
        let query = with_numbers(sql, [MQTT_PAGE as u64, vhost])
            .bind(client_id.into_bytes())
            .bind(signed(live_runs));
        self.pool.all(query, key_in).await
    }

    async fn retained_topics(
        &self,
        vhost: Id,
        range: TopicRange,
        now: Timestamp,
    ) -> Result<Vec<RetainedTopic>> {
        let sql = "SELECT topic, substr(properties, 4, 16) AS message_id, octet_length(properties) + octet_length(body) AS size
                   FROM postern.mqtt_retained
                   WHERE vhost_id = $1 AND topic >= $4 AND topic < $5 AND (expires_at <= $2) IS NOT TRUE
                   ORDER BY topic LIMIT $3";
        let query = with_numbers(sql, [vhost.0, now.0, MQTT_PAGE as u64])
            .bind(range.start)
            .bind(range.end);
        let read = |row: &PgRow| {
            Ok(RetainedTopic {
                topic: text_in(row, "topic")?,
                message_id: MessageId::from_bytes(row.try_get("message_id")?),
                size: unsigned_32(row, "size")? as usize,
            })
        };
        self.pool.all(query, read).await
    }

    async fn retained_messages(&self, vhost: Id, topics: Vec<String>) -> Result<Vec<Message>> {
        let sql = "SELECT properties, body FROM postern.mqtt_retained WHERE vhost_id = $1 AND topic = ANY ($2) ORDER BY topic";
        let query = with_numbers(sql, [vhost.0])
            .bind(Vec::from_iter(topics.into_iter().map(String::into_bytes)));
        let read = |row: &PgRow| {
            Message::from_stored(row.try_get("properties")?, row.try_get("body")?)
                .map_err(StoreError::damaged)
        };
        self.pool.all(query, read).await
    }

    async fn forget_expired(&self, now: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM postern.mqtt_retained WHERE ctid = ANY (ARRAY(
                       SELECT ctid FROM postern.mqtt_retained WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED))
                   RETURNING 1";
        Ok(self
            .pool
            .fetch(with_numbers(sql, [now.0, MQTT_PAGE as u64]))
            .await?
            .len()
            == MQTT_PAGE)
    }

    async fn forget_deleted_vhosts(&self, mut live: Vec<Id>, next_id: Id) -> Result<bool> {
        // It looks only between the ids of the live vhosts, so that their rows cost nothing.
        let sql = "WITH gaps AS (SELECT * FROM unnest($2::int8[], $3::int8[]) AS given (low, high)),
                   sessions AS (
                       DELETE FROM postern.mqtt_sessions WHERE ctid = ANY (ARRAY(
                           SELECT place FROM gaps, LATERAL (SELECT ctid AS place FROM postern.mqtt_sessions
                                                            WHERE vhost_id > low AND vhost_id < high OFFSET 0) found LIMIT $1))
                       RETURNING 1),
                   retained AS (
                       DELETE FROM postern.mqtt_retained WHERE ctid = ANY (ARRAY(
                           SELECT place FROM gaps, LATERAL (SELECT ctid AS place FROM postern.mqtt_retained
                                                            WHERE vhost_id > low AND vhost_id < high OFFSET 0) found LIMIT $1))
                       RETURNING 1)
                   TABLE sessions UNION ALL TABLE retained";
        live.sort();
        let ids = || live.iter().map(|id| id.0);
        let query = with_numbers(sql, [MQTT_PAGE as u64])
            .bind(signed([0].into_iter().chain(ids())))
            .bind(signed(ids().chain([next_id.0])));
        Ok(self.pool.fetch(query).await?.len() >= MQTT_PAGE)
    }
}

fn key_in(row: &PgRow) -> Result<SessionKey> {
    Ok(SessionKey {
        vhost: Id(unsigned(row, "vhost_id")?),
        client_id: text_in(row, "client_id")?,
    })
}
