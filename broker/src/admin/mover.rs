//! Moves a queue's ready messages elsewhere, a batch at a time.
//!
//! The mover only reads and routes. The source's owner lets each message go once, whoever asks and however
//! often, so a mover may die, or run beside its successor.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use bytes::Bytes;
use postern_catalog::{MoveOrder, MoveTarget, QueueId};
use postern_protocol::Message;
use postern_queue::{
    Answer, Capacity, Departure, Listed, Location, MAX_COPY_BYTES, Operation, PageSize,
    ReturnAddress, Seq, SurveyRequest,
};
use postern_routing::Destinations;
use tokio::time::{sleep, timeout};

use super::Browser;
use super::browsing::total_size;
use crate::session::SessionError;

const BATCH: PageSize = PageSize {
    count: 2000,
    bytes: 1 << 20,
};
/// Bounds the rows that a wide fan-out makes of a batch.
const MAX_COPIES: usize = 16_384;
const PLANNING_LIMIT: Duration = Duration::from_secs(5);
const TRANSIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub enum Step {
    Continues,
    Finished,
    /// The next message cannot go, for this reason.
    Stopped(String),
}

pub struct Mover {
    source: Browser,
    id: u64,
    order: MoveOrder,
    after: Option<Seq>,
    pub moved: u64,
}

impl Mover {
    pub fn new(source: Browser, id: u64, order: MoveOrder) -> Self {
        Self {
            source,
            id,
            order,
            after: None,
            moved: 0,
        }
    }

    /// May be called again after an error.
    pub async fn step(&mut self) -> Result<Step, SessionError> {
        let progress = self.source.progress_of(self.id).await?;
        self.moved = progress.moved;
        if let Some(queue) = progress.refused_by {
            return Ok(Step::Stopped(self.refusal(queue)));
        }
        let left = self.order.total.saturating_sub(self.moved);
        let count = BATCH.count.min(left as usize);
        let request = SurveyRequest {
            in_flight: false,
            after: self.after,
            ends: Some(self.order.ends.clone()),
            count,
        };
        let spans = self.source.survey(request).await?.spans;
        let tools = &self.source.tools;
        let source = self.source.queue.id;
        let size = PageSize { count, ..BATCH };
        let read = async || tools.store.browser.list_queued(source, &spans, size).await;
        let transit = &tools.queues.memory.transit;
        let (batch, memory) = transit.cover_read(read, |batch| total_size(batch)).await?;
        if batch.is_empty() {
            return Ok(Step::Finished);
        }
        // A destination may need the same memory before it can say what capacity it has left.
        let Ok((departures, obstacle)) = timeout(PLANNING_LIMIT, self.plan(batch)).await else {
            return Ok(Step::Continues);
        };
        // The destinations need that memory to take the messages.
        drop(memory);
        let destinations = departures.iter().flat_map(|each| &each.queues);
        let mut queues: Vec<_> = destinations.copied().collect();
        let last = departures.last().map(|last| last.seq);
        self.moved = self.source.move_out(self.id, departures).await?.moved;
        self.after = last.or(self.after);

        queues.push(source);
        queues.sort_unstable();
        queues.dedup();
        while tools.store.handoffs.is_in_transit(self.id, &queues).await? {
            sleep(TRANSIT_POLL_INTERVAL).await;
        }
        Ok(obstacle.map_or(Step::Continues, Step::Stopped))
    }

    /// Those at the front of the batch that have somewhere to go, and what holds up the next.
    async fn plan(&self, batch: Vec<Listed>) -> (Vec<Departure>, Option<String>) {
        let messages = Vec::from_iter(batch.iter().map(|each| self.readdress(&each.message)));
        let Some(routes) = self.route(&messages).await else {
            return (Vec::new(), Some("the destination has been deleted".into()));
        };
        let mut departures = Vec::new();
        let mut capacities = BTreeMap::new();
        let mut copies = 0;
        let mut bytes = 0;
        let masks = (!self.order.takes_masked).then(|| self.source.masks());
        for ((listed, message), queues) in batch.into_iter().zip(messages).zip(routes) {
            let Location::Queued(seq) = listed.location else {
                continue;
            };
            if copies >= MAX_COPIES || bytes >= MAX_COPY_BYTES {
                break;
            }
            let rules = masks.as_ref().map(|masks| masks.on_message(&message));
            let size = message.body().len() as u64;
            let obstacle = if let Some(rule) = rules.unwrap_or_default().first() {
                Some(SessionError::Masked(rule.name.clone()).to_string())
            } else if queues.is_empty() {
                Some("the next message is unroutable: it matches no binding".into())
            } else {
                let reserved = self.reserve(&mut capacities, &queues, size).await;
                reserved.err().map(|queue| self.refusal(queue))
            };
            if obstacle.is_some() {
                return (departures, obstacle);
            }
            copies += queues.len();
            bytes += queues.len() * message.size();
            let return_address = ReturnAddress {
                move_id: self.id,
                source: self.source.queue.id,
                properties: Bytes::copy_from_slice(listed.message.properties()),
                failures: listed.failures,
                expires_at: listed.expires_at,
                refused_by: None,
            };
            let properties = Bytes::copy_from_slice(message.properties());
            departures.push(Departure {
                seq,
                queues: queues.to_vec(),
                properties,
                return_address,
            });
        }
        (departures, None)
    }

    /// Asking first lets what would be refused keep its place. Fails with a queue that is full.
    async fn reserve(
        &self,
        capacities: &mut BTreeMap<QueueId, Capacity>,
        queues: &[QueueId],
        size: u64,
    ) -> Result<(), QueueId> {
        let owners = &self.source.tools.queues;
        for &queue in queues {
            let capacity = match capacities.entry(queue) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => match owners.ask(queue, Operation::Capacity).await {
                    Some(Answer::Capacity(capacity)) => unknown.insert(capacity),
                    _ => return Err(queue),
                },
            };
            let messages = capacity.messages.checked_sub(1).ok_or(queue)?;
            let bytes = capacity.bytes.checked_sub(size).ok_or(queue)?;
            *capacity = Capacity { messages, bytes };
        }
        Ok(())
    }

    fn readdress(&self, message: &Message) -> Message {
        match &self.order.target {
            MoveTarget::Queue(_) => message.readdressed(None, None),
            MoveTarget::Exchange {
                name, routing_key, ..
            } => message.readdressed(Some(name), routing_key.as_deref()),
        }
    }

    async fn route(&self, messages: &[Message]) -> Option<Vec<Destinations>> {
        let tools = &self.source.tools;
        // Only with a lease is the catalog known to have every binding that has been declared.
        tools.cluster.leased().await;
        match &self.order.target {
            MoveTarget::Queue(queue) => tools
                .cluster
                .owner_of(*queue)
                .map(|_| vec![[*queue].into(); messages.len()]),
            MoveTarget::Exchange { vhost, name, .. } => {
                tools.exchanges.route(vhost, name, messages.iter()).await
            }
        }
    }

    fn refusal(&self, queue: QueueId) -> String {
        match self.source.tools.cluster.catalog().queue(queue) {
            Some(placed) => {
                let name = &placed.queue.name;
                format!("queue {name:?} is full, and refuses the next message")
            }
            None => "a destination queue has been deleted".into(),
        }
    }
}
