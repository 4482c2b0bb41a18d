//! The monitor's session finds the primary, notices when it no longer is one, and ends sessions that are in the
//! way. It never writes, so it can still act while every other session waits for a standby.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::sync::watch;

use super::pooler::keeps_sessions_apart;
use super::setup::{self, MARK_CLASS, Mark, Purpose, SERVING_LOCK};
use super::statement::{Query, within};
use crate::batch::{Outcomes, Worker};
use crate::error::{Result, StoreError};
use crate::servers::Server;

/// A commit or a check that takes longer than this means that the database is not keeping up.
pub const STALL_LIMIT: Duration = Duration::from_secs(3);

/// Counts the servers that this node has found to be the primary. What a node remembers of one may not hold
/// on the next, and what it reads on an earlier one may be out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PrimaryNumber(pub u64);

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Primary {
    pub number: PrimaryNumber,
    /// Its place among the servers of the URL.
    pub index: usize,
    /// Tells servers apart where one address leads to different ones, as behind a proxy.
    pub started_at: String,
    /// The settings that a session takes only when it begins. A change makes every session begin again.
    settings: String,
}

/// Only Postern's own sessions have a mark, so an operator's transaction or a backup is left alone.
macro_rules! with_marked_sessions {
    ($statement:literal) => {
        concat!(
            "WITH marked AS MATERIALIZED (
                 SELECT pid, objid::int8 AS mark FROM pg_locks
                 WHERE locktype = 'advisory' AND classid::int8 = $1 AND objsubid = 2
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) ",
            $statement
        )
    };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    /// Nothing but what comes before every request.
    Check,
    /// With a new session, since the address may now lead elsewhere.
    FindPrimary,
    /// Holds the lock that shows a serving node. Its row says whether commits wait for a standby.
    Serve,
    /// These return a row for each session.
    Find(Mark),
    End(Mark),
    EndBlockersOf(Mark),
    /// Those that have waited for a standby far beyond any deadline, as a killed node's do.
    EndOrphans,
}

impl Request {
    fn query(self, deadline: Duration) -> Query<'static> {
        let marked = |statement: &'static str| sqlx::query(statement).bind(MARK_CLASS);
        match self {
            Self::Check | Self::FindPrimary => sqlx::query("SELECT"),
            Self::Serve => sqlx::query(
                "SELECT current_setting('synchronous_standby_names') <> '', pg_try_advisory_lock_shared($1)",
            )
            .bind(SERVING_LOCK),
            Self::Find(mark) => {
                marked(with_marked_sessions!("SELECT FROM marked WHERE mark = $2")).bind(mark.0)
            }
            Self::End(mark) => {
                marked(with_marked_sessions!("SELECT pg_terminate_backend(pid) FROM marked WHERE mark = $2"))
                    .bind(mark.0)
            }
            Self::EndBlockersOf(mark) => marked(with_marked_sessions!(
                "SELECT pg_terminate_backend(pid) FROM marked
                 WHERE pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM marked WHERE mark = $2)"
            ))
            .bind(mark.0),
            Self::EndOrphans => marked(with_marked_sessions!(
                "SELECT pg_terminate_backend(pid) FROM marked JOIN pg_stat_activity USING (pid)
                 WHERE wait_event = 'SyncRep' AND query_start < now() - make_interval(secs => $2)"
            ))
            .bind(2.0 * deadline.as_secs_f64()),
        }
    }
}

pub struct Monitor {
    pub servers: Arc<[Server]>,
    pub deadline: Duration,
    pub primary: watch::Sender<Primary>,
    pub mark: Mark,
    pub connection: Option<PgConnection>,
}

impl Worker for Monitor {
    type Job = Request;
    type Output = Vec<PgRow>;

    async fn run(&mut self, requests: &[Request]) -> Outcomes<Vec<PgRow>> {
        if requests.contains(&Request::FindPrimary) {
            self.connection = None;
        }
        let mut connection = match self.connection_if_still_primary().await {
            Some(connection) => connection,
            None => self.find_primary().await?,
        };
        let mut outcomes = Vec::new();
        for request in requests {
            let query = request.query(self.deadline);
            match self.ask(query.fetch_all(&mut connection)).await {
                Err(error) if error.may_pass() => return Err(error),
                outcome => outcomes.push(outcome),
            }
        }
        self.connection = Some(connection);
        Ok(outcomes)
    }
}

impl Monitor {
    async fn ask<T>(&self, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        within(STALL_LIMIT.min(self.deadline), call).await
    }

    async fn connection_if_still_primary(&mut self) -> Option<PgConnection> {
        let mut connection = self.connection.take()?;
        let reading = settings_of_new_sessions(&mut connection);
        let settings = self.ask(reading).await.ok()?;
        if settings == self.primary.borrow().settings {
            return Some(connection);
        }
        // Whether the server still takes writes, only a new session can tell.
        self.primary
            .send_modify(|primary| primary.settings = settings);
        _ = self.ask(connection.close()).await;
        None
    }

    /// Tries the last primary first.
    async fn find_primary(&mut self) -> Result<PgConnection> {
        let first = self.primary.borrow().index;
        let mut causes = Vec::new();
        let mut is_refused = false;
        for index in (first..self.servers.len()).chain(0..first) {
            let server = &self.servers[index];
            causes.push(match self.open_if_primary(index).await {
                Ok(Some(connection)) => return Ok(connection),
                Ok(None) => format!("{server} is a standby or read-only"),
                Err(StoreError::Unreachable(cause)) => cause,
                Err(StoreError::LoginRefused(cause)) => {
                    is_refused = true;
                    cause
                }
                Err(error) if error.may_pass() => format!("{server} failed ({error})"),
                Err(error) => return Err(error),
            });
        }
        let causes = causes.join("; ");
        Err(if is_refused {
            StoreError::LoginRefused(causes)
        } else {
            StoreError::Unreachable(causes)
        })
    }

    async fn open_if_primary(&self, index: usize) -> Result<Option<PgConnection>> {
        let server = &self.servers[index];
        let mut connection = setup::log_in(server, self.deadline).await?;
        let ending = self.end_predecessor_if_writable(&mut connection);
        if !self.ask(ending).await? {
            _ = self.ask(connection.close()).await;
            return Ok(None);
        }
        let mut spare = setup::log_in(server, self.deadline).await?;
        let comparing = keeps_sessions_apart([&mut connection, &mut spare]);
        let is_own = self.ask(comparing).await?;
        _ = self.ask(spare.close()).await;
        if !is_own {
            _ = self.ask(connection.close()).await;
            return Err(StoreError::SharedSessions(server.to_string()));
        }
        let configuring = setup::configure(&mut connection, self.mark, Purpose::Watching);
        let Some(started_at) = self.ask(configuring).await? else {
            return Ok(None);
        };
        let settings = self.ask(settings_of_new_sessions(&mut connection)).await?;
        self.primary.send_modify(|primary| {
            if primary.started_at != started_at {
                primary.number.0 += 1;
                tracing::info!(%server, "found the database's primary");
            }
            primary.index = index;
            primary.started_at = started_at;
            primary.settings = settings;
        });
        Ok(Some(connection))
    }

    /// The session may still turn out to be shared, so this prepares nothing and sets nothing that lasts.
    async fn end_predecessor_if_writable(
        &self,
        connection: &mut PgConnection,
    ) -> sqlx::Result<bool> {
        let statement = format!(
            "SET LOCAL ROLE NONE;
             SELECT current_setting('transaction_read_only') = 'off', count(pg_terminate_backend(pid)) FROM pg_locks
             WHERE locktype = 'advisory' AND classid = {MARK_CLASS} AND objid = {} AND objsubid = 2",
            self.mark.0
        );
        let query = sqlx::raw_sql(AssertSqlSafe(statement));
        query.fetch_one(connection).await?.try_get(0)
    }
}

/// `ALTER DATABASE` and `ALTER ROLE` leave the present sessions as they are, so the catalog is read too.
async fn settings_of_new_sessions(connection: &mut PgConnection) -> sqlx::Result<String> {
    let query = sqlx::query_scalar(
        "SELECT concat_ws(' ', current_setting('transaction_read_only'), current_setting('synchronous_commit'),
                          string_agg(setting, ' ' ORDER BY setdatabase, setrole, setting))
         FROM pg_db_role_setting, unnest(setconfig) AS setting
         WHERE split_part(setting, '=', 1) IN ('default_transaction_read_only', 'synchronous_commit')",
    );
    query.fetch_one(connection).await
}
