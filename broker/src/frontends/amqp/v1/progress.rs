//! Moves a channel on: tells the client the outcomes, gives it credit, and delivers what it has credit for.

use std::task::Context;

use postern_protocol::Table;
use postern_protocol::amqp1::{Answer, Condition, Failure, Sender};
use postern_queue::Verdict;
use tokio::time::Instant;

use super::awaited::Awaited;
use super::channel::{Changed, Channel};
use super::errors::failure;
use super::links::Link;
use crate::frontends::connection::Outlet;
use crate::session::{ChannelReport, Done, Loader, Notice, Outcome, SoughtMessages, Tags};

/// The links that are to be detached, with the causes.
type Faults = Vec<(u32, Failure)>;

impl Channel {
    /// An error ends the connection.
    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
        is_attaching: bool,
    ) -> Result<(), Failure> {
        let mut faults = Faults::new();
        for (handle, consumer) in self.links.consumers() {
            consumer.watch_queue(handle, &mut self.driver.session);
            faults.extend(
                consumer
                    .rewind(&mut self.driver.session)
                    .err()
                    .map(|cause| (handle, cause)),
            );
        }
        // Before the verdicts go, or the queue would fill the slots that they free.
        self.follow_credit();
        self.take_outcomes(context, sender, &mut faults);
        if self.is_ending {
            return Ok(());
        }
        self.send_responses(sender);
        self.follow_credit();
        // An attach waits for the session to be idle, which acks without end would prevent.
        let delivered = if is_attaching {
            Ok(())
        } else {
            self.deliver(context, sender, outlet, loader, &mut faults)
        };
        let mut has_requests = self.settle_own() || !faults.is_empty();
        faults
            .iter()
            .for_each(|(handle, cause)| self.detach(*handle, cause, sender));
        has_requests |= self.send_flows(sender);
        if has_requests {
            context.waker().wake_by_ref();
        }
        delivered
    }

    fn follow_credit(&mut self) {
        for (handle, consumer) in self.links.consumers() {
            let leaving = self
                .deliveries
                .finished
                .iter()
                .filter(|(link, ..)| *link == handle)
                .count();
            self.driver
                .session
                .allow(consumer.number, consumer.credit.left, leaving);
        }
    }

    fn take_outcomes(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        faults: &mut Faults,
    ) {
        let Self {
            links, attaching, ..
        } = self;
        let mut accepted = Accepted::default();
        let changed = self.driver.advance(context, |awaited, outcome: Outcome| {
            let (handle, id, outcome) = match (awaited, outcome) {
                (Awaited::Publish { id: Some(id), .. }, Ok(Done::Published(copies)))
                    if copies.queues > 0 =>
                {
                    return accepted.add(id, sender);
                }
                (Awaited::Publish { handle, id }, outcome) => {
                    (handle, id, outcome.map_err(failure))
                }
                (
                    Awaited::Refusal {
                        handle,
                        id,
                        failure,
                    },
                    _,
                ) => (handle, id, Err(*failure)),
                (Awaited::Frames(frames), _) => {
                    accepted.flush(sender);
                    return sender.output.extend(frames);
                }
                (Awaited::Consumer, outcome) => {
                    return attaching.answer = Some(outcome.map(drop).map_err(failure));
                }
                (Awaited::Count { handle }, outcome) => {
                    if let Some(Link::Consumer(consumer)) = links.0.get_mut(&handle) {
                        consumer.note_count(if let Ok(Done::Counted(ready)) = outcome {
                            ready
                        } else {
                            0
                        });
                    }
                    return;
                }
                (Awaited::Nothing, _) => return,
            };
            accepted.flush(sender);
            match (id, outcome) {
                (Some(id), Ok(_)) => sender.settle_received(id, id, Answer::Released),
                (Some(id), Err(refusal)) => {
                    sender.settle_received(id, id, Answer::Rejected(&refusal))
                }
                // A full queue counts what it refuses. Any other cause would go unnoticed.
                (None, Err(refusal)) if refusal.condition != Condition::ResourceLimitExceeded => {
                    faults.push((handle, refusal))
                }
                (None, _) => {}
            }
        });
        accepted.flush(sender);
        match changed {
            Some(Changed::Address(address)) => self.attaching.address = Some(address),
            Some(Changed::Response {
                response: Ok(response),
                ..
            }) => self.responses.push_back(response),
            Some(Changed::Response {
                handle,
                response: Err(refusal),
            }) => faults.push((handle, refusal)),
            None => {}
        }
    }

    fn send_responses(&mut self, sender: &mut Sender<'_>) {
        for (handle, link) in &mut self.links.0 {
            let Link::Manager(credit) = link else {
                continue;
            };
            while let Some(response) = self.responses.pop_front_if(|next| {
                self.deliveries.piecemeal.is_none()
                    && credit.left > 0
                    && sender.frames_for(next.size()) <= self.window.remaining
            }) {
                let id = self.deliveries.take_id();
                self.window.spend(sender.frames_for(response.size()));
                sender.transfer(*handle, id, true, &response.parts());
                credit.spend(1);
            }
            if credit.drains {
                sender.flow(&self.window, Some(credit.drain(*handle)));
            }
        }
    }

    fn deliver(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
        faults: &mut Faults,
    ) -> Result<(), Failure> {
        let Self {
            links,
            deliveries,
            window,
            ..
        } = self;
        let Sender {
            channel,
            max_frame_size,
            ..
        } = *sender;
        deliveries.go_on(window, sender, outlet, &self.driver.session)?;
        if deliveries.piecemeal.is_some() {
            return Ok(());
        }
        let waker = context.waker().clone();
        // It stops the round with `None`, and the connection with a failure.
        let write = |notice, output: &mut Vec<u8>, outlet: &mut Outlet| {
            match notice {
                Notice::Delivery(handed) => match links.consumer(handed.info.delivery.consumer) {
                    Some((handle, link)) => {
                        let written = deliveries.write(
                            handed,
                            (handle, link),
                            window,
                            &mut Sender {
                                output,
                                channel,
                                max_frame_size,
                            },
                            outlet,
                        );
                        written
                            .map_err(|cause| faults.push((handle, cause)))
                            .or(Err(None))?;
                    }
                    None => deliveries.unwanted.push(handed.info.tag),
                },
                Notice::Cancelled { consumer, reason } => faults.extend(
                    links
                        .consumer(consumer)
                        .map(|(handle, _)| (handle, Condition::ResourceDeleted.because(reason))),
                ),
                Notice::Overdue(timeout) => {
                    return Err(Some(Condition::ResourceLimitExceeded.because(
                        format_args!("a delivery was not settled within {timeout:?}"),
                    )));
                }
                Notice::Fetched { .. } => {}
            }
            if deliveries.piecemeal.is_some() {
                waker.wake_by_ref();
                return Err(None);
            }
            Ok(())
        };
        self.driver
            .deliver(context, sender.output, outlet, loader, write)
            .err()
            .flatten()
            .map_or(Ok(()), Err)
    }

    /// Returns whether there was any delivery that needed no word from the client.
    fn settle_own(&mut self) -> bool {
        self.deliveries.forget_released(&self.driver.session);
        if self.deliveries.finished.is_empty() && self.deliveries.unwanted.is_empty() {
            return false;
        }
        self.follow_credit();
        let session = &mut self.driver.session;
        self.deliveries
            .finished
            .drain(..)
            .for_each(|(_, tag, sent)| session.ack_when_sent(tag, sent));
        self.deliveries
            .unwanted
            .drain(..)
            .for_each(|tag| _ = session.settle(Tags::One(tag), Verdict::Release, Awaited::Nothing));
        true
    }

    /// Returns whether a link has lost its credit.
    fn send_flows(&mut self, sender: &mut Sender<'_>) -> bool {
        let (is_blocked, mut has_drained) = (self.deliveries.piecemeal.is_some(), false);
        let unanswered = self.responses.len() + usize::from(self.driver.is_changing());
        for (handle, link) in &mut self.links.0 {
            let flow = match link {
                Link::Publisher(publisher) => publisher
                    .renew_credit(unanswered)
                    .then(|| publisher.flow(*handle)),
                Link::Consumer(consumer) => (!is_blocked
                    && consumer.is_drained(&self.driver.session))
                .then(|| consumer.credit.drain(*handle)),
                Link::Manager(_) | Link::Detached => None,
            };
            if let Some(flow) = flow {
                has_drained |= flow.drains;
                sender.flow(&self.window, Some(flow));
            }
        }
        has_drained
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let of_links = self.links.0.values().filter_map(|link| {
            if let Link::Consumer(consumer) = link {
                consumer.next_deadline()
            } else {
                None
            }
        });
        of_links
            .chain(self.driver.next_deadline())
            .chain(
                self.deliveries
                    .piecemeal
                    .as_ref()
                    .and_then(|piecemeal| piecemeal.deadline())
                    .filter(|_| !self.driver.is_paused()),
            )
            .min()
    }

    pub fn report(&self, number: u16, sought: Option<&SoughtMessages>) -> ChannelReport {
        let name_of = |number| {
            self.links.0.values().find_map(|link| match link {
                Link::Consumer(consumer) if consumer.number == number => {
                    Some(consumer.name.clone())
                }
                _ => None,
            })
        };
        self.driver.session.report(number, true, sought, |number| {
            (name_of(number).unwrap_or_default(), Table::new())
        })
    }
}

/// A run of deliveries that one disposition accepts.
#[derive(Default)]
struct Accepted(Option<(u32, u32)>);

impl Accepted {
    fn add(&mut self, id: u32, sender: &mut Sender<'_>) {
        if self
            .0
            .is_some_and(|(_, last)| last.checked_add(1) != Some(id))
        {
            self.flush(sender);
        }
        self.0.get_or_insert((id, id)).1 = id;
    }

    fn flush(&mut self, sender: &mut Sender<'_>) {
        if let Some((first, last)) = self.0.take() {
            sender.settle_received(first, last, Answer::Accepted);
        }
    }
}
