//! A statement, and the time that it may take.

use std::time::Duration;

use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use tokio::time::timeout;

use crate::error::{Result, StoreError};

pub type Query<'a> = sqlx::query::Query<'a, Postgres, PgArguments>;

/// Binds the first parameters. PostgreSQL has no unsigned integers, so each keeps its bits in a `bigint`.
pub fn with_numbers<const N: usize>(sql: &'static str, numbers: [u64; N]) -> Query<'static> {
    let numbers = numbers.into_iter().map(u64::cast_signed);
    numbers.fold(sqlx::query(sql), Query::bind)
}

pub struct Statement<'a> {
    pub query: Query<'a>,
    /// Where that can be large; it extends the deadline.
    pub bytes_written: usize,
}

impl<'a> Statement<'a> {
    pub fn writing(bytes_written: usize, query: Query<'a>) -> Self {
        Self {
            query,
            bytes_written,
        }
    }
}

impl<'a> From<Query<'a>> for Statement<'a> {
    fn from(query: Query<'a>) -> Self {
        Self::writing(0, query)
    }
}

/// sqlx has no keepalive, so without a deadline a call to a vanished host would never end.
pub async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
) -> Result<T> {
    let outcome = timeout(deadline, call).await;
    Ok(outcome.map_err(|_| StoreError::TimedOut(deadline))??)
}
