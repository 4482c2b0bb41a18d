//! Taking over a queue: raise its fence, and only then read its state.

use std::sync::Arc;

use postern_catalog::{Id, QueueId};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::batch::{Outcomes, Worker};
use super::rows::{signed, unsigned};
use super::{Fence, Pool, Store, StoreError};
use postern_queue::{Positions, QueueState};

impl Store {
    /// Fails if the queue has been claimed under a later epoch.
    pub async fn claim(
        &self,
        queue: QueueId,
        epoch: Id,
    ) -> Result<(Fence, QueueState), StoreError> {
        self.claims.submit((queue, epoch)).await
    }
}

pub struct Claimer(pub Arc<Pool>);

impl Worker for Claimer {
    type Job = (QueueId, Id);
    type Output = (Fence, QueueState);

    async fn run(&mut self, claims: &[Self::Job]) -> Outcomes<Self::Output> {
        let queues = signed(claims.iter().map(|(queue, _)| queue.0));
        // Waits for every write that holds the old fence. Of two claims on one queue, only the first counts.
        let raise = sqlx::query(
            "UPDATE postern.queues SET fence = fence + 1, epoch = ($2::int8[])[array_position($1, id)]
             WHERE id = ANY ($1::int8[]) AND epoch <= ($2::int8[])[array_position($1, id)]
             RETURNING array_position($1, id)::int8 AS position, fence",
        );
        let raise = raise
            .bind(&queues)
            .bind(signed(claims.iter().map(|(_, epoch)| epoch.0)));
        let mut turn = self.0.turn().await;
        let (raised, connection) = turn.lane.fetch_evicting_blockers(raise).await?;

        // A statement of its own: the snapshot of the raise predates the writes that it waited for.
        let read = sqlx::query(
            "SELECT state.*
             FROM unnest($1::int8[]) WITH ORDINALITY AS claim (id, position)
             LEFT JOIN LATERAL (SELECT * FROM postern.queue_states WHERE queue_id = claim.id
                                ORDER BY version DESC LIMIT 1) state ON true
             ORDER BY claim.position",
        );
        let states = connection.fetch(read.bind(&queues)).await?;

        let mut outcomes = vec![Err(StoreError::NotOwner); claims.len()];
        for row in raised {
            let (index, token) = (
                unsigned(&row, "position")? as usize - 1,
                row.try_get("fence")?,
            );
            let state = read_state(&states[index], token)?;
            outcomes[index] = Ok((
                Fence {
                    token,
                    first_version: state.version + 1,
                    primary: connection.primary(),
                },
                state,
            ));
        }
        Ok(outcomes)
    }
}

fn read_state(row: &PgRow, fence: i64) -> Result<QueueState, StoreError> {
    let Some(written_under) = row.try_get::<Option<i64>, _>("fence")? else {
        return Ok(QueueState::default());
    };
    let mut positions: Positions =
        rmp_serde::from_slice(row.try_get("positions")?).map_err(StoreError::damaged)?;
    // An owner in between may have delivered messages without ever committing.
    positions
        .priorities
        .iter_mut()
        .for_each(|lane| _ = lane.unseen_seq.take_if(|_| written_under + 1 != fence));
    Ok(QueueState {
        version: unsigned(row, "version")?,
        positions,
        messages: unsigned(row, "messages")?,
        bytes: unsigned(row, "bytes")?,
        dead: unsigned(row, "dead")?,
        delayed: unsigned(row, "delayed")?,
    })
}
