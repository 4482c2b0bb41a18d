//! Sends the messages of each webhook's queue to its URL. The queue's owner does so, as an ordinary consumer.

mod endpoint;
mod pusher;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use postern_catalog::{Queue, QueueId, Webhook};
use pusher::Pusher;
pub use pusher::PusherResources;
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;

use crate::engine::Arbiters;

pub struct Webhooks {
    pub resources: Arc<PusherResources>,
    pub arbiters: Arc<Arbiters>,
    pub stopping: CancellationToken,
    /// Each pusher holds a receiver for as long as it runs.
    pub running: watch::Sender<()>,
}

struct Running {
    webhook: Arc<Webhook>,
    stop: CancellationToken,
}

impl Webhooks {
    /// Keeps one pusher for each webhook whose queue this node owns. A changed one is stopped before it starts again.
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.resources.sessions.cluster.changes();
        let mut pushers = BTreeMap::<QueueId, Running>::new();
        let mut ends = FuturesUnordered::new();
        loop {
            changes.mark_unchanged();
            let owned = self.owned();
            for (id, Running { webhook, stop }) in &pushers {
                if owned.get(id).is_none_or(|(_, now)| now != webhook) {
                    stop.cancel();
                }
            }
            for (id, (queue, webhook)) in owned {
                pushers.entry(id).or_insert_with(|| {
                    let stop = self.stopping.child_token();
                    ends.push(
                        self.start(queue, webhook.clone(), stop.clone())
                            .map(move |_| id),
                    );
                    Running { webhook, stop }
                });
            }
            tokio::select! {
                Some(id) = ends.next() => drop(pushers.remove(&id)),
                Ok(()) = changes.changed() => {}
                else => return std::future::pending().await,
            }
        }
    }

    /// Once the node is stopping, returns when the calls under way have ended and are settled.
    pub async fn all_stopped(&self) {
        self.running.closed().await
    }

    fn owned(&self) -> BTreeMap<QueueId, (Arc<Queue>, Arc<Webhook>)> {
        let cluster = &self.resources.sessions.cluster;
        let catalog = cluster.catalog();
        catalog
            .webhook_queues()
            .filter(|placed| placed.owner == cluster.node() && !self.stopping.is_cancelled())
            .filter_map(|placed| {
                Some((
                    placed.queue.id,
                    (placed.queue.clone(), placed.queue.webhook.clone()?),
                ))
            })
            .collect()
    }

    /// The receiver ends with the pusher.
    fn start(
        &self,
        queue: Arc<Queue>,
        webhook: Arc<Webhook>,
        stop: CancellationToken,
    ) -> oneshot::Receiver<()> {
        let (alive, ended) = oneshot::channel();
        let held = (alive, self.running.subscribe());
        let pusher = Pusher::new(self.resources.clone(), queue, webhook, stop);
        self.arbiters.next().spawn(async move {
            spawn_local(pusher.run().map(move |()| drop(held)));
        });
        ended
    }
}
