//! What the server's catalogs say of it. Any role may read all of this.

use sqlx::{AssertSqlSafe, PgConnection, Row, raw_sql};

use crate::database::MARK_CLASS;

/// Names are quoted for SQL.
pub struct Survey {
    pub version: String,
    pub database: String,
    /// The role that statements run as, which `ALTER ROLE … SET ROLE` can make another than the one that logs in.
    pub role: String,
    pub has_schema: bool,
    pub may_create: bool,
    pub may_use_plpgsql: bool,
    /// One that owns a table of Postern's, and of which this role is no member.
    pub other_owner: Option<String>,
    pub has_levels: bool,
    pub wants_standby: bool,
    pub replication_connections: i64,
    pub sessions_of_nodes: i64,
    /// Under the tightest of the server's, the role's and the database's limits. This session counts as free.
    pub free_sessions: i64,
    pub tightest_limit: String,
}

impl Survey {
    pub async fn read(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let query = format!(
            "WITH me AS (SELECT * FROM pg_roles WHERE rolname = session_user),
                  here AS (SELECT * FROM pg_database WHERE datname = current_database()),
                  others AS (SELECT * FROM pg_stat_activity
                             WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
                               -- A pooler hands its idle sessions to the role's next clients.
                               AND (usename = session_user AND datname = current_database()
                                    AND state = 'idle' AND query IN ('DISCARD ALL', '')) IS NOT TRUE),
                  limits (name, free) AS (
                      SELECT 'max_connections', current_setting('max_connections')::int - (SELECT count(*) FROM others)
                             - CASE WHEN rolsuper THEN 0
                                    ELSE current_setting('superuser_reserved_connections')::int
                                         + coalesce(current_setting('reserved_connections', true)::int, 0) END
                      FROM me
                      UNION ALL SELECT 'the role''s CONNECTION LIMIT',
                                       rolconnlimit - (SELECT count(*) FROM others WHERE usesysid = me.oid)
                      FROM me WHERE rolconnlimit >= 0 AND NOT rolsuper
                      UNION ALL SELECT 'the database''s CONNECTION LIMIT',
                                       datconnlimit - (SELECT count(*) FROM others WHERE datid = here.oid)
                      FROM here, me WHERE datconnlimit >= 0 AND NOT rolsuper)
             SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
                    quote_ident(current_database()) AS database, quote_ident(current_user) AS role,
                    schema IS NOT NULL AS has_schema,
                    coalesce(has_schema_privilege(schema, 'CREATE') AND has_schema_privilege(schema, 'USAGE'),
                             has_database_privilege(current_database(), 'CREATE')) AS may_create,
                    has_language_privilege('plpgsql', 'USAGE') AS may_use_plpgsql,
                    (SELECT min(relowner::regrole::text) FROM pg_class
                     WHERE relnamespace = schema AND NOT pg_has_role(relowner, 'USAGE')) AS other_owner,
                    EXISTS (SELECT FROM pg_class WHERE relnamespace = schema AND relname = 'cluster_level') AS has_levels,
                    current_setting('synchronous_standby_names') <> '' AS wants_standby,
                    (SELECT count(*) FROM pg_stat_replication) AS replication_connections,
                    (SELECT count(*) FROM pg_locks, here
                     WHERE locktype = 'advisory' AND classid = {MARK_CLASS} AND objsubid = 2
                       AND database = here.oid) AS sessions_of_nodes,
                    greatest(free, 0) AS free_sessions, name AS tightest_limit
             FROM limits, (SELECT to_regnamespace('postern')::oid AS schema) found ORDER BY free LIMIT 1"
        );
        let row = raw_sql(AssertSqlSafe(query)).fetch_one(connection).await?;
        Ok(Self {
            version: row.try_get("version")?,
            database: row.try_get("database")?,
            role: row.try_get("role")?,
            has_schema: row.try_get("has_schema")?,
            may_create: row.try_get("may_create")?,
            may_use_plpgsql: row.try_get("may_use_plpgsql")?,
            other_owner: row.try_get("other_owner")?,
            has_levels: row.try_get("has_levels")?,
            wants_standby: row.try_get("wants_standby")?,
            replication_connections: row.try_get("replication_connections")?,
            sessions_of_nodes: row.try_get("sessions_of_nodes")?,
            free_sessions: row.try_get("free_sessions")?,
            tightest_limit: row.try_get("tightest_limit")?,
        })
    }
}
