//! One channel: starts each method on its session, and closes once what was started has finished.

mod answers;
mod awaited;
mod consuming;
mod deliveries;
mod publishing;

use std::task::Context;

use answers::Answers;
use awaited::Awaited;
use consuming::Consuming;
use deliveries::{write_notice, write_replies};
use postern_protocol::amqp::frame::{Frame, Kind, Sender};
use postern_protocol::amqp::{Code, Failure, Method, MethodId};
use postern_queue::{Parting, Verdict};
use publishing::Publishing;
use tokio::time::Instant;

use super::errors::Error;
use super::topology::{Topology, clean, random_name};
use crate::frontends::connection::{Outlet, SessionDriver};
use crate::session::{ChannelReport, Loader, Seat, Session, SoughtMessages, Tags};

/// Whether a frame was acted on, or must be offered again.
#[derive(PartialEq, Eq)]
pub enum Taken {
    Yes,
    /// The connection has sent more than has been answered, and must wait.
    NotYet,
    /// Only this channel must wait.
    Later,
}

pub enum Closure {
    Asked,
    Failed(Failure),
    WithConnection,
}

pub struct Channel {
    /// A change to the topology yields the frames of its answer.
    driver: SessionDriver<Awaited, Result<Vec<u8>, Failure>>,
    publishing: Publishing,
    consuming: Consuming,
    last_declared: String,
    closure: Option<Closure>,
    _seat: Seat,
}

impl Channel {
    pub fn new(session: Session<Awaited>, seat: Seat, hears_of_cancellations: bool) -> Self {
        Self {
            driver: SessionDriver::new(session.returning(Awaited::is_mandatory)),
            _seat: seat,
            publishing: Publishing::default(),
            consuming: Consuming::new(hears_of_cancellations),
            last_declared: String::new(),
            closure: None,
        }
    }

    /// Fails only with an error that closes the connection.
    pub fn take(&mut self, frame: Frame<'_>, sender: &mut Sender<'_>) -> Result<Taken, Failure> {
        // One that has closed and drained is gone within this round.
        if self.driver.is_paused() && !self.driver.is_drained() {
            return Ok(Taken::Later);
        } else if !self.driver.takes_requests() {
            return Ok(Taken::NotYet);
        }
        let is_method = frame.kind == Kind::Method && !self.publishing.expects_content();
        let taken = if is_method {
            self.take_method(frame.payload, sender)
        } else {
            let replies = self.consuming.mailbox.as_ref().map(|(_, mailbox)| mailbox);
            self.publishing
                .take_content(frame, &mut self.driver.session, replies)
                .map(|()| Taken::Yes)
        };
        taken.or_else(|error| {
            let method = if is_method {
                MethodId::of(frame.payload)
            } else {
                MethodId::PUBLISH
            };
            let failure = error
                .in_vhost(self.driver.session.client().vhost())
                .during(method);
            if !failure.code.closes_only_the_channel() {
                return Err(failure);
            }
            self.fail(failure);
            Ok(Taken::Yes)
        })
    }

    fn take_method(&mut self, payload: &[u8], sender: &mut Sender<'_>) -> Result<Taken, Error> {
        let rejection = |requeue| {
            if requeue {
                Verdict::Requeue
            } else {
                Verdict::Reject
            }
        };
        match Method::parse(payload).map_err(Failure::from)? {
            Method::BasicPublish {
                immediate: true, ..
            } => {
                return Err(Code::NotImplemented.because("immediate=true").into());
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
            _ if !self.driver.session.is_idle() => return Ok(Taken::Later),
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

    fn answer_method(&mut self, method: Method<'_>, sender: &mut Sender<'_>) -> Result<(), Error> {
        let session = &mut self.driver.session;
        let refuse = |code: Code, cause| Err(code.because(cause).into());
        let answer = match method {
            Method::ChannelOpen => return refuse(Code::ChannelError, "second 'channel.open' seen"),
            // From a client whose close crossed the broker's, and that has opened the channel again.
            Method::ChannelCloseOk => return Ok(()),
            Method::ChannelFlow { active: false } => {
                return refuse(Code::NotImplemented, "active=false");
            }
            Method::ChannelFlow { active } => Method::ChannelFlowOk { active },
            Method::AccessRequest { .. } => Method::AccessRequestOk { ticket: 1 },
            Method::ConfirmSelect { .. } if session.uses_transactions() => {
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
                session.use_transactions();
                self.publishing.is_commit_partial = false;
                Method::TxSelectOk
            }
            Method::TxCommit => return Ok(session.commit(Awaited::Commit)?),
            Method::TxRollback => session.roll_back().map(|()| Method::TxRollbackOk)?,
            _ => {
                return self
                    .consuming
                    .take_method(method, session, &self.last_declared, sender);
            }
        };
        sender.method(answer);
        Ok(())
    }

    fn settle(&mut self, tag: u64, multiple: bool, verdict: Verdict) -> Result<(), Error> {
        let tags = match (tag, multiple) {
            (0, true) => Tags::All,
            (tag, true) => Tags::Through(tag),
            (tag, false) => Tags::One(tag),
        };
        Ok(self
            .driver
            .session
            .settle(tags, verdict, Awaited::Nothing)?)
    }

    fn change_topology(&mut self, method: Method<'_>, payload: Vec<u8>, sender: &Sender<'_>) {
        let client = self.driver.session.client().clone();
        if let Method::QueueDeclare { queue, passive, .. } = method {
            self.last_declared = clean(queue);
            if self.last_declared.is_empty() && !passive {
                self.last_declared = random_name("amq.gen", client.random());
            }
        }
        let topology = Topology {
            client,
            last_declared: self.last_declared.clone(),
        };
        let channel = sender.channel;
        let max_size = sender.max_size;
        self.driver.begin_change(async move {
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
        });
    }

    fn fail(&mut self, failure: Failure) {
        self.close(Closure::Failed(failure), Parting::ClientLeft);
    }

    /// The first cause stands.
    pub fn close(&mut self, closure: Closure, parting: Parting) {
        if self.closure.is_none() {
            self.driver.close(parting);
            self.publishing.abandon();
            self.closure = Some(closure);
            self.consuming.mailbox = None;
            self.driver.note_work();
        }
    }

    /// Returns why the channel has closed, once it has.
    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
    ) -> Option<Closure> {
        self.consuming.resize_if_due(&mut self.driver.session);
        let mut answers = Answers::new(sender, &mut self.publishing.is_commit_partial);
        let changed = self
            .driver
            .advance(context, |awaited, outcome| answers.add(awaited, outcome));
        if let Some(failure) = answers.finish(self.driver.session.client().vhost()) {
            self.fail(failure);
        }
        match changed {
            Some(Ok(answer)) => sender.output.extend(answer),
            Some(Err(failure)) => self.fail(failure),
            None => {}
        }
        self.closure.take_if(|_| self.driver.is_drained())
    }

    pub fn deliver(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        let Self {
            driver, consuming, ..
        } = self;
        write_replies(
            consuming,
            &mut driver.session,
            context,
            sender,
            outlet,
            loader,
        );
        let channel = sender.channel;
        let max_size = sender.max_size;
        let write = |notice, output: &mut Vec<u8>, outlet: &mut Outlet| {
            let mut sender = Sender {
                output,
                channel,
                max_size,
            };
            write_notice(notice, consuming, &mut sender, outlet)
        };
        if let Err(failure) = driver.deliver(context, sender.output, outlet, loader, write) {
            self.fail(failure);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [self.consuming.resize_at, self.driver.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// What waits for the client's next move, and not for the broker's.
    pub fn held_bytes(&self) -> usize {
        self.publishing.held_bytes() + self.driver.session.transaction_bytes()
    }

    /// Of a transaction whose commit is under way.
    pub fn committing_bytes(&self) -> usize {
        if self.driver.session.uses_transactions() {
            self.driver.session.unanswered_bytes()
        } else {
            0
        }
    }

    pub fn holds_unstored(&self) -> bool {
        let mailbox = self.consuming.mailbox.as_ref();
        self.driver.session.holds_unstored()
            || mailbox.is_some_and(|(_, mailbox)| !mailbox.is_empty())
    }

    pub fn arriving_bytes(&self) -> usize {
        self.publishing.declared_bytes()
    }

    pub fn unanswered_bytes(&self) -> usize {
        self.driver.session.unanswered_bytes()
    }

    pub fn report(&self, number: u16, sought: Option<&SoughtMessages>) -> ChannelReport {
        let confirms = self.publishing.last_sequence.is_some();
        let (prefetch, shared_prefetch) = self.consuming.reported_prefetches();
        let report = self
            .driver
            .session
            .report(number, confirms, sought, |consumer| {
                self.consuming.describe(consumer)
            });
        ChannelReport {
            prefetch,
            shared_prefetch,
            ..report
        }
    }

    pub fn is_publishing(&self) -> bool {
        self.driver.session.is_publishing()
    }
}
