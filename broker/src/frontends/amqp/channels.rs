//! The channels of an open connection.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::Refusal;
use postern_memory::Share;
use postern_protocol::Table;
use postern_protocol::amqp::frame::{Frame, Kind, Sender};
use postern_protocol::amqp::{Code, Failure, Method, MethodId};
use postern_queue::Parting;
use tokio::time::Instant;

use super::channel::{Channel, Closure, Taken};
use super::handshake::Terms;
use super::parked::Parked;
use super::resources::AmqpResources;
use crate::frontends::connection::Outlet;
use crate::session::{Client, ClientReport, Loader, Seat, Session, SoughtMessages};

/// For what all channels together have sent and had no answer to. Each also has credit of its own.
const MAX_UNANSWERED_BYTES: usize = 8 << 20;

enum Farewell {
    /// What is parked was sent before the close, so the channels stay open until it has been carried out.
    Delayed,
    /// The exclusive queues go once the channels have drained.
    Due,
    Deleting(LocalBoxFuture<'static, ()>),
    Done,
}

pub struct Channels {
    client: Client,
    terms: Terms,
    ack_timeout: Duration,
    open: BTreeMap<u16, Box<Channel>>,
    /// Closed by the broker, until the client has agreed. All that it sent before is dropped.
    failed: BTreeSet<u16>,
    /// A channel that waits to be counted towards its user's limit.
    opening: Option<(u16, LocalBoxFuture<'static, Result<Seat, Refusal>>)>,
    parked: Parked,
    /// The unfinished messages and open transactions of all channels together.
    held_bytes: usize,
    /// For those, but for the largest unfinished message, for which the connection reserves memory.
    held_share: Share,
    /// The declared size of that message.
    arriving_bytes: usize,
    unanswered_bytes: usize,
    /// The last to fill the output, which goes last the next time.
    last_served: u16,
    /// `None` until the connection closes.
    farewell: Option<Farewell>,
}

impl Channels {
    pub fn new(resources: &AmqpResources, client: Client, terms: Terms) -> Self {
        Self {
            client,
            terms,
            ack_timeout: resources.ack_timeout,
            open: BTreeMap::new(),
            failed: BTreeSet::new(),
            opening: None,
            parked: Parked::default(),
            held_bytes: 0,
            held_share: resources.sessions.memory.transactions.share(),
            arriving_bytes: 0,
            unanswered_bytes: 0,
            last_served: 0,
            farewell: None,
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Never returns [`Taken::Later`], since it parks such a frame.
    pub(super) fn take(
        &mut self,
        frame: Frame<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<Taken, Failure> {
        let taken = if self.parked.has(frame.channel) {
            Taken::Later
        } else {
            self.offer(frame, sender)?
        };
        Ok(match taken {
            Taken::Later if self.parked.push(frame) => Taken::Yes,
            Taken::Later => Taken::NotYet,
            taken => taken,
        })
    }

    fn take_parked(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<(), Failure> {
        for number in self.parked.channels() {
            while let Some(parked) = self.parked.pop(number) {
                let frame = parked.frame();
                if self
                    .offer(frame, sender)
                    .map_err(|failure| failure.during(method_in(frame)))?
                    != Taken::Yes
                {
                    self.parked.put_back(parked);
                    break;
                }
                // Its channel has yet to advance.
                context.waker().wake_by_ref();
            }
        }
        Ok(())
    }

    fn offer(&mut self, frame: Frame<'_>, sender: &mut Sender<'_>) -> Result<Taken, Failure> {
        let sender = &mut sender.on(frame.channel);
        let Some(channel) = self.open.get_mut(&frame.channel) else {
            return self.take_unopened(frame, sender);
        };
        if self.unanswered_bytes >= MAX_UNANSWERED_BYTES {
            return Ok(Taken::NotYet);
        }
        let held = channel.held_bytes();
        let unanswered = channel.unanswered_bytes();
        let taken = channel.take(frame, sender)?;
        self.held_bytes = self.held_bytes + channel.held_bytes() - held;
        self.unanswered_bytes += channel.unanswered_bytes() - unanswered;
        if channel.held_bytes() > held
            && self.held_bytes > self.held_share.limit() + channel.arriving_bytes()
        {
            let limit = self.held_share.limit();
            let cause = format_args!(
                "open transactions and partly received messages may hold at most {limit} bytes"
            );
            return Err(Code::ResourceError.because(cause));
        }
        Ok(taken)
    }

    fn take_unopened(
        &mut self,
        frame: Frame<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<Taken, Failure> {
        let number = frame.channel;
        if self.opening.is_some() && !self.failed.contains(&number) {
            return Ok(Taken::Later);
        }
        let limit = self.terms.channel_max;
        let method = (frame.kind == Kind::Method).then(|| Method::parse(frame.payload));
        match (method.transpose()?, self.failed.contains(&number)) {
            _ if number > limit => {
                let cause = format_args!("channel {number} is above the channel_max of {limit}");
                return Err(Code::NotAllowed.because(cause).of_no_method());
            }
            (Some(Method::ChannelOpen), _) if self.opening.is_some() => return Ok(Taken::Later),
            (Some(Method::ChannelOpen), _) => {
                self.failed.remove(&number);
                self.opening = Some((number, self.client.take_channel_seat().boxed_local()));
                // Without a limit it is ready at once. Otherwise it is polled again in this round, by `advance`.
                self.finish_opening(&mut Context::from_waker(Waker::noop()), sender)?;
            }
            (Some(Method::ChannelCloseOk), _) => _ = self.failed.remove(&number),
            (Some(Method::ChannelClose { .. }), true) => sender.method(Method::ChannelCloseOk),
            (_, true) => {}
            (Some(_), false) => return Err(Code::ChannelError.because("expected 'channel.open'")),
            (None, false) => {
                return Err(Code::UnexpectedFrame.because("content on a channel that is not open"));
            }
        }
        Ok(Taken::Yes)
    }

    fn finish_opening(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<(), Failure> {
        let Some((number, Poll::Ready(seat))) = self
            .opening
            .as_mut()
            .map(|(number, task)| (*number, task.poll_unpin(context)))
        else {
            return Ok(());
        };
        self.opening = None;
        let seat = seat.map_err(|refusal| Code::NotAllowed.because(refusal).of_no_method())?;
        let session = Session::new(self.client.clone(), self.ack_timeout);
        self.open.insert(
            number,
            Box::new(Channel::new(
                session,
                seat,
                self.terms.hears_of_cancellations,
            )),
        );
        sender.on(number).method(Method::ChannelOpenOk);
        Ok(())
    }

    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Failure> {
        let mut outcome = self.finish_opening(context, sender);
        self.open.retain(|number, channel| {
            let sender = &mut sender.on(*number);
            match channel.advance(context, sender) {
                None => return true,
                Some(Closure::Asked) => sender.method(Method::ChannelCloseOk),
                Some(Closure::Failed(failure)) if failure.code.closes_only_the_channel() => {
                    sender.close(&failure);
                    self.failed.insert(*number);
                }
                Some(Closure::Failed(failure)) => outcome = Err(failure),
                Some(Closure::WithConnection) => {}
            }
            false
        });
        let channels = || self.open.values().map(Box::as_ref);
        self.held_bytes = channels().map(Channel::held_bytes).sum();
        self.unanswered_bytes = channels().map(Channel::unanswered_bytes).sum();
        self.arriving_bytes = channels().map(Channel::arriving_bytes).max().unwrap_or(0);
        let committing_bytes: usize = channels().map(Channel::committing_bytes).sum();
        self.held_share
            .hold(self.held_bytes.saturating_sub(self.arriving_bytes) + committing_bytes);
        outcome = outcome.and_then(|()| self.take_parked(context, sender));
        if outcome.is_err() {
            self.parked = Parked::default();
        }
        match self.farewell {
            Some(Farewell::Delayed) if self.parked.is_empty() => {
                self.close(Parting::ClientLeft);
                context.waker().wake_by_ref();
            }
            Some(Farewell::Delayed) => {}
            _ => self.deliver(context, sender, outlet, loader),
        }
        self.bid_farewell(context);
        outcome
    }

    fn deliver(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        for range in [
            (Excluded(self.last_served), Unbounded),
            (Unbounded, Included(self.last_served)),
        ] {
            for (number, channel) in self.open.range_mut(range) {
                if !outlet.takes_more(sender.output) {
                    return;
                }
                channel.deliver(context, &mut sender.on(*number), outlet, loader);
                self.last_served = *number;
            }
        }
    }

    /// A client that has been told of its connection's end must find its exclusive queues gone.
    fn bid_farewell(&mut self, context: &mut Context<'_>) {
        if self.open.is_empty() && matches!(self.farewell, Some(Farewell::Due)) {
            let client = self.client.clone();
            self.farewell = Some(Farewell::Deleting(
                async move { client.delete_exclusive_queues().await }.boxed_local(),
            ));
        }
        if let Some(Farewell::Deleting(task)) = &mut self.farewell
            && task.poll_unpin(context).is_ready()
        {
            self.farewell = Some(Farewell::Done);
        }
    }

    pub fn report(
        &self,
        properties: Table,
        terms: Table,
        sought: Option<&SoughtMessages>,
    ) -> ClientReport {
        let open = self.open.iter();
        ClientReport {
            protocol: "AMQP 0-9-1".into(),
            user: self.client.user().into(),
            vhost: self.client.vhost().into(),
            properties,
            terms,
            channels: open
                .map(|(number, channel)| channel.report(*number, sought))
                .collect(),
        }
    }

    pub fn arriving_bytes(&self) -> usize {
        self.arriving_bytes
    }

    pub fn unanswered_bytes(&self) -> usize {
        self.unanswered_bytes
    }

    pub fn holds_unstored(&self) -> bool {
        self.open.values().any(|channel| channel.holds_unstored())
    }

    pub fn is_publishing(&self) -> bool {
        self.open.values().any(|channel| channel.is_publishing())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.open
            .values()
            .filter_map(|channel| channel.next_deadline())
            .min()
    }

    pub fn close(&mut self, parting: Parting) {
        if parting == Parting::ClientLeft && !self.parked.is_empty() {
            return self.farewell = Some(Farewell::Delayed);
        }
        self.parked = Parked::default();
        self.opening = None;
        self.open
            .values_mut()
            .for_each(|channel| channel.close(Closure::WithConnection, parting));
        self.farewell = Some(if parting == Parting::ClientLeft {
            Farewell::Due
        } else {
            Farewell::Done
        });
    }

    pub fn is_drained(&self) -> bool {
        self.open.is_empty() && matches!(self.farewell, Some(Farewell::Done))
    }
}

pub fn method_in(frame: Frame<'_>) -> MethodId {
    if frame.kind == Kind::Method {
        MethodId::of(frame.payload)
    } else {
        MethodId::default()
    }
}
