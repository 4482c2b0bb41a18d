//! The statements on rows that are on their way to a queue: handoffs, dead letters and the inbox.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use postern_catalog::{DEFAULT_VHOST, QueueId};
use postern_protocol::death::Death;
use postern_protocol::{Message, MessageId, Timestamp};
use postern_queue::{Handoff, HandoffContents, HandoffId, PART_BYTES, ReturnAddress};
use postern_store::{
    Address, DeadLetterStore, HANDOFF_PATIENCE, HandoffStore, InboxStore, MAX_NUMBERS_PER_ADDRESS,
    MAX_POSTED, Posted, Undelivered,
};

use super::driver::{Driver, Result};
use super::server::Lock;
use super::tables::{InboxRow, QueueRows, within_bytes};

const MAX_ROWS: usize = 2000;

type Due = (HandoffId, HandoffContents, Option<ReturnAddress>);

fn due<'a>(rows: &'a QueueRows, live: &'a [u64], now: Timestamp) -> impl Iterator<Item = Due> {
    let due = rows
        .handoffs
        .iter()
        .filter(move |((_, origin), row)| row.due <= now || !live.contains(origin));
    due.map(|(&(number, origin), row)| {
        (
            HandoffId { number, origin },
            row.contents.clone(),
            row.return_address.clone(),
        )
    })
}

#[async_trait]
impl HandoffStore for Driver {
    fn take_handoff_ids(&self, count: u64) -> HandoffId {
        self.ids.take(count)
    }

    async fn hand_off(&self, handoffs: Vec<Handoff>, is_repeat: bool) -> Result<()> {
        // Each large body of a repeat takes an id for its key.
        let is_large = |it: &&Handoff| it.contents.properties_and_body().1.len() >= PART_BYTES;
        self.ids
            .take(handoffs.iter().filter(is_large).count() as u64 * u64::from(is_repeat));
        self.write(Lock::None, move |tables, now| {
            for handoff in &handoffs {
                tables.insert_handoff(handoff, now.plus(HANDOFF_PATIENCE));
            }
        })
        .await
    }

    async fn queues_with_due_handoffs(&self, live: &[u64]) -> Result<Vec<QueueId>> {
        let live = live.to_vec();
        self.read(move |tables, now| {
            let queues = tables
                .queues
                .iter()
                .filter(|(_, rows)| due(rows, &live, now).next().is_some());
            queues.map(|(id, _)| *id).collect()
        })
        .await
    }

    async fn due_handoffs(&self, queue: QueueId, live: &[u64], bytes: usize) -> Result<Vec<Due>> {
        let live = live.to_vec();
        self.read(move |tables, now| {
            let first = due(tables.of(queue), &live, now).take(MAX_ROWS);
            within_bytes(first, bytes, |(_, contents, _)| contents.size()).collect()
        })
        .await
    }

    async fn due_handoff_bytes(&self, queue: QueueId, live: &[u64], bytes: usize) -> Result<usize> {
        let rows = self.due_handoffs(queue, live, bytes).await?;
        Ok(rows.iter().map(|(_, contents, _)| contents.size()).sum())
    }

    async fn is_in_transit(&self, move_id: u64, queues: &[QueueId]) -> Result<bool> {
        let queues = queues.to_vec();
        self.read(move |tables, _| {
            let rows = queues
                .iter()
                .flat_map(|queue| tables.of(*queue).handoffs.values());
            rows.flat_map(|row| &row.return_address)
                .any(|address| address.move_id == move_id)
        })
        .await
    }
}

#[async_trait]
impl DeadLetterStore for Driver {
    async fn dead_letter_origins(&self) -> Result<Vec<u64>> {
        self.read(|tables, _| {
            let origins = tables.dead_letters.keys().map(|(origin, _)| *origin);
            BTreeSet::from_iter(origins).into_iter().collect()
        })
        .await
    }

    async fn dead_letters(
        &self,
        start: HandoffId,
        max_bytes: usize,
    ) -> Result<Vec<(HandoffId, Death, Message)>> {
        self.read(move |tables, _| {
            let rows = tables
                .dead_letters
                .range((start.origin, start.number)..=(start.origin, u64::MAX));
            let letters = rows.map(|(&(origin, number), (death, message))| {
                (HandoffId { number, origin }, death.clone(), message.clone())
            });
            within_bytes(letters.take(MAX_ROWS), max_bytes, |(.., message)| {
                message.size()
            })
            .collect()
        })
        .await
    }

    async fn forward_dead_letters(&self, origin: u64, handoffs: &[Handoff]) -> Result<()> {
        let handoffs = handoffs.to_vec();
        self.write(Lock::None, move |tables, now| {
            for handoff in &handoffs {
                if tables
                    .dead_letters
                    .remove(&(origin, handoff.id.number))
                    .is_some()
                {
                    tables.insert_handoff(handoff, now);
                }
            }
        })
        .await
    }
}

#[async_trait]
impl InboxStore for Driver {
    async fn posted(&self, max_bytes: usize) -> Result<Vec<Posted>> {
        self.read(move |tables, _| first_posted(tables.inbox.iter(), max_bytes))
            .await
    }

    async fn posted_among(&self, numbers: Vec<u64>, max_bytes: usize) -> Result<Vec<Posted>> {
        self.read(move |tables, _| {
            let among = tables
                .inbox
                .iter()
                .filter(|(number, _)| numbers.contains(number));
            first_posted(among, max_bytes)
        })
        .await
    }

    async fn newest_posted(&self) -> Result<Option<u64>> {
        self.read(|tables, _| tables.inbox.keys().next_back().copied())
            .await
    }

    async fn addresses(&self, by_key: bool) -> Result<Option<Vec<Address>>> {
        self.read(move |tables, _| {
            let mut by_exchange = BTreeMap::<_, Vec<_>>::new();
            for (number, row) in &tables.inbox {
                by_exchange
                    .entry(row.exchange.clone())
                    .or_default()
                    .push(*number);
            }
            let address = |(exchange, numbers): (String, Vec<u64>)| Address {
                vhost: DEFAULT_VHOST.to_owned(),
                routing_key: (by_key || exchange.is_empty()).then(String::new),
                exchange,
                numbers: (numbers.len() <= MAX_NUMBERS_PER_ADDRESS).then_some(numbers),
            };
            Some(by_exchange.into_iter().map(address).collect())
        })
        .await
    }

    async fn forward_posted(&self, handoffs: &[Handoff], kept: &[Undelivered<'_>]) -> Result<()> {
        let handoffs = handoffs.to_vec();
        let kept = Vec::from_iter(kept.iter().map(|each| each.posted.number));
        self.write(Lock::None, move |tables, now| {
            tables.inbox.retain(|number, _| !kept.contains(number));
            for handoff in &handoffs {
                if tables.inbox.remove(&handoff.id.number).is_some() {
                    tables.insert_handoff(handoff, now);
                }
            }
        })
        .await
    }
}

impl Driver {
    /// An application's call of `postern.publish`, with a JSON body.
    pub async fn publish_from_sql(&self, exchange: &str, body: String) -> Result<()> {
        let exchange = exchange.to_owned();
        self.write(Lock::None, |tables, published_at| {
            tables.last_inbox_number += 1;
            let id = MessageId::from_random(tables.last_inbox_number.into());
            tables.inbox.insert(
                tables.last_inbox_number,
                InboxRow {
                    id,
                    published_at,
                    exchange,
                    body,
                    properties: None,
                },
            );
        })
        .await
    }
}

fn first_posted<'a>(
    rows: impl Iterator<Item = (&'a u64, &'a InboxRow)>,
    max_bytes: usize,
) -> Vec<Posted> {
    let posted = |(number, row): (&u64, &InboxRow)| Posted {
        number: *number,
        id: row.id,
        published_at: row.published_at,
        delay_millis: 0,
        vhost: DEFAULT_VHOST.to_owned(),
        exchange: row.exchange.clone(),
        routing_key: String::new(),
        content_type: Some("application/json".to_owned()),
        headers: None,
        basic_properties: None,
        properties: row.properties.clone(),
        queue: None,
        body: row.body.clone().into(),
        garbled: None,
    };
    within_bytes(rows.take(MAX_POSTED).map(posted), max_bytes, |posted| {
        1 + posted.size()
    })
    .collect()
}
