//! Reads the handoff rows that no origin is going to send, with all that the rules need to judge them.

use postern_memory::Reservation;
use postern_protocol::{KeyDigest, Message, Timestamp};
use postern_queue::rules::handoff_keys;
use postern_queue::{HandoffContents, HandoffId, ReturnAddress, RowSummary, Settlement};
use postern_store::StoreError;

use super::owned::OwnedQueue;

const SWEEP_BYTES: usize = 1 << 20;

pub(super) enum Swept {
    Message(Message),
    Moved(Message, ReturnAddress),
    /// With the rows that they name.
    Settlements(Vec<Settlement>, Vec<RowSummary>),
}

impl Swept {
    /// Whether a session may send it too. Moves, dead letters and publishes from SQL have none, and settlements
    /// are safe to repeat.
    pub fn may_be_sent(&self, id: HandoffId) -> bool {
        matches!(self, Self::Message(message) if id.origin != HandoffId::INBOX && !message.has_died())
    }
}

pub(super) struct DueRows {
    pub swept: Vec<(HandoffId, Swept)>,
    /// Those of their deduplication keys that the queue has seen.
    pub keys: Vec<(KeyDigest, Timestamp)>,
    pub memory: Reservation,
}

pub(super) enum Due {
    Rows(DueRows),
    Nothing,
    NeedsMemory(usize),
}

pub(super) async fn fetch(
    owned: &OwnedQueue,
    granted: Option<Reservation>,
) -> Result<Due, StoreError> {
    let queue = owned.queue.id;
    let handoffs = &owned.resources.store.handoffs;
    let messages = &owned.resources.store.messages;
    let pool = &owned.resources.memory.transit;
    let live = owned.resources.cluster.live_runs();
    let expected = handoffs
        .due_handoff_bytes(queue, &live, SWEEP_BYTES)
        .await?;
    if expected == 0 {
        return Ok(Due::Nothing);
    }
    let Some(memory) = pool.try_cover(expected, granted) else {
        return Ok(Due::NeedsMemory(expected));
    };
    let max_bytes = expected.min(SWEEP_BYTES);
    let rows = handoffs.due_handoffs(queue, &live, max_bytes).await?;
    // An earlier row may have become due in between.
    let bytes = rows.iter().map(|(_, contents, _)| contents.size()).sum();
    let Some(memory) = pool.try_cover(bytes, Some(memory)) else {
        return Ok(Due::NeedsMemory(bytes));
    };
    let mut swept = Vec::new();
    let mut keys = Vec::new();
    for (id, contents, return_address) in rows {
        let row = match (contents, return_address) {
            (HandoffContents::Message(message), Some(address)) => Swept::Moved(message, address),
            (HandoffContents::Message(message), None) => {
                keys.extend(message.handling().key.map(|key| key.digest));
                Swept::Message(message)
            }
            (HandoffContents::Settlements(encoded), _) => {
                let settlements = Settlement::decode_all(&encoded).map_err(StoreError::damaged)?;
                let seqs = settlements.iter().map(|each| each.seq).collect();
                Swept::Settlements(settlements, messages.summaries(queue, seqs).await?)
            }
        };
        if row.may_be_sent(id) {
            keys.extend(handoff_keys(id));
        }
        swept.push((id, row));
    }
    let keys = messages.seen_keys(queue, &keys).await?;
    Ok(Due::Rows(DueRows {
        swept,
        keys,
        memory,
    }))
}
