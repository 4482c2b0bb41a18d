//! An owner's reads of its own queue. Each returns at least one row if there is any, and a large one in outline.

use std::ops::Range;

use postern_catalog::QueueId;
use postern_protocol::{Message, Timestamp};
use sqlx::Row as _;
use sqlx::postgres::PgRow;

use super::database::{Errand, Query};
use super::rows::{particulars, signed, time_in, unsigned, whole_message_in, within_bytes};
use super::{Store, StoreError};
use postern_memory::{MAX_CREDIT, SMALL_BYTES};
use postern_queue::{CachedRow, Payload, RowSummary, Seq, TimeKey};

/// How many stubs one read brings at most.
pub const MAX_SUMMARIES: usize = 8192;

macro_rules! rows_where {
    ($selection:literal) => {
        within_bytes!(outlining "seq", "postern.messages WHERE queue_id = $1 AND dead_reason IS NULL AND ", $selection)
    };
}

macro_rules! summaries_where {
    ($selection:literal) => {
        concat!(
            "(SELECT seq, failures, expires_at, appended_at, size, octet_length(properties) AS properties_size
              FROM postern.whole_messages
              WHERE queue_id = $1 AND dead_reason IS NULL AND ",
            $selection,
            ")"
        )
    };
}

impl Store {
    /// The first live messages in `range`.
    pub async fn page(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        max_bytes: usize,
    ) -> Result<Vec<CachedRow>, StoreError> {
        let query = sqlx::query(rows_where!("seq >= $4 AND seq < $5 ORDER BY seq LIMIT $6"))
            .bind(queue.0.cast_signed())
            .bind(max_bytes as i64)
            .bind(largest_whole(max_bytes))
            .bind(range.start.cast_signed())
            .bind(range.end.cast_signed())
            .bind((max_bytes / 256).clamp(1, 4096) as i64);
        self.pool.fetch(query).await?.iter().map(read_row).collect()
    }

    /// The first live messages among `seqs`.
    pub async fn rows(
        &self,
        queue: QueueId,
        seqs: Vec<Seq>,
        max_bytes: usize,
    ) -> Result<Vec<CachedRow>, StoreError> {
        let query = sqlx::query(rows_where!("seq = ANY ($4) ORDER BY seq"));
        let query = query
            .bind(queue.0.cast_signed())
            .bind(max_bytes as i64)
            .bind(largest_whole(max_bytes));
        let query = query.bind(signed(seqs));
        self.pool.fetch(query).await?.iter().map(read_row).collect()
    }

    /// The whole of one message. Any node may read it, once it has the memory.
    pub async fn message(&self, queue: QueueId, seq: Seq) -> Result<Option<Message>, StoreError> {
        if let Some(message) = self.find_message(queue, seq).await? {
            return Ok(Some(message));
        }
        // Its owner may have committed it on a new primary, of which this node has yet to learn.
        self.database.ask_warden(Errand::Check).await?;
        self.find_message(queue, seq).await
    }

    async fn find_message(&self, queue: QueueId, seq: Seq) -> Result<Option<Message>, StoreError> {
        let query = sqlx::query(
            "SELECT properties, body, bytes_in_parts,
                    (SELECT string_agg(bytes, ''::bytea ORDER BY number) FROM postern.body_parts
                     WHERE queue_id = $1 AND seq = $2) AS parts
             FROM postern.messages WHERE queue_id = $1 AND seq = $2",
        );
        let query = query.bind(queue.0.cast_signed()).bind(seq.cast_signed());
        self.pool
            .fetch(query)
            .await?
            .first()
            .map(whole_message_in)
            .transpose()
    }

    /// Those of these messages that are still live, in order.
    pub async fn summaries(
        &self,
        queue: QueueId,
        seqs: Vec<Seq>,
    ) -> Result<Vec<RowSummary>, StoreError> {
        let query = sqlx::query(summaries_where!("seq = ANY ($2) ORDER BY seq"));
        self.fetch_summaries(query.bind(queue.0.cast_signed()).bind(signed(seqs)))
            .await
    }

    /// The first live messages in `range`.
    pub async fn summary_page(
        &self,
        queue: QueueId,
        range: Range<Seq>,
        count: usize,
    ) -> Result<Vec<RowSummary>, StoreError> {
        let query = sqlx::query(summaries_where!(
            "seq >= $2 AND seq < $3 ORDER BY seq LIMIT $4"
        ));
        let query = query
            .bind(queue.0.cast_signed())
            .bind(range.start.cast_signed())
            .bind(range.end.cast_signed());
        self.fetch_summaries(query.bind(count as i64)).await
    }

    /// The offset of a stream's earliest message that was not appended before `time`.
    pub async fn seek(&self, queue: QueueId, time: Timestamp) -> Result<Option<Seq>, StoreError> {
        let query = sqlx::query(
            "SELECT seq FROM postern.messages WHERE queue_id = $1 AND appended_at >= $2
             ORDER BY appended_at, seq LIMIT 1",
        );
        let rows = self
            .pool
            .fetch(query.bind(queue.0.cast_signed()).bind(time.0.cast_signed()))
            .await?;
        rows.first().map(|row| unsigned(row, "seq")).transpose()
    }

    /// In order, the first messages from `start` on that have expired by `now`, and then the next that will.
    pub async fn expiring(
        &self,
        queue: QueueId,
        start: TimeKey,
        now: Timestamp,
    ) -> Result<Vec<RowSummary>, StoreError> {
        let query = sqlx::query(concat!(
            "SELECT * FROM (",
            summaries_where!(
                "(expires_at, seq) >= ($2, $3) AND expires_at <= $4 ORDER BY expires_at, seq LIMIT $5"
            ),
            " UNION ALL ",
            summaries_where!("expires_at > $4 ORDER BY expires_at, seq LIMIT 1"),
            ") both_parts ORDER BY expires_at, seq LIMIT $5"
        ));
        let query = signed([queue.0, start.0.0, start.1, now.0])
            .into_iter()
            .fold(query, Query::bind);
        self.fetch_summaries(query.bind(MAX_SUMMARIES as i64)).await
    }

    async fn fetch_summaries(&self, query: Query<'_>) -> Result<Vec<RowSummary>, StoreError> {
        let read = |row: &PgRow| {
            let ((failures, expires_at), size) = (
                particulars(row)?,
                row.try_get::<i32, _>("size")?.cast_unsigned(),
            );
            Ok(RowSummary {
                seq: unsigned(row, "seq")?,
                failures,
                expires_at,
                size,
                since: time_in(row, "appended_at")?,
                properties_size: row.try_get::<i32, _>("properties_size")?.cast_unsigned(),
            })
        };
        self.pool.fetch(query).await?.iter().map(read).collect()
    }
}

fn largest_whole(max_bytes: usize) -> i32 {
    max_bytes.clamp(SMALL_BYTES, MAX_CREDIT) as i32
}

fn read_row(row: &PgRow) -> Result<CachedRow, StoreError> {
    let (failures, expires_at) = particulars(row)?;
    let message = if row.try_get::<Option<&[u8]>, _>("body")?.is_some() {
        Payload::Whole(whole_message_in(row)?)
    } else {
        let head =
            Message::from_stored(row.try_get("properties")?, &[]).map_err(StoreError::damaged)?;
        let size = row.try_get::<i32, _>("size")? as usize;
        Payload::outline(&head, size.saturating_sub(head.size()))
    };
    Ok(CachedRow {
        seq: unsigned(row, "seq")?,
        failures,
        expires_at,
        message,
    })
}
