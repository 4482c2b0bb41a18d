//! The checks that have to be tried, since no setting shows their outcome.

use std::time::Duration;

use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, raw_sql};
use tokio::time::Instant;

use super::finding::{Check, Finding};
use super::judgements::SESSIONS;
use crate::database::{STALL_LIMIT, keeps_sessions_apart, log_in, within};
use crate::error::{Result, StoreError};
use crate::servers::Server;

const COMMITS: usize = 15;
const SLOW_COMMIT: Duration = Duration::from_millis(10);
/// A commit waits for the disk and the standby only if it has written to the log. Any role may do this, it leaves
/// nothing behind, and logical replication does not see it.
const EMPTY_WRITE: &str = "SET LOCAL synchronous_commit = on; SELECT lo_unlink(lo_create(0))";

/// A pooler lets a client log in before it has a session for it.
async fn open_session(server: &Server) -> Result<PgConnection> {
    let mut connection = log_in(server, STALL_LIMIT).await?;
    within(STALL_LIMIT, raw_sql("SELECT").execute(&mut connection)).await?;
    Ok(connection)
}

pub async fn pooler(server: &Server, connection: &mut PgConnection) -> Finding {
    let check = Check("pooler");
    let comparing = async {
        let mut other = open_session(server).await?;
        let is_own = within(STALL_LIMIT, keeps_sessions_apart([connection, &mut other])).await;
        _ = within(STALL_LIMIT, other.close()).await;
        is_own
    };
    match comparing.await {
        Ok(true) => check.ok("Each connection has a session to itself."),
        Ok(false) => check.problem(
            format!("{server} is a pooler that shares sessions between clients, such as PgBouncer in transaction mode."),
            "Set pool_mode = session for Postern's user, or connect to PostgreSQL directly.",
        ),
        Err(error) => check.problem(
            format!("A second session could not be opened: {error}."),
            "Allow Postern's role more connections, on the server and in any pooler.",
        ),
    }
}

/// The server's limits say nothing of a pooler's. The caller holds one of the `needed` sessions.
pub async fn open_all_sessions(server: &Server, needed: i64) -> Result<(), Finding> {
    let attempts = join_all((1..needed).map(|_| open_session(server))).await;
    let sessions = Vec::from_iter(attempts.into_iter().flatten());
    let opened = 1 + sessions.len() as i64;
    join_all(
        sessions
            .into_iter()
            .map(|each| within(STALL_LIMIT, each.close())),
    )
    .await;
    if opened >= needed {
        return Ok(());
    }
    Err(SESSIONS.problem(
        format!(
            "Postern needs up to {needed} sessions, but only {opened} could be opened at once."
        ),
        format!("If there is a pooler, raise its pool size for Postern's user to {needed}."),
    ))
}

pub fn commit_latency(timed: Result<Duration>) -> Finding {
    let check = Check("commit latency");
    match timed {
        Ok(median) => {
            let found = format!("A commit takes {median:.1?}, at the median of {COMMITS}.");
            match median < SLOW_COMMIT {
                true => check.ok(found),
                false => check.warning(
                    found + " Every publisher confirm waits at least that long.",
                    "Run the nodes, the primary and its synchronous standby close together, or use a faster disk for the WAL.",
                ),
            }
        }
        Err(StoreError::TimedOut(limit)) => check.problem(
            format!("A commit did not finish within {limit:?}."),
            "Check that a standby named in synchronous_standby_names is streaming, and that the disk keeps up.",
        ),
        Err(error) => check.warning(
            format!("Commits could not be timed: {error}."),
            "Let the role run lo_create and lo_unlink, or time a small commit yourself.",
        ),
    }
}

/// Returns the median.
pub async fn time_commits(server: &Server, connection: &mut PgConnection) -> Result<Duration> {
    let asking = raw_sql("SELECT pg_backend_pid()").fetch_one(&mut *connection);
    let process: i32 = within(STALL_LIMIT, asking).await?.try_get(0)?;
    let mut times = Vec::new();
    for _ in 0..COMMITS {
        let start = Instant::now();
        let committed = within(STALL_LIMIT, raw_sql(EMPTY_WRITE).execute(&mut *connection)).await;
        if let Err(StoreError::TimedOut(_)) = committed {
            _ = end_waiting_session(server, process).await;
        }
        committed?;
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Ok(times[COMMITS / 2])
}

/// One that waits for a standby does not notice that its client has gone.
async fn end_waiting_session(server: &Server, process: i32) -> Result<()> {
    let mut other = open_session(server).await?;
    let ending = format!("SET LOCAL ROLE NONE; SELECT pg_terminate_backend({process})");
    within(
        STALL_LIMIT,
        raw_sql(AssertSqlSafe(ending)).execute(&mut other),
    )
    .await?;
    within(STALL_LIMIT, other.close()).await
}
