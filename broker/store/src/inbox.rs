//! The messages that applications publish from SQL.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use postern_protocol::{Message, MessageId, Timestamp};
use postern_queue::Handoff;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Statement, with_numbers};
use crate::error::Result;
use crate::handoff::bytes_of;
use crate::handoff_rows::{INSERT_HANDOFFS, INSERT_PARTS, add_due_handoffs};
use crate::parameters::Parameters;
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
    /// Encoded. They replace the content type.
    pub basic_properties: Option<Vec<u8>>,
    /// Of a finished message, as a replay or a schedule gives it. They replace all of the above but the vhost.
    pub properties: Option<Vec<u8>>,
    /// The one queue that it is for, which refused it before.
    pub queue: Option<String>,
    pub body: Vec<u8>,
    /// An argument that has no form in UTF-8, which the database's encoding may allow.
    pub garbled: Option<&'static str>,
}

impl Posted {
    pub fn size(&self) -> usize {
        self.body.len()
            + self.properties.as_ref().map_or(0, Vec::len)
            + self.headers.as_ref().map_or(0, String::len)
    }
}

/// A posted message that is to reach no queue.
pub struct Undelivered<'a> {
    pub posted: &'a Posted,
    pub message: Message,
    pub reason: String,
}

/// How many messages one read brings at most, and how many addresses.
pub const MAX_POSTED: usize = 2000;
/// An address with more messages than this comes without their numbers.
pub const MAX_NUMBERS_PER_ADDRESS: usize = 500;

/// Where some of the inbox's messages are published to.
#[derive(Debug)]
pub struct Address {
    pub vhost: String,
    pub exchange: String,
    /// `None` stands for any.
    pub routing_key: Option<String>,
    pub numbers: Option<Vec<u64>>,
}

#[async_trait]
pub trait InboxStore: Send + Sync {
    /// The first that are committed, in order.
    async fn posted(&self, max_bytes: usize) -> Result<Vec<Posted>>;

    /// The first of these, in order.
    async fn posted_among(&self, numbers: Vec<u64>, max_bytes: usize) -> Result<Vec<Posted>>;

    async fn newest_posted(&self) -> Result<Option<u64>>;

    /// Those of all the messages at one moment, or `None` if they are too many. Without `by_key`, only the default
    /// exchange's keys are told apart.
    async fn addresses(&self, by_key: bool) -> Result<Option<Vec<Address>>>;

    /// Moves each message out of the inbox, unless another node has done so first.
    async fn forward_posted(&self, handoffs: &[Handoff], kept: &[Undelivered<'_>]) -> Result<()>;
}

/// Cuts a selection off at `$1` bytes and `$2` rows.
macro_rules! first_posted {
    ($condition:literal) => {
        concat!(
            "SELECT id, published_at, delay_ms, uuid_send(message_id) AS id_bytes, basic_properties, properties, queue,
                    coalesce(vhost_name, postern.as_bytes(vhost)) AS vhost,
                    postern.as_bytes(exchange) AS exchange, postern.as_bytes(routing_key) AS routing_key,
                    postern.as_bytes(content_type) AS content_type, postern.as_bytes(headers) AS headers, body
             FROM (SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS before
                   FROM (SELECT *, 1 + octet_length(body) + coalesce(octet_length(headers), octet_length(properties), 0) AS size
                         FROM postern.inbox ",
            $condition,
            " ORDER BY id LIMIT $2) first) sized
             WHERE before < $1 ORDER BY id"
        )
    };
}

pub struct PgInbox(pub Arc<DbPool>);

#[async_trait]
impl InboxStore for PgInbox {
    async fn posted(&self, max_bytes: usize) -> Result<Vec<Posted>> {
        let query = with_numbers(first_posted!(""), [max_bytes as u64, MAX_POSTED as u64]);
        self.0.all(query, read_posted).await
    }

    async fn posted_among(&self, numbers: Vec<u64>, max_bytes: usize) -> Result<Vec<Posted>> {
        let query = with_numbers(
            first_posted!("WHERE id = ANY ($3)"),
            [max_bytes as u64, MAX_POSTED as u64],
        );
        self.0.all(query.bind(signed(numbers)), read_posted).await
    }

    async fn newest_posted(&self) -> Result<Option<u64>> {
        let query = sqlx::query("SELECT id FROM postern.inbox ORDER BY id DESC LIMIT 1");
        self.0.first(query, |row| unsigned(row, "id")).await
    }

    async fn addresses(&self, by_key: bool) -> Result<Option<Vec<Address>>> {
        let sql = "SELECT postern.as_bytes(vhost) AS vhost, postern.as_bytes(exchange) AS exchange,
                          postern.as_bytes(routing_key) AS routing_key, numbers
                   FROM (SELECT vhost, exchange, CASE WHEN $3 OR exchange = '' THEN routing_key END AS routing_key,
                                CASE WHEN count(*) <= $2 THEN array_agg(id) END AS numbers
                         FROM postern.inbox GROUP BY 1, 2, 3 LIMIT $1 + 1) addresses";
        let query = with_numbers(sql, [MAX_POSTED as u64, MAX_NUMBERS_PER_ADDRESS as u64]);
        let addresses = self.0.all(query.bind(by_key), read_address).await?;
        Ok((addresses.len() <= MAX_POSTED).then_some(addresses))
    }

    async fn forward_posted(&self, handoffs: &[Handoff], kept: &[Undelivered<'_>]) -> Result<()> {
        static TEXT: OnceLock<String> = OnceLock::new();
        let template = || {
            format!(
                "WITH taken AS (DELETE FROM postern.inbox WHERE id = ANY ({{numbers}}) RETURNING id),
                 kept AS (INSERT INTO postern.undelivered (reason, vhost, queue, properties, body)
                          SELECT postern.as_text(reason), vhost, queue, properties, body FROM {{failures}}
                          WHERE (number IN (SELECT id FROM taken)) IS TRUE),
                 parts AS ({INSERT_PARTS} WHERE (number IN (SELECT id FROM taken)) IS TRUE)
                 {INSERT_HANDOFFS} WHERE (number IN (SELECT id FROM taken)) IS TRUE"
            )
        };
        let mut parameters = Parameters::default();
        let routed = handoffs.iter().map(|handoff| handoff.id.number);
        parameters.value(
            "numbers",
            signed(routed.chain(kept.iter().map(|it| it.posted.number))),
        );
        parameters
            .set("failures", kept.iter().collect())
            .number("number", |it| it.posted.number)
            .column("reason", |it| it.reason.as_bytes())
            .column("vhost", |it| it.posted.vhost.as_bytes())
            .column("queue", |it| it.posted.queue.as_deref().map(str::as_bytes))
            .column("properties", |it| it.message.properties())
            .column("body", |it| it.message.body());
        add_due_handoffs(&mut parameters, handoffs.iter());
        let query = parameters.into_query(&TEXT, template, self.0.database.targets())?;
        let kept_bytes: usize = kept.iter().map(|it| it.message.size()).sum();
        let statement = Statement::writing(bytes_of(handoffs) + kept_bytes, query);
        // A leader that was paused in the middle of this statement holds the rows.
        self.0.fetch_evicting_blockers(statement).await.map(drop)
    }
}

fn read_address(row: &PgRow) -> Result<Address> {
    let text = |column| -> Result<Option<String>> {
        let bytes: Option<&[u8]> = row.try_get(column)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
    };
    let numbers: Option<Vec<i64>> = row.try_get("numbers")?;
    Ok(Address {
        vhost: text("vhost")?.unwrap_or_default(),
        exchange: text("exchange")?.unwrap_or_default(),
        routing_key: text("routing_key")?,
        numbers: numbers.map(|numbers| numbers.into_iter().map(i64::cast_unsigned).collect()),
    })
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
        queue: text("queue")?,
        basic_properties: row.try_get("basic_properties")?,
        properties: row.try_get("properties")?,
        body: row.try_get("body")?,
        garbled,
    })
}
