//! Handoff rows: how work that spans queues survives a crash entirely or not at all.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use postern_catalog::{Id, QueueId};
use postern_protocol::{BodyKey, Timestamp};
use postern_queue::{
    Handoff, HandoffContents, HandoffId, PART_BYTES, ReturnAddress, bytes_in_parts,
};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::batch::{Batcher, Outcomes, Worker};
use crate::database::{DbPool, Statement, with_numbers};
use crate::error::Result;
use crate::handoff_rows::{INSERT_HANDOFFS, INSERT_PARTS, add_handoffs};
use crate::parameters::Parameters;
use crate::rows::{decoded, ids, parts_of, shared_message_in, signed, unsigned, within_bytes};

/// How long owners leave a row to an origin that is up, before they fetch it.
pub const HANDOFF_PATIENCE: Duration = Duration::from_secs(10);

/// Only a moved message has a return address.
type Due = (HandoffId, HandoffContents, Option<ReturnAddress>);

#[async_trait]
pub trait HandoffStore: Send + Sync {
    /// The first of `count` ids with consecutive numbers.
    fn take_handoff_ids(&self, count: u64) -> HandoffId;

    /// Safe to repeat after an error. Only the first attempt stores a large body under its handoff's own key, since
    /// that one may be on its way out by the time of the next.
    async fn hand_off(&self, handoffs: Vec<Handoff>, is_repeat: bool) -> Result<()>;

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
        self.take(1)
    }

    pub fn take(&self, count: u64) -> HandoffId {
        HandoffId {
            number: self.next.fetch_add(count, Ordering::Relaxed),
            origin: self.origin,
        }
    }
}

macro_rules! first_due {
    () => {
        within_bytes!(
            with "number, origin, ticket",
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
    fn take_handoff_ids(&self, count: u64) -> HandoffId {
        self.ids.take(count)
    }

    async fn hand_off(&self, handoffs: Vec<Handoff>, is_repeat: bool) -> Result<()> {
        let with_key = |handoff: Handoff| {
            let is_large = matches!(&handoff.contents, HandoffContents::Message(message) if bytes_in_parts(message) > 0);
            let id = if is_repeat && is_large {
                self.ids.next()
            } else {
                handoff.id
            };
            (handoff, id.body_key())
        };
        self.writer
            .submit(handoffs.into_iter().map(with_key).collect())
            .await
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
        _ => HandoffContents::Message(shared_message_in(row)?),
    };
    let is_moved = row.try_get::<Option<&[u8]>, _>("ticket")?.is_some();
    let return_address = is_moved.then(|| decoded(row, "ticket"));
    Ok((id, contents, return_address.transpose()?))
}

pub fn bytes_of(handoffs: &[Handoff]) -> usize {
    handoffs.iter().map(Handoff::bytes_to_write).sum()
}

struct Writer(Arc<DbPool>);

impl Worker for Writer {
    type Job = Vec<(Handoff, BodyKey)>;
    type Output = ();

    fn weight(handoffs: &Self::Job) -> usize {
        handoffs
            .iter()
            .map(|(handoff, _)| handoff.bytes_to_write())
            .sum()
    }

    async fn run(&mut self, jobs: &[Self::Job]) -> Outcomes<()> {
        static TEXT: OnceLock<String> = OnceLock::new();
        // A repeat must write too. Otherwise it would not wait for the standby, which may lack the first attempt.
        // A row that is there already keeps its body, so the new ones are released in case nothing refers to them.
        let template = || {
            format!(
                "WITH parts AS ({INSERT_PARTS} RETURNING body_origin, body_number),
                 released AS (INSERT INTO postern.released_bodies (body_origin, body_number, bytes_in_parts)
                              SELECT *, {PART_BYTES} * count(*) FROM parts GROUP BY body_origin, body_number)
                 {INSERT_HANDOFFS} ON CONFLICT (queue_id, number, origin) DO UPDATE SET origin = excluded.origin"
            )
        };
        let mut parameters = Parameters::default();
        add_handoffs(
            &mut parameters,
            jobs.iter().flatten().map(|(handoff, key)| (handoff, *key)),
            HANDOFF_PATIENCE,
        )
        .add_parts(&mut parameters);
        let query = parameters.into_query(&TEXT, template, self.0.database.targets())?;
        let bytes = jobs.iter().map(Self::weight).sum();
        self.0.fetch(Statement::writing(bytes, query)).await?;
        Ok(vec![Ok(()); jobs.len()])
    }
}
