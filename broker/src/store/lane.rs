//! Connections that run one statement at a time, and are thrown away at the first doubt.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{PgConnection, Postgres, Row};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{Database, StoreError};

const POOL_SIZE: usize = 4;
/// Far longer than a healthy commit holds its locks.
const BLOCKER_PATIENCE: Duration = Duration::from_millis(250);

pub type Query<'a> = sqlx::query::Query<'a, Postgres, PgArguments>;

pub struct Statement<'a> {
    pub query: Query<'a>,
    /// Where that can be far more than the query carries; it extends the deadline.
    pub bytes_written: usize,
}

impl<'a> From<Query<'a>> for Statement<'a> {
    fn from(query: Query<'a>) -> Self {
        Self { query, bytes_written: 0 }
    }
}

pub struct Lane {
    database: Arc<Database>,
    connection: Option<PgConnection>,
}

impl Lane {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database, connection: None }
    }

    /// After an error, the statement may or may not have committed.
    pub async fn fetch(&mut self, statement: impl Into<Statement<'_>>) -> Result<Vec<PgRow>, StoreError> {
        let Statement { query, bytes_written } = statement.into();
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.database.connect().await?,
        };
        let rows = self.database.within_deadline_for(bytes_written, query.fetch_all(&mut connection)).await?;
        self.connection = Some(connection);
        Ok(rows)
    }

    pub async fn fetch_one(&mut self, query: Query<'_>) -> Result<PgRow, StoreError> {
        Ok(self.fetch(query).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    /// For taking over from another node, which may be paused with a lock that no timeout would release.
    pub async fn fetch_evicting_blockers(
        &mut self,
        query: impl Into<Statement<'_>>,
    ) -> Result<Vec<PgRow>, StoreError> {
        let pid: i32 = self.fetch_one(sqlx::query("SELECT pg_backend_pid()")).await?.try_get(0)?;
        let evictor = Self::new(self.database.clone());
        tokio::select! {
            rows = self.fetch(query) => rows,
            never = evictor.evict_blockers_of(pid) => match never {},
        }
    }

    async fn evict_blockers_of(mut self, pid: i32) -> std::convert::Infallible {
        loop {
            sleep(BLOCKER_PATIENCE).await;
            // Only other nodes' sessions: an operator's transaction or a backup is left alone.
            let evict = sqlx::query(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE pid = ANY (pg_blocking_pids($1)) AND usename = current_user
                   AND application_name = current_setting('application_name')",
            );
            match self.fetch(evict.bind(pid)).await {
                Ok(ended) if ended.is_empty() => {}
                Ok(ended) => {
                    tracing::warn!(sessions = ended.len(), "ended database sessions that held up a takeover")
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot end the database sessions that hold up a takeover")
                }
            }
        }
    }
}

/// sqlx's own pool knows one host, and spends a round trip on pinging each connection that it hands out.
pub struct Pool {
    database: Arc<Database>,
    turns: Semaphore,
    idle: Mutex<Vec<Lane>>,
}

impl Pool {
    pub fn new(database: &Arc<Database>) -> Self {
        Self { database: database.clone(), turns: Semaphore::new(POOL_SIZE), idle: Mutex::default() }
    }

    pub async fn fetch(&self, query: impl Into<Statement<'_>>) -> Result<Vec<PgRow>, StoreError> {
        let _turn = self.turns.acquire().await;
        let mut lane = self.idle.lock().pop().unwrap_or_else(|| Lane::new(self.database.clone()));
        let rows = lane.fetch(query).await.inspect_err(|_| self.idle.lock().clear())?;
        self.idle.lock().push(lane);
        Ok(rows)
    }
}
