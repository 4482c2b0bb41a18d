//! Builds an index on a table and its segments, without holding up their readers or writers.

use std::time::Duration;

use sqlx::{AssertSqlSafe, PgConnection, Row, raw_sql};
use tokio::time::{Instant, sleep};

use crate::database::within;
use crate::error::{Result, sqlstate};

const LONGEST_INDEX_BUILD: Duration = Duration::from_secs(24 * 3600);
/// An index build waits for every older snapshot, and meanwhile its table gets no vacuum and no new segment. So it
/// begins only once the snapshots that are there have ended within the first time, and gives up after the second.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(3);
const BUILD_PATIENCE: &str = "20s";
const SNAPSHOT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const INDEXING_LOCK: i64 = i64::from_be_bytes(*b"postern\x01");
const UNDEFINED_TABLE: &str = "42P01";
pub const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Returns false under an old snapshot, and while another node builds one. To wait for that node would deadlock, since a
/// build waits for every statement that began before it.
pub async fn build(
    connection: &mut PgConnection,
    name: &str,
    table: &str,
    definition: &str,
) -> Result<bool> {
    let building = async {
        match build_everywhere(connection, name, table, definition).await {
            Err(error) if sqlstate(&error).as_deref() == Some(LOCK_NOT_AVAILABLE) => Ok(false),
            outcome => outcome,
        }
    };
    within(LONGEST_INDEX_BUILD, building).await
}

async fn build_everywhere(
    connection: &mut PgConnection,
    name: &str,
    table: &str,
    definition: &str,
) -> sqlx::Result<bool> {
    let locking = sqlx::query_scalar("SELECT pg_try_advisory_lock($1)").bind(INDEXING_LOCK);
    if !(do_snapshots_end(connection).await? && locking.fetch_one(&mut *connection).await?) {
        return Ok(false);
    }
    tracing::info!(index = name, "building an index; other nodes go on serving");
    let limiting = sqlx::query("SELECT set_config('lock_timeout', $1, false)").bind(BUILD_PATIENCE);
    limiting.execute(&mut *connection).await?;
    build_on(connection, name, table, definition).await?;
    // A segment that is created from now on copies the index, under a name of PostgreSQL's choice.
    let lacking = sqlx::query_scalar(
        "SELECT relname::text FROM pg_inherits JOIN pg_class segment ON segment.oid = inhrelid
         WHERE inhparent = ('postern.' || $1)::regclass AND NOT EXISTS (
             SELECT FROM pg_index WHERE indrelid = inhrelid AND indisvalid
                AND split_part(pg_get_indexdef(indexrelid), ' USING ', 2)
                    = split_part(pg_get_indexdef(('postern.' || $2)::regclass), ' USING ', 2))",
    );
    let lacking = lacking.bind(table).bind(name).fetch_all(&mut *connection);
    let segments: Vec<String> = lacking.await?;
    for segment in segments {
        let name = format!("{segment}_{name}");
        match build_on(connection, &name, &segment, definition).await {
            // The leader has dropped the segment meanwhile.
            Err(error) if sqlstate(&error).as_deref() == Some(UNDEFINED_TABLE) => {}
            outcome => outcome?,
        }
    }
    Ok(true)
}

/// Whether the transactions that now have a snapshot in this database end soon. Autovacuum has no user, and no build
/// waits for it.
async fn do_snapshots_end(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let (give_up_at, mut open) = (Instant::now() + SNAPSHOT_PATIENCE, None::<Vec<String>>);
    while Instant::now() < give_up_at {
        let looking = sqlx::query_scalar(
            "SELECT DISTINCT virtualtransaction FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE datname = current_database() AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL
               AND pid <> pg_backend_pid() AND (virtualtransaction = ANY ($1)) IS NOT FALSE",
        );
        let still_open = looking.bind(open).fetch_all(&mut *connection).await?;
        if still_open.is_empty() {
            return Ok(true);
        }
        open = Some(still_open);
        sleep(SNAPSHOT_POLL_INTERVAL).await;
    }
    Ok(false)
}

/// A build that was interrupted leaves an invalid index behind.
async fn build_on(
    connection: &mut PgConnection,
    name: &str,
    table: &str,
    definition: &str,
) -> sqlx::Result<()> {
    let looking =
        "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('postern.' || $1)";
    let found = sqlx::query(looking)
        .bind(name)
        .fetch_optional(&mut *connection)
        .await?;
    if found.map(|row| row.try_get(0)).transpose()? != Some(true) {
        for statement in [
            format!("DROP INDEX CONCURRENTLY IF EXISTS postern.{name}"),
            format!("CREATE INDEX CONCURRENTLY {name} ON postern.{table} {definition}"),
        ] {
            raw_sql(AssertSqlSafe(statement))
                .execute(&mut *connection)
                .await?;
        }
    }
    Ok(())
}
