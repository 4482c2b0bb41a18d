//! Dead letters that have left their queue and have yet to be routed.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use postern_protocol::Message;
use postern_protocol::death::Death;
use postern_queue::{Handoff, HandoffId};
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Statement, with_numbers};
use crate::error::Result;
use crate::handoff::bytes_of;
use crate::handoff_rows::{INSERT_HANDOFFS, INSERT_PARTS, add_due_handoffs};
use crate::parameters::Parameters;
use crate::rows::{decoded, parts_of, shared_message_in, signed, unsigned, within_bytes};

type Letter = (HandoffId, Death, Message);

#[async_trait]
pub trait DeadLetterStore: Send + Sync {
    /// The runs of the nodes that have left any.
    async fn dead_letter_origins(&self) -> Result<Vec<u64>>;

    /// The first of one origin's from `start` on, in order.
    async fn dead_letters(&self, start: HandoffId, max_bytes: usize) -> Result<Vec<Letter>>;

    /// Replaces each dead letter by the handoff with its id, unless another node has done so first.
    async fn forward_dead_letters(&self, origin: u64, handoffs: &[Handoff]) -> Result<()>;
}

pub struct PgDeadLetters(pub Arc<DbPool>);

#[async_trait]
impl DeadLetterStore for PgDeadLetters {
    async fn dead_letter_origins(&self) -> Result<Vec<u64>> {
        let query = sqlx::query("SELECT DISTINCT origin FROM postern.dead_letters");
        self.0.all(query, |row| unsigned(row, "origin")).await
    }

    async fn dead_letters(&self, start: HandoffId, max_bytes: usize) -> Result<Vec<Letter>> {
        let sql = within_bytes!(
            with "number, death",
            "number",
            "postern.dead_letters WHERE origin = $1 AND number >= $3 ORDER BY number LIMIT 2000"
        );
        let query = with_numbers(sql, [start.origin, max_bytes as u64, start.number]);
        let read = |row: &PgRow| {
            let number = unsigned(row, "number")?;
            let id = HandoffId { number, ..start };
            Ok((id, decoded(row, "death")?, shared_message_in(row)?))
        };
        self.0.all(query, read).await
    }

    async fn forward_dead_letters(&self, origin: u64, handoffs: &[Handoff]) -> Result<()> {
        static TEXT: OnceLock<String> = OnceLock::new();
        // `IS TRUE` makes the test a hashed subplan, where a join would compare every pair.
        let template = || {
            format!(
                "WITH taken AS (DELETE FROM postern.dead_letters WHERE origin = {{origin}} AND number = ANY ({{numbers}})
                                RETURNING number, body_origin, body_number, bytes_in_parts),
                 released AS (INSERT INTO postern.released_bodies (body_origin, body_number, bytes_in_parts)
                              SELECT DISTINCT body_origin, body_number, bytes_in_parts FROM taken
                              WHERE body_origin IS NOT NULL),
                 parts AS ({INSERT_PARTS} WHERE (number IN (SELECT number FROM taken)) IS TRUE)
                 {INSERT_HANDOFFS} WHERE (number IN (SELECT number FROM taken)) IS TRUE"
            )
        };
        let mut parameters = Parameters::default();
        parameters.value("origin", origin.cast_signed());
        parameters.value(
            "numbers",
            signed(handoffs.iter().map(|handoff| handoff.id.number)),
        );
        add_due_handoffs(&mut parameters, handoffs.iter());
        let query = parameters.into_query(&TEXT, template, self.0.database.targets())?;
        let statement = Statement::writing(bytes_of(handoffs), query);
        self.0.fetch(statement).await.map(drop)
    }
}
