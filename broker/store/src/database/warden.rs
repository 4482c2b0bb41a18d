//! The warden's session finds the primary, notices when it no longer is one, and ends sessions that are in the
//! way. It never writes, so it can still act while every other session waits for a standby.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::sync::watch;

use super::connection::within;
use super::pooler::keeps_sessions_apart;
use super::setup::{self, MARK_CLASS, Mark, Purpose};
use super::{Primary, Query};
use crate::StoreError;
use crate::batch::{Outcomes, Worker};
use crate::health::{SERVING_LOCK, STALL_LIMIT};
use crate::servers::Server;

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

#[derive(Clone, Copy)]
pub enum Errand {
    /// Nothing but what comes before every errand.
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

impl Errand {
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

pub struct Warden {
    servers: Arc<[Server]>,
    deadline: Duration,
    primary: watch::Sender<Primary>,
    mark: Mark,
    connection: Option<PgConnection>,
}

impl Worker for Warden {
    type Job = Errand;
    type Output = Vec<PgRow>;

    async fn run(&mut self, errands: &[Errand]) -> Outcomes<Vec<PgRow>> {
        if errands
            .iter()
            .any(|errand| matches!(errand, Errand::FindPrimary))
        {
            self.connection = None;
        }
        let mut connection = match self.connection_if_still_primary().await {
            Some(connection) => connection,
            None => self.find_primary().await?,
        };
        let mut outcomes = Vec::new();
        for errand in errands {
            match within(
                self.patience(),
                errand.query(self.deadline).fetch_all(&mut connection),
            )
            .await
            {
                Err(error) if error.may_pass() => return Err(error),
                outcome => outcomes.push(outcome),
            }
        }
        self.connection = Some(connection);
        Ok(outcomes)
    }
}

impl Warden {
    pub fn new(
        servers: Arc<[Server]>,
        deadline: Duration,
        primary: watch::Sender<Primary>,
    ) -> Self {
        Self {
            servers,
            deadline,
            primary,
            mark: Mark::random(),
            connection: None,
        }
    }

    fn patience(&self) -> Duration {
        STALL_LIMIT.min(self.deadline)
    }

    async fn connection_if_still_primary(&mut self) -> Option<PgConnection> {
        let mut connection = self.connection.take()?;
        let settings = within(self.patience(), settings_of_new_sessions(&mut connection))
            .await
            .ok()?;
        if settings == self.primary.borrow().settings {
            return Some(connection);
        }
        // Whether the server still takes writes, only a new session can tell.
        self.primary
            .send_modify(|primary| primary.settings = settings);
        _ = within(self.patience(), connection.close()).await;
        None
    }

    /// Tries the last primary first.
    async fn find_primary(&mut self) -> Result<PgConnection, StoreError> {
        let first = self.primary.borrow().index;
        let (mut causes, mut is_refused) = (Vec::new(), false);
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

    async fn open_if_primary(&self, index: usize) -> Result<Option<PgConnection>, StoreError> {
        let server = &self.servers[index];
        let mut connection = setup::log_in(server, self.deadline).await?;
        if !within(
            self.patience(),
            self.end_predecessor_if_writable(&mut connection),
        )
        .await?
        {
            _ = within(self.patience(), connection.close()).await;
            return Ok(None);
        }
        let mut spare = setup::log_in(server, self.deadline).await?;
        let is_own = within(
            self.patience(),
            keeps_sessions_apart([&mut connection, &mut spare]),
        )
        .await?;
        _ = within(self.patience(), spare.close()).await;
        if !is_own {
            _ = within(self.patience(), connection.close()).await;
            return Err(StoreError::SharedSessions(server.to_string()));
        }
        let configuring = setup::configure(&mut connection, self.mark, Purpose::Watching);
        let Some(started_at) = within(self.patience(), configuring).await? else {
            return Ok(None);
        };
        let settings = within(self.patience(), settings_of_new_sessions(&mut connection)).await?;
        self.primary.send_modify(|primary| {
            if primary.started_at != started_at {
                primary.number.0 += 1;
                tracing::info!(%server, "found the database's primary");
            }
            *primary = Primary {
                number: primary.number,
                index,
                started_at,
                settings,
            };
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
        sqlx::raw_sql(AssertSqlSafe(statement))
            .fetch_one(connection)
            .await?
            .try_get(0)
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
