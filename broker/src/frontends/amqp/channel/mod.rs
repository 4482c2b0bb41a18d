//! One channel: starts each method on its session, and closes once what was started has finished.

mod answers;
mod consuming;
mod deliveries;
mod publishing;

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_protocol::amqp::frame::{Frame, Kind, Sender};
use postern_protocol::amqp::{Code, Failure, Method, MethodId};
use tokio::time::Instant;

use super::topology::{Topology, clean, random_name};
use super::{Taken, errors};
use crate::frontends::connection::ChannelReport;
use crate::session::{Session, SessionError, Tags};
use answers::Awaited;
use consuming::Consuming;
use postern_queue::{Parting, Verdict};
use publishing::Publishing;

pub enum Closure {
    Asked,
    Failed(Failure),
    WithConnection,
}

pub struct Channel {
    session: Session<Awaited>,
    publishing: Publishing,
    consuming: Consuming,
    last_declared: String,
    /// A change to the topology, which yields the frames of its answer. Later frames wait for it.
    task: Option<LocalBoxFuture<'static, Result<Vec<u8>, Failure>>>,
    closure: Option<Closure>,
    /// The session has been given work since it last advanced.
    is_behind: bool,
}

impl Channel {
    pub fn new(session: Session<Awaited>, hears_of_cancellations: bool) -> Self {
        let (publishing, last_declared, task, closure, is_behind) = Default::default();
        let consuming = Consuming::new(hears_of_cancellations);
        Self {
            session,
            publishing,
            consuming,
            last_declared,
            task,
            closure,
            is_behind,
        }
    }

    /// Fails only with an error that closes the connection.
    pub(super) fn take(
        &mut self,
        frame: Frame<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<Taken, Failure> {
        if self.task.is_some() || self.closure.is_some() || !self.session.has_credit() {
            return Ok(Taken::NotYet);
        }
        let (id, outcome) = if frame.kind == Kind::Method && !self.publishing.expects_content() {
            (
                MethodId::of(frame.payload),
                self.take_method(frame.payload, sender),
            )
        } else {
            (
                MethodId::PUBLISH,
                self.take_content(frame).map(|()| Taken::Yes),
            )
        };
        match outcome {
            Err(failure) if failure.code.closes_only_the_channel() => self.fail(failure.during(id)),
            outcome => return outcome.map_err(|failure| failure.during(id)),
        }
        Ok(Taken::Yes)
    }

    fn take_method(&mut self, payload: &[u8], sender: &mut Sender<'_>) -> Result<Taken, Failure> {
        let rejection = |requeue| {
            if requeue {
                Verdict::Requeue
            } else {
                Verdict::Reject
            }
        };
        match Method::parse(payload)? {
            Method::BasicPublish {
                immediate: true, ..
            } => {
                return Err(Code::NotImplemented.because("immediate=true"));
            }
            Method::BasicPublish {
                exchange,
                routing_key,
                mandatory,
                ..
            } => self.publishing.begin(exchange, routing_key, mandatory),
            Method::BasicAck {
                delivery_tag,
                multiple,
            } => self.settle(delivery_tag, multiple, Verdict::Ack)?,
            Method::BasicNack {
                delivery_tag,
                multiple,
                requeue,
            } => self.settle(delivery_tag, multiple, rejection(requeue))?,
            Method::BasicReject {
                delivery_tag,
                requeue,
            } => self.settle(delivery_tag, false, rejection(requeue))?,
            Method::ChannelClose { .. } => self.close(Closure::Asked, Parting::ClientLeft),
            // Answers go out in order, and each must reflect all that the channel sent before.
            _ if !self.session.is_idle() => return Ok(Taken::NotYet),
            method
                if matches!(
                    MethodId::of(payload).class,
                    MethodId::EXCHANGE_CLASS | MethodId::QUEUE_CLASS
                ) =>
            {
                self.change_topology(method, payload.to_vec(), sender)
            }
            method => self.answer_method(method, sender)?,
        }
        Ok(Taken::Yes)
    }

    fn answer_method(
        &mut self,
        method: Method<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<(), Failure> {
        let refuse = |code: Code, cause| Err(code.because(cause));
        let answer = match method {
            Method::ChannelOpen => return refuse(Code::ChannelError, "second 'channel.open' seen"),
            // From a client whose close crossed the broker's, and that has opened the channel again.
            Method::ChannelCloseOk => return Ok(()),
            Method::ChannelFlow { active: false } => {
                return refuse(Code::NotImplemented, "active=false");
            }
            Method::ChannelFlow { active } => Method::ChannelFlowOk { active },
            Method::AccessRequest { .. } => Method::AccessRequestOk { ticket: 1 },
            Method::ConfirmSelect { .. } if self.session.uses_transactions() => {
                return refuse(
                    Code::PreconditionFailed,
                    "cannot switch from tx to confirm mode",
                );
            }
            Method::ConfirmSelect { no_wait } => {
                self.publishing.last_sequence.get_or_insert(0);
                if no_wait {
                    return Ok(());
                }
                Method::ConfirmSelectOk
            }
            Method::TxSelect if self.publishing.last_sequence.is_some() => {
                return refuse(
                    Code::PreconditionFailed,
                    "cannot switch from confirm to tx mode",
                );
            }
            Method::TxSelect => {
                self.session.use_transactions();
                self.publishing.is_commit_partial = false;
                Method::TxSelectOk
            }
            Method::TxCommit => return self.on_session(|session| session.commit(Awaited::Commit)),
            Method::TxRollback => self
                .on_session(Session::roll_back)
                .map(|()| Method::TxRollbackOk)?,
            _ => return self.take_consumer_method(method, sender),
        };
        sender.method(answer);
        Ok(())
    }

    fn settle(&mut self, tag: u64, multiple: bool, verdict: Verdict) -> Result<(), Failure> {
        let tags = match (tag, multiple) {
            (0, true) => Tags::All,
            (tag, true) => Tags::Through(tag),
            (tag, false) => Tags::One(tag),
        };
        self.on_session(|session| session.settle(tags, verdict, Awaited::Nothing))
    }

    fn change_topology(&mut self, method: Method<'_>, payload: Vec<u8>, sender: &Sender<'_>) {
        if let Method::QueueDeclare { queue, passive, .. } = method {
            self.last_declared = clean(queue);
            if self.last_declared.is_empty() && !passive {
                self.last_declared = random_name("amq.gen");
            }
        }
        let topology = Topology {
            client: self.session.client().clone(),
            last_declared: self.last_declared.clone(),
        };
        let Sender {
            channel, max_size, ..
        } = *sender;
        let task = async move {
            let mut answer = Vec::new();
            let sender = &mut Sender {
                output: &mut answer,
                channel,
                max_size,
            };
            let outcome = topology.carry_out(Method::parse(&payload)?, sender).await;
            outcome
                .map(|()| answer)
                .map_err(|failure| failure.during(MethodId::of(&payload)))
        };
        self.task = Some(task.boxed_local());
    }

    fn on_session(
        &mut self,
        request: impl FnOnce(&mut Session<Awaited>) -> Result<(), SessionError>,
    ) -> Result<(), Failure> {
        request(&mut self.session)
            .map_err(|error| errors::failure(error, self.session.client().vhost()))
    }

    fn fail(&mut self, failure: Failure) {
        self.close(Closure::Failed(failure), Parting::ClientLeft);
    }

    /// The first cause stands.
    pub fn close(&mut self, closure: Closure, parting: Parting) {
        if self.closure.is_none() {
            self.session.close(parting);
            self.publishing.abandon();
            (self.closure, self.consuming.mailbox, self.is_behind) = (Some(closure), None, true);
        }
    }

    /// Returns why the channel has closed, once it has.
    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
    ) -> Option<Closure> {
        self.is_behind = false;
        self.resize_if_due();
        self.session.advance(context);
        self.write_answers(sender);
        if let Some(Poll::Ready(outcome)) = self.task.as_mut().map(|task| task.poll_unpin(context))
        {
            self.task = None;
            match outcome {
                Ok(answer) => sender.output.extend(answer),
                Err(failure) => self.fail(failure),
            }
        }
        self.closure
            .take_if(|_| self.task.is_none() && self.session.is_drained())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [
            self.is_behind.then(Instant::now),
            self.consuming.resize_at,
            self.session.next_deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// What waits for the client's next move, and not for the broker's.
    pub fn held_bytes(&self) -> usize {
        self.publishing.held_bytes() + self.session.transaction_bytes()
    }

    /// Of a transaction whose commit is under way.
    pub fn committing_bytes(&self) -> usize {
        if self.session.uses_transactions() {
            self.session.unanswered_bytes()
        } else {
            0
        }
    }

    pub fn holds_unstored(&self) -> bool {
        self.session.holds_unstored()
            || self
                .consuming
                .mailbox
                .as_ref()
                .is_some_and(|(_, mailbox)| !mailbox.is_empty())
    }

    pub fn arriving_bytes(&self) -> usize {
        self.publishing.declared_bytes()
    }

    pub fn unanswered_bytes(&self) -> usize {
        self.session.unanswered_bytes()
    }

    pub fn report(&self, number: u16) -> ChannelReport {
        let tag_of = |consumer| {
            self.consuming
                .tags
                .get(&consumer)
                .cloned()
                .unwrap_or_default()
        };
        ChannelReport::of(
            &self.session,
            number,
            self.publishing.last_sequence.is_some(),
            tag_of,
        )
    }

    pub fn is_publishing(&self) -> bool {
        self.session.is_publishing()
    }
}
