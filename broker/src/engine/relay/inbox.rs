//! Routes what applications publish from SQL. The leader does it, so that one transaction's messages stay in order.

use std::sync::Arc;
use std::time::Duration;

use postern_cluster::Cluster;
use postern_memory::Pool;
use postern_protocol::amqp::Properties;
use postern_protocol::encoding::{Encoding, Raw};
use postern_protocol::mqtt::message::is_from_mqtt;
use postern_protocol::{Draft, Handling, InvalidArgument, Message, MessageLimits, Table};
use postern_queue::{Handoff, HandoffContents, HandoffId, MAX_COPY_BYTES, bytes_to_write};
use postern_routing::Destinations;
use postern_store::{InboxStore, MAX_POSTED, Posted, StoreError, Undelivered};
use prometheus::IntCounterVec;
use tokio::time::{Instant, sleep};

use super::overtaking;

use crate::engine::{Exchanges, Owners};

/// Polling costs the application's commits nothing, where NOTIFY would make them take turns.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const IDLE_INTERVAL: Duration = Duration::from_millis(200);
const FAILED_SEARCH_PAUSE: Duration = Duration::from_secs(120);
const UNROUTABLE: &str = "unroutable";
const BATCH_BYTES: usize = 1 << 20;

pub struct InboxRelay {
    pub cluster: Cluster,
    pub store: Arc<dyn InboxStore>,
    pub exchanges: Arc<Exchanges>,
    pub owners: Arc<Owners>,
    pub transit: Pool,
    pub limits: MessageLimits,
    pub outcomes: IntCounterVec,
}

/// A search for messages that may overtake.
struct Search {
    next_at: Instant,
    /// The newest message at the time, if it found none.
    fruitless_up_to: Option<u64>,
}

impl InboxRelay {
    pub async fn run(self) {
        // Most clusters are never published to from SQL, and should not pay for the quick poll.
        let mut pause = IDLE_INTERVAL;
        let mut is_failing = false;
        let mut last_search = None;
        loop {
            if !self.cluster.is_leader() {
                sleep(IDLE_INTERVAL).await;
                continue;
            }
            let routed = self.route_batch(&mut last_search).await;
            let was_failing = std::mem::replace(&mut is_failing, routed.is_err());
            match routed {
                Ok(true) => pause = POLL_INTERVAL,
                Ok(false) => sleep(pause).await,
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(%error, "cannot route publishes from SQL yet");
                    }
                    sleep(IDLE_INTERVAL).await;
                }
            }
        }
    }

    /// Returns whether there was anything to route.
    async fn route_batch(&self, last_search: &mut Option<Search>) -> Result<bool, StoreError> {
        let read = async || self.store.posted(BATCH_BYTES).await;
        let (batch, memory) = self
            .transit
            .cover_read(read, |batch| size_of_all(batch))
            .await?;
        let (count, bytes) = (batch.len(), size_of_all(&batch));
        self.forward_all(&batch).await?;
        drop((batch, memory));
        if count >= MAX_POSTED || bytes + count >= BATCH_BYTES {
            self.overtake(last_search).await?;
        }
        Ok(count > 0)
    }

    /// Lets messages for other queues pass a backlog. The search reads the whole inbox, so it gets half of the time at most.
    async fn overtake(&self, last_search: &mut Option<Search>) -> Result<(), StoreError> {
        let began = Instant::now();
        if last_search
            .as_ref()
            .is_some_and(|last| began < last.next_at)
        {
            return Ok(());
        }
        let newest = self.store.newest_posted().await?;
        if last_search
            .as_ref()
            .is_some_and(|last| last.fruitless_up_to == newest)
        {
            return Ok(());
        }
        // This stands if the search fails, as it does on an inbox that is too large to be read in time.
        *last_search = Some(Search {
            next_at: began + FAILED_SEARCH_PAUSE,
            fruitless_up_to: None,
        });
        let mut addresses = self.store.addresses(true).await?;
        if addresses.is_none() {
            addresses = self.store.addresses(false).await?;
        }
        let numbers = overtaking::pick(addresses.unwrap_or_default(), &self.exchanges).await;
        *last_search = Some(Search {
            next_at: Instant::now() + began.elapsed(),
            fruitless_up_to: newest.filter(|_| numbers.is_empty()),
        });
        let read = async || self.store.posted_among(numbers.clone(), BATCH_BYTES).await;
        let (batch, _memory) = self
            .transit
            .cover_read(read, |batch| size_of_all(batch))
            .await?;
        self.forward_all(&batch).await
    }

    async fn forward_all(&self, batch: &[Posted]) -> Result<(), StoreError> {
        if batch.is_empty() {
            return Ok(());
        }
        // Only with a lease is the catalog known to have every binding that has been declared.
        self.cluster.leased().await;
        match self.forward(batch).await {
            Err(StoreError::DataRejected(_)) => self.forward_one_by_one(batch).await,
            forwarded => forwarded,
        }
    }

    /// A row that the database will never take as a handoff is kept as failed, so that it holds up no other.
    async fn forward_one_by_one(&self, batch: &[Posted]) -> Result<(), StoreError> {
        for posted in batch {
            match self.forward(std::slice::from_ref(posted)).await {
                Err(error @ StoreError::DataRejected(_)) => {
                    let kept = Undelivered {
                        posted,
                        message: compose(posted).0,
                        reason: error.to_string(),
                    };
                    self.commit(&[], &[kept]).await?;
                }
                forwarded => forwarded?,
            }
        }
        Ok(())
    }

    /// Takes as many from the front as one statement should.
    async fn forward(&self, batch: &[Posted]) -> Result<(), StoreError> {
        let mut handoffs = Vec::new();
        let mut undelivered = Vec::new();
        let mut bytes = 0;
        for (posted, message, outcome) in self.route(batch).await {
            match outcome {
                _ if bytes > MAX_COPY_BYTES => break,
                Err(reason) => undelivered.push(Undelivered {
                    posted,
                    message,
                    reason,
                }),
                Ok(queues) => {
                    bytes += bytes_to_write(&message, queues.len());
                    let id = HandoffId {
                        number: posted.number,
                        origin: HandoffId::INBOX,
                    };
                    handoffs.push(Handoff {
                        id,
                        contents: HandoffContents::Message(message),
                        queues,
                    });
                }
            }
        }
        self.commit(&handoffs, &undelivered).await
    }

    async fn commit(
        &self,
        handoffs: &[Handoff],
        undelivered: &[Undelivered<'_>],
    ) -> Result<(), StoreError> {
        self.store.forward_posted(handoffs, undelivered).await?;
        // Whether a message has a queue is its publisher's business.
        let mut faulty = undelivered.iter().filter(|each| each.reason != UNROUTABLE);
        if let Some(first) = faulty.next() {
            let count = 1 + faulty.count();
            tracing::warn!(count, first = %first.posted.id, "some messages published from SQL could not be routed or stored; see postern.failed_publishes or `postern outbox failed`");
        }
        for (outcome, count) in [("routed", handoffs.len()), ("failed", undelivered.len())] {
            let counter = self.outcomes.with_label_values(&[outcome]);
            counter.inc_by(count as u64);
        }
        let destinations = handoffs.iter().flat_map(Handoff::destinations);
        self.owners.request_sweeps(destinations);
        Ok(())
    }

    /// Gives each message its queues, or the reason why it has none.
    async fn route<'a>(
        &self,
        batch: &'a [Posted],
    ) -> Vec<(&'a Posted, Message, Result<Destinations, String>)> {
        let mut routed = Vec::new();
        let composed = Vec::from_iter(batch.iter().map(|posted| (posted, compose(posted))));
        for run in composed.chunk_by(|(a, (first, _)), (b, (second, _))| {
            (&a.vhost, first.exchange()) == (&b.vhost, second.exchange())
        }) {
            let (first, (message, _)) = &run[0];
            let messages = run.iter().map(|(_, (message, _))| message);
            let routing = self
                .exchanges
                .route(&first.vhost, message.exchange(), messages);
            let mut found = routing.await.into_iter().flatten();
            for (posted, (message, fault)) in run.iter().cloned() {
                let queues = match (found.next(), &posted.queue) {
                    (_, Some(name)) => self
                        .cluster
                        .catalog()
                        .queue_named(&posted.vhost, name)
                        .map(|placed| [placed.queue.id].into()),
                    // To an MQTT client, a topic with no subscribers is no failure.
                    (queues, None) => {
                        queues.filter(|queues| !queues.is_empty() || is_from_mqtt(&message))
                    }
                };
                let outcome = match (fault, self.limits.check(&message)) {
                    (Some(fault), _) => Err(fault.to_string()),
                    (None, Err(excess)) => Err(excess.to_string()),
                    (None, Ok(_)) => queues.ok_or_else(|| UNROUTABLE.to_owned()),
                };
                routed.push((posted, message, outcome));
            }
        }
        routed
    }
}

fn size_of_all(batch: &[Posted]) -> usize {
    batch.iter().map(Posted::size).sum()
}

/// The SQL function has checked the headers. Should one be faulty even so, the message is composed to be kept.
fn compose(posted: &Posted) -> (Message, Option<InvalidArgument>) {
    let finished = posted
        .properties
        .as_ref()
        .map(|properties| Message::from_stored(properties, &posted.body));
    if let Some(Ok(message)) = finished {
        return (message, None);
    }
    let json = posted.headers.as_ref();
    let headers = json.and_then(|json| Raw::parse(Encoding::Json, json.as_bytes()).ok());
    let table = json.map_or(Some(Table::new()), |_| headers.and_then(Raw::to_table));
    let handling = handling(table, Duration::from_millis(posted.delay_millis));
    let properties = Properties {
        content_type: posted.content_type.as_deref().map(str::as_bytes),
        ..Properties::default()
    };
    let draft = Draft {
        exchange: &posted.exchange,
        routing_key: &posted.routing_key,
        handling: handling.clone().unwrap_or_default(),
        basic_properties: &posted
            .basic_properties
            .clone()
            .unwrap_or_else(|| properties.encode()),
        headers,
        body: &posted.body,
        ..Draft::default()
    };
    let not_utf8 = |argument| InvalidArgument::new(argument, "text that can be converted to UTF-8");
    let damaged =
        finished.map(|_| InvalidArgument::new("a stored message", "readable by this version"));
    let fault = damaged.or(posted.garbled.map(not_utf8)).or(handling.err());
    (Message::new(posted.id, posted.published_at, draft), fault)
}

fn handling(headers: Option<Table>, delay: Duration) -> Result<Handling, InvalidArgument> {
    let invalid = || InvalidArgument::new("headers", "an object of valid text and finite numbers");
    let asked = Handling::from_headers(&headers.ok_or_else(invalid)?)?;
    Handling { delay, ..asked }.checked()
}
