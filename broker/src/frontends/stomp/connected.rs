//! A client that has logged in: takes its frames, and answers them in their order.

use std::task::Context;

use postern_memory::Share;
use postern_protocol::stomp::{Command, Failure, Frame, Sender, Version};
use postern_queue::Verdict;

use super::awaited::{Awaited, Changed, Driver, Made};
use super::deliveries::Deliveries;
use super::errors::{Refusal, failure};
use super::sending::Sending;
use super::subscriptions::Subscriptions;
use super::transactions::{Step, Transactions};
use crate::frontends::connection::Outlet;
use crate::session::{Done, Loader, Notice, Outcome, Session};

pub struct Connected {
    pub driver: Driver,
    pub subscriptions: Subscriptions,
    /// Set by DISCONNECT, to the receipt that it asks for.
    pub farewell: Option<Option<String>>,
    version: Version,
    sending: Sending,
    deliveries: Deliveries,
    transactions: Transactions,
    /// A receipt vouches for all earlier frames, so none may follow a failure.
    has_failed: bool,
}

impl Connected {
    pub fn new(
        session: Session<Awaited>,
        name: String,
        version: Version,
        transaction_memory: Share,
    ) -> Self {
        Self {
            driver: Driver::new(session),
            subscriptions: Subscriptions::default(),
            farewell: None,
            version,
            sending: Sending::default(),
            deliveries: Deliveries::new(name),
            transactions: Transactions::new(transaction_memory),
            has_failed: false,
        }
    }

    pub fn takes_frames(&self) -> bool {
        self.driver.takes_requests() && self.farewell.is_none()
    }

    /// Returns false if the frame must be offered again later.
    pub fn take(&mut self, frame: &Frame<'_>, receipt: Option<String>) -> Result<bool, Failure> {
        let needs_idle_session = matches!(
            frame.command,
            Command::Subscribe | Command::Unsubscribe | Command::Commit
        );
        if needs_idle_session && !self.driver.session.is_idle() {
            return Ok(false);
        }
        let session = &mut self.driver.session;
        match frame.command {
            Command::Send => match self.sending.step(frame, receipt, &mut self.driver)? {
                Some(step) => self.add(frame, step)?,
                None => return Ok(false),
            },
            Command::Ack | Command::Nack => {
                let verdict = match (frame.command, frame.flag("requeue")?) {
                    (Command::Ack, _) => Verdict::Ack,
                    (_, Some(false)) => Verdict::Reject,
                    _ => Verdict::Requeue,
                };
                let delivery = self.deliveries.named(frame, self.version)?;
                self.add(frame, Step::Settle(delivery, verdict))?;
                self.answer(receipt);
            }
            Command::Subscribe => self
                .subscriptions
                .prepare(frame, receipt, &mut self.driver)?,
            Command::Unsubscribe => self
                .subscriptions
                .cancel(frame, receipt, &mut self.driver)?,
            Command::Begin => self
                .transactions
                .begin(frame.required("transaction")?)
                .map(|()| self.answer(receipt))?,
            Command::Abort => self
                .transactions
                .end(frame.required("transaction")?)
                .map(|_| self.answer(receipt))?,
            Command::Commit => {
                let mut steps = self.transactions.end(frame.required("transaction")?)?;
                let commit_receipt = receipt.as_deref().map(Into::into);
                for step in &mut steps {
                    if let Step::Send(_, awaited) = step {
                        awaited.commit_receipt.clone_from(&commit_receipt);
                    }
                }
                let carry_out = |session: &mut Session<Awaited>| {
                    steps
                        .into_iter()
                        .try_for_each(|step| step.carry_out(session, &mut self.deliveries))
                };
                session
                    .atomically(receipt.into(), carry_out)
                    .map_err(failure)?;
            }
            Command::Disconnect => self.farewell = Some(receipt),
            Command::Connect | Command::Stomp => {
                return Err(Failure::new(
                    "Bad command",
                    "this connection has logged in already",
                ));
            }
        }
        Ok(true)
    }

    fn add(&mut self, frame: &Frame<'_>, step: Step) -> Result<(), Failure> {
        match frame.short("transaction")? {
            Some(name) => {
                self.transactions
                    .add(name, step, self.driver.session.client().message_limits())
            }
            None => step
                .carry_out(&mut self.driver.session, &mut self.deliveries)
                .map_err(failure),
        }
    }

    fn answer(&mut self, receipt: Option<String>) {
        if receipt.is_some() {
            self.driver.session.answer_in_turn(receipt.into());
        }
    }

    /// Fails at most once.
    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Refusal> {
        let mut advanced = Ok(());
        let changed = self.driver.advance(context, |awaited, outcome| {
            if advanced.is_ok() && !self.has_failed {
                advanced = write_outcome(awaited, outcome, sender);
            }
        });
        if self.has_failed {
            return Ok(());
        }
        if let Some(Changed { receipt, made }) = changed.filter(|_| advanced.is_ok()) {
            advanced = made
                .and_then(|made| self.go_on_with(made, receipt.clone()))
                .map_err(|failure| (failure, receipt));
            context.waker().wake_by_ref();
        }
        let advanced = advanced.and_then(|()| {
            self.deliver(context, sender, outlet, loader)
                .map_err(|failure| (failure, None))
        });
        self.has_failed = advanced.is_err();
        advanced
    }

    fn go_on_with(&mut self, made: Made, receipt: Option<String>) -> Result<(), Failure> {
        let session = &mut self.driver.session;
        match made {
            Made::Nothing => self.answer(receipt),
            Made::Queue(name) => self.sending.note_queue(name),
            Made::ReplyQueue { id, name } => {
                self.subscriptions
                    .add_for_replies(id.clone(), &name, session)?;
                self.sending.reply_queues.insert(id, name);
            }
            Made::Source(asked) => self.subscriptions.add(*asked, receipt, session)?,
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Failure> {
        self.deliveries.forget_released(&self.driver.session);
        let version = sender.version;
        self.driver.deliver(
            context,
            sender.output,
            outlet,
            loader,
            |notice, output, outlet| match notice {
                Notice::Delivery(handed) => {
                    let subscription = self.subscriptions.get(handed.info.delivery.consumer);
                    self.deliveries.write(
                        handed,
                        subscription,
                        &mut Sender { output, version },
                        outlet,
                    );
                    Ok(())
                }
                Notice::Cancelled { consumer, reason } => {
                    self.subscriptions.get(consumer).map_or(Ok(()), |ended| {
                        Err(Failure::new(
                            "Server cancelled subscription",
                            format_args!("subscription {:?} has ended: {reason}", ended.key.text()),
                        ))
                    })
                }
                Notice::Overdue(timeout) => Err(Failure::new(
                    "precondition_failed",
                    format_args!("a message got no ACK or NACK within {timeout:?}"),
                )),
                Notice::Fetched { .. } => Ok(()),
            },
        )
    }
}

fn write_outcome(
    awaited: Awaited,
    outcome: Outcome,
    sender: &mut Sender<'_>,
) -> Result<(), Refusal> {
    let failure = match outcome {
        Ok(Done::Published(copies)) if copies.queues == 0 && awaited.needs_queue => Failure::new(
            "not_found",
            "the queue was deleted before the message was stored",
        ),
        Ok(_) => {
            awaited.receipt.iter().for_each(|id| sender.receipt(id));
            return Ok(());
        }
        Err(error) => failure(error),
    };
    Err((
        failure,
        awaited
            .commit_receipt
            .as_deref()
            .map(str::to_owned)
            .or(awaited.receipt),
    ))
}
