//! The migrations that need every older node stopped. Those of later releases are in `online_migrations`.

use std::time::Duration;

use sqlx::migrate::{Migrate, MigrateError, Migration, MigrationType, Migrator};
use sqlx::{PgConnection, SqlStr};
use tokio::time::{sleep, timeout};

use crate::database::{DbPool, LOCK_ATTEMPTS, LOCK_PAUSE, SERVING_LOCK};
use crate::error::{Result, StoreError};

/// Building an index reads the whole backlog.
const LONGEST_UPGRADE: Duration = Duration::from_secs(3600);

/// Never edit one that has been released. To add one here would rule out a rolling upgrade.
const MIGRATIONS: [(&str, &str); 17] = [
    ("initial", include_str!("migrations/0001_initial.sql")),
    (
        "publish from SQL",
        include_str!("migrations/0002_publish_from_sql.sql"),
    ),
    ("moves", include_str!("migrations/0003_moves.sql")),
    ("audit", include_str!("migrations/0004_audit.sql")),
    ("body parts", include_str!("migrations/0005_body_parts.sql")),
    (
        "any encoding",
        include_str!("migrations/0006_any_encoding.sql"),
    ),
    (
        "shared bodies",
        include_str!("migrations/0007_shared_bodies.sql"),
    ),
    (
        "shared commits",
        include_str!("migrations/0008_shared_commits.sql"),
    ),
    ("segments", include_str!("migrations/0009_segments.sql")),
    (
        "audit outcomes",
        include_str!("migrations/0010_audit_outcomes.sql"),
    ),
    (
        "order by key",
        include_str!("migrations/0011_order_by_key.sql"),
    ),
    ("receipts", include_str!("migrations/0012_receipts.sql")),
    ("outbox", include_str!("migrations/0013_outbox.sql")),
    ("schedules", include_str!("migrations/0014_schedules.sql")),
    (
        "readable views",
        include_str!("migrations/0015_readable_views.sql"),
    ),
    ("MQTT", include_str!("migrations/0016_mqtt.sql")),
    ("levels", include_str!("migrations/0017_levels.sql")),
];

pub async fn run(pool: &DbPool, deadline: Duration) -> Result<()> {
    pool.with_disposable_session(async |connection| migrate(connection, deadline).await)
        .await
}

async fn migrate(connection: &mut PgConnection, deadline: Duration) -> Result<()> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        let sql = SqlStr::from_static(sql);
        Migration::new(version, name.into(), MigrationType::Simple, sql, false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name("postern.migrations");

    let (has_schema, is_old) = timeout(deadline, take_turn(connection))
        .await
        .map_err(|_| StoreError::TimedOut(deadline))??;
    // Even CREATE SCHEMA IF NOT EXISTS needs a privilege that the schema's owner may lack.
    if !has_schema {
        migrator.create_schema("postern");
    }
    let deadline = if is_old { LONGEST_UPGRADE } else { deadline };
    let migrated = timeout(deadline, migrator.run(connection)).await;
    migrated
        .map_err(|_| StoreError::TimedOut(deadline))?
        .map_err(explain)
}

/// Returns whether the schema is there, and whether an earlier version wrote it.
async fn take_turn(connection: &mut PgConnection) -> Result<(bool, bool)> {
    // Nodes that start together take turns, so that only the first finds the schema old.
    connection.lock().await.map_err(explain)?;
    // Applications that publish would queue up behind a wait for a backup's locks.
    sqlx::query("SET lock_timeout = '2s'")
        .execute(&mut *connection)
        .await?;
    let look = sqlx::query_as(
        "SELECT to_regnamespace('postern') IS NOT NULL,
                EXISTS (SELECT FROM pg_tables WHERE schemaname = 'postern' AND tablename = 'migrations')",
    );
    let (has_schema, has_migrations): (bool, bool) = look.fetch_one(&mut *connection).await?;
    Ok((
        has_schema,
        has_migrations && exclude_older_nodes(connection).await?,
    ))
}

/// Returns false if there is nothing to upgrade.
async fn exclude_older_nodes(connection: &mut PgConnection) -> Result<bool> {
    for _ in 0..LOCK_ATTEMPTS {
        let sql = "SELECT CASE WHEN count(*) < $1 THEN pg_try_advisory_lock($2) END FROM postern.migrations";
        let is_alone = sqlx::query_scalar(sql).bind(MIGRATIONS.len() as i64);
        match is_alone
            .bind(SERVING_LOCK)
            .fetch_one(&mut *connection)
            .await?
        {
            None => return Ok(false),
            Some(true) => return Ok(true),
            Some(false) => sleep(LOCK_PAUSE).await,
        }
    }
    Err(StoreError::OlderNodeServes)
}

fn explain(error: MigrateError) -> StoreError {
    match &error {
        MigrateError::VersionMissing(_) => StoreError::NewerSchema,
        MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _)
            if StoreError::from(cause).may_pass() =>
        {
            cause.into()
        }
        _ => StoreError::Migration(error.to_string()),
    }
}
