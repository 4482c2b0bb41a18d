//! AMQP 0-9-1, as a translation onto a session for each channel.

mod blocking;
mod certificate;
mod channel;
mod channels;
pub(super) mod errors;
mod handshake;
mod parked;
mod resources;
pub(super) mod topology;
mod v1;

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use blocking::Blocking;
use bytes::{Buf, BytesMut};
pub use certificate::LoginFrom;
use channel::Taken;
use channels::{Channels, method_in};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use handshake::Handshake;
use postern_catalog::ConnectionId;
use postern_protocol::amqp::frame::{Frame, Kind, PROTOCOL_HEADER, Sender};
use postern_protocol::amqp::{Code, Failure, Method, MethodId};
use postern_protocol::amqp1;
use postern_queue::Parting;
pub use resources::AmqpResources;
use tokio::time::Instant;
use v1::Amqp1;

use crate::frontends::connection::{Ending, Intake, Listened, Outlet, Protocol};
use crate::session::auth::{BadToken, Login};
use crate::session::{ClientReport, Loader, SoughtMessages};

/// Less than half of the shortest interval, which is a second.
const HEARTBEAT_GRID_NANOS: u32 = 250_000_000;

pub struct Amqp {
    resources: Arc<AmqpResources>,
    has_header: bool,
    handshake: Handshake,
    /// `None` until the connection is open.
    channels: Option<Channels>,
    /// The check of a new token.
    renewal: Option<LocalBoxFuture<'static, Result<(), BadToken>>>,
    blocking: Blocking,
    next_heartbeat: Option<Instant>,
    last_word: Option<LastWord>,
}

/// What ends the connection, when it is this protocol that ends it.
enum LastWord {
    ProtocolHeader,
    Close(Failure),
    CloseOk,
}

impl Amqp {
    fn sender<'a>(&self, output: &'a mut Vec<u8>) -> Sender<'a> {
        Sender {
            output,
            channel: 0,
            max_size: self.handshake.terms.frame_max,
        }
    }

    fn take_header(&mut self, input: &mut BytesMut, output: &mut Vec<u8>) {
        let start = &input[..input.len().min(PROTOCOL_HEADER.len())];
        if ![PROTOCOL_HEADER, amqp1::SASL_HEADER, amqp1::PROTOCOL_HEADER]
            .iter()
            .any(|header| header.starts_with(start))
        {
            self.last_word = Some(LastWord::ProtocolHeader);
        } else if input.len() >= PROTOCOL_HEADER.len() {
            input.advance(PROTOCOL_HEADER.len());
            self.has_header = true;
            self.handshake.greet(&mut self.sender(output));
        }
    }

    fn take_frames(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Result<Intake, Failure> {
        while self.has_header
            && self.last_word.is_none()
            && let Some(frame) = Frame::peek(input, self.handshake.terms.frame_max)?
        {
            if output.len() >= output_limit {
                return Ok(Intake::Busy);
            }
            let taken = self.take_frame(frame, output);
            if taken.map_err(|failure| failure.during(method_in(frame)))? != Taken::Yes {
                return Ok(Intake::Busy);
            }
            input.advance(frame.size());
        }
        Ok(if self.last_word.is_some() {
            Intake::Busy
        } else {
            Intake::NeedsInput
        })
    }

    fn take_frame(&mut self, frame: Frame<'_>, output: &mut Vec<u8>) -> Result<Taken, Failure> {
        let mut sender = self.sender(output);
        match (frame.kind, frame.channel, &mut self.channels) {
            (Kind::Heartbeat, 0, _) => Ok(Taken::Yes),
            (Kind::Method, 0, _) => self.take_method(Method::parse(frame.payload)?),
            (Kind::Method | Kind::Header | Kind::Body, 1.., Some(channels)) => {
                channels.take(frame, &mut sender)
            }
            (_, 1.., None) if self.handshake.is_busy() => Ok(Taken::NotYet),
            (kind, channel, _) => Err(Code::UnexpectedFrame.because(format_args!(
                "unexpected {kind:?} frame on channel {channel}"
            ))),
        }
    }

    fn take_method(&mut self, method: Method<'_>) -> Result<Taken, Failure> {
        match (method, &self.channels) {
            _ if self.handshake.is_busy() || self.renewal.is_some() => return Ok(Taken::NotYet),
            (Method::ConnectionClose { .. }, _) => self.last_word = Some(LastWord::CloseOk),
            (Method::ConnectionUpdateSecret { secret, .. }, Some(channels)) => {
                let token = String::from_utf8_lossy(secret).into_owned();
                self.renewal = Some(channels.client().renew_login(token).boxed_local());
            }
            (_, Some(_)) => {
                return Err(Code::ChannelError.because(
                    "this method is not allowed on channel 0 once the connection is open",
                ));
            }
            (_, None) => self.handshake.take(method)?,
        }
        Ok(Taken::Yes)
    }

    fn move_on(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Failure> {
        if let Some(interval) = self.handshake.terms.heartbeat
            && let now = Instant::now()
            && self.next_heartbeat.is_none_or(|due| due <= now)
        {
            let next = on_heartbeat_grid(self.resources.started, now + interval / 2);
            let previous = self.next_heartbeat.replace(next);
            if previous.is_some() && sender.output.is_empty() {
                sender.heartbeat();
            }
        }
        let Some(channels) = &mut self.channels else {
            let client = self.handshake.advance(context, sender)?;
            self.channels =
                client.map(|client| Channels::new(&self.resources, client, self.handshake.terms));
            return Ok(());
        };
        if let Some(Poll::Ready(renewed)) =
            self.renewal.as_mut().map(|task| task.poll_unpin(context))
        {
            self.renewal = None;
            let refused =
                |cause| Code::NotAllowed.because(format_args!("the new token is refused: {cause}"));
            renewed.map_err(|cause| refused(cause).during(MethodId::UPDATE_SECRET))?;
            sender.method(Method::ConnectionUpdateSecretOk);
        }
        channels.advance(context, sender, outlet, loader)?;
        if self.handshake.terms.hears_of_blocking {
            self.blocking
                .advance(&self.resources.readiness, channels.is_publishing(), sender);
        }
        Ok(())
    }

    /// What the connection is to be closed with. Any other last word is written at once.
    fn last_failure(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Option<Failure> {
        match (self.last_word.take(), ending) {
            (Some(LastWord::ProtocolHeader), _) => output.extend_from_slice(PROTOCOL_HEADER),
            (Some(LastWord::CloseOk), _) if self.is_drained() => {
                self.sender(output).method(Method::ConnectionCloseOk)
            }
            (None, Ending::ClientClosed | Ending::Silent(_)) => {}
            (Some(LastWord::Close(failure)), _) => return Some(failure),
            (Some(LastWord::CloseOk), _) => {
                return Some(
                    Code::InternalError
                        .because("some of what was sent may not have been carried out"),
                );
            }
            (None, Ending::Violation(_)) => return Some(Code::FrameError.because(ending)),
            (None, _) => return Some(Code::ConnectionForced.because(ending)),
        }
        None
    }
}

/// A little earlier, so that one wake-up of a thread serves many idle connections.
fn on_heartbeat_grid(started: Instant, time: Instant) -> Instant {
    let since_start = time.saturating_duration_since(started);
    time - Duration::from_nanos((since_start.subsec_nanos() % HEARTBEAT_GRID_NANOS).into())
}

impl Listened for Amqp {
    const NAME: &str = "amqp";

    type Resources = AmqpResources;

    fn new(resources: Arc<AmqpResources>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            handshake: Handshake::new(resources.clone(), id, peer),
            resources,
            has_header: false,
            channels: None,
            renewal: None,
            blocking: Blocking::default(),
            next_heartbeat: None,
            last_word: None,
        }
    }
}

impl Protocol for Amqp {
    fn successor(&self, input: &[u8]) -> Option<Box<dyn Protocol>> {
        let is_version_1 = !self.has_header
            && [amqp1::SASL_HEADER, amqp1::PROTOCOL_HEADER]
                .iter()
                .any(|header| input.starts_with(*header));
        is_version_1.then(|| {
            Box::new(Amqp1::new(
                self.resources.clone(),
                self.handshake.for_version_1(),
            )) as _
        })
    }

    fn note_certificate(&mut self, der: &[u8]) {
        self.handshake.note_certificate(der);
    }

    fn receive(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Intake {
        if !self.has_header {
            self.take_header(input, output);
        }
        self.take_frames(input, output, output_limit)
            .unwrap_or_else(|failure| {
                self.last_word = Some(LastWord::Close(failure));
                Intake::Busy
            })
    }

    fn arriving_bytes(&self, _: &[u8]) -> usize {
        self.channels.as_ref().map_or(0, Channels::arriving_bytes)
    }

    fn unanswered_bytes(&self) -> usize {
        self.channels.as_ref().map_or(0, Channels::unanswered_bytes)
    }

    fn holds_unstored(&self) -> bool {
        self.channels.as_ref().is_some_and(Channels::holds_unstored)
    }

    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        if let Err(failure) = self.move_on(context, &mut self.sender(output), outlet, loader) {
            self.last_word.get_or_insert(LastWord::Close(failure));
        }
    }

    fn wanted_ending(&self) -> Option<Ending> {
        self.last_word.as_ref().map(|word| match word {
            LastWord::ProtocolHeader => {
                Ending::Violation("the client speaks neither AMQP 0-9-1 nor 1.0".into())
            }
            LastWord::Close(failure) => Ending::Violation(failure.to_string().into()),
            LastWord::CloseOk => Ending::ClientClosed,
        })
    }

    fn note_held_input(&mut self) {
        self.blocking.is_input_held = true;
    }

    fn next_deadline(&self) -> Option<Instant> {
        let channels = self.channels.as_ref().and_then(Channels::next_deadline);
        [channels, self.next_heartbeat, self.blocking.next_check()]
            .into_iter()
            .flatten()
            .min()
    }

    fn login(&self) -> Option<&Login> {
        Some(self.channels.as_ref()?.client().login())
    }

    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ClientReport> {
        let properties = self.handshake.client_properties.clone();
        Some(
            self.channels
                .as_ref()?
                .report(properties, self.handshake.report_terms(), sought),
        )
    }

    fn silence_limit(&self) -> Option<Duration> {
        self.handshake.terms.heartbeat.map(|interval| 2 * interval)
    }

    fn close(&mut self, parting: Parting) {
        match &mut self.channels {
            Some(channels) => channels.close(parting),
            None => self.handshake.abandon(),
        }
    }

    fn is_drained(&self) -> bool {
        self.channels.as_ref().is_none_or(Channels::is_drained)
    }

    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8> {
        let failure = self.last_failure(ending, output);
        self.channels = None;
        self.renewal = None;
        self.next_heartbeat = None;
        self.blocking = Blocking::default();
        self.handshake.abandon();
        let mut reply = Vec::new();
        if let Some(failure) = failure {
            self.sender(output).close(&failure);
            self.sender(&mut reply).method(Method::ConnectionCloseOk);
        }
        reply
    }
}
