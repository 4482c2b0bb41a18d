//! Removes what is no longer needed: the rows of deleted queues, unused bodies, expired deduplication keys, and dead tuples.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use postern_catalog::{Id, QueueId};
use postern_protocol::Timestamp;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Row};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};

use crate::database::{DbPool, Statement, with_numbers};
use crate::error::{Result, StoreError};
use crate::rows::{ids, unsigned};

const SLICE_BYTES: usize = 32 << 20;
const VACUUMED_TABLES: [&str; 3] = ["postern.body_parts", "postern.messages", "postern.handoffs"];
/// Each vacuum reads the whole index, and all the rows that an old snapshot keeps. Larger tables are left to autovacuum.
const MAX_TABLE_BYTES: i64 = 1 << 30;
/// In multiples of the time that the last vacuum took.
const PAUSE: u32 = 2;

pub type Counter<'a> = dyn Fn(u64) + Sync + 'a;

#[async_trait]
pub trait Cleaner: Send + Sync {
    /// Only for queues whose deletion is in the database's copy. Reports messages as they go.
    async fn reap(&self, queues: &[QueueId], count_messages: &Counter<'_>) -> Result<()>;

    /// Which of these queues the database itself shows to have been created and reaped.
    async fn already_reaped(&self, queues: &[QueueId]) -> Result<Vec<QueueId>>;

    async fn forget_expired_keys(&self, now: Timestamp) -> Result<()>;

    /// The large bodies that several rows have shared, and that none refers to any more.
    async fn remove_unused_bodies(&self) -> Result<()>;
}

pub struct PgCleaner {
    pub pool: Arc<DbPool>,
    /// Vacuuming and deleting take turns, and leave the rest of the pool to what clients wait for.
    turn: Mutex<()>,
    has_old_snapshot: AtomicBool,
}

#[async_trait]
impl Cleaner for PgCleaner {
    async fn reap(&self, queues: &[QueueId], count_messages: &Counter<'_>) -> Result<()> {
        let queues = ids(queues);
        // Without its fence row, a queue takes no more writes. What blocks this is most likely a healthy commit,
        // which has other queues' messages in it too, so it is ended only after a whole deadline.
        let sql = "DELETE FROM postern.queues WHERE id = ANY ($1)";
        let unfence = || Statement::from(sqlx::query(sql).bind(&queues));
        match self.in_turn(unfence()).await {
            Err(StoreError::TimedOut(_)) => self.pool.fetch_evicting_blockers(unfence()).await?,
            outcome => outcome?,
        };
        let shared_body = "body_origin, body_number, bytes_in_parts";
        let any_body =
            "coalesce(body_origin, queue_id), coalesce(body_number, seq), bytes_in_parts";
        for (table, body) in [
            ("messages", any_body),
            ("handoffs", shared_body),
            ("delayed", shared_body),
        ] {
            let size = "octet_length(properties) + octet_length(body)";
            self.delete(table, size, body, &queues, count_messages)
                .await?;
        }
        for table in ["seen_keys", "queue_states"] {
            self.delete(table, "0", "0, 0, NULL::int4", &queues, &|_| {})
                .await?;
        }
        Ok(())
    }

    async fn already_reaped(&self, queues: &[QueueId]) -> Result<Vec<QueueId>> {
        let sql = "SELECT wanted AS id FROM unnest($1::int8[]) AS wanted, postern.cluster
             WHERE wanted < next_id AND NOT EXISTS (SELECT FROM postern.queues WHERE id = wanted)";
        let query = sqlx::query(sql).bind(ids(queues));
        self.pool
            .all(query, |row| unsigned(row, "id").map(Id))
            .await
    }

    async fn forget_expired_keys(&self, now: Timestamp) -> Result<()> {
        // Waiting for a commit that renews a key could deadlock with it. Each segment has its own ctids.
        let slice = "WITH expired AS MATERIALIZED (
                         SELECT tableoid, ctid FROM postern.seen_keys WHERE expires_at < $1 LIMIT 10000 FOR UPDATE SKIP LOCKED),
                     slice AS (
                         DELETE FROM postern.seen_keys
                         WHERE ctid = ANY (ARRAY(SELECT ctid FROM expired)) AND ((tableoid, ctid) IN (TABLE expired)) IS TRUE
                         RETURNING 1)
                     SELECT FROM slice LIMIT 1";
        while !self.in_turn(with_numbers(slice, [now.0])).await?.is_empty() {}
        Ok(())
    }

    async fn remove_unused_bodies(&self) -> Result<()> {
        let any = "SELECT FROM postern.released_bodies LIMIT 1";
        while !self.pool.fetch(sqlx::query(any)).await?.is_empty() {
            let slice = with_numbers(include_str!("unused_bodies.sql"), [SLICE_BYTES as u64]);
            self.in_turn(Statement::writing(SLICE_BYTES, slice)).await?;
        }
        Ok(())
    }
}

impl PgCleaner {
    pub fn new(pool: Arc<DbPool>) -> Self {
        Self {
            pool,
            turn: Mutex::default(),
            has_old_snapshot: AtomicBool::default(),
        }
    }

    /// While there is one, a vacuum would free nothing.
    pub fn note_old_snapshot(&self, has_one: bool) {
        self.has_old_snapshot.store(has_one, Ordering::Relaxed);
    }

    async fn in_turn(&self, statement: impl Into<Statement<'_>>) -> Result<Vec<PgRow>> {
        let _turn = self.turn.lock().await;
        self.pool.fetch(statement).await
    }

    /// Deletes in slices, so that a large queue makes no long transaction. `size` and `body` are a row's, in SQL.
    async fn delete(
        &self,
        table: &'static str,
        size: &'static str,
        body: &'static str,
        queues: &[i64],
        count: &Counter<'_>,
    ) -> Result<()> {
        loop {
            let slice = format!(
                "WITH slice (body_origin, body_number, bytes_in_parts) AS (
                     DELETE FROM postern.{table} WHERE (queue_id = ANY ($1)) IS TRUE AND ctid = ANY (ARRAY(
                         SELECT ctid FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before
                                           FROM (SELECT ctid, {size} AS size FROM postern.{table}
                                                 WHERE queue_id = ANY ($1) LIMIT 10000) selected) sized
                         WHERE before < $2)) RETURNING {body}),
                 released AS (INSERT INTO postern.released_bodies (body_origin, body_number, bytes_in_parts)
                              SELECT DISTINCT * FROM slice WHERE bytes_in_parts IS NOT NULL)
                 SELECT count(*) AS deleted FROM slice"
            );
            let slice = self.pool.database.targets().redirect(slice);
            let query = sqlx::query(slice).bind(queues).bind(SLICE_BYTES as i64);
            let rows = self.in_turn(Statement::writing(SLICE_BYTES, query)).await?;
            match rows.first().map_or(Ok(0), |row| unsigned(row, "deleted"))? {
                0 => return Ok(()),
                deleted => count(deleted),
            }
        }
    }

    /// Far more often than autovacuum can, so that passing messages keep reusing the same pages in memory.
    pub async fn vacuum_for_ever(&self, wanted: &Notify) {
        loop {
            wanted.notified().await;
            if self.has_old_snapshot.load(Ordering::Relaxed) {
                continue;
            }
            let started = Instant::now();
            if let Err(error) = self.vacuum().await {
                tracing::debug!(%error, "cannot vacuum now");
            }
            sleep(started.elapsed() * PAUSE).await;
        }
    }

    async fn vacuum(&self) -> Result<()> {
        for table in VACUUMED_TABLES {
            // SKIP_LOCKED alone would put a warning in the server's log each time.
            let sql = "SELECT pg_total_relation_size($1::regclass) < $2
                    AND NOT EXISTS (SELECT FROM pg_locks WHERE relation = $1::regclass AND mode = 'ShareUpdateExclusiveLock'),
                    current_setting('server_version_num')::int >= 180000 AS takes_in_segments";
            let is_worthwhile = sqlx::query(sql).bind(table).bind(MAX_TABLE_BYTES);
            let row = self.pool.fetch_one(is_worthwhile).await?;
            if row.try_get(0)? {
                let only = if row.try_get("takes_in_segments")? {
                    "ONLY"
                } else {
                    ""
                };
                let vacuum = format!("VACUUM (SKIP_LOCKED, TRUNCATE false) {only} {table}");
                self.in_turn(sqlx::query(AssertSqlSafe(vacuum))).await?;
            }
        }
        Ok(())
    }
}
