//! Fetches the handoff rows that no origin is going to send.

use super::QueueResources;
use std::sync::Arc;

use actix::Context;
use postern_catalog::QueueId;
use postern_protocol::{DeduplicationKey, KeyDigest, Message, Timestamp};

use super::QueueActor;
use super::operations::publish;
use super::running::Running;
use super::sweep::SweepMemory;
use postern_memory::{Memory, Reservation};
use postern_queue::{Admission, Settlement};
use postern_queue::{HandoffContents, HandoffId, ReturnAddress, RowSummary};
use postern_store::StoreError;

const SWEEP_BYTES: usize = 1 << 20;

enum Swept {
    Message(Message),
    Moved(Message, ReturnAddress),
    /// With the rows that they name.
    Settlements(Vec<Settlement>, Vec<RowSummary>),
}

impl Swept {
    /// Only a session sends what it has written as handoffs. Moves, dead letters and publishes from SQL have none.
    fn may_be_sent(&self, id: HandoffId) -> bool {
        match self {
            Self::Message(message) => id.origin != HandoffId::INBOX && !message.has_died(),
            Self::Moved(..) => false,
            Self::Settlements(..) => true,
        }
    }
}

struct Sweepings {
    swept: Vec<(HandoffId, Swept)>,
    keys: Vec<(KeyDigest, Timestamp)>,
    memory: Reservation,
}

enum Fetched {
    Rows(Sweepings),
    Nothing,
    NeedsMemory(usize),
}

impl QueueActor {
    /// A commit follows before the next sweep.
    pub(super) fn sweep(&mut self, running: &mut Running, context: &mut Context<Self>) {
        running.sweeper.is_wanted = false;
        let granted = match std::mem::take(&mut running.sweeper.memory) {
            SweepMemory::NotAsked => None,
            SweepMemory::Asked => return running.sweeper.memory = SweepMemory::Asked,
            SweepMemory::Granted(memory) => Some(memory),
        };
        running.is_store_busy = true;
        let fetching = fetch(self.resources.clone(), self.queue.id, granted);
        self.when_done(fetching, context, |actor, running, fetched, context| {
            running.is_store_busy = false;
            match fetched {
                Ok(Fetched::Rows(rows)) => {
                    take_swept(running, actor.queue.id, rows, &actor.resources.memory)
                }
                Ok(Fetched::NeedsMemory(bytes)) => {
                    actor.sweep_once_there_is_memory(running, bytes, context)
                }
                // After an error, the node's periodic look at the handoffs asks again.
                Ok(Fetched::Nothing) | Err(_) => {}
            }
            if running.rules.has_changes() {
                actor.commit(running, false, context);
            }
            Ok(())
        });
    }

    fn sweep_once_there_is_memory(
        &self,
        running: &mut Running,
        bytes: usize,
        context: &mut Context<Self>,
    ) {
        running.sweeper.memory = SweepMemory::Asked;
        let pool = self.resources.memory.transit.clone();
        self.when_done(
            async move { pool.reserve(bytes).await },
            context,
            |_, running, memory, _| {
                running.sweeper.memory = SweepMemory::Granted(memory);
                running.sweeper.is_wanted = true;
                Ok(())
            },
        );
    }
}

async fn fetch(
    resources: Arc<QueueResources>,
    queue: QueueId,
    granted: Option<Reservation>,
) -> Result<Fetched, StoreError> {
    let (pool, live) = (&resources.memory.transit, resources.cluster.live_runs());
    let expected = resources
        .store
        .due_handoff_bytes(queue, &live, SWEEP_BYTES)
        .await?;
    if expected == 0 {
        return Ok(Fetched::Nothing);
    }
    let Some(memory) = pool.try_cover(expected, granted) else {
        return Ok(Fetched::NeedsMemory(expected));
    };
    let rows = resources
        .store
        .due_handoffs(queue, &live, expected.min(SWEEP_BYTES))
        .await?;
    // An earlier row may have become due in between.
    let bytes = rows.iter().map(|(_, contents, _)| contents.size()).sum();
    let Some(memory) = pool.try_cover(bytes, Some(memory)) else {
        return Ok(Fetched::NeedsMemory(bytes));
    };
    let (mut swept, mut keys) = (Vec::new(), Vec::new());
    for (id, contents, return_address) in rows {
        swept.push(match (contents, return_address) {
            (HandoffContents::Message(message), Some(return_address)) => {
                (id, Swept::Moved(message, return_address))
            }
            (HandoffContents::Message(message), None) => {
                keys.extend(message.handling().key.map(|key| key.digest));
                if message.has_died() {
                    keys.push(DeduplicationKey::of_second_copy(message.id()).digest);
                }
                (id, Swept::Message(message))
            }
            (HandoffContents::Settlements(encoded), _) => {
                let settlements = Settlement::decode_all(&encoded).map_err(StoreError::damaged)?;
                let summaries = resources
                    .store
                    .summaries(queue, settlements.iter().map(|each| each.seq).collect())
                    .await?;
                (id, Swept::Settlements(settlements, summaries))
            }
        });
    }
    Ok(Fetched::Rows(Sweepings {
        swept,
        keys: resources.store.seen_keys(queue, &keys).await?,
        memory,
    }))
}

fn take_swept(
    Running {
        sweeper,
        rules,
        in_transit,
        ..
    }: &mut Running,
    queue: QueueId,
    Sweepings {
        swept,
        keys,
        memory: reservation,
    }: Sweepings,
    memory: &Memory,
) {
    in_transit.push(reservation);
    sweeper.is_wanted |= !swept.is_empty();
    rules.learn_keys(keys);
    for (id, swept) in swept {
        sweeper.take_fetched(id, swept.may_be_sent(id), || match swept {
            Swept::Message(mut message) => {
                if message.has_died() {
                    message = rules.flag_if_overtaken(message);
                }
                let admission = publish(rules, message.clone(), memory);
                if admission == Admission::Refused && id.origin == HandoffId::INBOX {
                    rules.keep_undelivered(message);
                }
                admission
            }
            Swept::Moved(message, return_address) => {
                rules.move_in(message, return_address, queue);
                Admission::Taken
            }
            Swept::Settlements(settlements, summaries) => {
                settlements
                    .into_iter()
                    .for_each(|settlement| _ = rules.settle(settlement, &summaries));
                Admission::Taken
            }
        });
        rules.take_handoff(id);
    }
}
