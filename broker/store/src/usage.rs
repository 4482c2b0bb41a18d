//! How much of its database the cluster uses.

use std::time::Duration;

use sqlx::postgres::PgRow;

use crate::database::{DbPool, MARK_CLASS};
use crate::error::Result;
use crate::rows::unsigned;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub schema_bytes: u64,
    /// How long some transaction or standby has kept vacuum from removing rows.
    pub oldest_snapshot: Duration,
    /// Those of all the nodes.
    pub sessions: u64,
    /// Those of everyone, in all the server's databases.
    pub server_sessions: u64,
    pub server_max_sessions: u64,
}

impl Usage {
    /// All but the oldest snapshot. `None` while a table is locked, since measuring it would wait.
    pub(super) async fn measure(pool: &DbPool) -> Result<Option<Self>> {
        let query = sqlx::query(
            "WITH locks AS MATERIALIZED (
                 SELECT * FROM pg_locks WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())),
             tables AS MATERIALIZED (
                 SELECT objid AS id FROM pg_depend
                 WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'postern'::regnamespace
                   AND classid = 'pg_class'::regclass)
             SELECT (SELECT coalesce(sum(pg_total_relation_size(id)), 0)::int8 FROM tables) AS schema_bytes,
                    (SELECT count(*) FROM locks
                     WHERE locktype = 'advisory' AND classid::int8 = $1 AND objsubid = 2) AS sessions,
                    (SELECT count(*) FROM pg_stat_activity
                     WHERE datid IS NOT NULL AND usesysid IS NOT NULL) AS server_sessions,
                    current_setting('max_connections')::int8 AS server_max_sessions
             WHERE NOT EXISTS (SELECT FROM locks WHERE mode = 'AccessExclusiveLock' AND relation IN (SELECT id FROM tables))",
        );
        let read = |row: &PgRow| {
            Ok(Self {
                schema_bytes: unsigned(row, "schema_bytes")?,
                oldest_snapshot: Duration::ZERO,
                sessions: unsigned(row, "sessions")?,
                server_sessions: unsigned(row, "server_sessions")?,
                server_max_sessions: unsigned(row, "server_max_sessions")?,
            })
        };
        pool.first(query.bind(MARK_CLASS), read).await
    }
}
