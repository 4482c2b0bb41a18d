//! Drives a claimed queue's rules: applies operations, commits, answers, delivers and reads.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use actix::{ActorContext, ActorFutureExt, AsyncContext, Context, WrapFuture};
use postern_protocol::{Message, Timestamp};
use tokio::time::sleep;

use super::rules::{Commit, Policy, Read, Rules};
use super::stats::Totals;
use super::sweep::Sweeper;
use super::{AttachmentId, Fate, Operation, Parting, QueueActor, Reply};
use crate::budget::Share;
use crate::store::{Changes, Fence, HandoffId, QueueState, QueueWrite, Seq, StoreError};

const READ_RETRY_PAUSE: Duration = Duration::from_millis(200);
const SWEEP_BYTES: usize = 1 << 20;

type Answers = Vec<(AttachmentId, Vec<Fate>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// Answers nothing more, so that whoever waits hears of the deletion first.
    BeingDeleted,
    Closing,
    LastCommit,
}

pub struct Running {
    rules: Rules,
    fence: Fence,
    phase: Phase,
    /// Waiting for room in the next commit. The sessions' credit bounds it.
    inbox: VecDeque<(AttachmentId, Operation)>,
    /// What the database said of the acks at the head of the inbox.
    sizes: Sizes,
    /// Owed once the next commit has succeeded.
    answers: Answers,
    pub sweeper: Sweeper,
    cache: Share,
    /// A commit or a sweep is under way. They take turns, so a sweep never sees a row that is being taken.
    is_store_busy: bool,
    is_reading: bool,
    is_awaiting_lease: bool,
}

enum Sizes {
    NotAsked,
    Asked,
    Known(BTreeMap<Seq, u64>),
}

impl Running {
    pub fn new(fence: Fence, state: QueueState, cache: Share) -> Self {
        let (inbox, answers, sweeper, is_store_busy, is_reading, is_awaiting_lease) = Default::default();
        let (rules, phase, sizes) = (Rules::new(state), Phase::Serving, Sizes::NotAsked);
        Self {
            rules,
            fence,
            phase,
            inbox,
            sizes,
            answers,
            sweeper,
            cache,
            is_store_busy,
            is_reading,
            is_awaiting_lease,
        }
    }

    pub fn enqueue(&mut self, attachment: AttachmentId, operation: Operation) {
        match operation {
            // Sessions send these again to the next owner.
            _ if self.is_closing() => {}
            Operation::Credit { consumer, bytes } => self.rules.add_credit(attachment, consumer, bytes),
            operation => self.inbox.push_back((attachment, operation)),
        }
    }

    pub fn is_closing(&self) -> bool {
        self.phase != Phase::Serving
    }

    pub fn begin_closing(&mut self) {
        if let Phase::Serving | Phase::BeingDeleted = self.phase {
            self.phase = Phase::Closing;
        }
    }

    pub fn await_deletion(&mut self) {
        self.inbox.clear();
        if self.phase == Phase::Serving {
            self.phase = Phase::BeingDeleted;
        }
    }
}

impl QueueActor {
    pub(super) fn flush(&mut self, context: &mut Context<Self>) {
        let Some(mut running) = self.running.take() else { return };
        running.rules.policy = self.policy();
        self.apply_inbox(&mut running, context);
        if !running.is_store_busy {
            self.use_store(&mut running, context);
        }
        if !running.is_closing() {
            self.deliver(&mut running, context);
            self.read_ahead(&mut running, context);
            if !running.is_store_busy && running.rules.has_changes() {
                self.schedule_flush(context);
            }
        }
        let mut stats = self.stats.lock();
        (stats.is_serving, stats.levels) = (true, running.rules.levels());
        self.running = Some(running);
    }

    fn policy(&self) -> Policy {
        let options = &self.queue.options;
        let target =
            |name: &String| Some(self.node.cluster.catalog().queue_named(&self.queue.vhost, name)?.queue.id);
        Policy {
            delivery_limit: options.delivery_limit,
            dead_letter_target: options.dead_letter_queue.as_ref().and_then(target),
            expects_consumers: self.expects_consumers,
        }
    }

    fn apply_inbox(&mut self, running: &mut Running, context: &mut Context<Self>) {
        while running.rules.batch_has_room() && self.head_is_ready(running, context) {
            let Some((attachment, operation)) = running.inbox.pop_front() else { break };
            let sizes = match std::mem::replace(&mut running.sizes, Sizes::NotAsked) {
                Sizes::Known(sizes) => sizes,
                Sizes::NotAsked | Sizes::Asked => BTreeMap::new(),
            };
            let (rules, mut fates) = (&mut running.rules, Vec::new());
            let (had_consumers, mut parting) = (rules.consumer_count() > 0, Parting::ClientLeft);
            match operation {
                Operation::Publish(arrivals) => {
                    for arrival in arrivals {
                        if arrival.handoff.is_none_or(|id| running.sweeper.admit_sent(id)) {
                            rules.publish(arrival.message);
                        }
                        arrival.handoff.into_iter().for_each(|id| rules.take_handoff(id));
                    }
                }
                Operation::Settle(settlements) => {
                    fates.extend(
                        settlements.iter().map(|each| rules.settle(*each, sizes.get(&each.seq).copied())),
                    );
                }
                Operation::Subscribe(subscription) => {
                    rules.subscribe(attachment, subscription);
                    self.gained_consumer(context);
                }
                Operation::Cancel(consumer) => rules.cancel(attachment, consumer),
                Operation::Credit { .. } => continue,
                Operation::Detach(how) => {
                    parting = how;
                    rules.detach(attachment, how);
                    self.attachments.remove(&attachment);
                }
            }
            if had_consumers && rules.consumer_count() == 0 && self.lost_last_consumer(parting, context) {
                return running.await_deletion();
            }
            running.answers.push((attachment, fates));
        }
    }

    /// An ack from under an earlier owner waits until the database has said whether its row is still there.
    fn head_is_ready(&self, running: &mut Running, context: &mut Context<Self>) -> bool {
        let (Sizes::NotAsked, Some((_, Operation::Settle(settlements)))) =
            (&running.sizes, running.inbox.front())
        else {
            return !matches!(running.sizes, Sizes::Asked);
        };
        let seqs: Vec<_> =
            settlements.iter().filter(|each| running.rules.needs_size(each)).map(|each| each.seq).collect();
        if seqs.is_empty() {
            return true;
        }
        running.sizes = Sizes::Asked;
        let (node, queue) = (self.node.clone(), self.queue.id);
        let reading = async move { retry(async || node.store.sizes(queue, seqs.clone()).await).await };
        self.when_done(reading, context, |_, running, sizes, _| {
            running.sizes = Sizes::Known(sizes);
            Ok(())
        });
        false
    }

    fn use_store(&mut self, running: &mut Running, context: &mut Context<Self>) {
        let is_last = running.phase == Phase::Closing && running.inbox.is_empty();
        if running.phase == Phase::LastCommit {
            return context.stop();
        }
        if !running.rules.has_changes() {
            self.answer(take(&mut running.answers));
        }
        if running.sweeper.is_wanted && running.phase == Phase::Serving {
            self.sweep(running, context);
        } else if running.rules.has_changes() || is_last {
            self.commit(running, is_last, context);
        }
    }

    fn commit(&mut self, running: &mut Running, is_last: bool, context: &mut Context<Self>) {
        let Commit { state, changes, totals } = running.rules.begin_commit(is_last);
        let (changes, answers) = (Arc::new(changes), take(&mut running.answers));
        running.sweeper.commit_began();
        running.is_store_busy = true;
        if is_last {
            running.phase = Phase::LastCommit;
        }
        let write =
            QueueWrite { queue: self.queue.clone(), fence: running.fence, state, changes: changes.clone() };
        self.when_done(self.node.store.commit(write), context, move |actor, running, result, _| {
            result?;
            running.is_store_busy = false;
            actor.committed(running, Arc::unwrap_or_clone(changes), totals);
            actor.answer(answers);
            Ok(())
        });
    }

    fn committed(&self, running: &mut Running, changes: Changes, totals: Totals) {
        running.rules.committed(changes.inserts);
        let mut stats = self.stats.lock();
        stats.totals += totals;
        stats.levels = running.rules.levels();
        drop(stats);
        if let Some(letter) = changes.dead_letters.first() {
            crate::forward::request_sweep(&self.node, letter.target);
        }
        if totals.too_large > 0 {
            let (vhost, queue, count) = (&self.queue.vhost, &self.queue.name, totals.too_large);
            tracing::warn!(vhost, queue, count, "dead-lettered messages that fit no consumer's frames");
        }
    }

    fn answer(&self, answers: Answers) {
        for (attachment, fates) in answers {
            self.reply(attachment, Reply::Done(fates));
        }
    }

    fn reply(&self, attachment: AttachmentId, reply: Reply) {
        if let Some(session) = self.attachments.get(&attachment) {
            session.send(reply);
        }
    }

    /// Fetches the handoff rows that no origin is going to send. A commit follows before the next sweep.
    fn sweep(&mut self, running: &mut Running, context: &mut Context<Self>) {
        (running.sweeper.is_wanted, running.is_store_busy) = (false, true);
        let (node, queue) = (self.node.clone(), self.queue.id);
        let fetching = async move { node.store.due_handoffs(queue, &node.live_boots(), SWEEP_BYTES).await };
        self.when_done(fetching, context, |actor, running, fetched, context| {
            running.is_store_busy = false;
            // After an error, the node's periodic look at the handoffs asks again.
            actor.swept(running, fetched.unwrap_or_default(), context);
            Ok(())
        });
    }

    fn swept(
        &mut self,
        running: &mut Running,
        fetched: Vec<(HandoffId, Message)>,
        context: &mut Context<Self>,
    ) {
        running.sweeper.is_wanted |= !fetched.is_empty();
        for (id, message) in fetched {
            if running.sweeper.admit_fetched(id) {
                running.rules.publish(message);
            }
            running.rules.take_handoff(id);
        }
        if running.rules.has_changes() {
            self.commit(running, false, context);
        }
    }

    fn deliver(&mut self, running: &mut Running, context: &mut Context<Self>) {
        if running.rules.consumer_count() == 0 {
            return;
        }
        // Without a lease there may be a new owner, whose consumers would not be told of these deliveries.
        if !self.node.cluster.holds_lease() {
            if !std::mem::replace(&mut running.is_awaiting_lease, true) {
                let node = self.node.clone();
                self.when_done(async move { node.cluster.leased().await }, context, |_, running, (), _| {
                    running.is_awaiting_lease = false;
                    Ok(())
                });
            }
            return;
        }
        if !self.node.owns(self.queue.id, self.epoch) {
            return;
        }
        let (now, latency) = (Timestamp::now(), self.node.metrics.delivery_latency.local());
        let (mut batches, mut totals) = (BTreeMap::<_, Vec<_>>::new(), Totals::default());
        while let Some((attachment, delivery)) = running.rules.next_delivery() {
            totals.delivered += 1;
            if delivery.redelivered {
                totals.redelivered += 1;
            } else {
                latency.observe(now.since(delivery.message.created_at()).as_secs_f64());
            }
            batches.entry(attachment).or_default().push(delivery);
        }
        self.stats.lock().totals += totals;
        batches.into_iter().for_each(|(attachment, batch)| self.reply(attachment, Reply::Deliveries(batch)));
    }

    fn read_ahead(&self, running: &mut Running, context: &mut Context<Self>) {
        let limit = running.cache.limit();
        running.rules.trim(limit);
        let wanted = if running.is_reading { None } else { running.rules.wanted_read(limit) };
        running.cache.hold(running.rules.cached_bytes() + wanted.as_ref().map_or(0, |(_, bytes)| *bytes));
        let Some((read, bytes)) = wanted else { return };
        running.is_reading = true;
        let (node, queue) = (self.node.clone(), self.queue.id);
        let reading = async move {
            let rows = retry(async || match read.clone() {
                Read::Page(range) => node.store.page(queue, range, bytes).await,
                Read::Returned(seqs) => node.store.rows(queue, seqs, bytes).await,
            })
            .await;
            (read, rows)
        };
        self.when_done(reading, context, |_, running, (read, rows), _| {
            running.is_reading = false;
            running.rules.add_rows(read, rows).then_some(()).ok_or(StoreError::NotOwner)
        });
    }

    /// Runs `then` with the result of `work` and flushes, or stops the actor if `then` fails.
    fn when_done<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
        context: &mut Context<Self>,
        then: impl FnOnce(&mut Self, &mut Running, T, &mut Context<Self>) -> Result<(), StoreError> + 'static,
    ) {
        context.spawn(work.into_actor(self).map(|output, actor, context| {
            let Some(mut running) = actor.running.take() else { return };
            let result = then(actor, &mut running, output, context);
            actor.running = Some(running);
            match result {
                Ok(()) => actor.schedule_flush(context),
                Err(error) => actor.give_up(&error, context),
            }
        }));
    }
}

/// A failed read changes nothing, so it is simply made again.
async fn retry<T>(read: impl AsyncFn() -> Result<T, StoreError>) -> T {
    loop {
        match read().await {
            Ok(value) => return value,
            Err(error @ StoreError::Damaged(_)) => tracing::error!(%error, "cannot read a queue"),
            Err(error) => tracing::debug!(%error, "cannot read a queue"),
        }
        sleep(READ_RETRY_PAUSE).await;
    }
}
