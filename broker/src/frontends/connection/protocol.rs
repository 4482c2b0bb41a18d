//! What a protocol implements to be served by the connection actor: it decodes frames, and translates them.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use bytes::BytesMut;
use postern_catalog::ConnectionId;
use postern_queue::Parting;
use tokio::time::Instant;

use super::{Outlet, Subprotocols};
use crate::session::auth::Login;
use crate::session::{ClientReport, Loader, SoughtMessages};

/// A protocol that has a listener.
pub trait Listened: Protocol {
    const NAME: &str;
    /// Set if its clients may come by WebSocket.
    const WEBSOCKET: Option<Subprotocols> = None;

    /// What each connection of this protocol is handed.
    type Resources: Send + Sync + 'static;

    fn new(resources: Arc<Self::Resources>, id: ConnectionId, peer: SocketAddr) -> Self;
}

/// Translates between bytes and a session.
pub trait Protocol: 'static {
    /// The protocol that is to have the connection in this one's place, since the input starts as its own does.
    fn successor(&self, _input: &[u8]) -> Option<Box<dyn Protocol>> {
        None
    }

    /// The client has shown this certificate, in DER, and the listener trusts it.
    fn note_certificate(&mut self, _: &[u8]) {}

    /// Acts on the frames at the start of `input` and removes them, while `output` is shorter than `output_limit`.
    fn receive(
        &mut self,
        input: &mut BytesMut,
        output: &mut Vec<u8>,
        output_limit: usize,
    ) -> Intake;

    /// The declared size of the message that is being read, of which `input` is the latest part.
    fn arriving_bytes(&self, input: &[u8]) -> usize;

    /// What has been received and awaits its commit.
    fn unanswered_bytes(&self) -> usize;

    /// Input has come that cannot be received until the node has a lease again.
    fn note_held_input(&mut self) {}

    /// Moves the work in hand on, and writes what the client is to be told.
    fn advance(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    );

    /// Whether broadcasts or direct replies wait for the client in memory that others may need.
    fn holds_unstored(&self) -> bool;

    /// Set once the protocol has a reason of its own to end the connection.
    fn wanted_ending(&self) -> Option<Ending>;

    /// When `advance` must be called even if nothing happens.
    fn next_deadline(&self) -> Option<Instant>;

    /// `None` until the client has logged in.
    fn login(&self) -> Option<&Login>;

    /// `None` until the client has logged in.
    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ClientReport>;

    /// How long the client has agreed to be silent at most.
    fn silence_limit(&self) -> Option<Duration>;

    /// No more is received after this, and no more delivered.
    fn close(&mut self, parting: Parting);

    /// Whether everything that was received has been carried out.
    fn is_drained(&self) -> bool;

    /// Says why the connection ends, and gives back what the client held. Returns what the client is to answer, if anything.
    fn finish(&mut self, ending: &Ending, output: &mut Vec<u8>) -> Vec<u8>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    NeedsInput,
    /// A whole frame waits for earlier work, or for the client to read.
    Busy,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ending {
    #[error("the client closed the connection")]
    ClientClosed,
    #[error("{0}")]
    Violation(Cow<'static, str>),
    #[error("the client did not log in within {0:?}")]
    NoLogin(Duration),
    #[error("the login's token has expired")]
    LoginExpired,
    #[error("the client sent nothing for {0:?}, though it had agreed to heartbeats")]
    Silent(Duration),
    #[error(
        "the client took over {0:?} to send a large message while others waited to send theirs"
    )]
    SlowMessage(Duration),
    #[error("the client read nothing for {0:?}")]
    NotReading(Duration),
    #[error(
        "the client read nothing for {0:?} while its broadcasts or replies held memory that others needed"
    )]
    HoldsMemory(Duration),
    #[error(
        "a large message was removed from its queue while it was still being sent to this slow client"
    )]
    FrameLost,
    #[error("{0}")]
    ByNode(Cow<'static, str>),
}
