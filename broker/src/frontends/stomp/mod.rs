//! STOMP, as a translation onto a session.

mod awaited;
mod connected;
mod deliveries;
mod errors;
mod sending;
mod subscriptions;
mod transactions;

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use connected::Connected;
use errors::Refusal;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::{ConnectionId, DEFAULT_VHOST};
use postern_memory::SMALL_BYTES;
use postern_protocol::stomp::{Connect, Decoder, Failure, Heartbeats, Sender, Version};
use postern_protocol::{MessageLimits, Table, table};
use postern_queue::Parting;
use tokio::time::Instant;

use crate::frontends::connection::{Ending, Intake, Listened, Outlet, Protocol, Subprotocols};
use crate::session::auth::Login;
use crate::session::{
    Client, ClientReport, Loader, Session, SessionError, Sessions, SoughtMessages,
};

/// A stranger gets no large buffer by asking for one. A token must fit.
const MAX_CONNECT_BYTES: usize = 16 << 10;
/// A browser runs the timers of a hidden page late.
const TOLERATED_INTERVALS: u32 = 3;

pub struct StompResources {
    pub sessions: Arc<Sessions>,
    pub ack_timeout: Duration,
}

pub struct Stomp {
    resources: Arc<StompResources>,
    id: ConnectionId,
    peer: SocketAddr,
    decoder: Decoder,
    version: Version,
    heartbeats: Heartbeats,
    next_heartbeat: Option<Instant>,
    stage: Stage,
    refusal: Option<Refusal>,
}

enum Stage {
    New,
    Connecting(LocalBoxFuture<'static, Result<Client, SessionError>>),
    Connected(Box<Connected>),
    Over,
}

impl Stomp {
    fn connected(&self) -> Option<&Connected> {
        match &self.stage {
            Stage::Connected(connected) => Some(connected),
            _ => None,
        }
    }

    fn limits(&self) -> MessageLimits {
        let limits = self.resources.sessions.message_limits;
        match self.stage {
            Stage::New => MessageLimits {
                body_bytes: MAX_CONNECT_BYTES,
                header_bytes: MAX_CONNECT_BYTES,
                ..limits
            },
            _ => limits,
        }
    }

    fn take_frames(&mut self, input: &mut BytesMut) -> Result<Intake, Refusal> {
        loop {
            let takes_frames = matches!(self.stage, Stage::New)
                || self.connected().is_some_and(Connected::takes_frames);
            if !takes_frames || self.refusal.is_some() {
                return Ok(if input.is_empty() {
                    Intake::NeedsInput
                } else {
                    Intake::Busy
                });
            }
            let peeked = self.decoder.peek(input, self.version, self.limits());
            let Some(frame) = peeked.map_err(|failure| (failure, None))? else {
                return Ok(Intake::NeedsInput);
            };
            let receipt = frame.short("receipt").map_err(|failure| (failure, None))?;
            let taken = match &mut self.stage {
                Stage::Connected(connected) => connected.take(&frame, receipt.map(str::to_owned)),
                _ => Connect::parse(&frame)
                    .map(|connect| self.connect(connect))
                    .map(|()| true),
            };
            if !taken.map_err(|failure| (failure, receipt.map(str::to_owned)))? {
                return Ok(Intake::Busy);
            }
            self.decoder.pop(input);
        }
    }

    fn connect(&mut self, connect: Connect) {
        (self.version, self.heartbeats) = (connect.version, connect.heartbeats);
        let (sessions, id, peer) = (self.resources.sessions.clone(), self.id, self.peer);
        let entering = async move {
            let login = match (&connect.user, &connect.password) {
                (None, None) if sessions.authenticator.is_local_mode() => Login::local_guest(),
                (_, None) => return Err(SessionError::BadCredentials),
                (user, Some(password)) => {
                    Client::log_in(
                        &sessions,
                        peer,
                        user.as_deref().unwrap_or_default(),
                        password,
                    )
                    .await?
                }
            };
            Client::connect(
                sessions,
                id,
                login,
                connect.vhost.as_deref().unwrap_or(DEFAULT_VHOST),
            )
            .await
        };
        self.stage = Stage::Connecting(entering.boxed_local());
    }

    fn welcome(&mut self, entered: Result<Client, SessionError>, sender: &mut Sender<'_>) {
        match entered {
            Ok(client) => {
                let name = format!("session-{}", client.new_message_id());
                sender.connected(&name, self.heartbeats);
                self.next_heartbeat = self.heartbeats.to_client.map(|_| Instant::now());
                let (session, memory) = (
                    Session::new(client, self.resources.ack_timeout),
                    &self.resources.sessions.memory,
                );
                self.stage = Stage::Connected(
                    Connected::new(session, name, self.version, memory.transactions.share()).into(),
                );
            }
            Err(error) => {
                tracing::warn!(peer = %self.peer, "refused a login");
                let hint = if matches!(error, SessionError::NoVhostAccess { .. }) {
                    "; the header host names the vhost"
                } else {
                    ""
                };
                (self.stage, self.refusal) = (
                    Stage::Over,
                    Some((
                        Failure::new("Bad CONNECT", format_args!("{error}{hint}")),
                        None,
                    )),
                );
            }
        }
    }
}

impl Listened for Stomp {
    const NAME: &str = "stomp";
    const WEBSOCKET: Option<Subprotocols> = Some(Subprotocols {
        names: &["v12.stomp", "v11.stomp", "v10.stomp"],
        prefers_text: true,
    });
    type Resources = StompResources;

    fn new(resources: Arc<StompResources>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            resources,
            id,
            peer,
            decoder: Decoder::default(),
            version: Version::default(),
            heartbeats: Heartbeats::default(),
            next_heartbeat: None,
            stage: Stage::New,
            refusal: None,
        }
    }
}

impl Protocol for Stomp {
    fn receive(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Intake {
        if output.len() >= output_limit {
            return Intake::Busy;
        }
        self.take_frames(input).unwrap_or_else(|refusal| {
            self.refusal = Some(refusal);
            Intake::Busy
        })
    }

    /// A frame need not say how large it will be.
    fn arriving_bytes(&self, input: &[u8]) -> usize {
        let most = self.limits().body_bytes;
        self.decoder
            .frame_bytes()
            .unwrap_or(if input.len() > SMALL_BYTES { most } else { 0 })
            .min(most + self.limits().header_bytes)
    }

    fn unanswered_bytes(&self) -> usize {
        self.connected()
            .map_or(0, |connected| connected.driver.session.unanswered_bytes())
    }

    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        let mut sender = Sender {
            output,
            version: self.version,
        };
        if let Stage::Connecting(task) = &mut self.stage
            && let Poll::Ready(entered) = task.poll_unpin(context)
        {
            self.welcome(entered, &mut sender);
        }
        if let Stage::Connected(connected) = &mut self.stage
            && let Err(refusal) = connected.advance(context, &mut sender, outlet, loader)
        {
            // It is about an earlier frame than any that was refused as it came.
            self.refusal = Some(refusal);
        }
        if self.next_heartbeat.is_some_and(|due| due <= Instant::now()) {
            self.next_heartbeat = self
                .heartbeats
                .to_client
                .map(|interval| Instant::now() + interval / 2);
            if sender.output.is_empty() {
                sender.heartbeat();
            }
        }
    }

    fn holds_unstored(&self) -> bool {
        self.connected()
            .is_some_and(|connected| connected.driver.session.holds_unstored())
    }

    fn wanted_ending(&self) -> Option<Ending> {
        let has_disconnected = self
            .connected()
            .is_some_and(|connected| connected.farewell.is_some());
        let violation = self
            .refusal
            .as_ref()
            .map(|(failure, _)| Ending::Violation(failure.to_string().into()));
        violation.or(has_disconnected.then_some(Ending::ClientClosed))
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.connected()?
            .driver
            .next_deadline()
            .into_iter()
            .chain(self.next_heartbeat)
            .min()
    }

    fn login(&self) -> Option<&Login> {
        Some(self.connected()?.driver.session.client().login())
    }

    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ClientReport> {
        let Connected {
            driver,
            subscriptions,
            ..
        } = self.connected()?;
        let client = driver.session.client();
        Some(ClientReport {
            protocol: format!("STOMP {}", self.version.name()),
            user: client.user().into(),
            vhost: client.vhost().into(),
            properties: table([("product", "STOMP client".into())]),
            terms: table([(
                "timeout",
                self.heartbeats
                    .from_client
                    .unwrap_or_default()
                    .as_secs()
                    .into(),
            )]),
            channels: vec![driver.session.report(1, true, sought, |number| {
                (subscriptions.name_of(number), Table::new())
            })],
        })
    }

    fn silence_limit(&self) -> Option<Duration> {
        self.connected()
            .and(self.heartbeats.from_client)
            .map(|interval| interval * TOLERATED_INTERVALS)
    }

    fn close(&mut self, parting: Parting) {
        match &mut self.stage {
            Stage::Connected(connected) => connected.driver.close(parting),
            stage => *stage = Stage::Over,
        }
    }

    fn is_drained(&self) -> bool {
        self.connected()
            .is_none_or(|connected| connected.driver.is_drained())
    }

    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8> {
        let is_drained = self.is_drained();
        let farewell = self
            .connected()
            .and_then(|connected| connected.farewell.clone());
        let mut sender = Sender {
            output,
            version: self.version,
        };
        match (self.refusal.take(), farewell) {
            (Some((failure, receipt)), _) => sender.error(&failure, receipt.as_deref()),
            (None, Some(receipt)) if is_drained => receipt.iter().for_each(|id| sender.receipt(id)),
            (None, Some(receipt)) => sender.error(
                &Failure::new(
                    "internal_error",
                    "some of what was sent may not have been carried out",
                ),
                receipt.as_deref(),
            ),
            (None, None) if *ending == Ending::ClientClosed => {}
            (None, None) => sender.error(&Failure::new("connection_forced", ending), None),
        }
        (self.stage, self.next_heartbeat) = (Stage::Over, None);
        Vec::new()
    }
}
