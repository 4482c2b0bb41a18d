//! Handoff rows: how work that spans queues survives a crash entirely or not at all.

use std::sync::atomic::{AtomicU64, Ordering};

use postern_cluster::{Id, QueueId};
use postern_protocol::death::{Death, Reason};
use postern_protocol::{Message, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::batch::{Outcomes, Worker};
use super::lane::{signed, unsigned};
use super::read::message_in;
use super::{Handoff, HandoffId, Lane, Store, StoreError};

pub struct Ids {
    origin: u64,
    next: AtomicU64,
}

impl Ids {
    /// Numbers start from the clock, which keeps one node's rows in order across its restarts.
    pub fn new(origin: u64) -> Self {
        Self { origin, next: AtomicU64::new(Timestamp::now().0) }
    }

    pub fn next(&self) -> HandoffId {
        HandoffId { number: self.next.fetch_add(1, Ordering::Relaxed), origin: self.origin }
    }
}

impl Store {
    pub fn next_handoff_id(&self) -> HandoffId {
        self.handoff_ids.next()
    }

    /// Safe to repeat after an error.
    pub async fn hand_off(&self, handoffs: Vec<Handoff>) -> Result<(), StoreError> {
        self.handoffs.submit(handoffs).await
    }

    /// The queues with rows that no origin in `live` is about to send.
    pub async fn queues_with_due_handoffs(&self, live: &[u64]) -> Result<Vec<QueueId>, StoreError> {
        let query = sqlx::query(
            "SELECT DISTINCT queue_id FROM postern.handoffs WHERE due <= now() OR origin <> ALL ($1)",
        );
        let rows = self.readers.fetch(query.bind(signed(live.iter().copied()))).await?;
        rows.iter().map(|row| unsigned(row, "queue_id").map(Id)).collect()
    }

    /// The first of those rows for one queue, in order.
    pub async fn due_handoffs(
        &self,
        queue: QueueId,
        live: &[u64],
        max_bytes: usize,
    ) -> Result<Vec<(HandoffId, Message)>, StoreError> {
        let query = sqlx::query(
            "SELECT number, origin, death_queue, death_reason, death_count, properties, body,
                    (extract(epoch FROM due) * 1000000)::int8 AS due
             FROM (SELECT *, sum(size) OVER (ORDER BY number, origin ROWS UNBOUNDED PRECEDING) - size AS before
                   FROM (SELECT *, octet_length(properties) + octet_length(body) AS size FROM postern.handoffs
                         WHERE queue_id = $1 AND (due <= now() OR origin <> ALL ($2))
                         ORDER BY number, origin LIMIT 2000) due) sized
             WHERE before < $3 ORDER BY number, origin",
        );
        let query =
            query.bind(queue.0.cast_signed()).bind(signed(live.iter().copied())).bind(max_bytes as i64);
        self.readers.fetch(query).await?.iter().map(read_handoff).collect()
    }
}

fn read_handoff(row: &PgRow) -> Result<(HandoffId, Message), StoreError> {
    let id = HandoffId { number: unsigned(row, "number")?, origin: unsigned(row, "origin")? };
    let message = message_in(row)?;
    let Some(queue) = row.try_get::<Option<&str>, _>("death_queue")? else { return Ok((id, message)) };
    let death = Death {
        queue,
        reason: Reason::parse(row.try_get("death_reason")?)
            .ok_or_else(|| StoreError::damaged("unknown reason"))?,
        count: row.try_get::<i32, _>("death_count")?.cast_unsigned(),
        time: Timestamp(unsigned(row, "due")?),
    };
    Ok((id, death.stamp(&message)))
}

pub struct Writer(pub Lane);

impl Worker for Writer {
    type Job = Vec<Handoff>;
    type Output = ();

    fn weight(handoffs: &Self::Job) -> usize {
        handoffs.iter().map(|handoff| handoff.message.size() * handoff.queues.len()).sum()
    }

    async fn run(&mut self, jobs: &[Self::Job]) -> Outcomes<()> {
        let handoffs = || jobs.iter().flatten();
        let ends = handoffs().scan(0, |end, handoff| {
            *end += handoff.queues.len() as i32;
            Some(*end)
        });
        // Each body is sent once; its queues are a slice of one long array.
        let query = sqlx::query(
            "INSERT INTO postern.handoffs (queue_id, number, origin, due, properties, body)
             SELECT unnest(($1::int8[])[last - count + 1:last]), number, origin, now() + interval '10 seconds',
                    properties, body
             FROM (SELECT unnest($2::int4[]) AS last, unnest($3::int4[]) AS count, unnest($4::int8[]) AS number,
                          unnest($5::int8[]) AS origin, unnest($6::bytea[]) AS properties,
                          unnest($7::bytea[]) AS body) handoff
             ON CONFLICT DO NOTHING",
        )
        .bind(signed(handoffs().flat_map(|handoff| handoff.queues.iter().map(|queue| queue.0))))
        .bind(ends.collect::<Vec<_>>())
        .bind(handoffs().map(|handoff| handoff.queues.len() as i32).collect::<Vec<_>>())
        .bind(signed(handoffs().map(|handoff| handoff.id.number)))
        .bind(signed(handoffs().map(|handoff| handoff.id.origin)))
        .bind(handoffs().map(|handoff| handoff.message.properties()).collect::<Vec<_>>())
        .bind(handoffs().map(|handoff| handoff.message.body()).collect::<Vec<_>>());
        self.0.fetch(query).await?;
        Ok(vec![Ok(()); jobs.len()])
    }
}
