//! Routes the messages that this node's queues have expelled. They wait in a table of their own, so that
//! they outlive both their queue and this node.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, ConnectionId, QueueDeclaration};
use postern_cluster::{Cluster, ProposeError};
use postern_memory::Pool;
use postern_protocol::Message;
use postern_protocol::death::{Death, Target};
use postern_protocol::http::dead_letter_topic_options;
use postern_protocol::receipt::source_of;
use postern_queue::{Handoff, HandoffContents, HandoffId, MAX_COPY_BYTES, bytes_to_write};
use postern_store::{DeadLetterStore, ReceiptStore, StoreError};
use prometheus::IntCounterVec;
use tokio::time::{Instant, timeout_at};

use super::dead_letter_routes::DeadLetterRouter;
use super::known_masks::KnownMasks;
use crate::engine::{Exchanges, Owners, RelayRequests};

/// How often a node looks for what a failed write or a dead node has left.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: usize = 1 << 20;

type Letter = (HandoffId, Death, Message);

pub struct DeadLetterRelay {
    pub cluster: Cluster,
    pub store: Arc<dyn DeadLetterStore>,
    pub receipts: Arc<dyn ReceiptStore>,
    pub exchanges: Arc<Exchanges>,
    pub owners: Arc<Owners>,
    pub requests: Arc<RelayRequests>,
    pub transit: Pool,
    pub dropped: IntCounterVec,
    pub masks: KnownMasks,
}

impl DeadLetterRelay {
    pub async fn run(self) {
        // Starting where the last batch ended spares each read the rows that earlier ones deleted.
        let mut next = HandoffId {
            number: 0,
            origin: self.cluster.run_id(),
        };
        let mut search_at = Instant::now();
        loop {
            let added = self.requests.dead_letters_added();
            let is_woken = search_at > Instant::now() && timeout_at(search_at, added).await.is_ok();
            let routed = if is_woken {
                self.route_own(&mut next).await
            } else {
                let searched = self.search(&mut next).await;
                search_at = Instant::now() + SEARCH_INTERVAL;
                searched
            };
            if let Err(error) = routed {
                tracing::debug!(%error, "cannot route dead letters yet");
            }
        }
    }

    async fn route_own(&self, next: &mut HandoffId) -> Result<(), StoreError> {
        if self.route_batch(next).await? {
            self.requests.note_dead_letters();
        }
        Ok(())
    }

    async fn search(&self, own: &mut HandoffId) -> Result<(), StoreError> {
        for origin in self.store.dead_letter_origins().await? {
            if origin == own.origin {
                own.number = 0;
                self.requests.note_dead_letters();
            } else if self.cluster.is_leader() && !self.cluster.live_runs().contains(&origin) {
                let mut next = HandoffId { number: 0, origin };
                while self.route_batch(&mut next).await? {}
            }
        }
        Ok(())
    }

    /// Returns whether there was anything to route.
    async fn route_batch(&self, next: &mut HandoffId) -> Result<bool, StoreError> {
        let start = *next;
        let read = async || self.store.dead_letters(start, BATCH_BYTES).await;
        let size = |letters: &Vec<Letter>| letters.iter().map(|(.., body)| body.size()).sum();
        let (letters, _memory) = self.transit.cover_read(read, size).await?;
        // Only with a lease is the catalog known to have every binding that has been declared.
        self.cluster.leased().await;
        let done = self.acked_in_sql(&letters).await?;
        let router = DeadLetterRouter {
            cluster: &self.cluster,
            exchanges: &self.exchanges,
        };
        let mut handoffs = Vec::new();
        let mut bytes = 0;
        let mut dropped = Vec::new();
        let is_alike = |a: &Letter, b: &Letter| a.1.vhost == b.1.vhost && a.1.target == b.1.target;
        'batch: for run in letters.chunk_by(is_alike) {
            let masks = self.masks.of_vhost(&self.cluster, &run[0].1.vhost);
            let stamp = |(_, death, message): &Letter| {
                masks.stamp(&death.queue, message, death.stamp(message))
            };
            let messages: Vec<_> = run.iter().map(stamp).collect();
            if let Target::Topic(name) = &run[0].1.target {
                self.make_topic(&run[0].1.vhost, name).await;
            }
            let routes = router.route(&run[0].1, &messages).await;
            for (((id, death, _), message), routed) in run.iter().zip(messages).zip(routes) {
                if bytes > MAX_COPY_BYTES {
                    break 'batch;
                }
                let mut queues = router.without_cycles(death, &message, &routed);
                if done.contains(&id.number) {
                    queues = Arc::default();
                } else if routed.is_empty() {
                    dropped.push("unroutable");
                } else if queues.is_empty() {
                    dropped.push("cycle");
                }
                bytes += bytes_to_write(&message, queues.len());
                handoffs.push(Handoff {
                    id: *id,
                    contents: HandoffContents::Message(message),
                    queues,
                });
            }
        }
        let Some(last) = handoffs.last() else {
            return Ok(false);
        };
        let origin = next.origin;
        self.store.forward_dead_letters(origin, &handoffs).await?;
        next.number = last.id.number + 1;
        for reason in dropped {
            self.dropped.with_label_values(&[reason]).inc();
        }
        let destinations = handoffs.iter().flat_map(Handoff::destinations);
        self.owners.request_sweeps(destinations);
        Ok(true)
    }

    /// The numbers of those whose work had been committed by the time that their queue gave up on them.
    async fn acked_in_sql(&self, letters: &[Letter]) -> Result<BTreeSet<u64>, StoreError> {
        if letters.is_empty() {
            return Ok(BTreeSet::new());
        }
        let ids = letters.iter().map(|(.., message)| message.id());
        let used = self.receipts.used_among(ids.collect()).await?;
        let catalog = self.cluster.catalog();
        let is_used = |(_, death, message): &&Letter| {
            let placed = catalog.queue_named(&death.vhost, &death.queue);
            placed.is_some_and(|it| {
                used.contains(&(it.queue.id, message.id(), source_of(message, &death.queue)))
            })
        };
        let found = letters
            .iter()
            .filter(|letter| !used.is_empty() && is_used(letter));
        Ok(found.map(|(id, ..)| id.number).collect())
    }

    async fn make_topic(&self, vhost: &str, name: &str) {
        let command = Command::DeclareQueue(QueueDeclaration {
            vhost: vhost.to_owned(),
            name: name.to_owned(),
            options: dead_letter_topic_options(),
            connection: ConnectionId::none_at(self.cluster.node()),
        });
        let is_missing = || self.cluster.catalog().queue_named(vhost, name).is_none();
        let declare = || self.cluster.propose_beyond_quota(command.clone());
        while is_missing() && declare().await == Err(ProposeError::Unavailable) {}
    }
}
