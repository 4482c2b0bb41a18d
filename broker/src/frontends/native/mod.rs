//! The native protocol, as a translation onto a session.

mod answers;
mod catalog;
mod commands;

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::ConnectionId;
use postern_protocol::native::{
    Code, Connect, FrameLimit, Request, Tag, Violation, frame, write_error_event,
};
use tokio::time::Instant;

use answers::{Awaited, Responder};

use crate::frontends::connection::{ChannelReport, ClientReport, Ending, Intake, Outlet, Protocol};
use crate::server::node::Node;
use crate::session::{Client, Loader, Session};
use postern_queue::Parting;

pub struct Native {
    node: Arc<Node>,
    id: ConnectionId,
    peer: SocketAddr,
    /// What the client asked for in CONNECT.
    settings: Option<Connect>,
    session: Option<Session<Awaited>>,
    /// A login or a change to the catalog. Later commands wait for it.
    task: Option<LocalBoxFuture<'static, Finished>>,
    violation: Option<Violation>,
    is_closing: bool,
}

struct Finished {
    response: Vec<u8>,
    logged_in: Option<Client>,
}

impl Native {
    fn frames(&self) -> FrameLimit {
        self.settings
            .as_ref()
            .map(|settings| settings.frames)
            .unwrap_or_default()
    }

    fn responder<'a>(&self, output: &'a mut Vec<u8>) -> Responder<'a> {
        Responder {
            output,
            encoding: self.frames().encoding,
            connection: self.id.number,
        }
    }

    fn take_frames(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Result<Intake, Violation> {
        loop {
            let FrameLimit { encoding, max_size } = self.frames();
            // A stranger gets no large buffer by asking for one.
            let max_size = if self.is_logged_in() {
                max_size
            } else {
                max_size.min(frame::DEFAULT_MAX_SIZE)
            };
            if self.task.is_some() && !input.is_empty() {
                return Ok(Intake::Busy);
            }
            let Some(frame) =
                frame::peek(input, max_size).map_err(|error| Violation::new(None, error))?
            else {
                return Ok(Intake::NeedsInput);
            };
            let has_room = output.len() < output_limit
                && self.session.as_ref().is_none_or(Session::has_credit);
            if !has_room || !self.try_command(&Request::parse(encoding, frame)?, output) {
                return Ok(Intake::Busy);
            }
            input.advance(frame::PREFIX_LEN + frame.len());
        }
    }
}

impl Protocol for Native {
    const NAME: &str = "native";

    fn new(node: Arc<Node>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            node,
            id,
            peer,
            settings: None,
            session: None,
            task: None,
            violation: None,
            is_closing: false,
        }
    }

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
            .min(self.frames().max_size)
    }

    fn unanswered_bytes(&self) -> usize {
        self.session.as_ref().map_or(0, Session::unanswered_bytes)
    }

    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        if let Some(Poll::Ready(finished)) = self.task.as_mut().map(|task| task.poll_unpin(context))
        {
            self.task = None;
            output.extend(finished.response);
            if let Some(client) = finished.logged_in {
                self.session = Some(Session::new(client, self.node.settings.native_ack_timeout));
            }
        }
        let mut responder = self.responder(output);
        let Some(session) = &mut self.session else {
            return;
        };
        session.advance(context);
        session.take_outcomes(|awaited, outcome| responder.answer(awaited, outcome));
        if !self.is_closing && outlet.has_room(responder.output) {
            session.take_notices(context, loader, |notice| {
                responder.notify(notice, outlet);
                outlet.has_room(responder.output)
            });
        }
    }

    fn holds_unstored(&self) -> bool {
        self.session.as_ref().is_some_and(Session::holds_unstored)
    }

    fn wanted_ending(&self) -> Option<Ending> {
        self.violation
            .as_ref()
            .map(|violation| Ending::Violation(violation.cause.clone().into()))
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.session.as_ref()?.next_deadline()
    }

    fn is_logged_in(&self) -> bool {
        self.session.is_some()
    }

    fn report(&self) -> Option<ClientReport> {
        let (session, settings) = (self.session.as_ref()?, self.settings.as_ref()?);
        Some(ClientReport {
            protocol: Self::NAME.into(),
            user: session.client().user().into(),
            vhost: settings.vhost.clone(),
            properties: [("connection_name".into(), settings.client_name.clone())].into(),
            channels: vec![ChannelReport::of(session, 1, true, |number| {
                Tag {
                    connection: self.id.number,
                    number,
                }
                .to_string()
            })],
        })
    }

    fn silence_limit(&self) -> Option<Duration> {
        self.settings
            .as_ref()?
            .heartbeat
            .map(|interval| 2 * interval)
    }

    fn close(&mut self, parting: Parting) {
        self.is_closing = true;
        if let Some(session) = &mut self.session {
            session.close(parting);
        }
    }

    fn is_drained(&self) -> bool {
        self.task.is_none() && self.session.as_ref().is_none_or(Session::is_drained)
    }

    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8> {
        (self.task, self.session) = (None, None);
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
            None => write_error_event(output, self.frames().encoding, &code.because(ending)),
        }
        Vec::new()
    }
}
