//! The store writer: many queues' changes as one prepared statement, in one round trip.

use std::collections::HashMap;
use std::sync::Arc;

use postern_protocol::Message;
use prometheus::Histogram;
use sqlx::Row;
use tokio::time::Instant;

use super::columns;
use super::fence::QueueWrite;
use super::turnover::Turnover;
use crate::batch::{Outcomes, Worker};
use crate::database::{DbConnection, Statement};
use crate::error::StoreError;
use crate::handoff;
use crate::health::{self, PgHealth};

pub struct Writer {
    pub connection: DbConnection,
    pub handoff_ids: Arc<handoff::Ids>,
    pub health: Arc<PgHealth>,
    pub metrics: CommitMetrics,
    pub turnover: Turnover,
}

pub struct CommitMetrics {
    pub seconds: Histogram,
    pub new_messages: Histogram,
}

impl Worker for Writer {
    type Job = QueueWrite;
    type Output = ();

    fn weight(write: &QueueWrite) -> usize {
        write.changes.messages().map(Message::size).sum::<usize>() + write.changes.stored_bytes
    }

    async fn run(&mut self, writes: &[QueueWrite]) -> Outcomes<()> {
        let health = self.health.clone();
        let committing = self.commit(writes);
        health.observe(health::Writer::Queues, committing).await
    }
}

impl Writer {
    async fn commit(&mut self, writes: &[QueueWrite]) -> Outcomes<()> {
        let started = Instant::now();
        let session = self.connection.session().await?;
        // The statement tells queues apart by id, so a stopping actor must not ride on its successor's fence.
        let mut newest = HashMap::new();
        for write in writes {
            let token = newest.entry(write.queue.id).or_insert(write.fence.token);
            *token = write.fence.token.max(*token);
        }
        let primary = session.primary();
        let is_current = |write: &QueueWrite| {
            newest[&write.queue.id] == write.fence.token && write.fence.primary == primary
        };
        let current: Vec<_> = writes.iter().filter(|write| is_current(write)).collect();
        let query = columns::statement(&current, &self.handoff_ids)?;
        let statement = Statement::writing(writes.iter().map(Self::weight).sum(), query);
        let row = session.fetch(statement).await?.pop();
        let passed: Option<Vec<i64>> = row.ok_or(sqlx::Error::RowNotFound)?.try_get(0)?;
        let passed = passed.unwrap_or_default();

        let seconds = started.elapsed().as_secs_f64();
        self.metrics.seconds.observe(seconds);
        let inserted: usize = current.iter().map(|it| it.changes.inserts.len()).sum();
        if inserted > 0 {
            self.metrics.new_messages.observe(inserted as f64);
        }
        for write in writes {
            self.turnover.add(&write.changes);
        }
        let outcome = |write: &QueueWrite| {
            let has_passed = is_current(write) && passed.contains(&write.queue.id.0.cast_signed());
            has_passed.then_some(()).ok_or(StoreError::NotOwner)
        };
        Ok(writes.iter().map(outcome).collect())
    }
}
