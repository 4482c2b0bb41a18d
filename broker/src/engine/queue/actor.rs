//! The queue actor's life: claim the queue, serve it, and end at the first doubt.
//!
//! It never repairs its memory. After a failed commit it stops, and the registry starts another from the rows.

use super::QueueResources;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use parking_lot::Mutex;
use postern_catalog::Id;
use postern_catalog::Queue;

use super::lifetime::Lifetime;
use super::loading::Loading;
use super::registry::Registration;
use super::running::Running;
use super::{QueueStats, ReplyTo, ToQueue};
use postern_queue::QueueState;
use postern_queue::rules::Setup;
use postern_queue::{AttachmentId, Operation, Reply};
use postern_store::{Fence, StoreError};

/// Several times the longest pause between a session's attempts to attach.
const RESUBSCRIPTION_TIME: Duration = Duration::from_secs(2);

pub struct QueueActor {
    pub(super) resources: Arc<QueueResources>,
    pub(super) queue: Arc<Queue>,
    pub(super) epoch: Id,
    pub(super) stats: Arc<Mutex<QueueStats>>,
    pub(super) attachments: HashMap<AttachmentId, ReplyTo>,
    /// `None` until the queue is claimed.
    pub(super) running: Option<Running>,
    pub(super) lifetime: Lifetime,
    is_flush_scheduled: bool,
    _registration: Registration,
}

#[derive(actix::Message)]
#[rtype(result = "()")]
struct Flush;

impl QueueActor {
    pub(super) fn new(
        resources: Arc<QueueResources>,
        queue: Arc<Queue>,
        epoch: Id,
        stats: Arc<Mutex<QueueStats>>,
        registration: Registration,
    ) -> Self {
        let (attachments, running, lifetime, is_flush_scheduled) = Default::default();
        Self {
            resources,
            queue,
            epoch,
            stats,
            attachments,
            running,
            lifetime,
            is_flush_scheduled,
            _registration: registration,
        }
    }

    /// The work runs once the mailbox has drained, so that everything in it shares one commit.
    pub(super) fn schedule_flush(&mut self, context: &mut Context<Self>) {
        if !std::mem::replace(&mut self.is_flush_scheduled, true) {
            context.notify(Flush);
        }
    }

    pub(super) fn give_up(&mut self, error: &StoreError, context: &mut Context<Self>) {
        if self.resources.cluster.owns(self.queue.id, self.epoch) {
            self.resources.metrics.queue_reloads.inc();
            tracing::warn!(vhost = self.queue.vhost, queue = self.queue.name, %error, "reloading a queue");
        }
        self.stats.lock().memo.note_failure(
            error,
            self.running
                .take()
                .map(|running| running.rules.setup.batch_limit),
        );
        context.stop();
    }

    fn claimed(&mut self, (fence, state): (Fence, QueueState), context: &mut Context<Self>) {
        let (catalog, had_owner) = (self.resources.cluster.catalog(), !fence.is_first());
        let (arguments, policy_revision) =
            (catalog.arguments_of(&self.queue), catalog.policy_revision());
        drop(catalog);
        self.set_expiry(arguments.expires, context);
        let batch_limit = self.stats.lock().memo.note_loaded();
        let setup = Setup {
            arguments,
            death: None,
            expects_consumers: had_owner,
            batch_limit,
        };
        self.running = Some(Running::new(
            fence,
            &state,
            setup,
            policy_revision,
            self.resources.memory.caches.share(),
        ));
        self.attachments
            .values()
            .for_each(|session| session.send(Reply::Attached));
        if had_owner {
            context.run_later(RESUBSCRIPTION_TIME, |actor, context| {
                actor
                    .running
                    .iter_mut()
                    .for_each(|running| running.rules.stop_expecting_consumers());
                actor.schedule_flush(context);
            });
        }
        self.begin_lifetime(had_owner, context);
        self.schedule_flush(context);
    }
}

impl Actor for QueueActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let mut stats = self.stats.lock();
        stats.memo.unserved_since.get_or_insert_with(Instant::now);
        let loading = Loading {
            resources: self.resources.clone(),
            queue: self.queue.clone(),
            epoch: self.epoch,
            must_recount: stats.memo.must_recount,
        };
        drop(stats);
        context.spawn(
            loading
                .until_done()
                .into_actor(self)
                .map(|claim, actor, context| actor.claimed(claim, context)),
        );
    }
}

impl Handler<ToQueue> for QueueActor {
    type Result = ();

    fn handle(&mut self, message: ToQueue, context: &mut Context<Self>) {
        // actix drains the mailbox of an actor that is unwinding, where a second panic would end the process.
        if std::thread::panicking() {
            return;
        }
        match (message, &mut self.running) {
            (ToQueue::Attach(_), Some(running)) if running.is_closing() => {}
            (ToQueue::Attach(session), running) => {
                if running.is_some() {
                    session.send(Reply::Attached);
                }
                self.attachments.insert(session.attachment, session);
            }
            (ToQueue::Perform(attachment, operation), Some(running)) => {
                if self.attachments.contains_key(&attachment) {
                    running.enqueue(attachment, operation);
                }
            }
            (ToQueue::Perform(attachment, Operation::Detach(_)), None) => {
                _ = self.attachments.remove(&attachment)
            }
            (ToQueue::Sweep, Some(running)) => running.sweeper.is_wanted = true,
            (ToQueue::Close, Some(running)) => running.begin_closing(),
            (ToQueue::Close, None) => context.stop(),
            (ToQueue::Perform(..) | ToQueue::Sweep, None) | (ToQueue::Refresh, _) => {}
        }
        self.schedule_flush(context);
    }
}

impl Handler<Flush> for QueueActor {
    type Result = ();

    fn handle(&mut self, _: Flush, context: &mut Context<Self>) {
        self.is_flush_scheduled = false;
        self.flush(context);
    }
}
