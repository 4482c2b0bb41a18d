//! Handoff rows: how work that spans queues survives a crash entirely or not at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use postern_catalog::{Id, QueueId};
use postern_protocol::Timestamp;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::batch::{Outcomes, Worker};
use super::database::{Query, Statement};
use super::rows::{message_in, signed, unsigned, within_bytes};
use super::{Pool, Store, StoreError};
use postern_queue::{Handoff, HandoffContents, HandoffId, ReturnAddress};

/// How long owners leave a row to an origin that is up, before they fetch it.
pub const HANDOFF_PATIENCE: Duration = Duration::from_secs(10);

pub struct Ids {
    origin: u64,
    next: AtomicU64,
}

impl Ids {
    /// Numbers start from the clock, which keeps one node's rows in order across its restarts.
    pub fn new(origin: u64) -> Self {
        Self {
            origin,
            next: AtomicU64::new(Timestamp::now().0),
        }
    }

    pub fn next(&self) -> HandoffId {
        HandoffId {
            number: self.next.fetch_add(1, Ordering::Relaxed),
            origin: self.origin,
        }
    }
}

macro_rules! first_due {
    () => {
        within_bytes!(
            "number, origin",
            "postern.handoffs WHERE queue_id = $1 AND (due <= now() OR origin <> ALL ($3))
             ORDER BY number, origin LIMIT 2000"
        )
    };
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
        let rows = self
            .pool
            .fetch(query.bind(signed(live.iter().copied())))
            .await?;
        rows.iter()
            .map(|row| unsigned(row, "queue_id").map(Id))
            .collect()
    }

    /// The first of those rows for one queue, in order.
    pub async fn due_handoffs(
        &self,
        queue: QueueId,
        live: &[u64],
        max_bytes: usize,
    ) -> Result<Vec<(HandoffId, HandoffContents, Option<ReturnAddress>)>, StoreError> {
        let query = sqlx::query(first_due!());
        let query = query
            .bind(queue.0.cast_signed())
            .bind(max_bytes as i64)
            .bind(signed(live.iter().copied()));
        self.pool
            .fetch(query)
            .await?
            .iter()
            .map(read_handoff)
            .collect()
    }

    /// How much [`Self::due_handoffs`] would bring now.
    pub async fn due_handoff_bytes(
        &self,
        queue: QueueId,
        live: &[u64],
        max_bytes: usize,
    ) -> Result<usize, StoreError> {
        let query = sqlx::query(concat!(
            "SELECT coalesce(sum(size), 0) AS bytes FROM (",
            first_due!(),
            ") first"
        ));
        let query = query
            .bind(queue.0.cast_signed())
            .bind(max_bytes as i64)
            .bind(signed(live.iter().copied()));
        let rows = self.pool.fetch(query).await?;
        rows.first().map_or(Ok(0), |row| {
            unsigned(row, "bytes").map(|bytes| bytes as usize)
        })
    }
}

fn read_handoff(
    row: &PgRow,
) -> Result<(HandoffId, HandoffContents, Option<ReturnAddress>), StoreError> {
    let id = HandoffId {
        number: unsigned(row, "number")?,
        origin: unsigned(row, "origin")?,
    };
    let return_address = row
        .try_get::<Option<&[u8]>, _>("ticket")?
        .map(rmp_serde::from_slice)
        .transpose();
    let contents = match row.try_get::<&[u8], _>("properties")? {
        [] => HandoffContents::Settlements(row.try_get::<Vec<u8>, _>("body")?.into()),
        _ => HandoffContents::Message(message_in(row)?),
    };
    Ok((id, contents, return_address.map_err(StoreError::damaged)?))
}

/// Each body is sent once; its queues are a slice of one long array.
macro_rules! insert_handoffs {
    ($due:literal) => {
        concat!(
            "INSERT INTO postern.handoffs (queue_id, number, origin, due, properties, body)
             SELECT unnest(($1::int8[])[last - count + 1:last]), number, origin, ",
            $due,
            ", properties, body
             FROM (SELECT unnest($2::int4[]) AS last, unnest($3::int4[]) AS count, unnest($4::int8[]) AS number,
                          unnest($5::int8[]) AS origin, unnest($6::bytea[]) AS properties,
                          unnest($7::bytea[]) AS body) handoff"
        )
    };
}
pub(super) use insert_handoffs;

pub(super) fn bind_handoffs<'a>(
    query: Query<'a>,
    handoffs: impl Iterator<Item = &'a Handoff> + Clone,
) -> Query<'a> {
    let counts = handoffs.clone().map(|handoff| handoff.queues.len() as i32);
    let ends = counts.clone().scan(0, |end, count| {
        *end += count;
        Some(*end)
    });
    let (properties, bodies): (Vec<_>, Vec<_>) = handoffs
        .clone()
        .map(|handoff| handoff.contents.properties_and_body())
        .unzip();
    query
        .bind(signed(handoffs.clone().flat_map(|handoff| {
            handoff.queues.iter().map(|queue| queue.0)
        })))
        .bind(ends.collect::<Vec<_>>())
        .bind(counts.collect::<Vec<_>>())
        .bind(signed(handoffs.clone().map(|handoff| handoff.id.number)))
        .bind(signed(handoffs.map(|handoff| handoff.id.origin)))
        .bind(properties)
        .bind(bodies)
}

/// Of all their copies.
pub(super) fn bytes_of(handoffs: &[Handoff]) -> usize {
    handoffs
        .iter()
        .map(|handoff| handoff.contents.size() * handoff.queues.len())
        .sum()
}

pub struct Writer(pub Arc<Pool>);

impl Worker for Writer {
    type Job = Vec<Handoff>;
    type Output = ();

    fn weight(handoffs: &Self::Job) -> usize {
        bytes_of(handoffs)
    }

    async fn run(&mut self, jobs: &[Self::Job]) -> Outcomes<()> {
        // A repeat must write too. Otherwise it would not wait for the standby, which may lack the first attempt.
        let query = sqlx::query(concat!(
            insert_handoffs!("now() + make_interval(secs => $8)"),
            " ON CONFLICT (queue_id, number, origin) DO UPDATE SET due = handoffs.due"
        ));
        let query =
            bind_handoffs(query, jobs.iter().flatten()).bind(HANDOFF_PATIENCE.as_secs_f64());
        self.0
            .fetch(Statement {
                query,
                bytes_written: jobs.iter().map(Self::weight).sum(),
            })
            .await?;
        Ok(vec![Ok(()); jobs.len()])
    }
}
