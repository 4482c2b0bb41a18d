//! Counts a queue's rows, a page at a time so that no statement grows with the backlog.

use postern_catalog::QueueId;
use postern_queue::QueueState;
use sqlx::Row;

use crate::database::{DbPool, with_numbers};
use crate::error::Result;
use crate::rows::unsigned;

const ROWS_PER_PAGE: i64 = 20_000;

pub async fn count_messages(pool: &DbPool, queue: QueueId, state: &mut QueueState) -> Result<()> {
    let sql = "SELECT max(seq) AS last, min(seq) FILTER (WHERE is_live) AS first_live,
                        count(*) FILTER (WHERE is_live) AS live, count(*) FILTER (WHERE NOT is_live) AS dead,
                        coalesce(sum(size) FILTER (WHERE is_live), 0) AS bytes
                 FROM (SELECT seq, size, dead_reason IS NULL AS is_live FROM postern.whole_messages
                       WHERE queue_id = $1 AND seq > $2 ORDER BY seq LIMIT $3) page
                 GROUP BY seq >> 55 ORDER BY last";
    let mut last_counted = -1_i64;
    loop {
        let query = with_numbers(sql, [queue.0]).bind(last_counted);
        let priorities = pool.fetch(query.bind(ROWS_PER_PAGE)).await?;
        if priorities.is_empty() {
            return Ok(());
        }
        for row in priorities {
            last_counted = row.try_get("last")?;
            let first_live: Option<i64> = row.try_get("first_live")?;
            let first_live = first_live.map(i64::cast_unsigned);
            let level = state.positions.level_of(last_counted.cast_unsigned());
            level.first_seq =
                first_live.map_or(level.first_seq, |first| first.min(level.first_seq));
            level.next_seq = level.next_seq.max(last_counted.cast_unsigned() + 1);
            state.messages += unsigned(&row, "live")?;
            state.dead += unsigned(&row, "dead")?;
            state.bytes += unsigned(&row, "bytes")?;
        }
    }
}

pub async fn count_delayed(pool: &DbPool, queue: QueueId, state: &mut QueueState) -> Result<()> {
    let sql = "SELECT max(ARRAY[due_at, number]) AS last, max(number) AS highest, count(*) AS count
                 FROM (SELECT due_at, number FROM postern.delayed
                       WHERE queue_id = $1 AND (due_at, number) > ($2, $3) ORDER BY due_at, number LIMIT $4) page
                 HAVING count(*) > 0";
    let mut last_counted = [-1_i64, -1];
    loop {
        let [due_at, number] = last_counted;
        let query = with_numbers(sql, [queue.0]).bind(due_at).bind(number);
        let Some(page) = pool.fetch(query.bind(ROWS_PER_PAGE)).await?.pop() else {
            return Ok(());
        };
        last_counted = page.try_get("last")?;
        state.delayed += unsigned(&page, "count")?;
        let next_number = &mut state.positions.next_delay_number;
        *next_number = (unsigned(&page, "highest")? + 1).max(*next_number);
    }
}
