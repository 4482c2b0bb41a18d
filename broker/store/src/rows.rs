//! What the statements share: how rows are cut off, and how their columns are read.

use bytes::Bytes;
use postern_catalog::Level;
use postern_catalog::QueueId;
use postern_protocol::{BodyKey, Message, Timestamp};
use postern_queue::TimeKey;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::error::{Result, StoreError};

/// The parts of the body of a row named `sized`. One in `postern.messages` may have a body of its own.
macro_rules! parts_of {
    (shared) => { parts_of!("sized.body_origin", "sized.body_number") };
    (queued) => { parts_of!("coalesce(sized.body_origin, sized.queue_id)", "coalesce(sized.body_number, sized.seq)") };
    ($origin:literal, $number:literal) => {
        concat!(
            "CASE WHEN bytes_in_parts IS NOT NULL THEN (SELECT bytes FROM postern.joined_parts WHERE body_origin = ",
            $origin, " AND body_number = ", $number, ") END"
        )
    };
}
pub(super) use parts_of;

/// Cuts a selection of messages' rows, in this order, off at `$2` bytes. Only those that stay get their parts.
/// The result names its columns, since a prepared statement with `*` fails once a later release has added one.
macro_rules! within_bytes {
    // For rows of `postern.messages`.
    (queued $order:literal, $($selection:literal),+) => {
        within_bytes!(
            @ concat!(
                "seq, failures, expires_at, appended_at, dead_reason, properties, body, bytes_in_parts, ",
                parts_of!(queued), " AS parts"
            ),
            $order, $($selection),+
        )
    };
    // The same, but a row of over `$3` bytes comes without its body.
    (outlining $order:literal, $($selection:literal),+) => {
        within_bytes!(
            @ concat!(
                "seq, failures, expires_at, order_key, retry_at, properties, bytes_in_parts, size,
                 CASE WHEN size <= $3 THEN body END AS body,
                 CASE WHEN size <= $3 THEN ", parts_of!(queued), " END AS parts"
            ),
            $order, $($selection),+
        )
    };
    // For the other tables, with these further columns.
    (with $columns:literal, $order:literal, $($selection:literal),+) => {
        within_bytes!(
            @ concat!(
                $columns, ", size, properties, body, bytes_in_parts, body_origin, body_number, ",
                parts_of!(shared), " AS parts"
            ),
            $order, $($selection),+
        )
    };
    (@ $columns:expr, $order:literal, $($selection:literal),+) => {
        concat!(
            "SELECT ", $columns,
            " FROM (SELECT *, sum(size) OVER (ORDER BY ", $order, " ROWS UNBOUNDED PRECEDING) - size AS before
                    FROM (SELECT *, octet_length(properties) + octet_length(body) + coalesce(bytes_in_parts, 0) AS size
                          FROM ",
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

/// Of a column that holds UTF-8 as `bytea`.
pub fn text_in(row: &PgRow, column: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(row.try_get(column)?).into_owned())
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

/// Of a row that was selected with its `parts`.
pub fn message_in(row: &PgRow) -> Result<Message> {
    let Some(bytes_in_parts) = row.try_get::<Option<i32>, _>("bytes_in_parts")? else {
        return Message::from_stored(row.try_get("properties")?, row.try_get("body")?)
            .map_err(StoreError::damaged);
    };
    let parts = row
        .try_get::<Option<&[u8]>, _>("parts")?
        .filter(|parts| parts.len() == bytes_in_parts as usize);
    let parts = parts.ok_or_else(|| StoreError::damaged("a part of its body is missing"))?;
    let bytes = [row.try_get("properties")?, parts, row.try_get("body")?].concat();
    Message::try_from(Bytes::from(bytes)).map_err(StoreError::damaged)
}

/// The same, for a row that is to be replaced by others, which will share its body.
pub fn shared_message_in(row: &PgRow) -> Result<Message> {
    let message = message_in(row)?;
    let Some(origin) = row.try_get::<Option<i64>, _>("body_origin")? else {
        return Ok(message);
    };
    Ok(message.with_stored_body(BodyKey {
        origin: origin.cast_unsigned(),
        number: unsigned(row, "body_number")?,
    }))
}

pub fn cluster_level(row: &PgRow) -> Result<Level> {
    Ok(Level(unsigned_32(row, "level")?))
}
