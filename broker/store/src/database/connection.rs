//! A connection is the right to one session at a time. It opens another only once the server has ended the last,
//! since a session that waits for a lock or a standby does not notice that its client has gone.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgRow;
use tokio::time::sleep;

use super::session::DbSession;
use super::setup::Mark;
use super::{Database, Request, Statement};
use crate::error::{Result, StoreError};

/// Far longer than a healthy commit holds its locks.
const BLOCKER_PATIENCE: Duration = Duration::from_millis(250);
const ENDING_PAUSE: Duration = Duration::from_millis(50);
const ENDING_ATTEMPTS: usize = 20;

pub struct DbConnection {
    database: Arc<Database>,
    mark: Mark,
    session: Option<DbSession>,
}

impl DbConnection {
    pub fn new(database: Arc<Database>) -> Self {
        Self {
            mark: Mark::draw(&database.random),
            database,
            session: None,
        }
    }

    pub async fn session(&mut self) -> Result<&mut DbSession> {
        if let Some(mut session) = self.session.take()
            && session.is_usable().await
        {
            return Ok(self.session.insert(session));
        }
        self.end_last_session().await?;
        let session = DbSession::open(&self.database, self.mark).await?;
        Ok(self.session.insert(session))
    }

    async fn end_last_session(&self) -> Result<()> {
        // Most end by themselves in a moment.
        let mut request = Request::Find(self.mark);
        for _ in 0..ENDING_ATTEMPTS {
            if self.database.ask_monitor(request).await?.is_empty() {
                return Ok(());
            }
            sleep(ENDING_PAUSE).await;
            request = Request::End(self.mark);
        }
        let cause = "a database session that was given up on is still running on the server";
        Err(StoreError::Failed(cause.into()))
    }

    /// For taking over from another node, which may be paused with a lock that no timeout would release.
    pub async fn fetch_evicting_blockers(
        &mut self,
        statement: impl Into<Statement<'_>>,
    ) -> Result<(Vec<PgRow>, &mut DbSession)> {
        let evicting = evict_blockers(self.database.clone(), self.mark);
        let session = self.session().await?;
        let rows = tokio::select! {
            rows = session.fetch(statement) => rows?,
            never = evicting => match never {},
        };
        Ok((rows, session))
    }
}

async fn evict_blockers(database: Arc<Database>, blocked: Mark) -> Infallible {
    loop {
        sleep(BLOCKER_PATIENCE).await;
        match database.ask_monitor(Request::EndBlockersOf(blocked)).await {
            Ok(ended) if ended.is_empty() => {}
            Ok(ended) => tracing::warn!(
                sessions = ended.len(),
                "terminated database sessions that were blocking this node from taking over from another node"
            ),
            Err(error) => {
                tracing::warn!(%error, "cannot terminate the database sessions that are blocking this node from taking over from another node")
            }
        }
    }
}
