use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Connection, SqlStr};

use super::{Database, StoreError};

/// Never edit one that has been released; add another.
const MIGRATIONS: [(&str, &str); 5] = [
    ("initial", include_str!("migrations/0001_initial.sql")),
    ("publish from SQL", include_str!("migrations/0002_publish_from_sql.sql")),
    ("moves", include_str!("migrations/0003_moves.sql")),
    ("audit", include_str!("migrations/0004_audit.sql")),
    ("body parts", include_str!("migrations/0005_body_parts.sql")),
];

pub async fn run(database: &Database) -> Result<(), StoreError> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name("postern.migrations");

    let mut connection = database.connect().await?;
    let look =
        sqlx::query_as("SELECT to_regnamespace('postern') IS NOT NULL, current_setting('fsync')::bool");
    let (has_schema, syncs): (bool, bool) = database.within_deadline(look.fetch_one(&mut connection)).await?;
    // Even CREATE SCHEMA IF NOT EXISTS needs a privilege that the schema's owner may lack.
    if !has_schema {
        migrator.create_schema("postern");
    }
    if !syncs {
        tracing::warn!(
            "the database runs with fsync off, so a crash of its machine can lose confirmed messages"
        );
    }
    match database.within_deadline(async { Ok(migrator.run(&mut connection).await) }).await? {
        Ok(()) => database.within_deadline(connection.close()).await,
        Err(MigrateError::VersionMissing(_)) => Err(StoreError::NewerSchema),
        Err(error) => Err(StoreError::Migration(error.to_string())),
    }
}
