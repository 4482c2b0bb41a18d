//! What AMQP 1.0 calls a session. This takes its frames, and `progress` moves it on.

use std::collections::VecDeque;
use std::time::Duration;

use postern_protocol::amqp1::{
    Answer, Attach, AttachTerms, Begin, Condition, Failure, Flow, Outbound, Performative, Sender,
    Transfer, Window, address,
};
use postern_queue::Parting;

use super::awaited::Awaited;
use super::deliveries::Deliveries;
use super::errors::failure;
use super::links::{self, HANDLE_MAX, Link, Links};
use super::management;
use super::publisher::Target;
use crate::frontends::amqp::topology::make_private_queue;
use crate::frontends::connection::SessionDriver;
use crate::session::{Client, Seat, Session};

const MAX_REQUEST_BYTES: usize = 128 << 10;

/// The answer to a change to the catalog.
pub enum Changed {
    Address(Result<String, Failure>),
    Response {
        handle: u32,
        response: Result<Outbound<'static>, Failure>,
    },
}

/// How far the attach at the start of the input has come.
#[derive(Default)]
pub struct Attaching {
    /// Of the queue that has been made for it.
    pub address: Option<Result<String, Failure>>,
    pub link: Option<Link>,
    /// Whether the queue has taken its consumer.
    pub answer: Option<Result<(), Failure>>,
}

pub struct Channel {
    pub driver: SessionDriver<Awaited, Changed>,
    pub(super) window: Window,
    pub(super) links: Links,
    pub(super) deliveries: Deliveries,
    pub(super) attaching: Attaching,
    pub(super) responses: VecDeque<Outbound<'static>>,
    /// The client has ended it, and is answered once all that it has sent is done.
    pub is_ending: bool,
    _seat: Seat,
}

impl Channel {
    pub fn begin(
        client: Client,
        ack_timeout: Duration,
        seat: Seat,
        begin: Begin,
        sender: &mut Sender<'_>,
    ) -> Self {
        sender.begin(HANDLE_MAX);
        Self {
            driver: SessionDriver::new(Session::new(client, ack_timeout)),
            window: Window {
                next_incoming_id: begin.next_outgoing_id,
                next_outgoing_id: 0,
                remaining: begin.incoming_window,
            },
            links: Links::default(),
            deliveries: Deliveries::default(),
            attaching: Attaching::default(),
            responses: VecDeque::new(),
            is_ending: false,
            _seat: seat,
        }
    }

    /// Returns false if the frame must be offered again later. An error ends the connection.
    pub fn take(
        &mut self,
        performative: Performative<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<bool, Failure> {
        if !self.driver.takes_requests() {
            return Ok(false);
        }
        match performative {
            Performative::Attach(attach) => return self.attach(&attach, sender),
            Performative::Transfer(transfer) => return self.take_transfer(transfer, sender),
            Performative::Flow(flow) => self.take_flow(&flow, sender)?,
            Performative::Disposition(disposition) if disposition.is_receiver => self
                .deliveries
                .take(&disposition, &mut self.driver.session, sender)?,
            Performative::Disposition(_) => {}
            Performative::Detach { handle, is_closed } => {
                let is_answer = matches!(self.links.get(handle)?, Link::Detached);
                self.end_link(
                    handle,
                    (!is_answer)
                        .then(|| sender.prepare(|sender| sender.detach(handle, is_closed, None))),
                );
                self.links.0.remove(&handle);
            }
            Performative::End => {
                self.is_ending = true;
                self.driver.close(Parting::ClientLeft);
            }
            _ => {
                return Err(Condition::IllegalState
                    .because("this frame is not allowed at this point in a session"));
            }
        }
        Ok(true)
    }

    fn attach(&mut self, attach: &Attach<'_>, sender: &mut Sender<'_>) -> Result<bool, Failure> {
        self.links.check_unused(attach.handle)?;
        // The answer must not overtake that to an earlier detach of the handle.
        if !self.driver.session.is_idle() {
            return Ok(false);
        } else if links::wants_new_queue(attach) && self.attaching.address.is_none() {
            let making = make_private_queue(self.driver.session.client().clone());
            self.driver.begin_change(async {
                Changed::Address(
                    making
                        .await
                        .map(|name| address::of_queue(&name))
                        .map_err(failure),
                )
            });
            return Ok(false);
        }
        let made = self.attaching.address.clone().transpose();
        let address = links::own_address(attach, made.as_ref().ok().and_then(Option::as_deref));
        let opened = match (
            self.attaching.link.take(),
            self.attaching.answer.take(),
            &made,
        ) {
            (Some(link), Some(answer), _) => answer.map(|()| link),
            (.., Err(refusal)) => Err(refusal.clone()),
            _ => match links::open(attach, address, &mut self.driver.session) {
                Ok(link @ Link::Consumer(_)) => {
                    self.attaching.link = Some(link);
                    self.driver.note_work();
                    return Ok(false);
                }
                opened => opened,
            },
        };
        match &opened {
            Ok(_) => sender.attach(
                attach,
                &AttachTerms {
                    address,
                    max_message_size: self.max_message_size() as u64,
                },
            ),
            Err(refusal) => sender.refuse_link(attach, refusal),
        }
        self.links
            .0
            .insert(attach.handle, opened.unwrap_or(Link::Detached));
        self.attaching = Attaching::default();
        Ok(true)
    }

    pub fn max_message_size(&self) -> usize {
        let limits = self.driver.session.client().message_limits();
        limits.body_bytes + limits.header_bytes
    }

    fn take_flow(&mut self, flow: &Flow, sender: &mut Sender<'_>) -> Result<(), Failure> {
        let unseen = self
            .window
            .next_outgoing_id
            .wrapping_sub(flow.next_incoming_id);
        self.window.remaining = flow.incoming_window.saturating_sub(unseen);
        let mut state = None;
        if let Some(given) = &flow.link {
            let credit = match self.links.get(given.handle)? {
                Link::Consumer(consumer) => Some(&mut consumer.credit),
                Link::Manager(credit) => Some(credit),
                Link::Publisher(publisher) => {
                    state = Some(publisher.flow(given.handle));
                    None
                }
                Link::Detached => return Ok(()),
            };
            if let Some(credit) = credit {
                credit.note(given);
                state = Some(credit.flow(given.handle));
            }
        }
        if flow.wants_echo {
            sender.flow(&self.window, state);
        }
        Ok(())
    }

    fn take_transfer(
        &mut self,
        transfer: Transfer<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<bool, Failure> {
        let (handle, max_size, session) = (
            transfer.handle,
            self.max_message_size(),
            &mut self.driver.session,
        );
        let publisher = match self.links.get(handle)? {
            Link::Publisher(publisher) => Some(publisher),
            Link::Detached => None,
            _ => {
                return Err(Condition::IllegalState
                    .because("a client cannot send on a link on which it receives"));
            }
        };
        let is_request = publisher
            .as_ref()
            .is_some_and(|publisher| matches!(publisher.target, Target::Management));
        if is_request && session.is_publishing() {
            return Ok(false);
        }
        self.window.next_incoming_id = self.window.next_incoming_id.wrapping_add(1);
        let Some(publisher) = publisher else {
            return Ok(true);
        };
        match publisher.take(
            transfer,
            if is_request {
                MAX_REQUEST_BYTES
            } else {
                max_size
            },
        ) {
            Ok(None) => {}
            Ok(Some(request)) if is_request => {
                request
                    .unsettled_id()
                    .into_iter()
                    .for_each(|id| sender.settle_received(id, id, Answer::Accepted));
                let responding =
                    management::respond(session.client().clone(), request.sections.into_owned());
                self.driver.begin_change(async move {
                    Changed::Response {
                        handle,
                        response: responding.await,
                    }
                });
            }
            Ok(Some(arrival)) => {
                let id = arrival.unsettled_id();
                let message = publisher.message(&arrival.sections, session.client());
                if let Err(refusal) = message.and_then(|message| {
                    session
                        .publish(Awaited::Publish { handle, id }, message)
                        .map_err(failure)
                }) {
                    session.answer_in_turn(Awaited::Refusal {
                        handle,
                        id,
                        failure: refusal.into(),
                    });
                }
            }
            Err(refusal) => self.detach(handle, &refusal, sender),
        }
        Ok(true)
    }

    /// Unless it has been detached already.
    pub(super) fn detach(&mut self, handle: u32, cause: &Failure, sender: &Sender<'_>) {
        if self
            .links
            .0
            .get(&handle)
            .is_some_and(|link| !matches!(link, Link::Detached))
        {
            self.end_link(
                handle,
                Some(sender.prepare(|sender| sender.detach(handle, true, Some(cause)))),
            );
        }
    }

    /// `frames` follow the outcomes of what the link has sent.
    fn end_link(&mut self, handle: u32, frames: Option<Vec<u8>>) {
        let session = &mut self.driver.session;
        if let Some(Link::Consumer(consumer)) = self.links.0.insert(handle, Link::Detached) {
            // It is gone already if its queue is.
            _ = session.cancel(consumer.number, |_| Awaited::Nothing);
            self.deliveries.requeue(handle, session);
        }
        frames
            .into_iter()
            .for_each(|frames| session.answer_in_turn(Awaited::Frames(frames)));
    }

    /// Of the messages that are still arriving.
    pub fn held_bytes(&self) -> usize {
        self.links
            .0
            .values()
            .map(|link| {
                if let Link::Publisher(publisher) = link {
                    publisher.held_bytes()
                } else {
                    0
                }
            })
            .sum()
    }
}
