//! What the statements share: how rows are cut off, and how their columns are read.

use bytes::Bytes;
use postern_catalog::QueueId;
use postern_protocol::{Message, Timestamp};
use postern_queue::TimeKey;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::error::{Result, StoreError};

/// With its key, a part fills a page.
pub const PART_BYTES: usize = 8104;

/// Cuts a selection of rows with `properties` and `body`, in this order, off at `$2` bytes.
macro_rules! within_bytes {
    // For rows of `postern.messages`. The view `whole_messages` would put together even those that are cut off.
    (with_parts $order:literal, $($selection:literal),+) => {
        within_bytes!(
            @ "*, CASE WHEN bytes_in_parts IS NOT NULL THEN
                  (SELECT string_agg(bytes, ''::bytea ORDER BY number) FROM postern.body_parts
                   WHERE queue_id = sized.queue_id AND seq = sized.seq) END AS parts",
            " + coalesce(bytes_in_parts, 0)", $order, $($selection),+
        )
    };
    // The same, but a row of over `$3` bytes comes without its body.
    (outlining $order:literal, $($selection:literal),+) => {
        within_bytes!(
            @ "seq, failures, expires_at, properties, bytes_in_parts, size, CASE WHEN size <= $3 THEN body END AS body,
               CASE WHEN size <= $3 AND bytes_in_parts IS NOT NULL THEN
                  (SELECT string_agg(bytes, ''::bytea ORDER BY number) FROM postern.body_parts
                   WHERE queue_id = sized.queue_id AND seq = sized.seq) END AS parts",
            " + coalesce(bytes_in_parts, 0)", $order, $($selection),+
        )
    };
    ($order:literal, $($selection:literal),+) => { within_bytes!(@ "*", "", $order, $($selection),+) };
    (@ $columns:literal, $more_bytes:literal, $order:literal, $($selection:literal),+) => {
        concat!(
            "SELECT ", $columns,
            " FROM (SELECT *, sum(size) OVER (ORDER BY ", $order, " ROWS UNBOUNDED PRECEDING) - size AS before
                    FROM (SELECT *, octet_length(properties) + octet_length(body)", $more_bytes, " AS size FROM ",
            $($selection,)+
            ") selected) sized WHERE before < $2 ORDER BY ", $order
        )
    };
}
pub(super) use within_bytes;

/// PostgreSQL has no unsigned integers; ids and counts keep their bits in a `bigint`.
pub fn unsigned(row: &PgRow, column: &str) -> Result<u64> {
    Ok(row.try_get::<i64, _>(column)?.cast_unsigned())
}

pub fn signed(numbers: impl IntoIterator<Item = u64>) -> Vec<i64> {
    numbers.into_iter().map(u64::cast_signed).collect()
}

pub fn ids(queues: &[QueueId]) -> Vec<i64> {
    signed(queues.iter().map(|queue| queue.0))
}

pub fn unsigned_32(row: &PgRow, column: &str) -> Result<u32> {
    Ok(row.try_get::<i32, _>(column)?.cast_unsigned())
}

pub fn time_in(row: &PgRow, column: &str) -> Result<Option<Timestamp>> {
    let micros: Option<i64> = row.try_get(column)?;
    Ok(micros.map(|micros| Timestamp(micros.cast_unsigned())))
}

/// Of a row of `postern.delayed`.
pub fn due_key_in(row: &PgRow) -> Result<TimeKey> {
    let due_at = Timestamp(unsigned(row, "due_at")?);
    Ok((due_at, unsigned(row, "number")?))
}

/// Of a column in MessagePack.
pub fn decoded<T: DeserializeOwned>(row: &PgRow, column: &str) -> Result<T> {
    rmp_serde::from_slice(row.try_get(column)?).map_err(StoreError::damaged)
}

pub fn message_in(row: &PgRow) -> Result<Message> {
    Message::from_stored(row.try_get("properties")?, row.try_get("body")?)
        .map_err(StoreError::damaged)
}

/// Of a row that was selected `with_parts`.
pub fn whole_message_in(row: &PgRow) -> Result<Message> {
    let Some(bytes_in_parts) = row.try_get::<Option<i32>, _>("bytes_in_parts")? else {
        return message_in(row);
    };
    let parts = row
        .try_get::<Option<&[u8]>, _>("parts")?
        .filter(|parts| parts.len() == bytes_in_parts as usize);
    let parts = parts.ok_or_else(|| StoreError::damaged("a part of its body is missing"))?;
    let bytes = [row.try_get("properties")?, parts, row.try_get("body")?].concat();
    Message::try_from(Bytes::from(bytes)).map_err(StoreError::damaged)
}
