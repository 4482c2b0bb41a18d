//! A claimed queue, and the round in which its actor drives the rules.

use std::collections::VecDeque;
use std::mem::replace;

use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, WrapFuture};
use postern_catalog::DeadLetterTarget;
use postern_protocol::death::{Death, Reason, Target};
use postern_protocol::{Dialect, Timestamp};

use super::QueueActor;
use super::sweep::Sweeper;
use postern_memory::{Reservation, Share};
use postern_queue::rules::{Rules, Setup};
use postern_queue::{Answer, AttachmentId, Fate, Operation, Reply};
use postern_queue::{QueueState, RowSummary};
use postern_store::{Fence, StoreError};

pub(super) type Answers = Vec<(AttachmentId, Answer)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Serving,
    /// Takes nothing more, so that whoever waits hears of the deletion first.
    BeingDeleted,
    Closing,
    LastCommit,
}

/// What the database said of the rows named by the operation at the head of the inbox.
pub(super) enum LookUp {
    NotAsked,
    Asked,
    Known(Vec<RowSummary>),
}

/// Whether acks wait a moment to share the next publish's commit, which would otherwise wait for theirs.
#[derive(Clone, Copy)]
pub(super) enum AckWait {
    Off,
    /// A publish has been held up, and no wait since then has been in vain.
    On,
    Waiting(SpawnHandle),
}

pub(super) struct Running {
    pub rules: Rules,
    pub fence: Fence,
    pub phase: Phase,
    /// Waiting for room in the next commit. The sessions' credit bounds it.
    pub inbox: VecDeque<(AttachmentId, Operation)>,
    pub look_up: LookUp,
    /// Owed once the next commit has succeeded.
    pub answers: Answers,
    /// Of the settlements at the head of the inbox, if they take several commits.
    pub fates: Vec<Fate>,
    pub sweeper: Sweeper,
    pub cache: Share,
    /// For what has been read into the next commit.
    pub in_transit: Vec<Reservation>,
    /// A commit or a sweep is under way. They take turns, so a sweep never sees a row that is being taken.
    pub is_store_busy: bool,
    pub is_reading: bool,
    pub is_looking_up_keys: bool,
    /// Of the policies, when the arguments were last worked out.
    pub policy_revision: u64,
    pub is_awaiting_lease: bool,
    pub alarm: Option<(Timestamp, SpawnHandle)>,
    pub ack_wait: AckWait,
}

impl Running {
    pub fn new(
        fence: Fence,
        state: &QueueState,
        setup: Setup,
        policy_revision: u64,
        cache: Share,
    ) -> Self {
        let (
            inbox,
            answers,
            sweeper,
            is_store_busy,
            is_reading,
            is_looking_up_keys,
            is_awaiting_lease,
            alarm,
        ) = Default::default();
        let (rules, phase, look_up) = (Rules::new(state, setup), Phase::Serving, LookUp::NotAsked);
        Self {
            rules,
            fence,
            phase,
            inbox,
            look_up,
            answers,
            fates: Vec::new(),
            sweeper,
            cache,
            in_transit: Vec::new(),
            is_store_busy,
            is_reading,
            is_looking_up_keys,
            policy_revision,
            is_awaiting_lease,
            alarm,
            ack_wait: AckWait::Off,
        }
    }

    pub fn enqueue(&mut self, attachment: AttachmentId, operation: Operation) {
        match operation {
            // Sessions send these again to the next owner.
            _ if self.is_closing() => {}
            Operation::Credit {
                consumer,
                bytes,
                credit,
            } => self
                .rules
                .consumers
                .add_credit((attachment, consumer), bytes, credit),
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
}

impl QueueActor {
    pub(super) fn flush(&mut self, context: &mut Context<Self>) {
        let Some(mut running) = self.running.take() else {
            return;
        };
        running.rules.now = self.resources.clock.now();
        self.follow_policy(&mut running, context);
        let setup = &mut running.rules.setup;
        if self.queue.options.dead_letter_queue.is_some()
            || setup.arguments.dead_letter_exchange.is_some()
        {
            setup.death = self.model_death(setup.death.take());
        }
        self.apply_inbox(&mut running, context);
        if !running.is_store_busy {
            self.use_store(&mut running, context);
        }
        if !running.is_closing() {
            self.deliver(&mut running, context);
            self.read_ahead(&mut running, context);
        }
        self.forget_what_is_done(&mut running);
        if running.rules.has_changes()
            && !running.is_store_busy
            && !matches!(running.ack_wait, AckWait::Waiting(_))
        {
            self.schedule_flush(context);
        }
        let mut stats = self.stats.lock();
        (stats.is_serving, stats.levels) = (true, running.rules.levels());
        drop(stats);
        let is_miscounted = running.rules.is_miscounted();
        self.running = Some(running);
        if is_miscounted {
            self.give_up(&StoreError::Miscounted, context);
        }
    }

    fn forget_what_is_done(&self, running: &mut Running) {
        if !running.rules.has_changes() {
            running.in_transit.clear();
        }
        match (running.is_looking_up_keys, running.inbox.is_empty()) {
            (true, _) => {}
            (false, true) => running.rules.forget_keys(),
            (false, false) => running.rules.forget_written_keys(),
        }
    }

    fn follow_policy(&mut self, running: &mut Running, context: &mut Context<Self>) {
        let catalog = self.resources.cluster.catalog();
        if replace(&mut running.policy_revision, catalog.policy_revision())
            == catalog.policy_revision()
        {
            return;
        }
        let setup = &mut running.rules.setup;
        (setup.arguments, setup.death) = (catalog.arguments_of(&self.queue), None);
        drop(catalog);
        self.set_expiry(setup.arguments.expires, context);
    }

    /// A dead-letter queue counts only while it exists, so that a message at its limit is kept and not lost.
    fn model_death(&self, last: Option<Death>) -> Option<Death> {
        let (queue, catalog) = (&self.queue, self.resources.cluster.catalog());
        let is_topic = queue.options.origin.dialect == Dialect::Http;
        if !is_topic
            && queue
                .options
                .dead_letter_queue
                .as_ref()
                .is_some_and(|name| catalog.queue_named(&queue.vhost, name).is_none())
        {
            return None;
        } else if last.is_some() {
            return last;
        }
        let target = match catalog.dead_letter_target(queue)? {
            DeadLetterTarget::Queue(name) if is_topic => Target::Topic(name),
            DeadLetterTarget::Queue(name) => Target::Queue(name),
            DeadLetterTarget::Exchange { name, routing_key } => {
                Target::Exchange { name, routing_key }
            }
        };
        let (vhost, queue) = (queue.vhost.clone(), queue.name.clone());
        Some(Death {
            vhost,
            queue,
            target,
            reason: Reason::Rejected,
            failures: 0,
            time: Timestamp::default(),
        })
    }

    pub(super) fn reply(&self, attachment: AttachmentId, reply: Reply) {
        if let Some(session) = self.attachments.get(&attachment) {
            session.send(reply);
        }
    }

    /// Runs `then` with the result of `work` and flushes, or stops the actor if `then` fails.
    pub(super) fn when_done<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
        context: &mut Context<Self>,
        then: impl FnOnce(&mut Self, &mut Running, T, &mut Context<Self>) -> Result<(), StoreError>
        + 'static,
    ) {
        context.spawn(work.into_actor(self).map(|output, actor, context| {
            let Some(mut running) = actor.running.take() else {
                return;
            };
            running.rules.now = actor.resources.clock.now();
            let result = then(actor, &mut running, output, context);
            actor.running = Some(running);
            match result {
                Ok(()) => actor.schedule_flush(context),
                Err(error) => actor.give_up(&error, context),
            }
        }));
    }
}
