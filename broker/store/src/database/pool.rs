//! The connections that all work but the light commits shares. A quiet node uses only the first.

use std::sync::Arc;

use sqlx::postgres::PgRow;
use sqlx::{Connection, PgConnection};
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};

use super::{Database, DbConnection, Query, Statement, within};
use crate::error::Result;

/// The monitor's, a spare with which it checks a server, and the light writer's.
const SESSIONS_OUTSIDE_THE_POOL: usize = 3;

/// Locking a row writes to the log, so this waits until all earlier commits are on disk and on the standby. It leaves
/// nothing to vacuum.
pub const AWAIT_DURABILITY: &str = "SELECT FROM postern.cluster FOR KEY SHARE";

pub struct DbPool {
    pub database: Arc<Database>,
    connections: Vec<Mutex<DbConnection>>,
    turns: Semaphore,
}

pub struct Turn<'a> {
    pub connection: MutexGuard<'a, DbConnection>,
    /// Dropped after the connection, so that whoever has a permit finds one free.
    _permit: Option<SemaphorePermit<'a>>,
}

impl DbPool {
    pub fn new(database: Arc<Database>, max_sessions: usize) -> Self {
        let size = max_sessions.saturating_sub(SESSIONS_OUTSIDE_THE_POOL);
        let connect = |_| Mutex::new(DbConnection::new(database.clone()));
        let connections: Vec<_> = (0..size.max(1)).map(connect).collect();
        Self {
            turns: Semaphore::new(connections.len()),
            connections,
            database,
        }
    }

    pub fn size(&self) -> usize {
        self.connections.len()
    }

    pub async fn turn(&self) -> Turn<'_> {
        let permit = self.turns.acquire().await.ok();
        loop {
            if let Some(connection) = self.connections.iter().find_map(|it| it.try_lock().ok()) {
                return Turn {
                    connection,
                    _permit: permit,
                };
            }
            // Another thread has taken the connection ahead, and a third has freed one behind.
            tokio::task::yield_now().await;
        }
    }

    /// Closes the session after the work, which ends the locks and the settings that the work left in it.
    pub async fn with_disposable_session<T>(
        &self,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<T>,
    ) -> Result<T> {
        let mut turn = self.turn().await;
        let mut connection = turn.connection.session().await?.take()?;
        let outcome = work(&mut connection).await;
        _ = within(self.database.deadline, connection.close()).await;
        outcome
    }

    /// After an error, the statement may or may not have committed.
    pub async fn fetch(&self, statement: impl Into<Statement<'_>>) -> Result<Vec<PgRow>> {
        let mut turn = self.turn().await;
        turn.connection.session().await?.fetch(statement).await
    }

    /// A commit can be visible before it is durable. The rows that this returns outlast a crash and a failover.
    pub async fn fetch_durable(&self, query: Query<'_>) -> Result<Vec<PgRow>> {
        let mut turn = self.turn().await;
        let session = turn.connection.session().await?;
        let rows = session.fetch(query).await?;
        if !rows.is_empty() {
            session.fetch(sqlx::query(AWAIT_DURABILITY)).await?;
        }
        Ok(rows)
    }

    pub async fn fetch_one(&self, query: Query<'_>) -> Result<PgRow> {
        let row = self.fetch(query).await?.pop();
        Ok(row.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn all<T>(
        &self,
        query: Query<'_>,
        read: impl Fn(&PgRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.fetch(query).await?.iter().map(read).collect()
    }

    pub async fn first<T>(
        &self,
        query: Query<'_>,
        read: impl Fn(&PgRow) -> Result<T>,
    ) -> Result<Option<T>> {
        self.fetch(query).await?.first().map(read).transpose()
    }

    pub async fn fetch_evicting_blockers(&self, statement: Statement<'_>) -> Result<Vec<PgRow>> {
        let mut turn = self.turn().await;
        Ok(turn.connection.fetch_evicting_blockers(statement).await?.0)
    }
}
