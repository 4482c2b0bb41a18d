//! Builds the engine, and what it does in the background.

use std::sync::Arc;

use futures_util::FutureExt;
use postern_cluster::IncomingLink;
use tokio::sync::mpsc::Receiver;

use super::base::Base;
use crate::admin::ClusterStats;
use crate::engine::{
    Arbiters, Consuming, DeadLetterRelay, DirectReplies, Exchanges, Feeds, HandoffRelay,
    InboxRelay, KnownMasks, Links, Owners, PeerServer, QueueResources, Queues, RelayRequests,
    Retries, Scheduler, Taps, UniqueNumbers, Upkeep,
};
use crate::server::settings::Settings;

pub struct EngineParts {
    pub arbiters: Arc<Arbiters>,
    pub numbers: Arc<UniqueNumbers>,
    pub retries: Arc<Retries>,
    pub queues: Arc<Queues>,
    pub exchanges: Arc<Exchanges>,
    pub links: Arc<Links>,
    pub owners: Arc<Owners>,
    pub replies: Arc<DirectReplies>,
    pub feeds: Arc<Feeds>,
    taps: Arc<Taps>,
    relay_requests: Arc<RelayRequests>,
}

impl EngineParts {
    pub fn new(base: &Base) -> Self {
        let cluster = || base.cluster.clone();
        let arbiters = base.arbiters.clone();
        let numbers = Arc::new(UniqueNumbers::new(&base.random));
        let retries = Arc::<Retries>::default();
        let relay_requests = Arc::<RelayRequests>::default();
        let links = Arc::new(Links::new(cluster(), arbiters.clone(), numbers.clone()));
        let consuming = Arc::new(Consuming::new(cluster(), links.clone()));
        let taps = Arc::new(Taps::new(base.memory.clone()));
        let feeds = Feeds::new(
            cluster(),
            links.clone(),
            taps.clone(),
            numbers.clone(),
            base.memory.clone(),
        );
        let resources = QueueResources {
            consuming: consuming.clone(),
            cluster: cluster(),
            store: base.store.queues.clone(),
            retries: retries.clone(),
            relay: relay_requests.clone(),
            taps: taps.clone(),
            memory: base.memory.clone(),
            metrics: base.metrics.clone(),
            clock: base.clock.clone(),
        };
        let queues = Arc::new(Queues::new(resources, arbiters.clone()));

        let owners = Owners {
            cluster: cluster(),
            queues: queues.clone(),
            links: links.clone(),
            consuming,
            numbers: numbers.clone(),
        };
        let dropped = base.metrics.dropped_replies.clone();
        let replies = DirectReplies::new(cluster(), links.clone(), base.memory.clone(), dropped);
        Self {
            exchanges: Arc::new(Exchanges::new(cluster(), arbiters.clone())),
            owners: Arc::new(owners),
            replies: Arc::new(replies),
            feeds: Arc::new(feeds),
            taps,
            arbiters,
            numbers,
            retries,
            queues,
            links,
            relay_requests,
        }
    }

    pub fn run(
        &self,
        settings: &Settings,
        base: &Base,
        links: Receiver<IncomingLink>,
        stats: Arc<ClusterStats>,
    ) -> impl Future<Output = ()> + use<> {
        let answer = move |question, encoding| {
            let stats = stats.clone();
            async move { stats.answer_peer(question, encoding).await }.boxed()
        };
        let peers = PeerServer {
            cluster: base.cluster.clone(),
            arbiters: self.arbiters.clone(),
            queues: self.queues.clone(),
            replies: self.replies.clone(),
            consuming: self.owners.consuming.clone(),
            taps: self.taps.clone(),
            forwarded: base.memory.forwarded.clone(),
            answer: Box::new(answer),
        };
        let upkeep = Arc::new(Upkeep {
            cluster: base.cluster.clone(),
            store: base.store.cleaner.clone(),
            clock: base.clock.clone(),
            reaped_messages: base.metrics.deleted_queue_messages.clone(),
        });
        let handoffs = HandoffRelay {
            cluster: base.cluster.clone(),
            store: base.store.queues.handoffs.clone(),
            queues: self.queues.clone(),
            owners: self.owners.clone(),
            requests: self.relay_requests.clone(),
            upkeep: upkeep.clone(),
        };
        let dead_letters = DeadLetterRelay {
            masks: KnownMasks::new(&base.cluster),
            cluster: base.cluster.clone(),
            store: base.store.dead_letters.clone(),
            receipts: base.store.receipts.clone(),
            exchanges: self.exchanges.clone(),
            owners: self.owners.clone(),
            requests: self.relay_requests.clone(),
            transit: base.memory.transit.clone(),
            dropped: base.metrics.dropped_dead_letters.clone(),
        };
        let inbox = InboxRelay {
            cluster: base.cluster.clone(),
            store: base.store.inbox.clone(),
            exchanges: self.exchanges.clone(),
            owners: self.owners.clone(),
            transit: base.memory.transit.clone(),
            limits: settings.message_limits(),
            outcomes: base.metrics.sql_publishes.clone(),
        };

        let scheduler = Scheduler {
            cluster: base.cluster.clone(),
            store: base.store.schedules.clone(),
            clock: base.clock.clone(),
            random: base.random.clone(),
        };

        let queues = self.queues.clone();
        let exchanges = self.exchanges.clone();
        let feeds = self.feeds.clone();
        async move {
            tokio::join!(
                queues.supervise(),
                queues.hand_over_for_ever(),
                exchanges.prune(),
                feeds.keep_up(),
                peers.run(links),
                handoffs.run(),
                dead_letters.run(),
                inbox.run(),
                scheduler.run(),
                upkeep.run(),
            );
        }
    }
}
