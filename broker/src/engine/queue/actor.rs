//! The queue actor's life: acquire the queue, serve it, and end at the first failure.
//!
//! It never repairs its memory. After a failed commit it stops, and the registry starts another from the rows.

use std::sync::Arc;
use std::time::Duration;

use actix::fut::wrap_future;
use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, SpawnHandle};
use postern_queue::{Operation, Reply};
use postern_store::StoreError;

use super::host::{Event, Host, Timer};
use super::loading::load;
use super::mailbox::{AttachedSessions, ToQueue};
use super::owned::OwnedQueue;
use super::running::Running;

pub struct QueueActor {
    owned: Arc<OwnedQueue>,
    attachments: AttachedSessions,
    /// `None` until the queue is acquired, and after a failure.
    running: Option<Running>,
    is_flush_scheduled: bool,
    /// Dropping it tells the registry that this actor is gone.
    _registration: Box<dyn Send>,
}

#[derive(actix::Message)]
#[rtype(result = "()")]
struct Flush;

impl QueueActor {
    pub(super) fn new(owned: OwnedQueue, registration: Box<dyn Send>) -> Self {
        Self {
            owned: Arc::new(owned),
            attachments: AttachedSessions::default(),
            running: None,
            is_flush_scheduled: false,
            _registration: registration,
        }
    }

    fn turn<'a>(&'a mut self, context: &'a mut Context<Self>) -> Turn<'a> {
        Turn {
            actor: self,
            context,
        }
    }

    /// The queue is taken out for the step, so that a panic drops it and nothing half done is ever committed.
    fn drive(
        &mut self,
        context: &mut Context<Self>,
        step: impl FnOnce(&mut Running, &mut Turn) -> Result<(), StoreError>,
    ) {
        let Some(mut running) = self.running.take() else {
            return;
        };
        let Err(error) = step(&mut running, &mut self.turn(context)) else {
            return self.running = Some(running);
        };
        let owned = &self.owned;
        if owned.is_still_owned() {
            owned.resources.metrics.queue_reloads.inc();
            tracing::warn!(vhost = owned.queue.vhost, queue = owned.queue.name, %error, "reloading a queue from the database after an error");
        }
        owned.resources.taps.note_gap(&owned.queue);
        let limit = running.batch_limit();
        owned.stats.lock().recovery.note_failure(&error, limit);
        context.stop();
    }
}

impl Actor for QueueActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let must_recount = self.owned.stats.lock().recovery.note_loading();
        let loading = wrap_future::<_, Self>(load(self.owned.clone(), must_recount));
        context.spawn(loading.map(|(fence, state), actor, context| {
            actor.running = Some(Running::start(fence, &state, &mut actor.turn(context)));
        }));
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
                if !self.attachments.contains_key(&attachment) {
                    return;
                }
                // What was sent under these may still be on its way, and must not be done after its repeat.
                if let Operation::Resume(resumption) = &operation {
                    for earlier in &resumption.earlier {
                        self.attachments.remove(earlier);
                    }
                }
                running.enqueue(attachment, operation);
            }
            (ToQueue::Perform(attachment, Operation::Detach(_)), None) => {
                _ = self.attachments.remove(&attachment)
            }
            (ToQueue::Sweep, Some(running)) => running.request_sweep(),
            // A commit may hang, and the next owner is waiting for the sessions.
            (ToQueue::Close, Some(_)) if self.owned.is_taken_over() => {
                self.owned.resources.taps.note_gap(&self.owned.queue);
                self.running = None;
                context.stop();
            }
            (ToQueue::Close, Some(running)) => running.begin_closing(),
            (ToQueue::Close, None) => context.stop(),
            (ToQueue::Perform(..) | ToQueue::Sweep, None) | (ToQueue::Refresh, _) => {}
        }
        self.turn(context).schedule_flush();
    }
}

impl Handler<Flush> for QueueActor {
    type Result = ();

    fn handle(&mut self, _: Flush, context: &mut Context<Self>) {
        self.is_flush_scheduled = false;
        self.drive(context, |running, turn| running.flush(turn));
    }
}

/// The actor, while it handles one message, event or timer.
struct Turn<'a> {
    actor: &'a mut QueueActor,
    context: &'a mut Context<QueueActor>,
}

impl Host for Turn<'_> {
    fn owned(&self) -> &Arc<OwnedQueue> {
        &self.actor.owned
    }

    fn attachments(&mut self) -> &mut AttachedSessions {
        &mut self.actor.attachments
    }

    fn spawn(&mut self, work: impl Future<Output = Event> + 'static) {
        let work = wrap_future::<_, QueueActor>(work);
        self.context.spawn(work.map(|event, actor, context| {
            actor.drive(context, |running, turn| running.on_event(event, turn));
        }));
    }

    fn set_timer(&mut self, after: Duration, timer: Timer) -> SpawnHandle {
        self.context.run_later(after, |actor, context| {
            actor.drive(context, |running, turn| {
                running.on_timer(timer, turn);
                Ok(())
            });
        })
    }

    fn cancel_timer(&mut self, handle: SpawnHandle) {
        self.context.cancel_future(handle);
    }

    fn schedule_flush(&mut self) {
        if !std::mem::replace(&mut self.actor.is_flush_scheduled, true) {
            self.context.notify(Flush);
        }
    }

    fn stop(&mut self) {
        self.context.stop();
    }
}
