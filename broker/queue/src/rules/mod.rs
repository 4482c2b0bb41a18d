//! The rules of a queue or a stream, free of I/O and of the clock. The actor feeds events to [`Rules`], which passes
//! each to the part that it concerns, and then carries out the commits, reads and deliveries that they ask for.

mod batch;
mod cache;
mod calls;
mod consumers;
mod context;
mod deduplication;
mod delays;
mod handoffs;
mod kind;
mod queue;
mod reads;
mod resumption;
mod schedule;
mod setup;
mod stream;
mod tally;
mod untracked;

use batch::Batch;
pub use batch::{BatchLimit, ClosedBatch};
use calls::Calls;
use consumers::{ConsumerKey, Consumers};
use context::Context;
use deduplication::Deduplication;
use delays::Delays;
use handoffs::Handoffs;
pub use handoffs::handoff_keys;
use kind::Kind;
use postern_catalog::QueueId;
use postern_memory::SMALL_BYTES;
use postern_protocol::{KeyDigest, Message, QueueKind, SizeLimit, Timestamp};
pub use queue::Fetched;
use queue::{Queue, holdings, survey, visibility};
pub use reads::{Found, Read};
pub use setup::Setup;
use stream::Stream;
use tally::Tally;
use untracked::Untracked;

use crate::{
    Admission, Answer, AttachmentId, CallerId, Capacity, Changes, Delivery, DeliveryKind,
    DeliveryNumber, Departure, FanOut, Fate, HandoffId, Holding, Levels, Location, MoveProgress,
    Objection, POLLER, Parting, Poll, QueueState, Resumption, ReturnAddress, RowSummary, Seq,
    Settlement, StuckKey, Subscription, Survey, SurveyRequest, TimeKey, Totals, Verdict,
    VisibilityRequest,
};

pub struct Rules {
    pub setup: Setup,
    pub now: Timestamp,
    pub consumers: Consumers,
    pub calls: Calls,
    handoffs: Handoffs,
    kind: Kind,
    batch: Batch,
    untracked: Untracked,
    delays: Delays,
    keys: Deduplication,
}

impl Rules {
    pub fn new(state: &QueueState, setup: Setup) -> Self {
        Self {
            now: Timestamp::default(),
            consumers: Consumers::new(setup.arguments.single_active_consumer),
            kind: match setup.arguments.kind {
                QueueKind::Classic | QueueKind::Quorum => {
                    Kind::Queue(Queue::new(state, &setup).into())
                }
                QueueKind::Stream => Kind::Stream(Stream::new(state).into()),
            },
            calls: Calls::new(&state.positions.callers),
            handoffs: Handoffs::new(&state.positions.handoff_marks),
            batch: Batch::after(state.version),
            untracked: Untracked::default(),
            delays: Delays::new(state),
            keys: Deduplication::default(),
            setup,
        }
    }

    fn with<T>(&mut self, act: impl FnOnce(&mut Kind, &mut Context) -> T) -> T {
        let mut cx = Context {
            setup: &self.setup,
            now: self.now,
            batch: &mut self.batch,
            consumers: &mut self.consumers,
            untracked: &mut self.untracked,
            delays: &mut self.delays,
            keys: &mut self.keys,
        };
        act(&mut self.kind, &mut cx)
    }

    /// For what only a queue does. A stream answers `or`.
    fn with_queue<T>(&mut self, or: T, act: impl FnOnce(&mut Queue, &mut Context) -> T) -> T {
        self.with(|kind, cx| match kind {
            Kind::Queue(queue) => act(queue, cx),
            Kind::Stream(_) => or,
        })
    }

    // Messages come in.

    /// Its deduplication key must be [known](Self::knows_key).
    pub fn publish(&mut self, message: Message) -> Admission {
        self.with(|kind, cx| kind.publish(message, cx))
    }

    /// For a message that an operator moves here, or that comes back refused. `me` is this queue.
    pub fn move_in(&mut self, message: Message, from: ReturnAddress, me: QueueId) {
        self.with(|kind, cx| kind.move_in(message, from, me, cx));
    }

    /// Its deduplication key must be known. It is never refused, since its first copy is gone.
    pub fn restore(&mut self, message: Message, failures: u32, expiry: Option<Timestamp>) {
        self.with_queue((), |queue, cx| {
            visibility::restore(&mut queue.messages, message, failures, expiry, cx)
        });
    }

    /// For messages that have just been published, and that other queues are to store in the same commit.
    pub fn join(&mut self, fan_out: FanOut) {
        self.batch.changes.fan_outs.push(fan_out);
    }

    pub fn has_fan_out_of(&self, caller: CallerId) -> bool {
        self.batch
            .changes
            .fan_outs
            .iter()
            .any(|each| each.caller == caller)
    }

    /// For a refused message whose publisher cannot be told.
    pub fn keep_undelivered(&mut self, message: Message) {
        self.batch.keep_undelivered(message);
    }

    /// For a broadcast that the node has no memory for.
    pub fn miss_broadcast(&mut self) {
        self.batch.totals.broadcasts += 1;
        self.batch.totals.missed_broadcasts += self.consumers.count() as u64;
    }

    /// Those since the last call.
    pub fn take_broadcasts(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.untracked.unshown)
    }

    // Repeats.

    /// Whether the keys of this handoff must be [known](Self::knows_key) before it is taken.
    pub fn may_know_handoff(&self, id: HandoffId) -> bool {
        self.handoffs.may_have_key(id)
    }

    /// Deletes its row. Returns what became of it, unless it is new.
    pub fn take_handoff(&mut self, id: HandoffId) -> Option<Admission> {
        self.handoffs.take(id, &self.keys, &mut self.batch)
    }

    /// For a handoff that may come again.
    pub fn remember_handoff(&mut self, id: HandoffId, admission: Admission) {
        self.handoffs
            .remember(id, admission, self.now, &mut self.keys, &mut self.batch);
    }

    pub fn expects_repeats(&self) -> bool {
        !(self.calls.is_empty() && self.handoffs.marks.is_empty())
    }

    /// Call once a minute while the queue expects repeats.
    pub fn age_by_a_minute(&mut self) {
        self.calls.age_by_a_minute();
        self.handoffs.age_by_a_minute();
    }

    // Deduplication. A key here is always a deduplication key.

    pub fn key_of(&self, message: &Message) -> Option<KeyDigest> {
        deduplication::key_of(message, &self.setup)
    }

    /// The database must be asked about any other key before it is used.
    pub fn knows_key(&self, key: KeyDigest) -> bool {
        self.keys.knows(key)
    }

    pub fn learn_keys(&mut self, stored: Vec<(KeyDigest, Timestamp)>) {
        self.keys.learn(stored);
    }

    /// Forgets what the database knows. No look-up that began before the last commit ended may be under way.
    pub fn forget_keys(&mut self) {
        self.keys.forget_stored(self.batch.last_committed());
    }

    /// The same, but keeps what has been looked up, since an operation may still be waiting to use it.
    pub fn forget_written_keys(&mut self) {
        self.keys.forget_written(self.batch.last_committed());
    }

    // Consumers come and go.

    /// Adds a consumer, or changes its prefetch.
    pub fn subscribe(&mut self, attachment: AttachmentId, subscription: Subscription) -> Answer {
        let key = (attachment, subscription.consumer);
        let is_new = !self.consumers.contains(key);
        if !self.with(|_, cx| cx.subscribe(attachment, subscription)) {
            return Answer::Objection(Objection::ExclusiveUse);
        }
        match &mut self.kind {
            Kind::Stream(stream) if is_new => {
                return Answer::Reading(stream.add_reader(key, subscription.terms.start));
            }
            Kind::Queue(queue) if is_new && !subscription.is_resumed => queue.note_new_consumer(),
            _ => {}
        }
        Answer::Noted
    }

    /// `stored` is what it is for [`Self::settle`]. Returns those that the attachment cannot keep.
    pub fn hold(
        &mut self,
        attachment: AttachmentId,
        mut all: Vec<Holding>,
        stored: &[RowSummary],
    ) -> Vec<Seq> {
        self.with_queue(Vec::new(), |queue, cx| {
            all.retain(|holding| {
                !holdings::hold(&mut queue.messages, attachment, *holding, stored, cx)
            });
            all.iter().map(|holding| holding.seq).collect()
        })
    }

    pub fn resume(&mut self, attachment: AttachmentId, resumption: Resumption) -> Answer {
        Answer::Resumed(self.with(|kind, cx| resumption::resume(kind, attachment, resumption, cx)))
    }

    /// What the client never saw is back before any other consumer's next delivery, and is no redelivery.
    pub fn cancel(&mut self, key: ConsumerKey, last_seen: Option<(AttachmentId, DeliveryNumber)>) {
        self.consumers.remove(key.0, key.1..=key.1);
        let last_seen = last_seen.filter(|(attachment, _)| *attachment == key.0);
        let last_seen = last_seen.map_or(0, |(_, number)| number);
        self.with_queue((), |queue, cx| queue.cancel(key, last_seen, cx));
    }

    /// Returns false if it must be called again after the next commit.
    pub fn detach(&mut self, attachment: AttachmentId, parting: Parting) -> bool {
        self.consumers.remove(attachment, 0..=POLLER);
        self.consumers.forget_held_ahead(attachment);
        self.with_queue(true, |queue, cx| queue.detach(attachment, parting, cx))
    }

    pub fn stop_expecting_consumers(&mut self) {
        // The earlier owner may have left some.
        self.keys.expect_requeue_keys(self.now);
        self.setup.expects_consumers = false;
        self.untracked.forget_replay();
    }

    // Messages go out.

    pub fn may_have_deliveries(&self) -> bool {
        self.consumers.count() > 0 || !self.untracked.is_empty()
    }

    pub fn next_delivery(&mut self) -> Option<(AttachmentId, Delivery)> {
        let (attachment, mut delivery) = self.with(|kind, cx| match kind {
            Kind::Queue(queue) => queue.next_delivery(cx),
            Kind::Stream(stream) => stream.next_delivery(cx),
        })?;
        if delivery.message.size() > SMALL_BYTES && delivery.kind != DeliveryKind::Broadcast {
            let credit = self.consumers.whole_credit((attachment, delivery.consumer));
            delivery.message.reduce_unless_within(credit);
        }
        Some((attachment, delivery))
    }

    pub fn fetch(&mut self, holder: ConsumerKey) -> Fetched {
        self.with_queue(Fetched::Nothing, |queue, cx| queue.fetch(holder, cx))
    }

    /// `None` asks for another call after the next read.
    pub fn poll(&mut self, attachment: AttachmentId, terms: Poll) -> Option<Answer> {
        let nothing = Some(Answer::Polled(Vec::new()));
        self.with_queue(nothing, |queue, cx| queue.poll(attachment, terms, cx))
    }

    /// The message goes back as if it had never been delivered, and is not offered under this limit again.
    pub fn take_back_misfit(&mut self, from: AttachmentId, seq: Seq, limit: SizeLimit) {
        self.with_queue((), |queue, cx| queue.misfit(from, seq, limit, cx));
    }

    // Messages leave.

    /// Whether only the database knows if this message is there, as after a delivery under an earlier owner.
    pub fn needs_summary(&mut self, seq: Seq) -> bool {
        self.with_queue(false, |queue, _| queue.messages.needs_summary(seq))
    }

    /// `stored` is what it is for [`Self::settle`]. Returns the attachment that held the message.
    pub fn ack_from_sql(&mut self, seq: Seq, stored: &[RowSummary]) -> Option<AttachmentId> {
        let holder = self.with_queue(None, |queue, _| queue.messages.in_flight.holder_of(seq));
        self.settle(Settlement::wherever(seq, Verdict::Ack), stored);
        holder
    }

    /// `None` asks for another call after the next read.
    pub fn remove_delayed(&mut self, keys: &[TimeKey], are_acked: bool) -> Option<()> {
        let removed = self.delays.remove(keys)?;
        let totals = &mut self.batch.totals;
        *if are_acked {
            &mut totals.acked
        } else {
            &mut totals.discarded
        } += removed;
        Some(())
    }

    /// `stored` is the database's answer, in order, where [`Self::needs_summary`] asked for one.
    pub fn settle(&mut self, settlement: Settlement, stored: &[RowSummary]) -> Fate {
        if let Verdict::FreeSlot(consumer) = settlement.verdict
            && let Some(attachment) = settlement.delivered_by
        {
            self.consumers.free_slot((attachment, consumer));
            return Fate::Removed;
        }
        self.with_queue(Fate::Removed, |queue, cx| {
            queue.messages.settle(settlement, stored, cx)
        })
    }

    /// `stored` is the database's answer for `request.found`. The act's deduplication key must be known.
    pub fn on_visibility(&mut self, request: VisibilityRequest, stored: &[RowSummary]) -> Answer {
        self.with_queue(Answer::Found(false), |queue, cx| {
            visibility::act(&mut queue.messages, request, stored, cx)
        })
    }

    /// `rows` are what `stored` is for [`Self::settle`].
    pub fn move_out(&mut self, id: u64, all: Vec<Departure>, rows: &[RowSummary]) -> MoveProgress {
        self.with_queue(MoveProgress::begun(id), |queue, cx| {
            let messages = &mut queue.messages;
            queue
                .moves
                .move_out(id, all, cx, |seq, cx| messages.delete_ready(seq, rows, cx))
        })
    }

    /// `None` asks for another call after the next read.
    pub fn move_out_dead(&mut self, id: u64, all: Vec<Departure>) -> Option<MoveProgress> {
        self.with_queue(Some(MoveProgress::begun(id)), |queue, cx| {
            queue.move_out_dead(id, all, cx)
        })
    }

    /// Returns whether the message was there, once that has been read.
    pub fn revise(&mut self, location: Location, keeps: bool) -> Option<bool> {
        self.with_queue(Some(false), |queue, _| queue.revision.ask(location, keeps))
    }

    /// Removes the ready and delayed messages that are known. Returns how many went, once no more must be read.
    /// It spares what has come since it began, but would not end while delayed messages keep coming.
    pub fn purge(&mut self) -> Option<u64> {
        self.with_queue(Some(0), Queue::purge)
    }

    /// Drops what has expired or is over a limit. Consumers should have had their turn.
    pub fn shed(&mut self) {
        self.with(|kind, cx| match kind {
            Kind::Queue(queue) => queue.shed(cx),
            Kind::Stream(stream) => stream.apply_retention(cx),
        });
    }

    // Commits.

    pub fn is_batch_full(&self) -> bool {
        self.batch.is_full(self.setup.batch_limit)
    }

    pub fn carried_bytes(&self) -> usize {
        self.batch.carried_bytes()
    }

    pub fn may_remove_more(&self) -> bool {
        self.batch.may_remove_more(self.setup.batch_limit)
    }

    pub fn has_changes(&self) -> bool {
        !self.batch.changes.is_empty() || self.awaits_horizon()
    }

    pub fn has_only_deletes(&self) -> bool {
        self.batch.changes.only_deletes() && !self.awaits_horizon()
    }

    fn awaits_horizon(&self) -> bool {
        matches!(&self.kind, Kind::Queue(queue) if queue.awaits_horizon(&self.consumers, self.now))
    }

    /// At most two commits may be under way, and they succeed in order. `is_last` promises that nothing more will be delivered.
    pub fn begin_commit(&mut self, is_last: bool) -> ClosedBatch {
        let mut state = self.with(|kind, cx| match kind {
            Kind::Queue(queue) => queue.begin_commit(is_last, cx),
            Kind::Stream(stream) => stream.begin_commit(cx),
        });
        state.positions.has_checked_cursors = true;
        state.positions.next_delay_number = self.delays.next_number();
        state.positions.callers = self.calls.records();
        state.positions.handoff_marks = self.handoffs.marks.clone();
        state.delayed = self.delays.count();
        self.handoffs.commit_began();
        self.batch.begin_commit(state)
    }

    /// Makes a commit's messages ready, which nothing else does.
    pub fn committed(&mut self, changes: Changes) {
        self.batch.committed(&changes);
        self.delays.committed(&changes);
        let rows = changes.inserts.into_iter().map(Into::into);
        self.with(|kind, cx| match kind {
            Kind::Queue(queue) => {
                queue
                    .messages
                    .ready
                    .horizons_committed(cx.batch.has_commit_under_way());
                queue.messages.ready.free_keys(cx.batch.last_committed());
                rows.for_each(|row| queue.messages.committed(row, cx))
            }
            Kind::Stream(stream) => rows.for_each(|row| stream.committed(row, changes.appended_at)),
        });
    }

    /// What has been counted that no commit will carry.
    pub fn take_totals(&mut self) -> Totals {
        std::mem::take(&mut self.batch.totals)
    }

    // Reads, and what is kept in memory.

    /// Keeps about `limit` bytes at each end of the backlog, and nothing while nobody wants its head.
    pub fn trim(&mut self, limit: usize) {
        self.with(|kind, cx| match kind {
            Kind::Queue(queue) => queue.trim(limit, cx),
            Kind::Stream(stream) => stream.readers.trim(limit, cx.consumers),
        });
    }

    /// Call after [`Self::trim`], and only while no read is under way. The read must then be made.
    pub fn next_read(&mut self, limit: usize) -> Option<Read> {
        self.delays.read_for_removal(&self.batch).or_else(|| {
            self.with(|kind, cx| match kind {
                Kind::Queue(queue) => queue.next_read(limit, cx),
                Kind::Stream(stream) => stream.next_read(limit, cx),
            })
        })
    }

    /// Returns false if the database lacks a message that this queue still counts.
    pub fn finish_read(&mut self, read: Read, found: Found) -> bool {
        if let Read::Delayed(_) = read {
            self.delays.finish_removal(found.unwanted, &mut self.batch);
            return true;
        }
        self.with(|kind, cx| match kind {
            Kind::Queue(queue) => queue.finish_read(read, found, cx),
            Kind::Stream(stream) => stream.finish_read(read, found, cx),
        })
    }

    /// Call only while no read of any kind is under way, since one may predate a commit.
    pub fn forget_removals(&mut self) {
        let last = self.batch.last_committed();
        self.with_queue((), |queue, _| queue.messages.ready.forget_removals(last));
    }

    pub fn cached_bytes(&self) -> usize {
        match &self.kind {
            Kind::Queue(queue) => queue.messages.ready.cached_bytes(),
            Kind::Stream(stream) => stream.readers.cached_bytes(),
        }
    }

    // How things stand.

    /// When the rules will have work to do though nothing else happens. What is overdue waits for a commit.
    pub fn next_alarm(&self) -> Option<Timestamp> {
        let delayed = self.delays.next_scan();
        let times = match &self.kind {
            Kind::Queue(queue) => {
                let invisible = queue.messages.invisible.next_end();
                let ordered = queue.messages.ready.next_alarm();
                [
                    delayed,
                    invisible,
                    queue.messages.expiry.0.next_scan(),
                    ordered,
                ]
            }
            Kind::Stream(stream) => [delayed, stream.next_retention(&self.setup), None, None],
        };
        let times = times.into_iter().flatten();
        times.filter(|time| *time > self.now).min()
    }

    pub fn levels(&self) -> Levels {
        let mut levels = match &self.kind {
            Kind::Queue(queue) => queue.messages.levels(),
            Kind::Stream(stream) => stream.levels(),
        };
        levels.delayed = self.delays.count();
        levels.consumers = self.consumers.count() as u64;
        levels
    }

    pub fn survey(&self, request: &SurveyRequest) -> Survey {
        let survey = match &self.kind {
            Kind::Queue(queue) => survey::survey(&queue.messages, request),
            Kind::Stream(stream) => stream.survey(request),
        };
        Survey {
            levels: self.levels(),
            ..survey
        }
    }

    /// The oldest first.
    pub fn stuck_keys(&self) -> Vec<StuckKey> {
        match &self.kind {
            Kind::Queue(queue) => survey::stuck_keys(&queue.messages, self.now),
            Kind::Stream(_) => Vec::new(),
        }
    }

    pub fn capacity(&self) -> Capacity {
        self.setup.capacity(self.waiting())
    }

    /// Whether no message is ready, or going to be.
    pub fn has_none_ready(&self) -> bool {
        self.waiting().messages + self.delays.count() == 0
    }

    /// Whether the queue is too long, and must read its first messages before it can drop them.
    pub fn is_overflowing(&self) -> bool {
        matches!(&self.kind, Kind::Queue(queue) if queue.messages.ready.is_overflowing(&self.setup))
    }

    /// Whether the reads have shown that the database has more or fewer rows than this queue counts.
    pub fn is_miscounted(&self) -> bool {
        let is_miscounted = match &self.kind {
            Kind::Queue(queue) => queue.messages.ready.is_miscounted(),
            Kind::Stream(stream) => stream.is_miscounted(),
        };
        is_miscounted || self.delays.is_miscounted(&self.batch)
    }

    fn waiting(&self) -> Tally {
        let ready = match &self.kind {
            Kind::Queue(queue) => queue.messages.ready.tally(),
            Kind::Stream(stream) => stream.tally,
        };
        ready + self.batch.incoming()
    }
}

#[cfg(test)]
mod tests;
