//! Messages on their way from one queue to others. They travel as handoff rows with a ticket.

use postern_catalog::QueueId;

use super::rows::signed;
use super::{Store, StoreError};

impl Store {
    /// Whether any of these queues has yet to take a message of this move.
    pub async fn is_in_transit(
        &self,
        move_id: u64,
        queues: &[QueueId],
    ) -> Result<bool, StoreError> {
        let query = sqlx::query(
            "SELECT FROM postern.handoffs WHERE queue_id = ANY ($1) AND move_id = $2 LIMIT 1",
        );
        let query = query
            .bind(signed(queues.iter().map(|queue| queue.0)))
            .bind(move_id.cast_signed());
        Ok(!self.pool.fetch(query).await?.is_empty())
    }
}
