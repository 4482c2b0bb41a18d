//! Changes the schema while nodes of two releases serve: it expands first, and contracts once the level has risen.

use std::time::Duration;

use postern_catalog::{Level, Release};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, raw_sql};
use tokio::time::sleep;

use crate::database::{DbPool, within};
use crate::error::{Result, StoreError};
use crate::rows::cluster_level;

/// In the order in which they run. Never edit or rename one that has been released.
pub const ONLINE_MIGRATIONS: &[OnlineMigration] = &[];

/// Every later statement on a table queues up behind a wait for its lock, so the wait is short, and seldom repeated.
const LOCK_PATIENCE: &str = "100ms";
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Ample for a change that touches no rows, and too short to rewrite or scan a large table.
const LONGEST_STATEMENT: &str = "2s";
const LONGEST_INDEX_BUILD: Duration = Duration::from_secs(24 * 3600);
/// Longer than a lease, so that no node still serves without knowing the level.
const CONTRACTION_DELAY: Duration = Duration::from_secs(3);
const INDEXING_LOCK: i64 = i64::from_be_bytes(*b"postern\x01");

const LOCK_NOT_AVAILABLE: &str = "55P03";
const UNIQUE_VIOLATION: &str = "23505";
const QUERY_CANCELED: &str = "57014";
const UNDEFINED_TABLE: &str = "42P01";

pub struct OnlineMigration {
    /// An SQL identifier. An index gets it as its name.
    pub name: &'static str,
    pub change: SchemaChange,
}

pub enum SchemaChange {
    /// Adds what the previous release can ignore, such as a table, or a column that may be null.
    Expand(&'static str),
    /// Is built without holding up writes, on the table and on its segments. `definition` follows the table's name.
    Index {
        table: &'static str,
        definition: &'static str,
    },
    /// Removes what only the levels below this one use.
    Contract(Level, &'static str),
}

/// All that sets one release apart in an upgrade.
#[derive(Clone)]
pub struct Build {
    pub release: Release,
    pub migrations: &'static [OnlineMigration],
}

impl Build {
    pub const THIS: Self = Self {
        release: Release::THIS,
        migrations: ONLINE_MIGRATIONS,
    };

    /// Adds what this release needs, unless it cannot serve at the cluster's level. Returns that level.
    pub(crate) async fn expand_schema(&self, pool: &DbPool, deadline: Duration) -> Result<Level> {
        let level = self.level_in(pool).await?;
        self.release.check(level)?;
        let oldest = *self.release.levels.start();
        self.migrate_in(pool, oldest, deadline).await?;
        Ok(level)
    }

    /// Returns once nothing is left to remove.
    pub(crate) async fn contract_schema(&self, pool: &DbPool, deadline: Duration) {
        let levels = self.migrations.iter().filter_map(|each| match each.change {
            SchemaChange::Contract(level, _) => Some(level),
            _ => None,
        });
        for level in levels {
            loop {
                match self.contract_if_at(level, pool, deadline).await {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(error) if error.may_pass() => {}
                    Err(error) => {
                        return tracing::error!(%error, "cannot remove what the previous version left in the schema; the node's next start tries again");
                    }
                }
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn contract_if_at(
        &self,
        level: Level,
        pool: &DbPool,
        deadline: Duration,
    ) -> Result<bool> {
        let has_risen = self.level_in(pool).await? >= level;
        if has_risen {
            sleep(CONTRACTION_DELAY).await;
            self.migrate_in(pool, level, deadline).await?;
        }
        Ok(has_risen)
    }

    /// A new database starts at this release's highest.
    async fn level_in(&self, pool: &DbPool) -> Result<Level> {
        loop {
            let reading = sqlx::query("SELECT level FROM postern.cluster_level");
            if let Some(level) = pool.first(reading, cluster_level).await? {
                return Ok(level);
            }
            let setting =
                "INSERT INTO postern.cluster_level (level) VALUES ($1) ON CONFLICT DO NOTHING";
            let highest = i64::from(self.release.levels.end().0);
            pool.fetch(sqlx::query(setting).bind(highest)).await?;
        }
    }

    async fn migrate_in(&self, pool: &DbPool, level: Level, deadline: Duration) -> Result<()> {
        while !self.migrations.is_empty() {
            let mut turn = pool.turn().await;
            // The locks that this takes end with the session.
            let mut connection = turn.connection.session().await?.take()?;
            let outcome = self.try_migrate(&mut connection, level, deadline).await;
            _ = within(deadline, connection.close()).await;
            drop(turn);
            let Some(held_up) = outcome? else { break };
            tracing::info!(
                migration = held_up,
                "a change to the schema waits for a lock that a backup, a long transaction or another node holds"
            );
            sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    /// Runs all but the contractions above `level`. Returns the name of one that could not have its lock.
    pub(crate) async fn try_migrate(
        &self,
        connection: &mut PgConnection,
        level: Level,
        deadline: Duration,
    ) -> Result<Option<&'static str>> {
        let reading = sqlx::query_scalar("SELECT name FROM postern.online_migrations");
        let done: Vec<String> = within(deadline, reading.fetch_all(&mut *connection)).await?;
        for OnlineMigration { name, change } in self.migrations {
            let has_run = match *change {
                _ if done.iter().any(|done| done == name) => continue,
                SchemaChange::Contract(needed, _) if needed > level => continue,
                SchemaChange::Expand(sql) | SchemaChange::Contract(_, sql) => {
                    run_briefly(connection, name, sql, deadline).await?
                }
                SchemaChange::Index { table, definition } => {
                    let building = build_index(connection, name, table, definition);
                    within(LONGEST_INDEX_BUILD, building).await?
                        && run_briefly(connection, name, "", deadline).await?
                }
            };
            if !has_run {
                return Ok(Some(name));
            }
            tracing::info!(migration = name, "changed the schema");
        }
        Ok(None)
    }
}

/// One message and one transaction, so that a node which is paused holds no lock. Returns false if another session
/// was in the way.
async fn run_briefly(
    connection: &mut PgConnection,
    name: &'static str,
    sql: &str,
    deadline: Duration,
) -> Result<bool> {
    let statements = format!(
        "SET LOCAL lock_timeout = '{LOCK_PATIENCE}'; SET LOCAL statement_timeout = '{LONGEST_STATEMENT}';
         INSERT INTO postern.online_migrations (name) VALUES ('{name}'); {sql}"
    );
    let running = async { Ok(raw_sql(AssertSqlSafe(statements)).execute(connection).await) };
    let Err(error) = within(deadline, running).await? else {
        return Ok(true);
    };
    let cause = error.as_database_error();
    let is_about_its_row = cause.is_some_and(|cause| cause.table() == Some("online_migrations"));
    match cause.and_then(|cause| cause.code()).as_deref() {
        Some(LOCK_NOT_AVAILABLE) => Ok(false),
        Some(UNIQUE_VIOLATION) if is_about_its_row => Ok(false),
        Some(QUERY_CANCELED) => Err(StoreError::SlowMigration(name)),
        _ => Err(error.into()),
    }
}

/// Returns false while another node builds one. To wait for that node would deadlock, since a build waits for every
/// statement that began before it.
async fn build_index(
    connection: &mut PgConnection,
    name: &str,
    table: &str,
    definition: &str,
) -> sqlx::Result<bool> {
    let locking = sqlx::query_scalar("SELECT pg_try_advisory_lock($1)").bind(INDEXING_LOCK);
    if !locking.fetch_one(&mut *connection).await? {
        return Ok(false);
    }
    tracing::info!(
        index = name,
        "building an index, which first waits for the transactions that are open; other nodes go on serving"
    );
    build_index_on(connection, name, table, definition).await?;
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
        match build_index_on(connection, &name, &segment, definition).await {
            // The leader has dropped the segment meanwhile.
            Err(sqlx::Error::Database(cause))
                if cause.code().as_deref() == Some(UNDEFINED_TABLE) => {}
            outcome => outcome?,
        }
    }
    Ok(true)
}

/// A build that was interrupted leaves an invalid index behind.
async fn build_index_on(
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
