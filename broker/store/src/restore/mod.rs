//! Copies a backup's contents into the schema, in one transaction. No object is dropped, so the application's views,
//! functions and grants stay.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use postern_catalog::Level;
use postern_seams::Random;
use sqlx::{AssertSqlSafe, Connection, PgConnection, raw_sql};

use crate::database::{Database, DbPool, SERVING_LOCK};
use crate::error::StoreError;
use crate::hazards::Hazards;
use crate::migrate;
use crate::online_migrations::ReleaseManifest;

const DEADLINE: Duration = Duration::from_secs(30);

/// These get the backup's rows in place of their own.
const REPLACED: [&str; 12] = [
    "catalog",
    "queues",
    "queue_states",
    "messages",
    "body_parts",
    "delayed",
    "seen_keys",
    "handoffs",
    "dead_letters",
    "released_bodies",
    "mqtt_sessions",
    "mqtt_retained",
];
/// These record what the application and the operators have done, which a restore does not undo. See `merge.sql`.
const MERGED: [&str; 7] = [
    "cluster",
    "inbox",
    "undelivered",
    "audit",
    "used_receipts",
    "schedule_runs",
    "cancellations",
];

/// The queue and the id of each message.
const MESSAGE_IDS: &str = "(SELECT queue_id, substr(properties, 4, 16) FROM postern.messages
    UNION ALL SELECT queue_id, substr(properties, 4, 16) FROM postern.delayed
    UNION ALL SELECT queue_id, substr(properties, 4, 16) FROM postern.handoffs WHERE properties <> ''
    UNION ALL SELECT NULL, uuid_send(message_id) FROM postern.inbox) ids (queue_id, message_id)";

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the backup: {0}")]
    Backup(StoreError),
    #[error("the backup's database has no Postern cluster in it; load the dump into it first")]
    NoBackup,
    #[error(
        "a node is using {0}, or the two URLs name one database. Nothing has been restored: stop every node first"
    )]
    InUse(&'static str),
    #[error(transparent)]
    Target(#[from] StoreError),
}

impl From<sqlx::Error> for RestoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Target(error.into())
    }
}

pub struct Restored {
    pub queues: i64,
    pub messages: i64,
    /// Those that were stored after the backup, and are kept.
    pub later_messages: i64,
}

/// Both schemas are first upgraded to this version. The level becomes the backup's, but a cluster's never falls.
pub async fn restore(
    backup_url: &str,
    target_url: &str,
    manifest: &ReleaseManifest,
    random: Random,
) -> Result<Restored, RestoreError> {
    let open = |url| {
        Ok(DbPool::new(
            Arc::new(Database::new(url, DEADLINE, random.clone())?),
            0,
        ))
    };
    let (backup, target) = (
        open(backup_url).map_err(RestoreError::Backup)?,
        open(target_url)?,
    );
    if !Hazards::find(&backup)
        .await
        .map_err(RestoreError::Backup)?
        .is_installed
    {
        return Err(RestoreError::NoBackup);
    }
    Hazards::find(&target).await?.refuse(false)?;
    let upgrade = async |pool| {
        migrate::run(pool, DEADLINE).await?;
        manifest.expand_schema(pool, DEADLINE).await
    };
    let level = upgrade(&backup).await.map_err(RestoreError::Backup)?;
    upgrade(&target).await?;
    let mut from = take_alone(&backup)
        .await
        .map_err(RestoreError::Backup)?
        .ok_or(RestoreError::InUse("the backup's database"))?;
    let mut to = take_alone(&target)
        .await?
        .ok_or(RestoreError::InUse("the database"))?;
    let restored = copy_all(&mut from, &mut to, level).await?;
    _ = tokio::join!(from.close(), to.close());
    Ok(restored)
}

/// `None` while a node serves from it.
async fn take_alone(pool: &DbPool) -> Result<Option<PgConnection>, StoreError> {
    let mut connection = pool.turn().await.connection.session().await?.take()?;
    let planning = "RESET enable_seqscan; RESET enable_hashjoin; RESET enable_mergejoin; SET lock_timeout = '10s'";
    raw_sql(planning).execute(&mut connection).await?;
    let locking = sqlx::query_scalar("SELECT pg_try_advisory_lock($1)").bind(SERVING_LOCK);
    let is_alone: bool = locking.fetch_one(&mut connection).await?;
    Ok(is_alone.then_some(connection))
}

async fn copy_all(
    from: &mut PgConnection,
    to: &mut PgConnection,
    level: Level,
) -> Result<Restored, RestoreError> {
    raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        .execute(&mut *from)
        .await?;
    let counting = "SELECT (SELECT count(*) FROM postern.queue_summaries WHERE durable),
                           (SELECT coalesce(sum(messages + delayed + dead), 0)::int8 FROM postern.queue_summaries WHERE durable),
                           (SELECT last_value FROM postern.inbox_id_seq)
                    FROM postern.cluster";
    let counted = sqlx::query_as(counting).fetch_optional(&mut *from).await?;
    let (queues, messages, last_inbox_id): (i64, i64, i64) =
        counted.ok_or(RestoreError::NoBackup)?;

    let replaced = REPLACED.map(|table| format!("postern.{table}"));
    let staging = "BEGIN; CREATE TEMPORARY TABLE backup_ids (queue_id bigint, message_id bytea) ON COMMIT DROP";
    run(to, staging.into()).await?;
    let leveling = "UPDATE postern.cluster_level SET level = $1 WHERE level < $1 OR NOT EXISTS (SELECT FROM postern.cluster)";
    sqlx::query(leveling)
        .bind(i64::from(level.0))
        .execute(&mut *to)
        .await?;
    copy(from, MESSAGE_IDS, to, "backup_ids", "queue_id, message_id").await?;
    let setting_aside = include_str!("later_messages.sql");
    run(
        to,
        format!(
            "ANALYZE backup_ids; {setting_aside} TRUNCATE {}",
            replaced.join(", ")
        ),
    )
    .await?;
    let counting = sqlx::query_scalar("SELECT count(*) FROM later_messages");
    let later_messages = counting.fetch_one(&mut *to).await?;
    for table in &replaced {
        copy_table(from, table, to, table).await?;
    }
    for table in MERGED {
        let staged = format!("pg_temp.backup_{table}");
        run(
            to,
            format!(
                "CREATE TABLE {staged} (LIKE postern.{table} INCLUDING DEFAULTS) ON COMMIT DROP"
            ),
        )
        .await?;
        copy_table(from, &format!("postern.{table}"), to, &staged).await?;
        run(to, format!("ANALYZE {staged}")).await?;
    }
    // Handoffs and bodies are named by these ids, so none may be given out again.
    let raising = "SELECT setval('postern.inbox_id_seq', $1) FROM postern.inbox_id_seq WHERE last_value <= $1";
    sqlx::query(raising)
        .bind(last_inbox_id)
        .execute(&mut *to)
        .await?;
    run(to, format!("{} COMMIT", include_str!("merge.sql"))).await?;
    Ok(Restored {
        queues,
        messages,
        later_messages,
    })
}

/// The text is made of Postern's own names.
async fn run(connection: &mut PgConnection, statements: String) -> sqlx::Result<()> {
    raw_sql(AssertSqlSafe(statements))
        .execute(connection)
        .await
        .map(drop)
}

/// One side may have columns that a later release has added, and that this one can do without.
async fn copy_table(
    from: &mut PgConnection,
    source: &str,
    to: &mut PgConnection,
    target: &str,
) -> sqlx::Result<()> {
    let mut shared = columns_of(from, source).await?;
    let wanted = columns_of(to, target).await?;
    shared.retain(|column| wanted.contains(column));
    copy(from, source, to, target, &shared.join(", ")).await
}

async fn columns_of(connection: &mut PgConnection, table: &str) -> sqlx::Result<Vec<String>> {
    let listing = "SELECT quote_ident(attname) FROM pg_attribute
                   WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped";
    sqlx::query_scalar(listing)
        .bind(table)
        .fetch_all(connection)
        .await
}

/// The query takes in the table's segments.
async fn copy(
    from: &mut PgConnection,
    source: &str,
    to: &mut PgConnection,
    target: &str,
    columns: &str,
) -> sqlx::Result<()> {
    const CHUNK_BYTES: usize = 1 << 20;
    let mut rows = from
        .copy_out_raw(&format!(
            "COPY (SELECT {columns} FROM {source}) TO STDOUT BINARY"
        ))
        .await?;
    let mut writing = to
        .copy_in_raw(&format!("COPY {target} ({columns}) FROM STDIN BINARY"))
        .await?;
    let mut chunk = Vec::new();
    while let Some(row) = rows.try_next().await? {
        chunk.extend(row);
        if chunk.len() >= CHUNK_BYTES {
            writing.send(std::mem::take(&mut chunk)).await?;
        }
    }
    writing.send(chunk).await?;
    writing.finish().await.map(drop)
}
