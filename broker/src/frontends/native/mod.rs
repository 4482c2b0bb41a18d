//! The native protocol, as a translation onto a session.

mod answers;
mod catalog;
mod commands;
mod greeting;
mod scheduling;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use answers::{Awaited, Responder};
use bytes::{Buf, BytesMut};
use commands::Driver;
use futures_util::FutureExt;
use greeting::Greeting;
use postern_catalog::ConnectionId;
use postern_protocol::native::{
    Code, FrameLimit, Request, Tag, Verb, Violation, frame, write_error_event,
};
use postern_protocol::{Table, table};
use postern_queue::Parting;
use tokio::time::Instant;

use crate::frontends::connection::{Ending, Intake, Listened, Outlet, Protocol};
use crate::session::auth::Login;
use crate::session::{ClientReport, Loader, Session, Sessions, SoughtMessages};

pub struct NativeResources {
    pub sessions: Arc<Sessions>,
    pub ack_timeout: Duration,
}

pub struct Native {
    connection: u64,
    ack_timeout: Duration,
    greeting: Greeting,
    /// `None` until the client has logged in.
    driver: Option<Driver>,
    violation: Option<Violation>,
}

impl Native {
    fn session(&self) -> Option<&Session<Awaited>> {
        self.driver.as_ref().map(|driver| &driver.session)
    }

    fn responder<'a>(&self, output: &'a mut Vec<u8>) -> Responder<'a> {
        Responder {
            output,
            encoding: self.greeting.frames().encoding,
            connection: self.connection,
        }
    }

    /// Returns false, having done nothing, if the command must wait for earlier ones.
    fn try_command(&mut self, request: &Request<'_>, output: &mut Vec<u8>) -> bool {
        let verb = match request.verb() {
            verb @ Ok(Verb::Connect | Verb::Auth) => verb,
            _ if self.login().is_none() => {
                Err(Code::AuthRequired.because("log in with CONNECT and AUTH first"))
            }
            verb => verb,
        };
        let is_pipelined = matches!(
            verb,
            Ok(Verb::Publish | Verb::Ack | Verb::Nack | Verb::Heartbeat)
        );
        if !is_pipelined && !self.session().is_none_or(Session::is_idle) {
            return false;
        }
        // Made first, because the answer to CONNECT is in the encoding of its request.
        let mut responder = self.responder(output);
        let frames = self.greeting.frames();
        let started = verb.and_then(|verb| match (verb, &mut self.driver) {
            (Verb::Connect, _) | (_, None) => self.greeting.take(verb, request, &mut responder),
            (Verb::Auth, _) => {
                Err(Code::AlreadyAuthenticated.because("this connection has logged in already"))
            }
            (_, Some(driver)) => commands::start(driver, verb, request, frames, &mut responder),
        });
        if let Err(failure) = started {
            responder.respond(&request.id, Err(failure));
        }
        true
    }

    fn take_frames(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Result<Intake, Violation> {
        loop {
            let FrameLimit { encoding, max_size } = self.greeting.frames();
            // A stranger gets no large buffer by asking for one.
            let max_size = if self.login().is_some() {
                max_size
            } else {
                max_size.min(frame::DEFAULT_MAX_SIZE)
            };
            let is_changing = self.driver.as_ref().is_some_and(Driver::is_changing);
            if (is_changing || self.greeting.login.is_some()) && !input.is_empty() {
                return Ok(Intake::Busy);
            }
            let Some(frame) =
                frame::peek(input, max_size).map_err(|error| Violation::new(None, error))?
            else {
                return Ok(Intake::NeedsInput);
            };
            let takes_more = output.len() < output_limit
                && self.driver.as_ref().is_none_or(Driver::takes_requests);
            if !takes_more || !self.try_command(&Request::parse(encoding, frame)?, output) {
                return Ok(Intake::Busy);
            }
            input.advance(frame::PREFIX_LEN + frame.len());
        }
    }
}

impl Listened for Native {
    const NAME: &str = "native";

    type Resources = NativeResources;

    fn new(resources: Arc<NativeResources>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            connection: id.number,
            ack_timeout: resources.ack_timeout,
            greeting: Greeting::new(resources.sessions.clone(), id, peer),
            driver: None,
            violation: None,
        }
    }
}

impl Protocol for Native {
    fn receive(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Intake {
        self.take_frames(input, output, output_limit)
            .unwrap_or_else(|violation| {
                self.violation = Some(violation);
                Intake::Busy
            })
    }

    fn arriving_bytes(&self, input: &[u8]) -> usize {
        frame::declared_size(input)
            .unwrap_or(0)
            .min(self.greeting.frames().max_size)
    }

    fn unanswered_bytes(&self) -> usize {
        self.session().map_or(0, Session::unanswered_bytes)
    }

    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        if let Some(login) = &mut self.greeting.login
            && let Poll::Ready((response, client)) = login.poll_unpin(context)
        {
            self.greeting.login = None;
            output.extend(response);
            self.driver = client.map(|client| Driver::new(Session::new(client, self.ack_timeout)));
        }
        let mut responder = self.responder(output);
        let Some(driver) = &mut self.driver else {
            return;
        };
        let changed = driver.advance(context, |awaited, outcome| {
            responder.answer(awaited, outcome)
        });
        let encoding = responder.encoding;
        output.extend(changed.unwrap_or_default());
        let write = |notice, output: &mut Vec<u8>, outlet: &mut Outlet| {
            let mut responder = Responder {
                output,
                encoding,
                connection: self.connection,
            };
            responder.notify(notice, outlet);
            Ok::<_, Infallible>(())
        };
        let Ok(()) = driver.deliver(context, output, outlet, loader, write);
    }

    fn holds_unstored(&self) -> bool {
        self.session().is_some_and(Session::holds_unstored)
    }

    fn wanted_ending(&self) -> Option<Ending> {
        self.violation
            .as_ref()
            .map(|violation| Ending::Violation(violation.cause.clone().into()))
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.session()?.next_deadline()
    }

    fn login(&self) -> Option<&Login> {
        Some(self.session()?.client().login())
    }

    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ClientReport> {
        let session = self.session()?;
        let settings = self.greeting.settings.as_ref()?;
        let connection = self.connection;
        let describe = |number| (Tag { connection, number }.to_string(), Table::new());
        let mut channel = session.report(1, true, sought, describe);
        channel.prefetch = channel
            .consumers
            .last()
            .map_or(0, |consumer| consumer.prefetch);
        Some(ClientReport {
            protocol: Self::NAME.into(),
            user: session.client().user().into(),
            vhost: settings.vhost.clone(),
            properties: table([("connection_name", settings.client_name.as_str().into())]),
            terms: Table::new(),
            channels: vec![channel],
        })
    }

    fn silence_limit(&self) -> Option<Duration> {
        Some(2 * self.greeting.settings.as_ref()?.heartbeat?)
    }

    fn close(&mut self, parting: Parting) {
        if let Some(driver) = &mut self.driver {
            driver.close(parting);
        }
    }

    fn is_drained(&self) -> bool {
        self.greeting.login.is_none() && self.driver.as_ref().is_none_or(Driver::is_drained)
    }

    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8> {
        self.greeting.login = None;
        self.driver = None;
        let code = if let Ending::Violation(_) = ending {
            Code::InvalidProtocol
        } else {
            Code::ConnectionClosed
        };
        match self
            .violation
            .as_ref()
            .and_then(|violation| violation.request_id.as_ref())
        {
            _ if *ending == Ending::ClientClosed => {}
            Some(request_id) => self
                .responder(output)
                .respond(request_id, Err(code.because(ending))),
            None => write_error_event(
                output,
                self.greeting.frames().encoding,
                &code.because(ending),
            ),
        }
        Vec::new()
    }
}
