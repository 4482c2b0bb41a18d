//! AMQP 1.0, as a translation onto a session for each channel. It takes a connection over at its protocol header.

mod awaited;
mod channel;
mod consumer;
mod credit;
mod deliveries;
mod errors;
mod handshake;
mod links;
mod management;
mod piecemeal;
mod progress;
mod publisher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use channel::Channel;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
pub use handshake::Handshake;
use handshake::{MAX_FRAME_SIZE, SILENCE_LIMIT};
use postern_catalog::Refusal;
use postern_memory::{SMALL_BYTES, Share};
use postern_protocol::amqp1::{
    Begin, Condition, Failure, Frame, Performative, SASL_HEADER, Sender,
};
use postern_protocol::table;
use postern_queue::Parting;
use tokio::time::Instant;

use super::resources::AmqpResources;
use crate::frontends::connection::{Ending, Intake, Outlet, Protocol};
use crate::session::auth::Login;
use crate::session::{Client, ClientReport, Loader, Seat, SoughtMessages};

type TakingSeat = LocalBoxFuture<'static, Result<Seat, Refusal>>;

pub struct Amqp1 {
    resources: Arc<AmqpResources>,
    handshake: Handshake,
    /// `None` until the connection is open.
    client: Option<Client>,
    channels: BTreeMap<u16, Box<Channel>>,
    beginning: Option<(u16, Begin, TakingSeat)>,
    /// The channel whose attach waits at the start of the input.
    attaching: Option<u16>,
    /// Holds the messages that are still arriving.
    unfinished: Share,
    next_heartbeat: Option<Instant>,
    /// What ends the connection, when it is this protocol that ends it. `Ok` answers the client's close.
    last_word: Option<Result<(), Failure>>,
}

impl Amqp1 {
    pub fn new(resources: Arc<AmqpResources>, handshake: Handshake) -> Self {
        Self {
            unfinished: resources.sessions.memory.transactions.share(),
            resources,
            handshake,
            client: None,
            channels: BTreeMap::new(),
            beginning: None,
            attaching: None,
            next_heartbeat: None,
            last_word: None,
        }
    }

    fn sender<'a>(&self, output: &'a mut Vec<u8>, channel: u16) -> Sender<'a> {
        Sender {
            output,
            channel,
            max_frame_size: self.handshake.max_frame_size,
        }
    }

    fn take_frames(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Result<Intake, Failure> {
        while !input.is_empty() {
            if self.handshake.is_busy()
                || self.beginning.is_some()
                || self.last_word.is_some()
                || output.len() >= output_limit
            {
                return Ok(Intake::Busy);
            } else if self.handshake.expects_header() {
                let Some(header) = input.get(..SASL_HEADER.len()) else {
                    break;
                };
                self.handshake
                    .take_header(header, &mut self.sender(output, 0))?;
                input.advance(header.len());
            } else {
                let Some(frame) = Frame::peek(input, self.handshake.own_max_frame_size())? else {
                    break;
                };
                if !frame.body.is_empty()
                    && !self.take(frame.channel, Performative::parse(frame.body)?, output)?
                {
                    return Ok(Intake::Busy);
                }
                input.advance(frame.size);
            }
        }
        Ok(Intake::NeedsInput)
    }

    /// Returns false if the frame must be offered again later.
    fn take(
        &mut self,
        number: u16,
        performative: Performative<'_>,
        output: &mut Vec<u8>,
    ) -> Result<bool, Failure> {
        let mut sender = self.sender(output, number);
        let Some(client) = &self.client else {
            return self.handshake.take(performative).map(|()| true);
        };
        match (performative, self.channels.get_mut(&number)) {
            (Performative::Close, _) => self.last_word = Some(Ok(())),
            (Performative::Begin(_), None) if number >= self.resources.max_channels => {
                return Err(Condition::FramingError.because(format_args!(
                    "a channel must be below {}",
                    self.resources.max_channels
                )));
            }
            (Performative::Begin(begin), None) => {
                self.beginning = Some((number, begin, client.take_channel_seat().boxed_local()))
            }
            (_, None) => {
                return Err(Condition::IllegalState
                    .because(format_args!("no session has begun on channel {number}")));
            }
            (performative, Some(channel)) => {
                let is_attach = matches!(performative, Performative::Attach(_));
                let may_change_held = self.unfinished.held() > 0
                    || matches!(&performative, Performative::Transfer(transfer) if transfer.has_more);
                let before = if may_change_held {
                    channel.held_bytes()
                } else {
                    0
                };
                let is_taken = channel.take(performative, &mut sender)?;
                self.attaching = (is_attach && !is_taken).then_some(number);
                if may_change_held {
                    let limit = self.unfinished.limit().max(channel.max_message_size());
                    self.unfinished.hold(
                        (self.unfinished.held() + channel.held_bytes()).saturating_sub(before),
                    );
                    if self.unfinished.held() > limit {
                        return Err(Condition::ResourceLimitExceeded.because(format_args!(
                            "partly received messages may hold at most {limit} bytes"
                        )));
                    }
                }
                return Ok(is_taken);
            }
        }
        Ok(true)
    }

    fn move_on(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Failure> {
        let mut sender = self.sender(output, 0);
        let Some(client) = &self.client else {
            self.client = self.handshake.advance(context, &mut sender)?;
            self.next_heartbeat = self
                .client
                .as_ref()
                .and(self.handshake.heartbeat)
                .map(|interval| Instant::now() + interval);
            return Ok(());
        };
        if self.next_heartbeat.is_some_and(|due| due <= Instant::now()) {
            self.next_heartbeat = self
                .handshake
                .heartbeat
                .map(|interval| Instant::now() + interval);
            if sender.output.is_empty() {
                sender.heartbeat();
            }
        }
        if let Some((number, begin, seat)) = &mut self.beginning
            && let Poll::Ready(seat) = seat.poll_unpin(context)
        {
            let (number, begin) = (*number, *begin);
            self.beginning = None;
            let seat = seat.map_err(|refusal| Condition::ResourceLimitExceeded.because(refusal))?;
            sender.channel = number;
            self.channels.insert(
                number,
                Channel::begin(
                    client.clone(),
                    self.resources.ack_timeout,
                    seat,
                    begin,
                    &mut sender,
                )
                .into(),
            );
        }
        let mut outcome = Ok(());
        self.channels.retain(|number, channel| {
            sender.channel = *number;
            let advanced = channel.advance(
                context,
                &mut sender,
                outlet,
                loader,
                self.attaching == Some(*number),
            );
            outcome = std::mem::replace(&mut outcome, Ok(())).and(advanced);
            let has_ended = channel.is_ending && channel.driver.is_drained();
            if has_ended {
                sender.end();
            }
            !has_ended
        });
        if self.unfinished.held() > 0 {
            self.unfinished.hold(
                self.channels
                    .values()
                    .map(|channel| channel.held_bytes())
                    .sum(),
            );
        }
        outcome
    }
}

impl Protocol for Amqp1 {
    fn receive(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Intake {
        self.take_frames(input, output, output_limit)
            .unwrap_or_else(|failure| {
                self.last_word = Some(Err(failure));
                Intake::Busy
            })
    }

    /// A message does not say how large it will be.
    fn arriving_bytes(&self, _: &[u8]) -> usize {
        if self.unfinished.held() > SMALL_BYTES {
            self.resources.sessions.message_limits.body_bytes
        } else {
            0
        }
    }

    fn unanswered_bytes(&self) -> usize {
        self.channels
            .values()
            .map(|channel| channel.driver.session.unanswered_bytes())
            .sum()
    }

    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        if let Err(failure) = self.move_on(context, output, outlet, loader) {
            self.last_word.get_or_insert(Err(failure));
        }
    }

    fn holds_unstored(&self) -> bool {
        self.channels
            .values()
            .any(|channel| channel.driver.session.holds_unstored())
    }

    fn wanted_ending(&self) -> Option<Ending> {
        self.last_word.as_ref().map(|word| match word {
            Ok(()) => Ending::ClientClosed,
            Err(failure) => Ending::Violation(failure.to_string().into()),
        })
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.channels
            .values()
            .filter_map(|channel| channel.next_deadline())
            .chain(self.next_heartbeat)
            .min()
    }

    fn login(&self) -> Option<&Login> {
        Some(self.client.as_ref()?.login())
    }

    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ClientReport> {
        let client = self.client.as_ref()?;
        Some(ClientReport {
            protocol: "AMQP 1-0".into(),
            user: client.user().into(),
            vhost: client.vhost().into(),
            properties: self.handshake.client_properties.clone(),
            terms: table([
                ("auth_mechanism", self.handshake.mechanism.as_str().into()),
                ("frame_max", (MAX_FRAME_SIZE as u64).into()),
                ("timeout", (SILENCE_LIMIT / 2).as_secs().into()),
            ]),
            channels: self
                .channels
                .iter()
                .map(|(number, channel)| channel.report(*number, sought))
                .collect(),
        })
    }

    fn silence_limit(&self) -> Option<Duration> {
        Some(SILENCE_LIMIT)
    }

    fn close(&mut self, parting: Parting) {
        self.beginning = None;
        self.channels
            .values_mut()
            .for_each(|channel| channel.driver.close(parting));
    }

    fn is_drained(&self) -> bool {
        self.channels
            .values()
            .all(|channel| channel.driver.is_drained())
    }

    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8> {
        let failure = match (self.last_word.take(), ending) {
            (Some(Ok(())), _) if self.is_drained() => None,
            (Some(Ok(())), _) => Some(
                Condition::InternalError
                    .because("some of what was sent may not have been carried out"),
            ),
            (Some(Err(failure)), _) => Some(failure),
            (None, Ending::Violation(_)) => Some(Condition::FramingError.because(ending)),
            (None, Ending::Silent(_)) => Some(Condition::ResourceLimitExceeded.because(ending)),
            (None, _) => Some(Condition::ConnectionForced.because(ending)),
        };
        (self.client, self.channels, self.next_heartbeat) = Default::default();
        self.handshake
            .close(failure.as_ref(), &mut self.sender(output, 0));
        Vec::new()
    }
}
