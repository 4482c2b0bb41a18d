//! Dead letters that have left their queue and have yet to be routed.

use postern_protocol::Message;
use postern_protocol::death::Death;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::database::Statement;
use super::handoff::{bind_handoffs, bytes_of, insert_handoffs};
use super::rows::{message_in, signed, unsigned, within_bytes};
use super::{Store, StoreError};
use postern_queue::{Handoff, HandoffId};

impl Store {
    /// The runs of the nodes that have left any.
    pub async fn dead_letter_origins(&self) -> Result<Vec<u64>, StoreError> {
        let rows = self
            .pool
            .fetch(sqlx::query(
                "SELECT DISTINCT origin FROM postern.dead_letters",
            ))
            .await?;
        rows.iter().map(|row| unsigned(row, "origin")).collect()
    }

    /// The first of one origin's from `start` on, in order.
    pub async fn dead_letters(
        &self,
        start: HandoffId,
        max_bytes: usize,
    ) -> Result<Vec<(HandoffId, Death, Message)>, StoreError> {
        let query = sqlx::query(within_bytes!(
            "number",
            "postern.dead_letters WHERE origin = $1 AND number >= $3 ORDER BY number LIMIT 2000"
        ));
        let query = query
            .bind(start.origin.cast_signed())
            .bind(max_bytes as i64)
            .bind(start.number.cast_signed());
        let read = |row: &PgRow| {
            let death =
                rmp_serde::from_slice(row.try_get("death")?).map_err(StoreError::damaged)?;
            Ok((
                HandoffId {
                    number: unsigned(row, "number")?,
                    ..start
                },
                death,
                message_in(row)?,
            ))
        };
        self.pool.fetch(query).await?.iter().map(read).collect()
    }

    /// Replaces each dead letter by the handoff with its id, unless another node has done so first.
    pub async fn forward_dead_letters(
        &self,
        origin: u64,
        handoffs: &[Handoff],
    ) -> Result<(), StoreError> {
        // `IS TRUE` makes the test a hashed subplan, where a join would compare every pair.
        let query = sqlx::query(concat!(
            "WITH taken AS (DELETE FROM postern.dead_letters WHERE origin = $8 AND number = ANY ($9)
                            RETURNING number) ",
            insert_handoffs!("now()"),
            " WHERE (number IN (SELECT number FROM taken)) IS TRUE"
        ));
        let numbers = signed(handoffs.iter().map(|handoff| handoff.id.number));
        let query = bind_handoffs(query, handoffs.iter())
            .bind(origin.cast_signed())
            .bind(numbers);
        self.pool
            .fetch(Statement {
                query,
                bytes_written: bytes_of(handoffs),
            })
            .await
            .map(drop)
    }
}
