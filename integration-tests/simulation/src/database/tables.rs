//! The rows of the schema `postern`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use postern_catalog::{CopyStatus, Id, QueueId, Record};
use postern_protocol::death::{Death, Reason};
use postern_protocol::{KeyDigest, Message, MessageId, Timestamp};
use postern_queue::{
    Delayed, Handoff, HandoffContents, HandoffId, QueueState, ReturnAddress, Row, RowSummary, Seq,
    TimeKey,
};
use postern_store::{LastRun, SessionKey, SessionRow};

#[derive(Clone, Default)]
pub struct Tables {
    /// With the next id.
    pub cluster: Option<(CopyStatus, Id)>,
    pub catalog: BTreeMap<Id, Record>,
    pub fences: BTreeMap<QueueId, FenceRow>,
    pub queues: BTreeMap<QueueId, QueueRows>,
    /// By origin and number.
    pub dead_letters: BTreeMap<(u64, u64), (Death, Message)>,
    pub inbox: BTreeMap<u64, InboxRow>,
    /// A sequence, which never gives a number twice.
    pub last_inbox_number: u64,
    pub used_receipts: BTreeSet<(QueueId, MessageId, u64)>,
    pub acks: BTreeMap<u64, AckRow>,
    pub last_ack_number: u64,
    pub cancellations: BTreeSet<MessageId>,
    pub schedule_runs: BTreeMap<Id, LastRun>,
    pub mqtt_sessions: BTreeMap<SessionKey, MqttSessionRow>,
    pub mqtt_retained: BTreeMap<(Id, String), Message>,
    /// The application's own table: a row for each time that it has worked on a message.
    pub work_done: Vec<u64>,
}

#[derive(Clone)]
pub struct MqttSessionRow {
    pub row: SessionRow,
    pub holder_run: Option<u64>,
    pub due_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Default)]
pub struct FenceRow {
    pub epoch: Id,
    pub fence: i64,
}

#[derive(Clone, Default)]
pub struct QueueRows {
    /// The newest.
    pub state: QueueState,
    pub messages: BTreeMap<Seq, MessageRow>,
    pub delayed: BTreeMap<TimeKey, Delayed<Message>>,
    pub seen_keys: BTreeMap<KeyDigest, Timestamp>,
    /// By number and origin.
    pub handoffs: BTreeMap<(u64, u64), HandoffRow>,
}

#[derive(Clone)]
pub struct MessageRow {
    pub row: Row,
    pub appended_at: Option<Timestamp>,
    pub dead: Option<Reason>,
}

#[derive(Clone)]
pub struct HandoffRow {
    pub due: Timestamp,
    pub contents: HandoffContents,
    pub return_address: Option<ReturnAddress>,
}

#[derive(Clone)]
pub struct InboxRow {
    pub id: MessageId,
    pub published_at: Timestamp,
    pub exchange: String,
    pub body: String,
    /// Of a finished message.
    pub properties: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct AckRow {
    pub queue: QueueId,
    pub seq: Seq,
    pub id: MessageId,
    pub source: u64,
}

static NO_ROWS: LazyLock<QueueRows> = LazyLock::new(QueueRows::default);

impl Tables {
    pub fn post(&mut self, message: &Message, now: Timestamp) {
        self.last_inbox_number += 1;
        let row = InboxRow {
            id: message.id(),
            published_at: now,
            exchange: message.exchange().to_owned(),
            body: String::from_utf8_lossy(message.body()).into(),
            properties: Some(message.properties().to_vec()),
        };
        self.inbox.insert(self.last_inbox_number, row);
    }

    pub fn of(&self, queue: QueueId) -> &QueueRows {
        self.queues.get(&queue).unwrap_or(&NO_ROWS)
    }

    /// A row that is there already stays as it is.
    pub fn insert_handoff(&mut self, handoff: &Handoff, due: Timestamp) {
        let row = HandoffRow {
            due,
            contents: handoff.contents.clone(),
            return_address: None,
        };
        for queue in handoff.destinations() {
            self.insert_handoff_row(queue, handoff.id, row.clone());
        }
    }

    pub fn insert_handoff_row(&mut self, queue: QueueId, id: HandoffId, row: HandoffRow) {
        let handoffs = &mut self.queues.entry(queue).or_default().handoffs;
        handoffs.entry((id.number, id.origin)).or_insert(row);
    }

    /// The messages that are still on their way to a consumer. Those that `stays` picks the queue of do not count.
    pub fn undelivered(&self, stays: impl Fn(&str) -> bool) -> Vec<(String, usize)> {
        let mut counts = vec![
            ("dead letters".to_owned(), self.dead_letters.len()),
            ("inbox".to_owned(), self.inbox.len()),
            ("acks".to_owned(), self.acks.len()),
            ("cancellations".to_owned(), self.cancellations.len()),
        ];
        for (id, rows) in &self.queues {
            let name = match self.catalog.get(id) {
                Some(Record::Queue(queue) | Record::TransientQueue(queue)) => &queue.name,
                _ => "a deleted queue",
            };
            let queued = if stays(name) {
                0
            } else {
                rows.live(0..Seq::MAX).count()
            };
            counts.push((
                name.to_owned(),
                queued + rows.delayed.len() + rows.handoffs.len(),
            ));
        }
        counts.retain(|(_, count)| *count > 0);
        counts
    }
}

impl QueueRows {
    pub fn live(&self, seqs: Range<Seq>) -> impl Iterator<Item = &MessageRow> {
        let rows = self.messages.range(seqs.start..seqs.end.max(seqs.start));
        rows.map(|(_, row)| row).filter(|row| row.dead.is_none())
    }

    pub fn live_among(&self, mut seqs: Vec<Seq>) -> impl Iterator<Item = &MessageRow> {
        seqs.sort_unstable();
        seqs.dedup();
        seqs.into_iter().flat_map(|seq| self.live(seq..seq + 1))
    }
}

impl MessageRow {
    pub fn summary(&self) -> RowSummary {
        RowSummary {
            since: self.appended_at,
            ..self.row.summary()
        }
    }

    pub fn size(&self) -> usize {
        self.row.message.size()
    }
}

/// The first rows, for as long as those before them are under `max_bytes`.
pub fn within_bytes<T>(
    rows: impl Iterator<Item = T>,
    max_bytes: usize,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut bytes = 0;
    rows.take_while(move |row| {
        let fits = bytes < max_bytes;
        bytes += size(row);
        fits
    })
}
