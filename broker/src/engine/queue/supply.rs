//! Sends deliveries, and reads what the next ones need.

use super::QueueResources;
use std::collections::BTreeMap;
use std::sync::Arc;

use actix::{AsyncContext, Context};
use postern_catalog::QueueId;

use super::QueueActor;
use super::lifetime::LONGEST_TIMER;
use super::running::{LookUp, Running};
use postern_memory::Reservation;
use postern_queue::rules::{Found, Read};
use postern_queue::{Reply, Totals, held_bytes};
use postern_store::{MAX_SUMMARIES, StoreError};

/// With one message of the largest size on top, a batch still fits a frame between nodes.
const MAX_DELIVERY_BATCH_BYTES: usize = 4 << 20;

impl QueueActor {
    pub(super) fn is_certain_owner(&self) -> bool {
        self.resources.cluster.holds_lease()
            && self.resources.cluster.owns(self.queue.id, self.epoch)
    }

    /// Without a lease there may be a new owner, whose consumers would not be told of a delivery.
    pub(super) fn may_deliver(&self, running: &mut Running, context: &mut Context<Self>) -> bool {
        let may = self.is_certain_owner();
        if !may
            && self.resources.cluster.owns(self.queue.id, self.epoch)
            && !std::mem::replace(&mut running.is_awaiting_lease, true)
        {
            let resources = self.resources.clone();
            self.when_done(
                async move { resources.cluster.leased().await },
                context,
                |_, running, (), _| {
                    running.is_awaiting_lease = false;
                    Ok(())
                },
            );
        }
        may
    }

    pub(super) fn deliver(&mut self, running: &mut Running, context: &mut Context<Self>) {
        if running.rules.may_have_deliveries() && self.may_deliver(running, context) {
            self.send_deliveries(running);
        }
        running.rules.shed();
    }

    fn send_deliveries(&self, running: &mut Running) {
        let (now, latency) = (
            running.rules.now,
            self.resources.metrics.delivery_latency.local(),
        );
        let (mut batches, mut totals) = (BTreeMap::<_, (Vec<_>, usize)>::new(), Totals::default());
        while let Some((attachment, delivery)) = running.rules.next_delivery() {
            totals.count_delivery(&delivery);
            if !delivery.redelivered && delivery.offset().is_none() {
                latency.observe(now.since(delivery.message.due_at()).as_secs_f64());
            }
            let batch = batches.entry(attachment).or_default();
            if batch.1 >= MAX_DELIVERY_BATCH_BYTES {
                self.reply(attachment, Reply::Deliveries(std::mem::take(batch).0));
            }
            batch.1 += held_bytes(&delivery.message);
            batch.0.push(delivery);
        }
        self.stats.lock().totals += totals;
        batches
            .into_iter()
            .for_each(|(attachment, (batch, _))| self.reply(attachment, Reply::Deliveries(batch)));
    }

    pub(super) fn read_ahead(&self, running: &mut Running, context: &mut Context<Self>) {
        let limit = running.cache.limit();
        running.rules.trim(limit);
        if running.is_reading {
            return running.cache.hold(running.rules.cached_bytes() + limit / 2);
        }
        // A sweep reads stubs too, but no commit can end while it does.
        if matches!(running.look_up, LookUp::NotAsked) {
            running.rules.forget_removals();
        }
        let read = running.rules.next_read(limit);
        running
            .cache
            .hold(running.rules.cached_bytes() + read.as_ref().map_or(0, Read::bytes));
        let Some(read) = read else {
            return Self::set_alarm(running, context);
        };
        running.is_reading = true;
        let (resources, queue) = (self.resources.clone(), self.queue.id);
        let reading = async move { (find_within_memory(&resources, queue, &read).await, read) };
        self.when_done(
            reading,
            context,
            |_, running, ((found, memory), read), _| {
                running.in_transit.push(memory);
                running.is_reading = false;
                running
                    .rules
                    .finish_read(read, found)
                    .then_some(())
                    .ok_or(StoreError::Miscounted)
            },
        );
    }

    fn set_alarm(running: &mut Running, context: &mut Context<Self>) {
        let now = running.rules.now;
        let is_sooner = |time: &_| running.alarm.is_none_or(|(set, _)| *time < set);
        let Some(time) = running.rules.next_alarm().filter(is_sooner) else {
            return;
        };
        let alarm = context.run_later(time.since(now).min(LONGEST_TIMER), |actor, context| {
            actor
                .running
                .iter_mut()
                .for_each(|running| running.alarm = None);
            actor.schedule_flush(context);
        });
        if let Some((_, later)) = running.alarm.replace((time, alarm)) {
            context.cancel_future(later);
        }
    }
}

async fn find_within_memory(
    resources: &Arc<QueueResources>,
    queue: QueueId,
    read: &Read,
) -> (Found, Reservation) {
    let attempt = async || {
        resources
            .memory
            .transit
            .cover_read(
                async || find(resources, queue, read.clone()).await,
                Found::bytes_in_transit,
            )
            .await
    };
    resources.retries.until_read(attempt).await
}

async fn find(
    resources: &Arc<QueueResources>,
    queue: QueueId,
    read: Read,
) -> Result<Found, StoreError> {
    let (store, mut found) = (&resources.store, Found::default());
    match read {
        Read::Page(range, bytes) | Read::StreamPage(_, range, bytes) => {
            found.rows = store.page(queue, range, bytes).await?
        }
        Read::Returned(seqs, bytes) => found.rows = store.rows(queue, seqs, bytes).await?,
        Read::Expiring(start, now) => found.summaries = store.expiring(queue, start, now).await?,
        Read::ToPurge(range) => {
            found.summaries = store.summary_page(queue, range, MAX_SUMMARIES).await?
        }
        Read::Oldest(range, count) => {
            found.summaries = store.summary_page(queue, range, count).await?
        }
        Read::Seek(_, time) => found.offset = store.seek(queue, time).await?,
        Read::At(location) => found.listed = store.find_at(queue, location).await?,
        Read::Due {
            start,
            until,
            max_bytes,
        } => {
            found.due = store.due(queue, start, until, max_bytes).await?;
            if found.due.is_empty() {
                found.next_due = store.first_delayed(queue, start).await?;
            }
        }
    }
    Ok(found)
}
