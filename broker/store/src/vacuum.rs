//! Vacuums far more often than autovacuum can, so that passing messages keep reusing the same pages in memory.

use std::sync::Arc;
use std::time::Instant;

use sqlx::Row;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::{Store, StoreError};
use postern_queue::Changes;

/// Well within PostgreSQL's default `shared_buffers`.
const TURNOVER_BYTES: usize = 32 << 20;
/// Each vacuum reads the whole index, and all the rows that an old snapshot keeps. Larger tables are left to autovacuum.
const MAX_TABLE_BYTES: i64 = 1 << 30;
/// In multiples of the time that the last vacuum took.
const PAUSE: u32 = 2;

macro_rules! vacuums {
    ($($table:literal),*) => {
        [$(($table, concat!("VACUUM (SKIP_LOCKED, TRUNCATE false) ", $table))),*]
    };
}

const VACUUMS: [(&str, &str); 3] =
    vacuums!("postern.body_parts", "postern.messages", "postern.handoffs");

/// What a writer has committed since it last considered a vacuum.
#[derive(Default)]
pub struct Turnover {
    pub vacuum_wanted: Arc<Notify>,
    bytes: usize,
    inserts: usize,
    deletes: usize,
}

impl Turnover {
    pub fn add(&mut self, changes: &Changes) {
        self.bytes += changes
            .inserts
            .iter()
            .map(|row| row.message.size())
            .sum::<usize>();
        self.inserts += changes.inserts.len();
        self.deletes += changes.deletes.len();
        if self.bytes >= TURNOVER_BYTES {
            // While a backlog builds up, there is little to free.
            if 2 * self.deletes >= self.inserts {
                self.vacuum_wanted.notify_one();
            }
            (self.bytes, self.inserts, self.deletes) = (0, 0, 0);
        }
    }
}

impl Store {
    pub async fn vacuum_for_ever(&self) {
        loop {
            self.vacuum_wanted.notified().await;
            let started = Instant::now();
            if let Err(error) = vacuum(self).await {
                tracing::debug!(%error, "cannot vacuum now");
            }
            sleep(started.elapsed() * PAUSE).await;
        }
    }
}

async fn vacuum(store: &Store) -> Result<(), StoreError> {
    for (table, statement) in VACUUMS {
        // SKIP_LOCKED alone would put a warning in the server's log each time.
        let is_worthwhile = sqlx::query(
            "SELECT pg_total_relation_size($1::regclass) < $2
                    AND NOT EXISTS (SELECT FROM pg_locks WHERE relation = $1::regclass AND mode = 'ShareUpdateExclusiveLock')",
        );
        if store
            .pool
            .fetch_one(is_worthwhile.bind(table).bind(MAX_TABLE_BYTES))
            .await?
            .try_get(0)?
        {
            store.do_chore(sqlx::query(statement)).await?;
        }
    }
    Ok(())
}
