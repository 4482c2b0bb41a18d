//! Changes the schema while nodes of two releases serve: it expands first, and contracts once the level has risen.

mod indexes;

use std::time::Duration;

use postern_catalog::{Level, Release};
use sqlx::{AssertSqlSafe, PgConnection, raw_sql};
use tokio::time::sleep;

use self::indexes::LOCK_NOT_AVAILABLE;
use crate::database::{DbPool, within};
use crate::error::{Result, StoreError, sqlstate};
use crate::rows::cluster_level;

/// In the order in which they run. Never edit or rename one that has been released.
pub const ONLINE_MIGRATIONS: &[OnlineMigration] = &[];

/// Every later statement on a table queues up behind a wait for its lock, so the wait is short, and seldom repeated.
const LOCK_PATIENCE: &str = "100ms";
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Ample for a change that touches no rows, and too short to rewrite or scan a large table.
const LONGEST_STATEMENT: &str = "2s";
/// Longer than a lease, so that no node still serves without knowing the level.
const CONTRACTION_DELAY: Duration = Duration::from_secs(3);

const UNIQUE_VIOLATION: &str = "23505";
const QUERY_CANCELED: &str = "57014";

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
pub struct ReleaseManifest {
    pub release: Release,
    pub migrations: &'static [OnlineMigration],
}

impl ReleaseManifest {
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
            let trying = pool.with_disposable_session(async |connection| {
                self.try_migrate(connection, level, deadline).await
            });
            let Some(held_up) = trying.await? else { break };
            tracing::info!(
                migration = held_up,
                "a change to the schema waits for a lock that a backup, a long transaction or another node holds"
            );
            sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    /// Runs all but the contractions above `level`. Returns the name of one that could not have its lock.
    async fn try_migrate(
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
                    indexes::build(connection, name, table, definition).await?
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
    let table = error.as_database_error().and_then(|cause| cause.table());
    match sqlstate(&error).as_deref() {
        Some(LOCK_NOT_AVAILABLE) => Ok(false),
        Some(UNIQUE_VIOLATION) if table == Some("online_migrations") => Ok(false),
        Some(QUERY_CANCELED) => Err(StoreError::SlowMigration(name)),
        _ => Err(error.into()),
    }
}
