//! Routes the messages that this node's queues have expelled. They wait in a table of their own, so that
//! they outlive both their queue and this node.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::{Exchanges, Owners, RelayRequests};
use postern_catalog::ConnectionId;
use postern_catalog::{Command, QueueDeclaration};
use postern_cluster::Cluster;
use postern_cluster::ProposeError;
use postern_memory::Pool;
use postern_protocol::Message;
use postern_protocol::death::{Death, Reason, Target, cycle_queues};
use postern_protocol::http::dead_letter_topic_options;
use postern_store::Store;
use prometheus::IntCounterVec;
use tokio::time::{Instant, timeout_at};

use postern_queue::{Handoff, HandoffContents, HandoffId, MAX_COPY_BYTES};
use postern_routing::Destinations;
use postern_store::StoreError;

/// How often a node looks for what a failed write or a dead node has left.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: usize = 1 << 20;

pub struct DeadLetterRelay {
    pub cluster: Cluster,
    pub store: Arc<Store>,
    pub exchanges: Arc<Exchanges>,
    pub owners: Arc<Owners>,
    pub requests: Arc<RelayRequests>,
    pub transit: Pool,
    pub dropped: IntCounterVec,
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
            let is_woken = search_at > Instant::now()
                && timeout_at(search_at, self.requests.dead_letters_added())
                    .await
                    .is_ok();
            let routed = if is_woken {
                self.route_batch(&mut next)
                    .await
                    .map(|has_more| has_more.then(|| self.requests.note_dead_letters()))
                    .map(drop)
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
        let (letters, _memory) = self
            .transit
            .cover_read(read, |letters| {
                letters.iter().map(|(.., message)| message.size()).sum()
            })
            .await?;
        // Only with a lease is the catalog known to have every binding that has been declared.
        self.cluster.leased().await;
        let (mut handoffs, mut bytes, mut dropped) = (Vec::new(), 0, Vec::new());
        'batch: for run in
            letters.chunk_by(|(_, a, _), (_, b, _)| (&a.vhost, &a.target) == (&b.vhost, &b.target))
        {
            let messages: Vec<_> = run
                .iter()
                .map(|(_, death, message)| death.stamp(message))
                .collect();
            if let Target::Topic(name) = &run[0].1.target {
                self.make_topic(&run[0].1.vhost, name).await;
            }
            let routes = self.route(&run[0].1, &messages).await;
            for (((id, death, _), message), routed) in run.iter().zip(messages).zip(routes) {
                if bytes > MAX_COPY_BYTES {
                    break 'batch;
                }
                let queues = self.without_cycles(death, &message, &routed);
                dropped.extend(queues.is_empty().then_some(if routed.is_empty() {
                    "unroutable"
                } else {
                    "cycle"
                }));
                bytes += message.size() * queues.len();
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
        self.store
            .forward_dead_letters(next.origin, &handoffs)
            .await?;
        next.number = last.id.number + 1;
        dropped
            .into_iter()
            .for_each(|reason| self.dropped.with_label_values(&[reason]).inc());
        self.owners
            .request_sweeps(handoffs.iter().flat_map(Handoff::destinations));
        Ok(true)
    }

    async fn make_topic(&self, vhost: &str, name: &str) {
        let (options, connection) = (
            dead_letter_topic_options(),
            ConnectionId::none_at(self.cluster.node()),
        );
        let declaration = QueueDeclaration {
            vhost: vhost.to_owned(),
            name: name.to_owned(),
            options,
            connection,
        };
        let is_missing = || self.cluster.catalog().queue_named(vhost, name).is_none();
        while is_missing()
            && self
                .cluster
                .propose_beyond_quota(Command::DeclareQueue(declaration.clone()))
                .await
                == Err(ProposeError::Unavailable)
        {}
    }

    async fn route(
        &self,
        Death { vhost, target, .. }: &Death,
        messages: &[Message],
    ) -> Vec<Destinations> {
        let for_all = |queues: Destinations| vec![queues; messages.len()];
        match target {
            Target::Queue(name) | Target::Topic(name) => for_all(
                self.cluster
                    .catalog()
                    .queue_named(vhost, name)
                    .map(|placed| placed.queue.id)
                    .into_iter()
                    .collect(),
            ),
            Target::Exchange { name, .. } => self
                .exchanges
                .route(vhost, name, messages.iter())
                .await
                .unwrap_or_else(|| for_all(Arc::default())),
        }
    }

    fn without_cycles(
        &self,
        death: &Death,
        message: &Message,
        routed: &Destinations,
    ) -> Destinations {
        if death.reason == Reason::Rejected || death.is_native() {
            return routed.clone();
        }
        let (closed, catalog) = (cycle_queues(message), self.cluster.catalog());
        let is_open = |id: &_| {
            catalog
                .queue(*id)
                .is_none_or(|placed| !closed.contains(&placed.queue.name))
        };
        routed.iter().copied().filter(is_open).collect()
    }
}
