//! The catalog, the messages and the writes that the contracts use.

use std::sync::Arc;

use postern_catalog::{
    CatalogCopy, CopyStatus, CopyWrite, Exchange, Id, Level, Queue, QueueId, Record,
};
use postern_protocol::{
    Draft, ExchangeKind, ExchangeOptions, Message, MessageId, QueueOptions, Timestamp,
};
use postern_queue::{Changes, QueueState, Row, Seq};
use postern_store::{Fence, QueueWrite, StoreError};

pub const QUEUES: [QueueId; 2] = [Id(10), Id(11)];
pub const EXCHANGE: &str = "exchange";

pub fn queue(id: QueueId) -> Arc<Queue> {
    Arc::new(Queue {
        id,
        vhost: "/".into(),
        name: id.to_string(),
        options: QueueOptions {
            durable: true,
            ..QueueOptions::default()
        },
        connection: None,
        consumed: false,
        group_of: None,
        imported_offset: None,
        masked_by: Vec::new(),
        webhook: None,
    })
}

/// With the two queues and the exchange, at position 1.
pub async fn found(copy: &impl CatalogCopy<Error = StoreError>) -> CopyStatus {
    let identity = copy.found(7).await.unwrap();
    let exchange = Exchange {
        id: Id(2),
        vhost: "/".into(),
        name: EXCHANGE.into(),
        options: ExchangeOptions {
            kind: ExchangeKind::Fanout,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Default::default(),
            origin: QueueOptions::default().origin,
        },
    };
    let mut changes = vec![
        (Id(1), Some(Record::Vhost("/".into()))),
        (Id(2), Some(Record::Exchange(exchange))),
    ];
    changes.extend(QUEUES.map(|id| (id, Some(Record::Queue(queue(id))))));
    let write = CopyWrite {
        expected: CopyStatus {
            identity,
            position: 0,
            level: Level::FIRST,
        },
        position: 1,
        next_id: Id(20),
        level: Level::FIRST,
        changes,
        is_complete: true,
    };
    assert!(copy.write(write).await.unwrap());
    CopyStatus {
        identity,
        position: 1,
        level: Level::FIRST,
    }
}

pub fn message(number: u64, size: usize) -> Message {
    let body = Vec::from_iter((0..size).map(|index| (index as u64 + number) as u8));
    Message::new(
        MessageId::from_random(number.into()),
        Timestamp(number),
        Draft {
            body: &body,
            ..Draft::default()
        },
    )
}

/// The commit that stores the first queue's message `seq`, if each one before has stored one.
pub fn insertion(fence: Fence, seq: Seq) -> QueueWrite {
    let row = Row {
        seq,
        failures: 0,
        expires_at: None,
        order: Default::default(),
        message: message(seq, 10),
    };
    QueueWrite {
        queue: queue(QUEUES[0]),
        fence,
        state: QueueState {
            version: seq + 1,
            messages: seq + 1,
            ..QueueState::default()
        },
        changes: Arc::new(Changes {
            inserts: vec![row],
            ..Changes::default()
        }),
        after: None,
    }
}
