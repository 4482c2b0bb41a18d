//! Acquiring a queue, committing under its fence, and counting its rows.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use postern_catalog::{Id, QueueId};
use postern_queue::{PriorityState, QueueState, Seq, priority_of};
use postern_store::{CommitStore, Fence, Progress, QueueWrite, StoreError};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::QueueRows;

#[async_trait]
impl CommitStore for Driver {
    async fn acquire(&self, queue: QueueId, epoch: Id) -> Result<(Fence, QueueState)> {
        let primary = self.primary();
        self.write(Lock::Takeover(queue), move |tables, _| {
            let row = tables
                .fences
                .get_mut(&queue)
                .filter(|row| row.epoch <= epoch);
            let row = row.ok_or(StoreError::NotOwner)?;
            row.epoch = epoch;
            row.fence += 1;
            let token = row.fence;
            let state = tables.of(queue).state.clone();
            Ok((
                Fence {
                    token,
                    first_version: state.version + 1,
                    primary,
                },
                state,
            ))
        })
        .await?
    }

    fn commit(&self, write: QueueWrite) -> BoxFuture<'static, Result<Progress>> {
        self.gathering.submit(write)
    }

    async fn has_passed_rows(&self, queue: QueueId, levels: &[PriorityState]) -> Result<bool> {
        let passed = |level: &PriorityState| {
            PriorityState::unused(priority_of(level.next_seq)).first_seq..level.first_seq
        };
        let spans = Vec::from_iter(levels.iter().map(passed));
        self.read(move |tables, _| {
            spans
                .into_iter()
                .any(|span| tables.of(queue).live(span).next().is_some())
        })
        .await
    }

    async fn recount(&self, queue: QueueId, stored: &QueueState) -> Result<QueueState> {
        let stored = stored.clone();
        self.read(move |tables, _| recount(tables.of(queue), stored))
            .await
    }
}

fn recount(rows: &QueueRows, mut state: QueueState) -> QueueState {
    let live = || rows.live(0..Seq::MAX);
    state.version += 1;
    state.messages = live().count() as u64;
    state.bytes = live().map(|row| u64::from(row.summary().size)).sum();
    state.dead = rows.messages.len() as u64 - state.messages;
    state.delayed = rows.delayed.len() as u64;
    let positions = &mut state.positions;
    positions.has_checked_cursors = true;
    positions.invisible.clear();
    let numbers = rows.delayed.keys().map(|(_, number)| number + 1);
    positions.next_delay_number = numbers.fold(positions.next_delay_number, u64::max);
    positions
        .priorities
        .iter_mut()
        .for_each(|level| level.first_seq = level.next_seq);
    for (seq, row) in &rows.messages {
        let level = positions.level_of(*seq);
        level.next_seq = level.next_seq.max(seq + 1);
        if row.dead.is_none() {
            level.first_seq = level.first_seq.min(*seq);
        }
    }
    state
}
