//! Reads of a queue's rows that any node may make, since they change nothing.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use postern_catalog::QueueId;
use postern_protocol::{Message, MessageId};
use postern_queue::{Listed, Location, PageSize, Seq, TimeKey};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Query, with_numbers};
use crate::error::Result;
use crate::rows::{
    due_key_in, message_in, parts_of, signed, time_in, unsigned, unsigned_32, within_bytes,
};

/// More than a queue can have in flight.
const MAX_ROWS_SEARCHED: u64 = 300_000;

#[async_trait]
pub trait BrowseStore: Send + Sync {
    /// The first live messages in these spans, in their order.
    async fn list_queued(&self, queue: QueueId, spans: &[Range<Seq>], size: PageSize) -> Listing;

    async fn list_dead(&self, queue: QueueId, start: Seq, size: PageSize) -> Listing;

    async fn list_delayed(&self, queue: QueueId, start: TimeKey, size: PageSize) -> Listing;

    /// Where the last of the first `count` live messages in these spans is, if there are so many. It reads no bodies.
    async fn pass_queued(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        count: usize,
    ) -> Result<Option<Seq>>;

    /// Looks at the first live messages of each span.
    async fn find_by_id(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        id: MessageId,
    ) -> Result<Option<Seq>>;

    async fn find_at(&self, queue: QueueId, location: Location) -> Result<Option<Listed>> {
        let one = PageSize { count: 1, bytes: 1 };
        let mut first = match location {
            Location::Queued(seq) => {
                self.list_queued(queue, std::slice::from_ref(&(seq..seq + 1)), one)
                    .await?
            }
            Location::Dead(seq) => self.list_dead(queue, seq, one).await?,
            Location::Delayed(key) => self.list_delayed(queue, key, one).await?,
        };
        Ok(first.pop().filter(|listed| listed.location == location))
    }
}

type Listing = Result<Vec<Listed>>;

pub struct PgBrowsing(pub Arc<DbPool>);

#[async_trait]
impl BrowseStore for PgBrowsing {
    async fn list_queued(&self, queue: QueueId, spans: &[Range<Seq>], size: PageSize) -> Listing {
        let sql = within_bytes!(
            queued "span, seq",
            "(SELECT m.*, span FROM unnest($4::int8[], $5::int8[]) WITH ORDINALITY AS s (low, high, span),
                  LATERAL (SELECT * FROM postern.messages
                           WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL
                           ORDER BY seq LIMIT $3) m
              ORDER BY span, seq LIMIT $3) found"
        );
        let query = bind_spans(paged(sql, queue, size), spans);
        self.0.all(query, |row| queued(row, Location::Queued)).await
    }

    async fn list_dead(&self, queue: QueueId, start: Seq, size: PageSize) -> Listing {
        let sql = within_bytes!(
            queued "seq",
            "postern.messages WHERE queue_id = $1 AND dead_reason IS NOT NULL AND seq >= $4 ORDER BY seq LIMIT $3"
        );
        let query = paged(sql, queue, size).bind(start.cast_signed());
        self.0.all(query, |row| queued(row, Location::Dead)).await
    }

    async fn list_delayed(&self, queue: QueueId, start: TimeKey, size: PageSize) -> Listing {
        let sql = within_bytes!(
            with "due_at, number, failures, expires_at",
            "due_at, number",
            "postern.delayed WHERE queue_id = $1 AND (due_at, number) >= ($4, $5) ORDER BY due_at, number LIMIT $3"
        );
        let query = paged(sql, queue, size).bind(start.0.0.cast_signed());
        let read = |row: &PgRow| listed(row, Location::Delayed(due_key_in(row)?), message_in(row)?);
        self.0.all(query.bind(start.1.cast_signed()), read).await
    }

    async fn pass_queued(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        count: usize,
    ) -> Result<Option<Seq>> {
        let sql = "SELECT seq FROM unnest($3::int8[], $4::int8[]) WITH ORDINALITY AS s (low, high, span),
                   LATERAL (SELECT seq FROM postern.messages
                            WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL ORDER BY seq LIMIT $2) m
                   ORDER BY span, seq OFFSET $2 - 1 LIMIT 1";
        let query = bind_spans(with_numbers(sql, [queue.0, count as u64]), spans);
        self.0.first(query, |row| unsigned(row, "seq")).await
    }

    async fn find_by_id(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        id: MessageId,
    ) -> Result<Option<Seq>> {
        let sql = "SELECT seq FROM unnest($5::int8[], $6::int8[]) AS s (low, high),
                 LATERAL (SELECT seq, properties FROM postern.messages
                          WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL
                          ORDER BY seq LIMIT $2) m
             WHERE substr(properties, $3, 16) = $4 LIMIT 1";
        let query = with_numbers(sql, [queue.0, MAX_ROWS_SEARCHED]);
        let query = query.bind(MessageId::AT as i32 + 1).bind(id.to_bytes());
        let query = bind_spans(query, spans);
        self.0.first(query, |row| unsigned(row, "seq")).await
    }
}

fn paged(sql: &'static str, queue: QueueId, size: PageSize) -> Query<'static> {
    with_numbers(sql, [queue.0, size.bytes as u64, size.count as u64])
}

fn bind_spans<'a>(query: Query<'a>, spans: &[Range<Seq>]) -> Query<'a> {
    query
        .bind(signed(spans.iter().map(|span| span.start)))
        .bind(signed(spans.iter().map(|span| span.end)))
}

fn queued(row: &PgRow, location: fn(Seq) -> Location) -> Result<Listed> {
    Ok(Listed {
        appended_at: time_in(row, "appended_at")?,
        dead_reason: row.try_get("dead_reason")?,
        ..listed(row, location(unsigned(row, "seq")?), message_in(row)?)?
    })
}

fn listed(row: &PgRow, location: Location, message: Message) -> Result<Listed> {
    Ok(Listed {
        location,
        failures: unsigned_32(row, "failures")?,
        expires_at: time_in(row, "expires_at")?,
        appended_at: None,
        dead_reason: None,
        message,
    })
}
