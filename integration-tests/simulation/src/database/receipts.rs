//! `postern.ack`, and the statements that follow it up. No run is as long as a receipt's lifetime.

use std::collections::BTreeSet;

use async_trait::async_trait;
use postern_catalog::{Id, QueueId};
use postern_protocol::receipt::ReceiptKey;
use postern_protocol::{Message, MessageId};
use postern_queue::Location;
use postern_store::{MAX_ACKS, PendingAck, ReceiptLifetime, ReceiptStore};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::{AckRow, QueueRows};

#[async_trait]
impl ReceiptStore for Driver {
    fn receipt_key(&self) -> ReceiptKey {
        ReceiptKey([7; 32])
    }

    async fn pending_acks(&self, after: u64) -> Result<Vec<PendingAck>> {
        self.read_durable(move |tables| {
            let pending = |(number, ack): (&u64, &AckRow)| PendingAck {
                number: *number,
                queue: ack.queue,
                source: ack.source,
                copies: copies(tables.of(ack.queue), ack),
            };
            tables
                .acks
                .range(after + 1..)
                .take(MAX_ACKS)
                .map(pending)
                .collect()
        })
        .await
    }

    async fn finish_acks(&self, numbers: Vec<u64>, _: ReceiptLifetime) -> Result<()> {
        self.write(Lock::None, move |tables, _| {
            tables.acks.retain(|number, _| !numbers.contains(number))
        })
        .await
    }

    async fn used_among(&self, ids: Vec<MessageId>) -> Result<BTreeSet<(QueueId, MessageId, u64)>> {
        self.read_durable(move |tables| {
            let used = tables.used_receipts.iter().copied();
            used.filter(|(_, id, _)| ids.contains(id)).collect()
        })
        .await
        .map(BTreeSet::from_iter)
    }

    async fn forget_receipts(&self, _: ReceiptLifetime) -> Result<bool> {
        self.write(Lock::None, |_, _| false).await
    }
}

fn copies(rows: &QueueRows, ack: &AckRow) -> Vec<(Location, Option<Message>)> {
    let queued = rows
        .messages
        .values()
        .filter(|stored| stored.row.seq == ack.seq || stored.row.failures > 0);
    let queued = queued.map(|stored| match stored.dead {
        Some(_) => (Location::Dead(stored.row.seq), &stored.row.message),
        None => (Location::Queued(stored.row.seq), &stored.row.message),
    });
    let retries = rows.delayed.values().filter(|row| row.failures > 0);
    let all = queued.chain(retries.map(|row| (Location::Delayed(row.key), &row.contents)));
    let head = |message: &Message| {
        Message::from_stored(message.properties(), &[])
            .ok()
            .filter(Message::has_died)
    };
    all.filter(|(_, message)| message.id() == ack.id)
        .map(|(location, message)| (location, head(message)))
        .collect()
}

impl Driver {
    /// An application's transaction, which does the work on this message if `postern.ack` gives true.
    pub async fn ack_and_work(&self, receipt: &str, work: u64) -> Result<bool> {
        let field = |start: usize, bytes: usize| {
            u128::from_str_radix(&receipt[2 * start..2 * (start + bytes)], 16)
                .expect("a receipt is hexadecimal")
        };
        let ack = AckRow {
            queue: Id(field(0, 8) as u64),
            seq: field(8, 8) as u64,
            id: MessageId::from_bytes(field(16, 16).to_be_bytes()),
            source: field(32, 8) as u64,
        };
        self.write(Lock::None, move |tables, _| {
            let is_first = tables.used_receipts.insert((ack.queue, ack.id, ack.source));
            tables.work_done.extend(is_first.then_some(work));
            tables.last_ack_number += 1;
            tables.acks.insert(tables.last_ack_number, ack);
            is_first
        })
        .await
    }
}
