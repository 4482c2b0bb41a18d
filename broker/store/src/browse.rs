//! Reads of a queue's rows that any node may make, since they change nothing.

use std::ops::Range;

use postern_catalog::QueueId;
use postern_protocol::{Message, MessageId};
use postern_queue::{Listed, Location, PageSize};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::database::Query;
use super::rows::{
    message_in, particulars, signed, time_in, unsigned, whole_message_in, within_bytes,
};
use super::{Store, StoreError};
use postern_queue::{Seq, TimeKey};

/// More than a queue can have leased.
const MAX_ROWS_SEARCHED: i64 = 300_000;

impl Store {
    /// The first live messages in these spans, in their order.
    pub async fn list_queued(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        size: PageSize,
    ) -> Result<Vec<Listed>, StoreError> {
        let statement = within_bytes!(
            with_parts "span, seq",
            "(SELECT m.*, span FROM unnest($4::int8[], $5::int8[]) WITH ORDINALITY AS s (low, high, span),
                  LATERAL (SELECT * FROM postern.messages
                           WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL
                           ORDER BY seq LIMIT $3) m
              ORDER BY span, seq LIMIT $3) found"
        );
        self.list(bind_spans(paged(statement, queue, size), spans), |row| {
            queued(row, Location::Queued)
        })
        .await
    }

    pub async fn list_dead(
        &self,
        queue: QueueId,
        start: Seq,
        size: PageSize,
    ) -> Result<Vec<Listed>, StoreError> {
        let statement = within_bytes!(
            with_parts "seq",
            "postern.messages WHERE queue_id = $1 AND dead_reason IS NOT NULL AND seq >= $4 ORDER BY seq LIMIT $3"
        );
        self.list(
            paged(statement, queue, size).bind(start.cast_signed()),
            |row| queued(row, Location::Dead),
        )
        .await
    }

    pub async fn list_delayed(
        &self,
        queue: QueueId,
        start: TimeKey,
        size: PageSize,
    ) -> Result<Vec<Listed>, StoreError> {
        let statement = within_bytes!(
            "due_at, number",
            "postern.delayed WHERE queue_id = $1 AND (due_at, number) >= ($4, $5) ORDER BY due_at, number LIMIT $3"
        );
        let query = paged(statement, queue, size)
            .bind(start.0.0.cast_signed())
            .bind(start.1.cast_signed());
        self.list(query, |row| {
            listed(
                row,
                Location::Delayed(super::delayed::key_in(row)?),
                message_in(row)?,
            )
        })
        .await
    }

    pub async fn find_at(
        &self,
        queue: QueueId,
        location: Location,
    ) -> Result<Option<Listed>, StoreError> {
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

    /// Looks at the first live messages of each span.
    pub async fn find_by_id(
        &self,
        queue: QueueId,
        spans: &[Range<Seq>],
        id: MessageId,
    ) -> Result<Option<Seq>, StoreError> {
        let query = sqlx::query(
            "SELECT seq FROM unnest($5::int8[], $6::int8[]) AS s (low, high),
                 LATERAL (SELECT seq, properties FROM postern.messages
                          WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL
                          ORDER BY seq LIMIT $2) m
             WHERE substr(properties, $3, 16) = $4 LIMIT 1",
        );
        let query = query.bind(queue.0.cast_signed()).bind(MAX_ROWS_SEARCHED);
        let query = query.bind(MessageId::AT as i32 + 1).bind(id.to_bytes());
        self.pool
            .fetch(bind_spans(query, spans))
            .await?
            .first()
            .map(|row| unsigned(row, "seq"))
            .transpose()
    }

    async fn list(
        &self,
        query: Query<'_>,
        read: fn(&PgRow) -> Result<Listed, StoreError>,
    ) -> Result<Vec<Listed>, StoreError> {
        self.pool.fetch(query).await?.iter().map(read).collect()
    }
}

fn paged(
    statement: &'static str,
    queue: QueueId,
    PageSize { count, bytes }: PageSize,
) -> Query<'static> {
    sqlx::query(statement)
        .bind(queue.0.cast_signed())
        .bind(bytes as i64)
        .bind(count as i64)
}

fn bind_spans<'a>(query: Query<'a>, spans: &[Range<Seq>]) -> Query<'a> {
    query
        .bind(signed(spans.iter().map(|span| span.start)))
        .bind(signed(spans.iter().map(|span| span.end)))
}

fn queued(row: &PgRow, location: fn(Seq) -> Location) -> Result<Listed, StoreError> {
    let (appended_at, dead_reason) = (time_in(row, "appended_at")?, row.try_get("dead_reason")?);
    Ok(Listed {
        appended_at,
        dead_reason,
        ..listed(row, location(unsigned(row, "seq")?), whole_message_in(row)?)?
    })
}

fn listed(row: &PgRow, location: Location, message: Message) -> Result<Listed, StoreError> {
    let (failures, expires_at) = particulars(row)?;
    Ok(Listed {
        location,
        failures,
        expires_at,
        appended_at: None,
        dead_reason: None,
        message,
    })
}
