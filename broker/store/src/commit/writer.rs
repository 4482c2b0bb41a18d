//! The store's writers. The light one has a connection of its own, and the heavy ones borrow theirs from the pool.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use postern_catalog::{Id, QueueId};
use prometheus::Histogram;
use sqlx::Row;
use tokio::time::Instant;

use super::gathering::{Gathering, WriterKind};
use super::group::{CommitSession, GroupCommit};
use super::statement::statement;
use super::turnover::Turnover;
use crate::database::{DbConnection, DbPool, DbSession, PrimaryNumber, Statement};
use crate::error::Result;
use crate::handoff;
use crate::health::{self, PgHealth};

pub struct Writers {
    pub gathering: Gathering,
    pub pool: Arc<DbPool>,
    pub handoff_ids: Arc<handoff::Ids>,
    pub health: Arc<PgHealth>,
    pub metrics: CommitMetrics,
    pub turnover: Mutex<Turnover>,
}

pub struct CommitMetrics {
    pub seconds: Histogram,
    pub new_messages: Histogram,
}

impl Writers {
    /// The heavy ones leave one connection of the pool to the reads.
    pub fn start(self: &Arc<Self>) {
        tokio::spawn(self.clone().write_light());
        for number in 1..self.pool.size() {
            tokio::spawn(self.clone().write_heavy(number));
        }
    }

    async fn write_light(self: Arc<Self>) {
        let mut connection = DbConnection::new(self.pool.database.clone());
        loop {
            self.gathering.until_wanted(WriterKind::Light).await;
            self.commit(WriterKind::Light, 0, &mut connection).await;
        }
    }

    async fn write_heavy(self: Arc<Self>, number: usize) {
        loop {
            self.gathering.until_wanted(WriterKind::Heavy).await;
            let mut turn = self.pool.turn().await;
            self.commit(WriterKind::Heavy, number, &mut turn.connection)
                .await;
        }
    }

    async fn commit(&self, kind: WriterKind, number: usize, connection: &mut DbConnection) {
        let Some(mut taken) = self.gathering.take(kind) else {
            return;
        };
        let started = Instant::now();
        let committing = async {
            let session = connection.session().await?;
            taken
                .group
                .run(&mut PgSession {
                    session,
                    writers: self,
                    uncommitted_bytes: None,
                })
                .await
        };
        let result = self
            .health
            .observe(health::Writer::Queues(number), committing)
            .await;
        if result.is_ok() {
            self.metrics
                .seconds
                .observe(started.elapsed().as_secs_f64());
            self.count(&taken.group);
        }
        taken.finish(&result);
    }

    fn count(&self, group: &GroupCommit) {
        let inserted: usize = group.writes().map(|it| it.changes.inserts.len()).sum();
        if inserted > 0 {
            self.metrics.new_messages.observe(inserted as f64);
        }
        let mut turnover = self.turnover.lock();
        group
            .writes()
            .for_each(|write| turnover.add(&write.changes));
    }
}

struct PgSession<'a> {
    session: &'a mut DbSession,
    writers: &'a Writers,
    /// `None` unless a transaction is open.
    uncommitted_bytes: Option<usize>,
}

impl Drop for PgSession<'_> {
    fn drop(&mut self) {
        if self.uncommitted_bytes.is_some() {
            _ = self.session.take();
        }
    }
}

#[async_trait]
impl CommitSession for PgSession<'_> {
    fn primary(&self) -> PrimaryNumber {
        self.session.primary()
    }

    async fn apply(&mut self, group: &GroupCommit) -> Result<Vec<QueueId>> {
        self.uncommitted_bytes = self.uncommitted_bytes.map(|_| group.weight());
        let targets = self.writers.pool.database.targets();
        let query = statement(group, &self.writers.handoff_ids, targets)?;
        let row = self
            .session
            .fetch(Statement::writing(group.weight(), query))
            .await?
            .pop();
        let refused: Vec<i64> = row.ok_or(sqlx::Error::RowNotFound)?.try_get(0)?;
        Ok(refused
            .into_iter()
            .map(|id| Id(id.cast_unsigned()))
            .collect())
    }

    async fn begin(&mut self) -> Result<()> {
        self.uncommitted_bytes = Some(0);
        self.session.fetch(sqlx::query("BEGIN")).await.map(drop)
    }

    async fn end(&mut self, commits: bool) -> Result<()> {
        let end = sqlx::query(if commits { "COMMIT" } else { "ROLLBACK" });
        self.session
            .fetch(Statement::writing(self.uncommitted_bytes.unwrap_or(0), end))
            .await?;
        self.uncommitted_bytes = None;
        Ok(())
    }
}
