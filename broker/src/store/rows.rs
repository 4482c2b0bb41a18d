//! What the statements share: how rows are cut off, and how their columns are read.

use postern_protocol::{Message, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::StoreError;

/// Cuts a selection of rows with `properties` and `body`, in this order, off at `$2` bytes.
macro_rules! within_bytes {
    ($order:literal, $($selection:literal),+) => {
        concat!(
            "SELECT * FROM (SELECT *, sum(size) OVER (ORDER BY ", $order, " ROWS UNBOUNDED PRECEDING) - size AS before
                            FROM (SELECT *, octet_length(properties) + octet_length(body) AS size FROM ",
            $($selection,)+
            ") selected) sized WHERE before < $2 ORDER BY ", $order
        )
    };
}
pub(super) use within_bytes;

/// PostgreSQL has no unsigned integers; ids and counts keep their bits in a `bigint`.
pub fn unsigned(row: &PgRow, column: &str) -> Result<u64, StoreError> {
    Ok(row.try_get::<i64, _>(column)?.cast_unsigned())
}

pub fn signed(numbers: impl IntoIterator<Item = u64>) -> Vec<i64> {
    numbers.into_iter().map(u64::cast_signed).collect()
}

pub fn time_in(row: &PgRow, column: &str) -> Result<Option<Timestamp>, StoreError> {
    Ok(row.try_get::<Option<i64>, _>(column)?.map(|time| Timestamp(time.cast_unsigned())))
}

/// Its failures and its expiry.
pub fn particulars(row: &PgRow) -> Result<(u32, Option<Timestamp>), StoreError> {
    Ok((row.try_get::<i32, _>("failures")?.cast_unsigned(), time_in(row, "expires_at")?))
}

pub fn message_in(row: &PgRow) -> Result<Message, StoreError> {
    Message::from_stored(row.try_get("properties")?, row.try_get("body")?).map_err(StoreError::damaged)
}
