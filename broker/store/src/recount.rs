//! Works a queue's state out again from its rows, which have the last word.

use postern_catalog::QueueId;
use sqlx::Row;

use super::rows::{signed, unsigned};
use super::{Store, StoreError};
use postern_queue::{PriorityState, QueueState, priority_of};

/// So that no statement grows with the backlog.
const ROWS_PER_PAGE: i64 = 20_000;

impl Store {
    /// Whether any live message lies before the place where the queue would begin to read.
    pub async fn has_passed_rows(
        &self,
        queue: QueueId,
        lanes: &[PriorityState],
    ) -> Result<bool, StoreError> {
        let query = sqlx::query(
            "SELECT FROM unnest($2::int8[], $3::int8[]) AS passed (low, high),
                 LATERAL (SELECT FROM postern.messages
                          WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL
                          ORDER BY seq LIMIT 1) found",
        )
        .bind(queue.0.cast_signed())
        .bind(signed(lanes.iter().map(|lane| {
            PriorityState::unused(priority_of(lane.next_seq)).first_seq
        })))
        .bind(signed(lanes.iter().map(|lane| lane.first_seq)));
        Ok(!self.pool.fetch(query).await?.is_empty())
    }

    /// The queue must be claimed, and not yet served. Returns the state that should follow `stored`.
    pub async fn recount(
        &self,
        queue: QueueId,
        stored: &QueueState,
    ) -> Result<QueueState, StoreError> {
        let mut state = QueueState {
            version: stored.version + 1,
            positions: stored.positions.clone(),
            ..QueueState::default()
        };
        state.positions.has_checked_cursors = true;
        state.positions.leases.clear();
        for lane in &mut state.positions.priorities {
            lane.first_seq = lane.next_seq;
        }
        self.count_messages(queue, &mut state).await?;
        self.count_delayed(queue, &mut state).await?;
        Ok(state)
    }

    async fn count_messages(
        &self,
        queue: QueueId,
        state: &mut QueueState,
    ) -> Result<(), StoreError> {
        let mut last_counted = -1_i64;
        loop {
            let query = sqlx::query(
                "SELECT max(seq) AS last, min(seq) FILTER (WHERE is_live) AS first_live,
                        count(*) FILTER (WHERE is_live) AS live, count(*) FILTER (WHERE NOT is_live) AS dead,
                        coalesce(sum(size) FILTER (WHERE is_live), 0) AS bytes
                 FROM (SELECT seq, size, dead_reason IS NULL AS is_live FROM postern.whole_messages
                       WHERE queue_id = $1 AND seq > $2 ORDER BY seq LIMIT $3) page
                 GROUP BY seq >> 55 ORDER BY last",
            );
            let query = query
                .bind(queue.0.cast_signed())
                .bind(last_counted)
                .bind(ROWS_PER_PAGE);
            let priorities = self.pool.fetch(query).await?;
            if priorities.is_empty() {
                return Ok(());
            }
            for row in priorities {
                last_counted = row.try_get("last")?;
                let first_live: Option<i64> = row.try_get("first_live")?;
                include(
                    &mut state.positions.priorities,
                    first_live.map(i64::cast_unsigned),
                    last_counted.cast_unsigned(),
                );
                state.messages += unsigned(&row, "live")?;
                state.dead += unsigned(&row, "dead")?;
                state.bytes += unsigned(&row, "bytes")?;
            }
        }
    }

    async fn count_delayed(
        &self,
        queue: QueueId,
        state: &mut QueueState,
    ) -> Result<(), StoreError> {
        let mut last_counted = [-1_i64, -1];
        loop {
            let query = sqlx::query(
                "SELECT max(ARRAY[due_at, number]) AS last, max(number) AS highest, count(*) AS count
                 FROM (SELECT due_at, number FROM postern.delayed
                       WHERE queue_id = $1 AND (due_at, number) > ($2, $3) ORDER BY due_at, number LIMIT $4) page
                 HAVING count(*) > 0",
            );
            let [due_at, number] = last_counted;
            let query = query
                .bind(queue.0.cast_signed())
                .bind(due_at)
                .bind(number)
                .bind(ROWS_PER_PAGE);
            let Some(page) = self.pool.fetch(query).await?.pop() else {
                return Ok(());
            };
            last_counted = page.try_get("last")?;
            state.delayed += unsigned(&page, "count")?;
            let next_number = &mut state.positions.next_delay_number;
            *next_number = (unsigned(&page, "highest")? + 1).max(*next_number);
        }
    }
}

/// Widens a priority's range to cover a page of its rows.
fn include(lanes: &mut Vec<PriorityState>, first_live: Option<u64>, last: u64) {
    let priority = priority_of(last);
    let known = lanes
        .iter()
        .position(|lane| priority_of(lane.next_seq) == priority);
    let index = known.unwrap_or_else(|| {
        lanes.push(PriorityState::unused(priority));
        lanes.len() - 1
    });
    let lane = &mut lanes[index];
    lane.first_seq = first_live.map_or(lane.first_seq, |first| first.min(lane.first_seq));
    lane.next_seq = lane.next_seq.max(last + 1);
}
