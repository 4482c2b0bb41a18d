//! Brings the schema up to date.

use std::time::Duration;

use sqlx::migrate::{Migrate, MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Connection, PgConnection, SqlStr};
use tokio::time::{sleep, timeout};

use crate::database::{DbPool, LOCK_ATTEMPTS, LOCK_PAUSE, SERVING_LOCK, within};
use crate::error::{Result, StoreError};

/// Never edit one that has been released; add another.
const MIGRATIONS: [(&str, &str); 6] = [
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
];

pub async fn run(pool: &DbPool, deadline: Duration) -> Result<()> {
    let mut turn = pool.turn().await;
    // The locks that this takes end with the session.
    let mut connection = turn.connection.session().await?.take()?;
    let migrated = timeout(deadline, migrate(&mut connection))
        .await
        .map_err(|_| StoreError::TimedOut(deadline))?;
    _ = within(deadline, connection.close()).await;
    migrated
}

async fn migrate(connection: &mut PgConnection) -> Result<()> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        let sql = SqlStr::from_static(sql);
        Migration::new(version, name.into(), MigrationType::Simple, sql, false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name("postern.migrations");

    // Nodes that start together take turns, so that only the first finds the schema old.
    connection.lock().await.map_err(explain)?;
    let look = sqlx::query_as(
        "SELECT to_regnamespace('postern') IS NOT NULL,
                EXISTS (SELECT FROM pg_tables WHERE schemaname = 'postern' AND tablename = 'migrations')",
    );
    let (has_schema, has_migrations): (bool, bool) = look.fetch_one(&mut *connection).await?;
    // Even CREATE SCHEMA IF NOT EXISTS needs a privilege that the schema's owner may lack.
    if !has_schema {
        migrator.create_schema("postern");
    }
    if has_migrations {
        exclude_older_nodes(connection).await?;
    }
    migrator.run(connection).await.map_err(explain)
}

async fn exclude_older_nodes(connection: &mut PgConnection) -> Result<()> {
    for _ in 0..LOCK_ATTEMPTS {
        let sql = "SELECT CASE WHEN count(*) >= $1 THEN true ELSE pg_try_advisory_lock($2) END FROM postern.migrations";
        let may_go_on = sqlx::query_scalar(sql).bind(MIGRATIONS.len() as i64);
        let may_go_on = may_go_on.bind(SERVING_LOCK).fetch_one(&mut *connection);
        if may_go_on.await? {
            return Ok(());
        }
        sleep(LOCK_PAUSE).await;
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
