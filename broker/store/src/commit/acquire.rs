//! Taking over a queue: raise its fence, and only then read its state.

use std::sync::Arc;

use postern_catalog::{Id, QueueId};
use postern_queue::{Positions, QueueState};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::fence::Fence;
use crate::batch::{Outcomes, Worker};
use crate::database::DbPool;
use crate::error::{Result, StoreError};
use crate::rows::{decoded, signed, unsigned};

pub struct Acquirer(pub Arc<DbPool>);

impl Worker for Acquirer {
    type Job = (QueueId, Id);
    type Output = (Fence, QueueState);

    async fn run(&mut self, wanted: &[Self::Job]) -> Outcomes<Self::Output> {
        let queues = signed(wanted.iter().map(|(queue, _)| queue.0));
        // Waits for every write that holds the old fence. Of two requests for one queue, only the first counts.
        let raise = sqlx::query(
            "UPDATE postern.queues SET fence = fence + 1, epoch = ($2::int8[])[array_position($1, id)]
             WHERE id = ANY ($1::int8[]) AND epoch <= ($2::int8[])[array_position($1, id)]
             RETURNING array_position($1, id)::int8 AS position, fence",
        );
        let epochs = signed(wanted.iter().map(|(_, epoch)| epoch.0));
        let raise = raise.bind(&queues).bind(epochs);
        let mut turn = self.0.turn().await;
        let (raised, session) = turn.connection.fetch_evicting_blockers(raise).await?;

        // A statement of its own: the snapshot of the raise predates the writes that it waited for.
        let read = sqlx::query(
            "SELECT version, fence, messages, bytes, dead, delayed, positions
             FROM unnest($1::int8[]) WITH ORDINALITY AS wanted (id, position)
             LEFT JOIN LATERAL (SELECT * FROM postern.queue_states WHERE queue_id = wanted.id
                                ORDER BY version DESC LIMIT 1) state ON true
             ORDER BY wanted.position",
        );
        let states = session.fetch(read.bind(&queues)).await?;

        let mut outcomes = vec![Err(StoreError::NotOwner); wanted.len()];
        for row in raised {
            let index = unsigned(&row, "position")? as usize - 1;
            let token = row.try_get("fence")?;
            let state = read_state(&states[index], token)?;
            let fence = Fence {
                token,
                first_version: state.version + 1,
                primary: session.primary(),
            };
            outcomes[index] = Ok((fence, state));
        }
        Ok(outcomes)
    }
}

fn read_state(row: &PgRow, fence: i64) -> Result<QueueState> {
    let Some(written_under) = row.try_get::<Option<i64>, _>("fence")? else {
        return Ok(QueueState::default());
    };
    let mut positions: Positions = decoded(row, "positions")?;
    // An owner of the first release may have come in between, and delivered messages without ever committing.
    for level in &mut positions.priorities {
        level.unseen_seq.take_if(|_| written_under + 1 != fence);
    }
    Ok(QueueState {
        version: unsigned(row, "version")?,
        positions,
        messages: unsigned(row, "messages")?,
        bytes: unsigned(row, "bytes")?,
        dead: unsigned(row, "dead")?,
        delayed: unsigned(row, "delayed")?,
    })
}
