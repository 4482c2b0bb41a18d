//! Acquiring a queue, committing under its fence, and counting its rows.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use postern_catalog::{Id, QueueId};
use postern_protocol::{Message, Timestamp};
use postern_queue::{
    Contents, Delayed, HandoffContents, PriorityState, QueueState, Seq, priority_of,
};
use postern_store::{CommitStore, Fence, HandoffIds, QueueWrite, StoreError};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::{HandoffRow, MessageRow, QueueRows, Tables};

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

    fn commit(&self, write: QueueWrite) -> BoxFuture<'static, Result<()>> {
        if write.fence.primary != self.primary() {
            return Box::pin(async { Err(StoreError::NotOwner) });
        }
        let ids = self.ids.clone();
        let lock = Lock::Share(write.queue.id);
        let committing = self.write(lock, move |tables, now| commit(tables, &write, &ids, now));
        Box::pin(async { committing.await? })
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

fn commit(tables: &mut Tables, write: &QueueWrite, ids: &HandoffIds, now: Timestamp) -> Result<()> {
    let QueueWrite {
        queue,
        fence,
        state,
        changes,
    } = write;
    if tables
        .fences
        .get(&queue.id)
        .is_none_or(|row| row.fence != fence.token)
    {
        return Err(StoreError::NotOwner);
    }
    let rows = tables.of(queue.id);
    let is_repeated = state.version <= rows.state.version
        || changes
            .inserts
            .iter()
            .any(|row| rows.messages.contains_key(&row.seq))
        || changes
            .delayed
            .iter()
            .any(|row| rows.delayed.contains_key(&row.key));
    if is_repeated {
        return Err(StoreError::DataRejected(
            "a primary key is there already".into(),
        ));
    }
    let contents = |tables: &Tables, contents: &Contents| match contents {
        Contents::AtHand(message) => Some(message.clone()),
        Contents::Stored(summary) => Some(
            tables
                .of(queue.id)
                .messages
                .get(&summary.seq)?
                .row
                .message
                .clone(),
        ),
    };
    for letter in &changes.dead_letters {
        let id = ids.next();
        let row = contents(tables, &letter.contents).map(|message| (letter.death.clone(), message));
        tables
            .dead_letters
            .extend(row.map(|row| ((id.origin, id.number), row)));
    }
    for forward in &changes.forwards {
        let id = ids.next();
        if let Some(source) = contents(tables, &forward.body) {
            let message = Message::from_stored(&forward.properties, source.body())
                .map_err(StoreError::damaged)?;
            let return_address = Some(forward.return_address.clone());
            let row = HandoffRow {
                due: now,
                contents: HandoffContents::Message(message),
                return_address,
            };
            tables.insert_handoff_row(forward.to, id, row);
        }
    }
    let postpone = |&Delayed {
                        key,
                        failures,
                        expires_at,
                        contents: ref stored,
                    }| {
        Some((
            key,
            Delayed {
                key,
                failures,
                expires_at,
                contents: contents(tables, stored)?,
            },
        ))
    };
    let delayed = Vec::from_iter(changes.delayed.iter().filter_map(postpone));

    let rows = tables.queues.entry(queue.id).or_default();
    rows.state = state.clone();
    for (seq, failed) in &changes.failed {
        rows.messages.entry(*seq).and_modify(|stored| {
            stored.row.failures = failed.failures;
            stored.dead = failed.dead;
        });
    }
    changes
        .deletes
        .iter()
        .for_each(|seq| _ = rows.messages.remove(seq));
    changes
        .woken
        .iter()
        .for_each(|key| _ = rows.delayed.remove(key));
    changes
        .taken
        .iter()
        .for_each(|id| _ = rows.handoffs.remove(&(id.number, id.origin)));
    for row in &changes.inserts {
        let stored = MessageRow {
            row: row.clone(),
            appended_at: changes.appended_at,
            dead: None,
        };
        rows.messages.insert(row.seq, stored);
    }
    rows.delayed.extend(delayed);
    rows.seen_keys.extend(&changes.seen_keys);
    Ok(())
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
    let levels = &mut positions.priorities;
    levels
        .iter_mut()
        .for_each(|level| level.first_seq = level.next_seq);
    for (seq, row) in &rows.messages {
        let priority = priority_of(*seq);
        let known = levels
            .iter()
            .position(|level| priority_of(level.next_seq) == priority);
        let index = known.unwrap_or_else(|| {
            levels.push(PriorityState::unused(priority));
            levels.len() - 1
        });
        let level = &mut levels[index];
        level.next_seq = level.next_seq.max(seq + 1);
        if row.dead.is_none() {
            level.first_seq = level.first_seq.min(*seq);
        }
    }
    state
}
