//! An owner's reads of its own queue: its messages, those that are delayed, and its deduplication keys.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use postern_catalog::QueueId;
use postern_memory::{MAX_CREDIT, SMALL_BYTES};
use postern_protocol::{KeyDigest, Message, OrderKey, Timestamp};
use postern_queue::{CachedRow, Delayed, Order, Payload, RowSummary, Seq, TimeKey};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Query, Request, with_numbers};
use crate::error::{Result, StoreError};
use crate::rows::{
    due_key_in, message_in, parts_of, shared_message_in, signed, time_in, unsigned, unsigned_32,
    within_bytes,
};

/// How many summaries one read brings at most.
pub const MAX_SUMMARIES: usize = 8192;

type Rows = Result<Vec<CachedRow>>;
type Summaries = Result<Vec<RowSummary>>;
/// With the keys of those among them that have been cancelled.
type Due = Result<(Vec<Delayed<Message>>, Vec<TimeKey>)>;
type KeyRanges = [(OrderKey, Range<Seq>)];
type SeenKeys = Result<Vec<(KeyDigest, Timestamp)>>;

/// A read that is cut off at some bytes still returns one row, if there is any. A large one comes in outline.
#[async_trait]
pub trait MessageStore: Send + Sync {
    /// The first live messages in `range`.
    async fn page(&self, queue: QueueId, range: Range<Seq>, max_bytes: usize) -> Rows;

    /// The same, without the messages of these keys.
    async fn page_past(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        max_bytes: usize,
        passed: &[OrderKey],
    ) -> Rows;

    /// The first `count` live messages of each key within its range, key after key.
    async fn summaries_of_keys(
        &self,
        queue: QueueId,
        wanted: &KeyRanges,
        count: usize,
    ) -> Summaries;

    /// The first live messages among `seqs`.
    async fn rows(&self, queue: QueueId, seqs: Vec<Seq>, max_bytes: usize) -> Rows;

    /// The whole of one message. Any node may read it, once it has the memory.
    async fn message(&self, queue: QueueId, seq: Seq) -> Result<Option<Message>>;

    /// Those of these messages that are still live, in order.
    async fn summaries(&self, queue: QueueId, seqs: Vec<Seq>) -> Summaries;

    /// Those of these messages that are kept as dead, in order.
    async fn dead_summaries(&self, queue: QueueId, seqs: Vec<Seq>) -> Summaries;

    /// The first live messages in `range`.
    async fn summary_page(&self, queue: QueueId, range: Range<Seq>, count: usize) -> Summaries;

    /// In order, the first messages from `start` on that have expired by `now`, and then the next that will.
    async fn expiring(&self, queue: QueueId, start: TimeKey, now: Timestamp) -> Summaries;

    /// The offset of a stream's earliest message that was not appended before `time`.
    async fn seek(&self, queue: QueueId, time: Timestamp) -> Result<Option<Seq>>;

    /// In order, the first delayed messages from `start` on that are due by `until`.
    async fn due(&self, queue: QueueId, start: TimeKey, until: Timestamp, max_bytes: usize) -> Due;

    async fn first_delayed(&self, queue: QueueId, start: TimeKey) -> Result<Option<TimeKey>>;

    /// Those of these delayed messages that are there.
    async fn delayed_among(&self, queue: QueueId, keys: &[TimeKey]) -> Result<Vec<TimeKey>>;

    /// Each key with the end of its window, which for an unseen key is long past.
    async fn seen_keys(&self, queue: QueueId, keys: &[KeyDigest]) -> SeenKeys;
}

macro_rules! rows_where {
    ($selection:literal) => {
        within_bytes!(outlining "seq", "postern.messages WHERE queue_id = $1 AND dead_reason IS NULL AND ", $selection)
    };
}

macro_rules! summaries_where {
    ($selection:literal) => {
        summaries_where!("dead_reason IS NULL", $selection)
    };
    ($state:literal, $selection:literal) => {
        concat!(
            "(SELECT seq, failures, expires_at, appended_at, order_key, retry_at, size,
                     octet_length(properties) AS properties_size
              FROM postern.whole_messages WHERE queue_id = $1 AND ",
            $state,
            " AND ",
            $selection,
            ")"
        )
    };
}

pub struct PgMessages(pub Arc<DbPool>);

#[async_trait]
impl MessageStore for PgMessages {
    async fn page(&self, queue: QueueId, range: Range<Seq>, max_bytes: usize) -> Rows {
        let sql = rows_where!("seq >= $4 AND seq < $5 ORDER BY seq LIMIT $6");
        self.0
            .all(paged(sql, queue, range, max_bytes), read_row)
            .await
    }

    async fn page_past(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        max_bytes: usize,
        passed: &[OrderKey],
    ) -> Rows {
        let sql = rows_where!(
            "seq >= $4 AND seq < $5 AND (order_key IN (SELECT unnest($7::int8[]))) IS NOT TRUE ORDER BY seq LIMIT $6"
        );
        let query =
            paged(sql, queue, range, max_bytes).bind(signed(passed.iter().map(|key| key.get())));
        self.0.all(query, read_row).await
    }

    async fn summaries_of_keys(
        &self,
        queue: QueueId,
        wanted: &KeyRanges,
        count: usize,
    ) -> Summaries {
        // The index by key has `queue_id + 0`, and so does this. A plan that was made on an empty table could
        // otherwise walk the primary key instead.
        let sql =
            "SELECT found.* FROM unnest($3::int8[], $4::int8[], $5::int8[]) WITH ORDINALITY AS wanted (key, low, high, place),
             LATERAL (SELECT seq, failures, expires_at, appended_at, order_key, retry_at, size,
                             octet_length(properties) AS properties_size
                      FROM postern.whole_messages
                      WHERE dead_reason IS NULL AND queue_id + 0 = $1 AND order_key = key AND seq >= low AND seq < high
                      ORDER BY seq LIMIT $2) found
             ORDER BY place, seq";
        let query = with_numbers(sql, [queue.0, count as u64])
            .bind(signed(wanted.iter().map(|(key, _)| key.get())))
            .bind(signed(wanted.iter().map(|(_, range)| range.start)))
            .bind(signed(wanted.iter().map(|(_, range)| range.end)));
        self.0.all(query, read_summary).await
    }

    async fn rows(&self, queue: QueueId, seqs: Vec<Seq>, max_bytes: usize) -> Rows {
        let query = cut_off(rows_where!("seq = ANY ($4) ORDER BY seq"), queue, max_bytes);
        self.0.all(query.bind(signed(seqs)), read_row).await
    }

    async fn message(&self, queue: QueueId, seq: Seq) -> Result<Option<Message>> {
        let sql = concat!(
            "SELECT properties, body, bytes_in_parts, ",
            parts_of!(queued),
            " AS parts FROM postern.messages sized WHERE queue_id = $1 AND seq = $2"
        );
        let query = || with_numbers(sql, [queue.0, seq]);
        if let Some(message) = self.0.first(query(), message_in).await? {
            return Ok(Some(message));
        }
        // Its owner may have committed it on a new primary, of which this node has yet to learn.
        self.0.database.ask_monitor(Request::Check).await?;
        self.0.first(query(), message_in).await
    }

    async fn summaries(&self, queue: QueueId, seqs: Vec<Seq>) -> Summaries {
        let query = with_numbers(summaries_where!("seq = ANY ($2) ORDER BY seq"), [queue.0]);
        self.0.all(query.bind(signed(seqs)), read_summary).await
    }

    async fn dead_summaries(&self, queue: QueueId, seqs: Vec<Seq>) -> Summaries {
        let sql = summaries_where!("dead_reason IS NOT NULL", "seq = ANY ($2) ORDER BY seq");
        self.0
            .all(
                with_numbers(sql, [queue.0]).bind(signed(seqs)),
                read_summary,
            )
            .await
    }

    async fn summary_page(&self, queue: QueueId, range: Range<Seq>, count: usize) -> Summaries {
        let sql = summaries_where!("seq >= $2 AND seq < $3 ORDER BY seq LIMIT $4");
        let query = with_numbers(sql, [queue.0, range.start, range.end, count as u64]);
        self.0.all(query, read_summary).await
    }

    async fn expiring(&self, queue: QueueId, start: TimeKey, now: Timestamp) -> Summaries {
        let sql = concat!(
            "SELECT * FROM (",
            summaries_where!(
                "(expires_at, seq) >= ($2, $3) AND expires_at <= $4 ORDER BY expires_at, seq LIMIT $5"
            ),
            " UNION ALL ",
            summaries_where!("expires_at > $4 ORDER BY expires_at, seq LIMIT 1"),
            ") both_parts ORDER BY expires_at, seq LIMIT $5"
        );
        let numbers = [queue.0, start.0.0, start.1, now.0, MAX_SUMMARIES as u64];
        self.0.all(with_numbers(sql, numbers), read_summary).await
    }

    async fn seek(&self, queue: QueueId, time: Timestamp) -> Result<Option<Seq>> {
        let sql = "SELECT seq FROM postern.messages WHERE queue_id = $1 AND appended_at >= $2
             ORDER BY appended_at, seq LIMIT 1";
        let query = with_numbers(sql, [queue.0, time.0]);
        self.0.first(query, |row| unsigned(row, "seq")).await
    }

    async fn due(&self, queue: QueueId, start: TimeKey, until: Timestamp, max_bytes: usize) -> Due {
        let sql = within_bytes!(
            with "due_at, number, failures, expires_at,
                  (SELECT true FROM postern.cancellations WHERE message_id = substr(properties, 4, 16)) AS is_cancelled",
            "due_at, number",
            "postern.delayed WHERE queue_id = $1 AND (due_at, number) >= ($3, $4) AND due_at <= $5
             ORDER BY due_at, number LIMIT 2000"
        );
        let numbers = [queue.0, max_bytes as u64, start.0.0, start.1, until.0];
        let (mut due, mut cancelled) = (Vec::new(), Vec::new());
        for row in self.0.fetch(with_numbers(sql, numbers)).await? {
            let delayed = read_delayed(&row)?;
            cancelled.extend(
                row.try_get::<Option<bool>, _>("is_cancelled")?
                    .map(|_| delayed.key),
            );
            due.push(delayed);
        }
        Ok((due, cancelled))
    }

    async fn delayed_among(&self, queue: QueueId, keys: &[TimeKey]) -> Result<Vec<TimeKey>> {
        let sql = "SELECT DISTINCT due_at, number FROM unnest($2::int8[], $3::int8[]) AS wanted (due_at, number)
             WHERE EXISTS (SELECT FROM postern.delayed d
                           WHERE queue_id = $1 AND d.due_at = wanted.due_at AND d.number = wanted.number OFFSET 0)
             ORDER BY due_at, number";
        let query = with_numbers(sql, [queue.0])
            .bind(signed(keys.iter().map(|(due_at, _)| due_at.0)))
            .bind(signed(keys.iter().map(|(_, number)| *number)));
        self.0.all(query, due_key_in).await
    }

    async fn first_delayed(&self, queue: QueueId, start: TimeKey) -> Result<Option<TimeKey>> {
        let sql = "SELECT due_at, number FROM postern.delayed WHERE queue_id = $1 AND (due_at, number) >= ($2, $3)
             ORDER BY due_at, number LIMIT 1";
        let query = with_numbers(sql, [queue.0, start.0.0, start.1]);
        self.0.first(query, due_key_in).await
    }

    async fn seen_keys(&self, queue: QueueId, keys: &[KeyDigest]) -> SeenKeys {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT wanted, (SELECT expires_at FROM postern.seen_keys WHERE queue_id = $1 AND digest = wanted)
             FROM unnest($2::bytea[]) AS wanted";
        let query = with_numbers(sql, [queue.0]).bind(keys);
        let read = |row: &PgRow| {
            let expires_at = time_in(row, "expires_at")?;
            Ok((row.try_get("wanted")?, expires_at.unwrap_or_default()))
        };
        self.0.all(query, read).await
    }
}

/// Binds the first three parameters of `rows_where`.
fn cut_off(sql: &'static str, queue: QueueId, max_bytes: usize) -> Query<'static> {
    let largest_whole = max_bytes.clamp(SMALL_BYTES, MAX_CREDIT) as i32;
    with_numbers(sql, [queue.0, max_bytes as u64]).bind(largest_whole)
}

/// Binds the first six parameters of a page.
fn paged(sql: &'static str, queue: QueueId, range: Range<Seq>, max_bytes: usize) -> Query<'static> {
    cut_off(sql, queue, max_bytes)
        .bind(range.start.cast_signed())
        .bind(range.end.cast_signed())
        .bind((max_bytes / 256).clamp(1, 4096) as i64)
}

fn order_in(row: &PgRow) -> Result<Order> {
    let key: Option<i64> = row.try_get("order_key")?;
    Ok(Order {
        key: key.and_then(|key| OrderKey::new(key.cast_unsigned())),
        retry_at: time_in(row, "retry_at")?.unwrap_or_default(),
    })
}

fn read_row(row: &PgRow) -> Result<CachedRow> {
    let message = if row.try_get::<Option<&[u8]>, _>("body")?.is_some() {
        Payload::Whole(message_in(row)?)
    } else {
        let head =
            Message::from_stored(row.try_get("properties")?, &[]).map_err(StoreError::damaged)?;
        let size = row.try_get::<i32, _>("size")? as usize;
        Payload::outline(&head, size.saturating_sub(head.size()))
    };
    Ok(CachedRow {
        seq: unsigned(row, "seq")?,
        failures: unsigned_32(row, "failures")?,
        expires_at: time_in(row, "expires_at")?,
        order: order_in(row)?,
        message,
    })
}

fn read_summary(row: &PgRow) -> Result<RowSummary> {
    Ok(RowSummary {
        seq: unsigned(row, "seq")?,
        failures: unsigned_32(row, "failures")?,
        expires_at: time_in(row, "expires_at")?,
        size: unsigned_32(row, "size")?,
        since: time_in(row, "appended_at")?,
        properties_size: unsigned_32(row, "properties_size")?,
        order: order_in(row)?,
    })
}

fn read_delayed(row: &PgRow) -> Result<Delayed<Message>> {
    Ok(Delayed {
        key: due_key_in(row)?,
        failures: unsigned_32(row, "failures")?,
        expires_at: time_in(row, "expires_at")?,
        contents: shared_message_in(row)?,
    })
}
