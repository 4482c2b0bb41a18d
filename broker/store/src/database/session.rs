//! One session at work. It runs one statement at a time, and is thrown away at the first error.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{Connection, PgConnection};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::setup::{self, Mark, Purpose};
use super::warnings::catch_warning;
use super::{Database, Primary, PrimaryNumber, Request, Statement, within};
use crate::error::{Result, StoreError};

const SLOWEST_BYTES_PER_SECOND: usize = 4 << 20;
/// Shorter than any time after which a server or a proxy closes an idle connection.
const TRUSTED_IDLE_TIME: Duration = Duration::from_millis(50);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// A database that needs a vacuum says this at every write, before any warning that the commit gives.
const WRAPAROUND_WARNING: &str = "must be vacuumed";

pub struct DbSession {
    /// `None` during a call, and after one that failed or was abandoned.
    inner: Option<PgConnection>,
    opened_on: Primary,
    primary: watch::Receiver<Primary>,
    deadline: Duration,
    last_used: Instant,
}

impl DbSession {
    pub(super) async fn open(database: &Database, mark: Mark) -> Result<Self> {
        let opened_on = database.primary.borrow().clone();
        let server = &database.servers[opened_on.index];
        let mut connection = setup::log_in(server, database.deadline).await?;
        let configuring = setup::configure(&mut connection, mark, Purpose::Work);
        if within(database.deadline, configuring).await?.as_ref() != Some(&opened_on.started_at) {
            database.ask_monitor(Request::FindPrimary).await?;
            return Err(StoreError::PrimaryChanged);
        }
        Ok(Self {
            inner: Some(connection),
            opened_on,
            primary: database.primary.clone(),
            deadline: database.deadline,
            last_used: Instant::now(),
        })
    }

    pub fn primary(&self) -> PrimaryNumber {
        self.opened_on.number
    }

    /// A write on a connection that was lost while idle would have an unknown outcome, where a ping costs nothing.
    pub(super) async fn is_usable(&mut self) -> bool {
        let Some(mut connection) = self.inner.take() else {
            return false;
        };
        if *self.primary.borrow() != self.opened_on {
            _ = timeout(PING_TIMEOUT, connection.close()).await;
            return false;
        }
        if self.last_used.elapsed() < TRUSTED_IDLE_TIME
            || within(PING_TIMEOUT, connection.ping()).await.is_ok()
        {
            self.inner = Some(connection);
        }
        self.inner.is_some()
    }

    /// After an error, the statement may or may not have committed.
    pub async fn fetch(&mut self, statement: impl Into<Statement<'_>>) -> Result<Vec<PgRow>> {
        let statement: Statement = statement.into();
        let extra_seconds = statement.bytes_written / SLOWEST_BYTES_PER_SECOND;
        let deadline = self.deadline + Duration::from_secs(extra_seconds as u64);
        let mut connection = self.take()?;
        let number = self.opened_on.number;
        let (rows, warning) = tokio::select! {
            biased;
            _ = self.primary.wait_for(|primary| primary.number != number) => return Err(StoreError::PrimaryChanged),
            outcome = catch_warning(within(deadline, statement.query.fetch_all(&mut connection))) => outcome,
        };
        let rows = rows?;
        self.inner = Some(connection);
        self.last_used = Instant::now();
        // A commit whose wait for the standby is cancelled succeeds with a warning, in the server's language.
        warning
            .filter(|warning| !warning.contains(WRAPAROUND_WARNING))
            .map_or(Ok(rows), |warning| Err(StoreError::Warned(warning)))
    }

    /// For work that leaves the session unfit for any other.
    pub fn take(&mut self) -> Result<PgConnection> {
        self.inner
            .take()
            .ok_or_else(|| StoreError::Failed("the connection has been lost".into()))
    }
}
