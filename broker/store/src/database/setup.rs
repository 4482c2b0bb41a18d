//! Logs in to a server, and gives the session its settings and its mark.

use std::time::Duration;

use postern_seams::Random;
use sqlx::{PgConnection, Row};
use tokio::time::timeout;

use crate::error::{Result, StoreError};
use crate::servers::{LoginError, Server};

const OLDEST_VERSION: u32 = 14;

/// These override whatever the server, the database or the role has set.
const SESSION_SETTINGS: [(&str, &str); 19] = [
    ("default_transaction_isolation", "read committed"),
    // A cancelled write has an unknown outcome, so deadlines close the connection instead.
    ("statement_timeout", "0"),
    ("transaction_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    // Only a warning tells of a commit that did not wait for its standby.
    ("client_min_messages", "warning"),
    // A plan that is cached while a table is nearly empty must still be right when it is full.
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("jit", "off"),
    ("work_mem", "32MB"),
    // The default, pglz, takes longer over a large body than all the rest of its commit.
    ("default_toast_compression", "lz4"),
    // The server drops the sessions, and so the locks, of a machine that has vanished.
    ("tcp_keepalives_idle", "10"),
    ("tcp_keepalives_interval", "5"),
    ("tcp_keepalives_count", "3"),
    // A failed statement must not put message bodies in the server's log.
    ("log_parameter_max_length_on_error", "0"),
];

/// Every serving node shares this advisory lock. Founding a cluster, and upgrading the schema, need it alone.
pub const SERVING_LOCK: i64 = i64::from_be_bytes(*b"postern\0");
/// For taking it alone. The sessions of a cluster that has just been killed take a moment to end.
pub const LOCK_ATTEMPTS: usize = 20;
pub const LOCK_PAUSE: Duration = Duration::from_millis(100);

/// Each session holds a shared advisory lock whose first key is this, and whose second is its mark.
pub const MARK_CLASS: i32 = i32::from_be_bytes(*b"post");

/// Names a session in `pg_locks`. A process id would not do: a pooler hands the same process to its next
/// client, whereas the lock goes with the session.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark(pub i32);

impl Mark {
    /// Never negative, since `pg_locks` shows it unsigned.
    pub fn draw(random: &Random) -> Self {
        Self(random.draw::<i32>() & i32::MAX)
    }
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Work,
    /// It writes nothing, and must see the `synchronous_commit` that a new session would get.
    Watching,
}

impl Purpose {
    fn setting(self) -> (&'static str, &'static str) {
        match self {
            Self::Work => ("synchronous_commit", "on"),
            // The right to end a session belongs to the role that logged in, not to one that it has been set to.
            Self::Watching => ("role", "none"),
        }
    }
}

/// Runs no statement.
pub async fn log_in(server: &Server, deadline: Duration) -> Result<PgConnection> {
    let login = timeout(server.connect_timeout(deadline), server.log_in()).await;
    let login = login.map_err(|_| StoreError::Unreachable(format!("{server} did not answer")))?;
    let connection = login.map_err(|error| {
        let text = format!("{server} failed ({error})");
        match error {
            LoginError::Away(_) => StoreError::Unreachable(text),
            LoginError::Refused(_) => StoreError::LoginRefused(text),
        }
    })?;
    let number = connection.server_version_num();
    match number.map(|number| number / 10_000) {
        Some(version) if version < OLDEST_VERSION => Err(StoreError::TooOld(version)),
        _ => Ok(connection),
    }
}

/// Returns when the server started, or `None` if it takes no writes. The session must be the caller's alone.
pub async fn configure(
    connection: &mut PgConnection,
    mark: Mark,
    purpose: Purpose,
) -> sqlx::Result<Option<String>> {
    let settings = SESSION_SETTINGS.into_iter().chain([purpose.setting()]);
    let (names, values): (Vec<_>, Vec<_>) = settings.unzip();
    // Left out are what this server does not know, such as lz4, and what would weaken its commits.
    let query = sqlx::query(
        "SELECT CASE current_setting('transaction_read_only') WHEN 'off' THEN pg_postmaster_start_time()::text END,
                count(set_config(name, value, false)), pg_advisory_lock_shared($3, $4)
         FROM unnest($1::text[], $2::text[]) AS wanted (name, value)
         WHERE current_setting(name, true) <> 'remote_apply'
           AND (value <> 'lz4' OR (SELECT value = ANY (enumvals) FROM pg_settings s WHERE s.name = wanted.name))",
    );
    let query = query.bind(names).bind(values).bind(MARK_CLASS).bind(mark.0);
    query.fetch_one(connection).await?.try_get(0)
}
