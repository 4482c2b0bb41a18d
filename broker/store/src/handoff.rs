//! Handoff rows: how work that spans queues survives a crash entirely or not at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use postern_catalog::{Id, QueueId};
use postern_protocol::Timestamp;
use postern_queue::{Handoff, HandoffContents, HandoffId, ReturnAddress};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::batch::{Batcher, Outcomes, Worker};
use crate::database::{DbPool, Query, Statement, with_numbers};
use crate::error::Result;
use crate::rows::{decoded, ids, message_in, signed, unsigned, within_bytes};

/// How long owners leave a row to an origin that is up, before they fetch it.
pub const HANDOFF_PATIENCE: Duration = Duration::from_secs(10);

/// Only a moved message has a return address.
type Due = (HandoffId, HandoffContents, Option<ReturnAddress>);

#[async_trait]
pub trait HandoffStore: Send + Sync {
    fn next_handoff_id(&self) -> HandoffId;

    /// Safe to repeat after an error.
    async fn hand_off(&self, handoffs: Vec<Handoff>) -> Result<()>;

    /// The queues with rows that no origin in `live` is about to send.
    async fn queues_with_due_handoffs(&self, live: &[u64]) -> Result<Vec<QueueId>>;

    /// The first of those rows for one queue, in order, up to about `bytes`.
    async fn due_handoffs(&self, queue: QueueId, live: &[u64], bytes: usize) -> Result<Vec<Due>>;

    /// How much [`Self::due_handoffs`] would bring now.
    async fn due_handoff_bytes(&self, queue: QueueId, live: &[u64], bytes: usize) -> Result<usize>;

    /// Whether any of these queues has yet to take a message of this move.
    async fn is_in_transit(&self, move_id: u64, queues: &[QueueId]) -> Result<bool>;
}

pub struct Ids {
    origin: u64,
    next: AtomicU64,
}

impl Ids {
    /// Numbers start from the clock, which keeps one node's rows in order across its restarts.
    pub fn new(origin: u64, now: Timestamp) -> Self {
        let next = AtomicU64::new(now.0);
        Self { origin, next }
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

pub struct PgHandoffs {
    pool: Arc<DbPool>,
    ids: Arc<Ids>,
    writer: Batcher<Writer>,
}

impl PgHandoffs {
    pub fn start(pool: Arc<DbPool>, ids: Arc<Ids>) -> Self {
        let writer = Batcher::spawn(Writer(pool.clone()));
        Self { pool, ids, writer }
    }
}

#[async_trait]
impl HandoffStore for PgHandoffs {
    fn next_handoff_id(&self) -> HandoffId {
        self.ids.next()
    }

    async fn hand_off(&self, handoffs: Vec<Handoff>) -> Result<()> {
        self.writer.submit(handoffs).await
    }

    async fn queues_with_due_handoffs(&self, live: &[u64]) -> Result<Vec<QueueId>> {
        let sql = "SELECT DISTINCT queue_id FROM postern.handoffs WHERE due <= now() OR origin <> ALL ($1)";
        let query = sqlx::query(sql).bind(signed(live.iter().copied()));
        let read = |row: &PgRow| unsigned(row, "queue_id").map(Id);
        self.pool.all(query, read).await
    }

    async fn due_handoffs(&self, queue: QueueId, live: &[u64], bytes: usize) -> Result<Vec<Due>> {
        let query = with_numbers(first_due!(), [queue.0, bytes as u64]);
        let query = query.bind(signed(live.iter().copied()));
        self.pool.all(query, read_handoff).await
    }

    async fn due_handoff_bytes(&self, queue: QueueId, live: &[u64], bytes: usize) -> Result<usize> {
        let sql = concat!(
            "SELECT coalesce(sum(size), 0) AS bytes FROM (",
            first_due!(),
            ") first"
        );
        let query = with_numbers(sql, [queue.0, bytes as u64]).bind(signed(live.iter().copied()));
        let sum = self.pool.first(query, |row| unsigned(row, "bytes")).await?;
        Ok(sum.unwrap_or(0) as usize)
    }

    async fn is_in_transit(&self, move_id: u64, queues: &[QueueId]) -> Result<bool> {
        let sql = "SELECT FROM postern.handoffs WHERE queue_id = ANY ($1) AND move_id = $2 LIMIT 1";
        let query = sqlx::query(sql).bind(ids(queues));
        let found = self.pool.fetch(query.bind(move_id.cast_signed())).await?;
        Ok(!found.is_empty())
    }
}

fn read_handoff(row: &PgRow) -> Result<Due> {
    let id = HandoffId {
        number: unsigned(row, "number")?,
        origin: unsigned(row, "origin")?,
    };
    let contents = match row.try_get::<&[u8], _>("properties")? {
        [] => HandoffContents::Settlements(row.try_get::<Vec<u8>, _>("body")?.into()),
        _ => HandoffContents::Message(message_in(row)?),
    };
    let is_moved = row.try_get::<Option<&[u8]>, _>("ticket")?.is_some();
    let return_address = is_moved.then(|| decoded(row, "ticket"));
    Ok((id, contents, return_address.transpose()?))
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

pub fn bind_handoffs<'a>(query: Query<'a>, handoffs: Vec<&Handoff>) -> Query<'a> {
    let each = || handoffs.iter();
    let counts = || each().map(|handoff| handoff.queues.len() as i32);
    let ends = counts().scan(0, |end, count| {
        *end += count;
        Some(*end)
    });
    let queues = each().flat_map(|handoff| handoff.destinations());
    let contents = each().map(|handoff| handoff.contents.properties_and_body());
    let (properties, bodies): (Vec<_>, Vec<_>) = contents.unzip();
    query
        .bind(signed(queues.map(|queue| queue.0)))
        .bind(Vec::from_iter(ends))
        .bind(Vec::from_iter(counts()))
        .bind(signed(each().map(|handoff| handoff.id.number)))
        .bind(signed(each().map(|handoff| handoff.id.origin)))
        .bind(properties)
        .bind(bodies)
}

/// Of all their copies.
pub fn bytes_of(handoffs: &[Handoff]) -> usize {
    let bytes = |handoff: &Handoff| handoff.contents.size() * handoff.queues.len();
    handoffs.iter().map(bytes).sum()
}

struct Writer(Arc<DbPool>);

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
        let query = bind_handoffs(query, jobs.iter().flatten().collect());
        let query = query.bind(HANDOFF_PATIENCE.as_secs_f64());
        let bytes = jobs.iter().map(Self::weight).sum();
        self.0.fetch(Statement::writing(bytes, query)).await?;
        Ok(vec![Ok(()); jobs.len()])
    }
}
