//! A lane is the right to one session. It opens another only once the server has ended the last, since a
//! session that waits for a lock or a standby does not notice that its client has gone.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgRow;
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};
use tokio::time::sleep;

use super::connection::DbConnection;
use super::setup::Mark;
use super::{Database, Errand, Statement};
use crate::StoreError;

/// Far longer than a healthy commit holds its locks.
const BLOCKER_PATIENCE: Duration = Duration::from_millis(250);
const ENDING_PAUSE: Duration = Duration::from_millis(50);
const ENDING_ATTEMPTS: usize = 20;

pub struct Lane {
    database: Arc<Database>,
    mark: Mark,
    connection: Option<DbConnection>,
}

impl Lane {
    pub fn new(database: Arc<Database>) -> Self {
        Self {
            database,
            mark: Mark::random(),
            connection: None,
        }
    }

    pub async fn connection(&mut self) -> Result<&mut DbConnection, StoreError> {
        if let Some(mut connection) = self.connection.take()
            && connection.is_usable().await
        {
            return Ok(self.connection.insert(connection));
        }
        self.end_last_session().await?;
        Ok(self
            .connection
            .insert(DbConnection::open(&self.database, self.mark).await?))
    }

    async fn end_last_session(&self) -> Result<(), StoreError> {
        // Most end by themselves in a moment.
        let mut errand = Errand::Find(self.mark);
        for _ in 0..ENDING_ATTEMPTS {
            if self.database.ask_warden(errand).await?.is_empty() {
                return Ok(());
            }
            sleep(ENDING_PAUSE).await;
            errand = Errand::End(self.mark);
        }
        Err(StoreError::Failed(
            "a session that was given up has not ended yet".into(),
        ))
    }

    /// For taking over from another node, which may be paused with a lock that no timeout would release.
    pub async fn fetch_evicting_blockers(
        &mut self,
        statement: impl Into<Statement<'_>>,
    ) -> Result<(Vec<PgRow>, &mut DbConnection), StoreError> {
        let evicting = evict_blockers(self.database.clone(), self.mark);
        let connection = self.connection().await?;
        let rows = tokio::select! {
            rows = connection.fetch(statement) => rows?,
            never = evicting => match never {},
        };
        Ok((rows, connection))
    }
}

async fn evict_blockers(database: Arc<Database>, blocked: Mark) -> Infallible {
    loop {
        sleep(BLOCKER_PATIENCE).await;
        match database.ask_warden(Errand::EndBlockersOf(blocked)).await {
            Ok(ended) if ended.is_empty() => {}
            Ok(ended) => {
                tracing::warn!(
                    sessions = ended.len(),
                    "ended database sessions that held up a takeover"
                )
            }
            Err(error) => {
                tracing::warn!(%error, "cannot end the database sessions that hold up a takeover")
            }
        }
    }
}

/// The lanes that all work but the queues' commits shares. A quiet node uses only the first.
pub struct Pool {
    lanes: Vec<Mutex<Lane>>,
    turns: Semaphore,
}

pub struct Turn<'a> {
    pub lane: MutexGuard<'a, Lane>,
    /// Dropped after the lane, so that whoever has a permit finds a lane free.
    _permit: Option<SemaphorePermit<'a>>,
}

impl Pool {
    pub fn new(database: &Arc<Database>) -> Self {
        let lanes = (0..database.pool_size).map(|_| Mutex::new(Lane::new(database.clone())));
        Self {
            lanes: lanes.collect(),
            turns: Semaphore::new(database.pool_size),
        }
    }

    pub async fn turn(&self) -> Turn<'_> {
        let permit = self.turns.acquire().await.ok();
        loop {
            if let Some(lane) = self.lanes.iter().find_map(|lane| lane.try_lock().ok()) {
                return Turn {
                    lane,
                    _permit: permit,
                };
            }
            // Another thread has taken the lane ahead, and a third has freed one behind.
            tokio::task::yield_now().await;
        }
    }

    /// After an error, the statement may or may not have committed.
    pub async fn fetch(
        &self,
        statement: impl Into<Statement<'_>>,
    ) -> Result<Vec<PgRow>, StoreError> {
        self.turn()
            .await
            .lane
            .connection()
            .await?
            .fetch(statement)
            .await
    }

    pub async fn fetch_one(
        &self,
        statement: impl Into<Statement<'_>>,
    ) -> Result<PgRow, StoreError> {
        Ok(self
            .fetch(statement)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn fetch_evicting_blockers(
        &self,
        statement: impl Into<Statement<'_>>,
    ) -> Result<Vec<PgRow>, StoreError> {
        Ok(self
            .turn()
            .await
            .lane
            .fetch_evicting_blockers(statement)
            .await?
            .0)
    }
}
