//! The statement of a group commit. The store's own gathering decides what goes in each.

use async_trait::async_trait;
use postern_catalog::QueueId;
use postern_protocol::{Message, Timestamp};
use postern_queue::{Contents, Delayed, Handoff, HandoffContents, bytes_in_parts};
use postern_store::{
    CommitSession, GroupCommit, HANDOFF_PATIENCE, HandoffIds, PrimaryNumber, QueueWrite,
    StoreError, WriterKind,
};

use tokio::task::spawn_local;

use super::driver::{Driver, Result};
use super::server::{Lock, connection_lost};
use super::tables::{HandoffRow, MessageRow, Tables};

struct Session {
    driver: Driver,
    primary: PrimaryNumber,
    is_in_transaction: bool,
    /// What was applied in it. That takes effect at its end, and fails if a takeover has ended the session meanwhile.
    uncommitted: Option<(Lock, Statement)>,
}

type Statement = Box<dyn FnOnce(&mut Tables, Timestamp) -> Result<Vec<QueueId>> + Send>;

#[async_trait]
impl CommitSession for Session {
    fn primary(&self) -> PrimaryNumber {
        self.primary
    }

    async fn apply(&mut self, group: &GroupCommit) -> Result<Vec<QueueId>> {
        let writes = Vec::from_iter(group.writes().cloned());
        let partial = group.partial_fan_outs();
        let partial = Vec::from_iter(
            partial
                .iter()
                .map(|each| (each.taken_by, Vec::from_iter(each.handoffs()))),
        );
        let lock = Lock::Share(writes.iter().map(|write| write.queue.id).collect());
        let ids = self.driver.ids.clone();
        let apply = move |tables: &mut Tables, now| {
            let refused = refused_among(tables, &writes);
            if refused.is_empty() {
                partial
                    .iter()
                    .for_each(|(taken_by, handoffs)| hand_off(tables, *taken_by, handoffs, now));
                writes
                    .iter()
                    .try_for_each(|write| commit(tables, write, &ids, now))?;
            }
            Ok(refused)
        };
        if !self.is_in_transaction {
            return self.driver.write_in(self.primary, lock, apply).await?;
        }
        self.uncommitted = Some((lock, Box::new(apply)));
        let writes = Vec::from_iter(group.writes().cloned());
        self.driver
            .read(move |tables, _| refused_among(tables, &writes))
            .await
    }

    async fn begin(&mut self) -> Result<()> {
        self.is_in_transaction = true;
        Ok(())
    }

    async fn end(&mut self, commits: bool) -> Result<()> {
        self.is_in_transaction = false;
        let Some((lock, apply)) = self.uncommitted.take().filter(|_| commits) else {
            return Ok(());
        };
        let refused = self.driver.write_in(self.primary, lock, apply).await??;
        refused.is_empty().then_some(()).ok_or_else(connection_lost)
    }
}

/// As many as a node has by default.
pub fn start_writers(driver: &Driver) {
    for kind in [WriterKind::Light, WriterKind::Heavy, WriterKind::Heavy] {
        spawn_local(write_for_ever(driver.clone(), kind));
    }
}

async fn write_for_ever(driver: Driver, kind: WriterKind) {
    let gathering = &driver.gathering;
    loop {
        gathering.until_wanted(kind).await;
        if let Some(mut taken) = gathering.take(kind) {
            let mut session = Session {
                driver: driver.clone(),
                primary: driver.primary(),
                is_in_transaction: false,
                uncommitted: None,
            };
            let result = taken.group.run(&mut session).await;
            taken.finish(&result);
        }
    }
}

fn refused_among(tables: &Tables, writes: &[QueueWrite]) -> Vec<QueueId> {
    let is_refused = |write: &&QueueWrite| {
        tables
            .fences
            .get(&write.queue.id)
            .is_none_or(|row| row.fence != write.fence.token)
    };
    writes
        .iter()
        .filter(is_refused)
        .map(|write| write.queue.id)
        .collect()
}

/// Unless the queue that takes the fan-out has its row, which shows that the others have had theirs.
fn hand_off(tables: &mut Tables, taken_by: QueueId, handoffs: &[Handoff], now: Timestamp) {
    let first = handoffs[0].id;
    if !tables
        .of(taken_by)
        .handoffs
        .contains_key(&(first.number, first.origin))
    {
        handoffs
            .iter()
            .for_each(|handoff| tables.insert_handoff(handoff, now.plus(HANDOFF_PATIENCE)));
    }
}

fn commit(tables: &mut Tables, write: &QueueWrite, ids: &HandoffIds, now: Timestamp) -> Result<()> {
    let QueueWrite {
        queue,
        state,
        changes,
        ..
    } = write;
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
    // Each large body that is new takes an id for its key.
    let at_hand = changes.contents().filter_map(Contents::at_hand);
    let new_bodies = at_hand.filter(|it| bytes_in_parts(it) > 0 && it.stored_body().is_none());
    ids.take(new_bodies.count() as u64);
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
            stored.row.order.retry_at = failed.retry_at;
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
