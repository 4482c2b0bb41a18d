//! How an owner writes to its queue: it acquires the queue's fence, and then commits under it.

mod acquire;
mod columns;
mod fence;
mod gathering;
mod group;
mod job;
mod meeting;
mod recount;
mod statement;
mod turnover;
mod writer;

use std::sync::Arc;

use acquire::Acquirer;
use async_trait::async_trait;
pub use fence::{Fence, Overlap, Progress, QueueWrite};
use futures_util::future::BoxFuture;
pub use gathering::{Gathering, OVERLAP_WEIGHT, WriterKind};
pub use group::{CommitSession, GroupCommit};
use postern_catalog::{Id, QueueId};
use postern_queue::{PriorityState, QueueState, priority_of};
pub use writer::{CommitMetrics, Writers};

use crate::batch::Batcher;
use crate::database::{DbPool, with_numbers};
use crate::error::Result;
use crate::rows::signed;

#[async_trait]
pub trait CommitStore: Send + Sync {
    /// Fails if the queue has been acquired under a later epoch.
    async fn acquire(&self, queue: QueueId, epoch: Id) -> Result<(Fence, QueueState)>;

    /// Begins at once. After any error the outcome is unknown, and the queue must be acquired again before it is read.
    fn commit(&self, write: QueueWrite) -> BoxFuture<'static, Result<Progress>>;

    /// For a write that no other is going to overlap.
    fn commit_alone(&self, write: QueueWrite) -> BoxFuture<'static, Result<()>> {
        let mut committing = self.commit(write);
        Box::pin(async move {
            while let Progress::Begun(_, rest) = committing.await? {
                committing = rest;
            }
            Ok(())
        })
    }

    /// Whether any live message lies before the place where the queue would begin to read.
    async fn has_passed_rows(&self, queue: QueueId, levels: &[PriorityState]) -> Result<bool>;

    /// The state that should follow `stored`, by the rows. The queue must be acquired, and not yet served.
    async fn recount(&self, queue: QueueId, stored: &QueueState) -> Result<QueueState>;
}

pub struct PgCommits {
    pool: Arc<DbPool>,
    acquirer: Batcher<Acquirer>,
    writers: Arc<Writers>,
}

impl PgCommits {
    pub fn start(pool: Arc<DbPool>, writers: Writers) -> Self {
        let writers = Arc::new(writers);
        writers.start();
        Self {
            acquirer: Batcher::spawn(Acquirer(pool.clone())),
            writers,
            pool,
        }
    }
}

#[async_trait]
impl CommitStore for PgCommits {
    async fn acquire(&self, queue: QueueId, epoch: Id) -> Result<(Fence, QueueState)> {
        self.acquirer.submit((queue, epoch)).await
    }

    fn commit(&self, write: QueueWrite) -> BoxFuture<'static, Result<Progress>> {
        self.writers.gathering.submit(write)
    }

    async fn has_passed_rows(&self, queue: QueueId, levels: &[PriorityState]) -> Result<bool> {
        let sql = "SELECT FROM unnest($2::int8[], $3::int8[]) AS passed (low, high),
                 LATERAL (SELECT FROM postern.messages
                          WHERE queue_id = $1 AND seq >= low AND seq < high AND dead_reason IS NULL
                          ORDER BY seq LIMIT 1) found";
        let unused = |level: &PriorityState| PriorityState::unused(priority_of(level.next_seq));
        let query = with_numbers(sql, [queue.0])
            .bind(signed(levels.iter().map(|level| unused(level).first_seq)))
            .bind(signed(levels.iter().map(|level| level.first_seq)));
        Ok(!self.pool.fetch(query).await?.is_empty())
    }

    async fn recount(&self, queue: QueueId, stored: &QueueState) -> Result<QueueState> {
        let mut state = QueueState {
            version: stored.version + 1,
            positions: stored.positions.clone(),
            ..QueueState::default()
        };
        state.positions.has_checked_cursors = true;
        state.positions.invisible.clear();
        for level in &mut state.positions.priorities {
            level.first_seq = level.next_seq;
        }
        recount::count_messages(&self.pool, queue, &mut state).await?;
        recount::count_delayed(&self.pool, queue, &mut state).await?;
        Ok(state)
    }
}
