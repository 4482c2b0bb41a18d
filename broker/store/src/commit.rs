//! The store writer: many queues' changes as one prepared statement, in one round trip.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use postern_protocol::Message;
use prometheus::Histogram;
use sqlx::Row;

use super::batch::{Outcomes, Worker};
use super::columns::Columns;
use super::database::Statement;
use super::vacuum::Turnover;
use super::{Health, Lane, QueueWrite, Store, StoreError, handoff, health};

impl Store {
    /// After any error the outcome is unknown, and the queue must be claimed again before it is read.
    pub fn commit(
        &self,
        write: QueueWrite,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        self.commits.submit(write)
    }
}

pub struct Writer {
    pub lane: Lane,
    pub handoff_ids: Arc<handoff::Ids>,
    pub health: Arc<Health>,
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
        health
            .observe(health::Writer::Queues, self.commit(writes))
            .await
    }
}

impl Writer {
    async fn commit(&mut self, writes: &[QueueWrite]) -> Outcomes<()> {
        let started = Instant::now();
        let connection = self.lane.connection().await?;
        let mut columns = Columns::default();
        // The statement tells queues apart by id, so a stopping actor must not ride on its successor's fence.
        let mut newest = HashMap::new();
        for write in writes {
            let token = newest.entry(write.queue.id).or_insert(write.fence.token);
            *token = write.fence.token.max(*token);
        }
        let primary = connection.primary();
        let is_current = |write: &QueueWrite| {
            newest[&write.queue.id] == write.fence.token && write.fence.primary == primary
        };
        for write in writes.iter().filter(|write| is_current(write)) {
            columns
                .add(write, &self.handoff_ids)
                .map_err(StoreError::damaged)?;
        }
        let inserted = columns.count_inserts();

        let statement = Statement {
            query: columns.into_query(),
            bytes_written: writes.iter().map(Self::weight).sum(),
        };
        let row = connection
            .fetch(statement)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?;
        let passed = row.try_get::<Option<Vec<i64>>, _>(0)?.unwrap_or_default();
        self.metrics
            .seconds
            .observe(started.elapsed().as_secs_f64());
        if inserted > 0 {
            self.metrics.new_messages.observe(inserted as f64);
        }
        writes
            .iter()
            .for_each(|write| self.turnover.add(&write.changes));
        let outcome = |write: &QueueWrite| {
            is_current(write) && passed.contains(&write.queue.id.0.cast_signed())
        };
        Ok(writes
            .iter()
            .map(|write| outcome(write).then_some(()).ok_or(StoreError::NotOwner))
            .collect())
    }
}
