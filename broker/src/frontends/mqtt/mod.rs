//! MQTT, as a translation onto a session, on `amq.topic`.

mod connected;
mod consumers;
mod deliveries;
mod errors;
mod greeting;
mod matching;
mod publishing;
mod resources;
mod retained;
mod sessions;
mod steps;
mod subscriptions;
mod terms;

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use connected::Connected;
use errors::ending_failure;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use greeting::{Greeting, Welcome};
use postern_catalog::ConnectionId;
use postern_protocol::mqtt::{Connect, Failure, Frame, Incoming, Reason, Version};
use postern_protocol::{Table, table};
use postern_queue::Parting;
pub use resources::MqttResources;
pub use sessions::{MqttSessions, keep_up};
use terms::Terms;
use tokio::time::Instant;

use crate::frontends::connection::{Ending, Intake, Listened, Outlet, Protocol, Subprotocols};
use crate::session::auth::Login;
use crate::session::{ClientReport, Loader, SoughtMessages};

/// A stranger gets no large buffer by asking for one.
const MAX_CONNECT_BYTES: usize = 64 << 10;

pub struct Mqtt {
    resources: Arc<MqttResources>,
    id: ConnectionId,
    peer: SocketAddr,
    terms: Terms,
    stage: Stage,
}

enum Stage {
    New,
    Connecting(LocalBoxFuture<'static, Result<Welcome, Failure>>),
    Connected(Box<Connected>),
    Refused(Failure),
    Over,
}

impl Mqtt {
    fn connected(&self) -> Option<&Connected> {
        match &self.stage {
            Stage::Connected(connected) => Some(connected),
            _ => None,
        }
    }

    fn take_connect(&mut self, input: &mut BytesMut) -> Result<Intake, Failure> {
        Connect::check_start(input)?;
        let Some(frame) = Frame::peek(input, MAX_CONNECT_BYTES)? else {
            return Ok(Intake::NeedsInput);
        };
        self.terms = Terms::of_version(Connect::version_in(frame)?);
        let connect = Connect::parse(frame)?;
        self.terms = Terms::of(&connect);
        let greeting = Greeting::read(self.resources.clone(), &connect)?;
        self.stage = Stage::Connecting(greeting.answer(self.id, self.peer).boxed_local());
        input.advance(frame.size);
        Ok(Intake::Busy)
    }

    fn take_packets(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Result<Intake, Failure> {
        let connected = match &mut self.stage {
            Stage::New => return self.take_connect(input),
            Stage::Connected(connected) => connected,
            _ => return Ok(Intake::Busy),
        };
        while !connected.has_disconnected() {
            let Some(frame) = Frame::peek(input, self.resources.max_packet_size())? else {
                return Ok(Intake::NeedsInput);
            };
            let takes_more = output.len() < output_limit && connected.takes_packets();
            if !takes_more
                || !connected.take(Incoming::parse(frame, self.terms.version)?, output)?
            {
                break;
            }
            input.advance(frame.size);
        }
        Ok(Intake::Busy)
    }
}

impl Listened for Mqtt {
    const NAME: &str = "mqtt";
    const WEBSOCKET: Option<Subprotocols> = Some(Subprotocols {
        names: &["mqtt", "mqttv3.1"],
        prefers_text: false,
    });

    type Resources = MqttResources;

    fn new(resources: Arc<MqttResources>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            resources,
            id,
            peer,
            terms: Terms::of_version(Version::V3_1_1),
            stage: Stage::New,
        }
    }
}

impl Protocol for Mqtt {
    fn receive(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Intake {
        self.take_packets(input, output, output_limit)
            .unwrap_or_else(|failure| {
                match &mut self.stage {
                    Stage::Connected(connected) => _ = connected.failure.get_or_insert(failure),
                    stage => *stage = Stage::Refused(failure),
                }
                Intake::Busy
            })
    }

    fn arriving_bytes(&self, input: &[u8]) -> usize {
        Frame::declared_size(input)
            .unwrap_or(0)
            .min(self.resources.max_packet_size())
    }

    fn unanswered_bytes(&self) -> usize {
        self.connected().map_or(0, Connected::unanswered_bytes)
    }

    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        if let Stage::Connecting(task) = &mut self.stage
            && let Poll::Ready(answer) = task.poll_unpin(context)
        {
            self.stage = match answer {
                Ok(welcome) => Stage::Connected(
                    Connected::new(self.resources.clone(), self.terms, welcome, output).into(),
                ),
                Err(failure)
                    if matches!(
                        failure.reason,
                        Reason::UnspecifiedError | Reason::SessionTakenOver
                    ) =>
                {
                    Stage::Refused(Reason::ServerUnavailable.because(failure))
                }
                Err(failure) => Stage::Refused(failure),
            };
        }
        if let Stage::Connected(connected) = &mut self.stage {
            connected.advance(context, output, outlet, loader);
        }
    }

    fn holds_unstored(&self) -> bool {
        self.connected()
            .is_some_and(|connected| connected.driver.session.holds_unstored())
    }

    fn wanted_ending(&self) -> Option<Ending> {
        let failure = match &self.stage {
            Stage::Connected(connected) if connected.has_disconnected() => {
                return Some(Ending::ClientClosed);
            }
            Stage::Connected(connected) => connected.failure.as_ref()?,
            Stage::Refused(failure) => failure,
            _ => return None,
        };
        Some(Ending::Violation(failure.to_string().into()))
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.connected()?.next_deadline()
    }

    fn login(&self) -> Option<&Login> {
        Some(self.connected()?.driver.session.client().login())
    }

    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ClientReport> {
        let Connected {
            client_id, driver, ..
        } = self.connected()?;
        let (session, name) = (&driver.session, || client_id.as_str().into());
        let mut channel = session.report(1, true, sought, |number| {
            (format!("{client_id}-{number}"), Table::new())
        });
        channel.shared_prefetch = self.terms.window.into();
        Some(ClientReport {
            protocol: self.terms.version.name().into(),
            user: session.client().user().into(),
            vhost: session.client().vhost().into(),
            properties: table([("client_id", name()), ("connection_name", name())]),
            terms: table([("timeout", self.terms.keep_alive.as_secs().into())]),
            channels: vec![channel],
        })
    }

    fn silence_limit(&self) -> Option<Duration> {
        Some(self.terms.keep_alive * 3 / 2)
            .filter(|limit| !limit.is_zero() && self.connected().is_some())
    }

    fn close(&mut self, parting: Parting) {
        match &mut self.stage {
            Stage::Connected(connected) => connected.close(parting),
            Stage::Connecting(_) => {
                self.stage = Stage::Refused(
                    Reason::ServerUnavailable
                        .because("this node cannot open the client's session now; try again"),
                )
            }
            _ => {}
        }
    }

    fn is_drained(&self) -> bool {
        self.connected().is_none_or(Connected::is_drained)
    }

    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8> {
        let mut sender = self.terms.sender(output);
        match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Refused(failure) => sender.refuse(&failure),
            Stage::Connected(connected) if *ending != Ending::ClientClosed => {
                connected
                    .failure
                    .or_else(|| ending_failure(ending))
                    .iter()
                    .for_each(|failure| sender.disconnect(failure));
            }
            _ => {}
        }
        Vec::new()
    }
}
