//! An owner's reads of its own queue. Each returns at least one row if there is any, however large.

use std::collections::BTreeMap;
use std::ops::Range;

use postern_cluster::QueueId;
use postern_protocol::Message;
use sqlx::Row as _;
use sqlx::postgres::PgRow;

use super::lane::{signed, unsigned};
use super::{Row, Seq, Store, StoreError};

/// Wraps a selection of messages, to cut it off at `$2` bytes.
macro_rules! within_bytes {
    ($selection:literal) => {
        concat!(
            "SELECT seq, failures, properties, body
             FROM (SELECT *, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - size AS before
                   FROM (SELECT *, octet_length(properties) + octet_length(body) AS size FROM postern.messages
                         WHERE queue_id = $1 AND dead_reason IS NULL AND ",
            $selection,
            ") selected) sized WHERE before < $2 ORDER BY seq"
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
    ) -> Result<Vec<Row>, StoreError> {
        let query = sqlx::query(within_bytes!("seq >= $3 AND seq < $4 ORDER BY seq LIMIT $5"))
            .bind(queue.0.cast_signed())
            .bind(max_bytes as i64)
            .bind(range.start.cast_signed())
            .bind(range.end.cast_signed())
            .bind((max_bytes / 256).clamp(1, 4096) as i64);
        self.readers.fetch(query).await?.iter().map(read_row).collect()
    }

    /// The first live messages among `seqs`.
    pub async fn rows(
        &self,
        queue: QueueId,
        seqs: Vec<Seq>,
        max_bytes: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let query = sqlx::query(within_bytes!("seq = ANY ($3) ORDER BY seq"));
        let query = query.bind(queue.0.cast_signed()).bind(max_bytes as i64).bind(signed(seqs));
        self.readers.fetch(query).await?.iter().map(read_row).collect()
    }

    /// The body size of each of these messages that is still live.
    pub async fn sizes(&self, queue: QueueId, seqs: Vec<Seq>) -> Result<BTreeMap<Seq, u64>, StoreError> {
        let query = sqlx::query(
            "SELECT seq, octet_length(body)::int8 AS size FROM postern.messages
             WHERE queue_id = $1 AND seq = ANY ($2) AND dead_reason IS NULL",
        );
        let rows = self.readers.fetch(query.bind(queue.0.cast_signed()).bind(signed(seqs))).await?;
        rows.iter().map(|row| Ok((unsigned(row, "seq")?, unsigned(row, "size")?))).collect()
    }
}

fn read_row(row: &PgRow) -> Result<Row, StoreError> {
    let failures = row.try_get::<i32, _>("failures")?.cast_unsigned();
    Ok(Row { seq: unsigned(row, "seq")?, failures, message: message_in(row)? })
}

pub fn message_in(row: &PgRow) -> Result<Message, StoreError> {
    Message::from_stored(row.try_get("properties")?, row.try_get("body")?).map_err(StoreError::damaged)
}
