//! The queue actors on this node: one for each queue that the catalog gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use parking_lot::Mutex;
use postern_catalog::{Command, Id, PlacedQueue, Queue, QueueId};
use postern_cluster::QueueCursor;
use postern_queue::Totals;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::owned::{OwnedQueue, QueueResources};
use super::policy::KnownPolicies;
use super::{QueueActor, QueueStats, ToQueue};
use crate::engine::Arbiters;
use crate::engine::retries::STUCK_AFTER;

/// Paces the looks at the catalog, and the restarts of an actor that keeps failing.
const RECONCILE_PAUSE: Duration = Duration::from_millis(20);

/// In one Raft entry.
const MAX_HANDED_OVER: usize = 512;

struct Entry {
    queue: Arc<Queue>,
    epoch: Id,
    /// Outlives the actor, so that a reload does not reset the counters.
    stats: Arc<Mutex<QueueStats>>,
    actor: Option<Addr<QueueActor>>,
    /// Its actor has been told to stop, for the next owner.
    is_leaving: bool,
}

#[derive(Default)]
struct Entries {
    by_id: BTreeMap<QueueId, Entry>,
    /// Those whose actors have stopped since the last look.
    stopped: BTreeSet<QueueId>,
    is_closed: bool,
    /// Of the queues that this node no longer owns.
    former_totals: Totals,
}

pub struct Queues {
    resources: Arc<QueueResources>,
    arbiters: Arc<Arbiters>,
    entries: Mutex<Entries>,
    live_actors: watch::Sender<usize>,
    stopped_for_next_owners: Notify,
}

/// Tells the registry when its actor is gone. actix's `Supervisor` does not restart one that panicked.
struct Registration {
    queues: Arc<Queues>,
    queue: QueueId,
    epoch: Id,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let queues = &self.queues;
        if std::thread::panicking() {
            queues.resources.metrics.queue_reloads.inc();
        }
        let mut entries = queues.entries.lock();
        if let Some(entry) = entries.by_id.get_mut(&self.queue)
            && entry.epoch == self.epoch
        {
            entry.actor = None;
            entry.stats.lock().is_serving = false;
            entries.stopped.insert(self.queue);
        }
        drop(entries);
        queues.live_actors.send_modify(|count| *count -= 1);
    }
}

impl Queues {
    pub fn new(resources: QueueResources, arbiters: Arc<Arbiters>) -> Self {
        Self {
            resources: Arc::new(resources),
            arbiters,
            entries: Mutex::default(),
            live_actors: watch::Sender::default(),
            stopped_for_next_owners: Notify::new(),
        }
    }

    /// The actor of a queue that this node owns, started now if need be.
    pub fn actor(self: &Arc<Self>, id: QueueId) -> Option<Addr<QueueActor>> {
        let catalog = self.resources.cluster.catalog();
        let me = self.resources.cluster.node();
        let placed = catalog.queue(id).filter(|placed| placed.owner == me)?;
        let mut entries = self.entries.lock();
        self.ensure_started(&mut entries, placed).cloned()
    }

    /// Of all the queues that this node has owned since it started.
    pub fn totals(&self) -> Totals {
        let entries = self.entries.lock();
        let mut totals = entries.former_totals;
        for entry in entries.by_id.values() {
            totals += entry.stats.lock().totals;
        }
        totals
    }

    /// Does nothing unless this node owns the queue.
    pub fn sweep(self: &Arc<Self>, id: QueueId) {
        if let Some(actor) = self.actor(id) {
            actor.do_send(ToQueue::Sweep);
        }
    }

    /// Keeps the actors in step with the catalog, and replaces those that stop.
    pub async fn supervise(self: &Arc<Self>) {
        let mut catalog_changes = self.resources.cluster.changes();
        let mut actor_changes = self.live_actors.subscribe();
        let (mut cursor, mut policies) = (QueueCursor::default(), KnownPolicies::default());
        loop {
            self.reconcile(self.resources.cluster.changed_queues(&mut cursor));
            self.refresh_arguments(&mut policies);
            sleep(RECONCILE_PAUSE).await;
            tokio::select! {
                _ = catalog_changes.changed() => {}
                _ = actor_changes.changed() => {}
            }
        }
    }

    /// Tells the catalog of the queues that have stopped for their next owner.
    pub async fn hand_over_for_ever(&self) {
        let cluster = &self.resources.cluster;
        loop {
            self.stopped_for_next_owners.notified().await;
            let stopped = self.entries.lock().stopped_for_next_owners();
            if !stopped.is_empty() && cluster.propose(Command::HandOver(stopped)).await.is_err() {
                self.stopped_for_next_owners.notify_one();
            }
        }
    }

    /// Looks at these queues of the catalog, or else at all, and at those whose actors have stopped.
    fn reconcile(self: &Arc<Self>, changed: Option<Vec<QueueId>>) {
        let catalog = self.resources.cluster.catalog();
        let me = self.resources.cluster.node();
        let mut entries = self.entries.lock();
        let mut ids = take(&mut entries.stopped);
        ids.extend(changed.unwrap_or_else(|| {
            let placed_here = catalog.queues().filter(|placed| placed.owner == me);
            let known = entries.by_id.keys().copied();
            known
                .chain(placed_here.map(|placed| placed.queue.id))
                .collect()
        }));
        for id in ids {
            match catalog.queue(id).filter(|placed| placed.owner == me) {
                Some(placed) => _ = self.ensure_started(&mut entries, placed),
                None => {
                    if let Some(entry) = entries.by_id.remove(&id) {
                        entry.close();
                        entries.former_totals += entry.stats.lock().totals;
                    }
                }
            }
            if entries.by_id.get(&id).is_some_and(Entry::has_left) {
                self.stopped_for_next_owners.notify_one();
            }
        }
    }

    /// Wakes the queues that a changed policy may concern.
    fn refresh_arguments(&self, policies: &mut KnownPolicies) {
        let changed = policies.advance(&self.resources.cluster.catalog());
        if changed.is_empty() {
            return;
        }
        for Entry { queue, actor, .. } in self.entries.lock().by_id.values() {
            if let Some(actor) = actor
                && changed.iter().any(|policy| {
                    policy.vhost == queue.vhost && policy.pattern.matches(&queue.name)
                })
            {
                actor.do_send(ToQueue::Refresh);
            }
        }
    }

    fn ensure_started<'a>(
        self: &Arc<Self>,
        entries: &'a mut Entries,
        placed: &PlacedQueue,
    ) -> Option<&'a Addr<QueueActor>> {
        if entries.is_closed {
            return None;
        }
        let fresh = || Entry {
            queue: placed.queue.clone(),
            epoch: placed.epoch,
            stats: Arc::default(),
            actor: None,
            is_leaving: false,
        };
        let entry = entries.by_id.entry(placed.queue.id).or_insert_with(fresh);
        if entry.epoch != placed.epoch {
            replace(entry, fresh()).close();
        }
        let was_leaving = replace(&mut entry.is_leaving, placed.next_owner.is_some());
        if entry.is_leaving {
            if !was_leaving {
                entry.close();
            }
            return None;
        }
        Some(entry.actor.get_or_insert_with(|| {
            let owned = OwnedQueue {
                resources: self.resources.clone(),
                queue: placed.queue.clone(),
                epoch: placed.epoch,
                stats: entry.stats.clone(),
            };
            let queues = self.clone();
            self.live_actors.send_modify(|count| *count += 1);
            self.arbiters.start_beside_writers(move || {
                let registration = Registration {
                    queues,
                    queue: owned.queue.id,
                    epoch: owned.epoch,
                };
                QueueActor::new(owned, Box::new(registration))
            })
        }))
    }

    /// Returns once every actor has made its last commit and stopped. No more are started.
    pub async fn close_all(&self) {
        {
            let mut entries = self.entries.lock();
            entries.is_closed = true;
            take(&mut entries.by_id).values().for_each(Entry::close);
        }
        let mut live_actors = self.live_actors.subscribe();
        _ = live_actors.wait_for(|count| *count == 0).await;
    }

    /// Whether any queue cannot be loaded or read.
    pub fn is_any_stuck(&self) -> bool {
        let is_stuck = |entry: &Entry| {
            let since = entry.stats.lock().recovery.unserved_since;
            entry.actor.is_some() && since.is_some_and(|since| since.elapsed() > STUCK_AFTER)
        };
        self.resources.retries.is_any_stuck() || self.entries.lock().by_id.values().any(is_stuck)
    }

    pub fn stats_of(&self, id: QueueId) -> Option<QueueStats> {
        Some(*self.entries.lock().by_id.get(&id)?.stats.lock())
    }

    pub fn stats(&self) -> Vec<(Arc<Queue>, QueueStats)> {
        let stats_of = |entry: &Entry| (entry.queue.clone(), *entry.stats.lock());
        self.entries.lock().by_id.values().map(stats_of).collect()
    }
}

impl Entries {
    fn stopped_for_next_owners(&self) -> Vec<(QueueId, Id)> {
        self.by_id
            .iter()
            .filter(|(_, entry)| entry.has_left())
            .map(|(id, entry)| (*id, entry.epoch))
            .take(MAX_HANDED_OVER)
            .collect()
    }
}

impl Entry {
    fn has_left(&self) -> bool {
        self.is_leaving && self.actor.is_none()
    }

    fn close(&self) {
        if let Some(actor) = &self.actor {
            actor.do_send(ToQueue::Close);
        }
    }
}
