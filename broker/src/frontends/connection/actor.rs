//! The connection actor: pumps bytes between a socket and a protocol, and keeps every deadline with one timer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFuture, AsyncContext, Context, Handler};
use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_cluster::Cluster;
use postern_memory::{Memory, Occupancy, SMALL_BYTES};
use postern_protocol::Timestamp;
use postern_queue::Parting;
use postern_seams::Clock;
use tokio::time::{Instant, Sleep, sleep_until};

use super::socket::Socket;
use super::{Addresses, ByteStream, Ending, Intake, Listened, Protocol};
use crate::session::{
    ConnectionReport, Loader, MessageReader, Registration, SoughtMessages, ToConnection,
};

/// How long the commands that were taken have to finish once the connection is ending.
const DRAIN_LIMIT: Duration = Duration::from_secs(8);
/// Closing with unread input would reset the connection, and the client might never see the reason.
const LINGER_LIMIT: Duration = Duration::from_secs(1);

/// How often a client that is late with a large message, or with reading, is checked for holding up others.
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a client may read nothing while what waits for it makes others miss broadcasts or replies.
const UNSTORED_STALL_LIMIT: Duration = Duration::from_secs(2);

/// What each connection's actor is handed.
pub struct ConnectionResources {
    pub cluster: Cluster,
    pub reader: Arc<MessageReader>,
    pub memory: Arc<Memory>,
    pub clock: Clock,
    pub login_timeout: Duration,
    pub write_timeout: Duration,
}

enum Phase {
    Open,
    Draining(Ending, Instant),
    /// Until the reply comes, the output stays open: some clients report its end in place of the reason.
    Lingering {
        until: Instant,
        reply: Vec<u8>,
    },
}

pub struct Connection {
    resources: Arc<ConnectionResources>,
    addresses: Addresses,
    is_encrypted: bool,
    socket: Socket,
    loader: Loader,
    protocol: Box<dyn Protocol>,
    /// The listener's.
    name: &'static str,
    phase: Phase,
    intake: Intake,
    /// Where the last deliveries in the output end. They must not stop the input: a client may read only once it
    /// has finished writing.
    deliveries_end: usize,
    opened: Instant,
    opened_at: Timestamp,
    /// When input last came, or was last not wanted.
    heard: Instant,
    occupancy: Occupancy,
    /// When the large message that is being read should be whole.
    large_message_due: Option<Instant>,
    timer: Pin<Box<Sleep>>,
    lease: Option<LocalBoxFuture<'static, ()>>,
    registration: Registration,
}

impl Connection {
    pub fn new<P: Listened>(
        resources: Arc<ConnectionResources>,
        protocol: P,
        stream: Box<dyn ByteStream>,
        input: BytesMut,
        addresses: Addresses,
        registration: Registration,
    ) -> Self {
        let now = Instant::now();
        Self {
            protocol: Box::new(protocol),
            name: P::NAME,
            is_encrypted: stream.is_encrypted(),
            socket: Socket::new(stream, input, resources.memory.buffers.share()),
            loader: Loader::new(resources.reader.clone()),
            phase: Phase::Open,
            intake: Intake::NeedsInput,
            deliveries_end: 0,
            opened: now,
            opened_at: resources.clock.now(),
            heard: now,
            occupancy: Occupancy::default(),
            large_message_due: None,
            timer: Box::pin(sleep_until(now)),
            lease: None,
            registration,
            resources,
            addresses,
        }
    }

    /// Does one round, so that a busy client cannot starve the other actors on its thread.
    fn pump(&mut self, context: &mut task::Context<'_>) -> Poll<()> {
        let mut again = match self.phase {
            Phase::Open => self.take_input(context),
            Phase::Draining(..) | Phase::Lingering { .. } => {
                self.socket.input.clear();
                self.socket.read(context)
            }
        };
        let may_deliver = self.socket.outlet.takes_more(&self.socket.output);
        self.protocol.advance(
            context,
            &mut self.socket.output,
            &mut self.socket.outlet,
            &mut self.loader,
        );
        let loader_check = self
            .loader
            .drop_if_idle(self.socket.outlet.takes_more(&self.socket.output));
        if may_deliver {
            self.deliveries_end = self.socket.output.len();
        }
        again |= self.socket.write(&self.resources.reader, context);
        self.socket.account_for_buffers();
        // What held the input up may have just finished, with nothing to write and so nothing to wake this.
        if matches!(self.phase, Phase::Open) && self.intake == Intake::Busy {
            let waiting = self.socket.input.len();
            self.take_input(context);
            again |= self.socket.input.len() < waiting;
        }
        let now = Instant::now();
        again |= self.reserve_ingress(now, context);
        let deadline = match &self.phase {
            Phase::Open => match self.next_ending(now) {
                Some((at, ending)) if at <= now => Some(self.end(ending)),
                timeout => timeout.map(|(at, _)| at),
            },
            Phase::Draining(ending, until) if self.protocol.is_drained() || *until <= now => {
                let reply = self.protocol.finish(ending, &mut self.socket.output);
                self.phase = Phase::Lingering {
                    until: now + LINGER_LIMIT,
                    reply,
                };
                Some(now)
            }
            Phase::Draining(_, until) => Some(*until),
            Phase::Lingering { until, reply } => {
                let is_flushed = self.socket.is_flushed();
                if *until <= now || (is_flushed && self.socket.is_input_closed) {
                    // A WebSocket's client waits for the answer to its close.
                    self.socket.close_output(context);
                    return Poll::Ready(());
                }
                if is_flushed && self.socket.input.ends_with(reply) {
                    self.socket.close_output(context);
                }
                Some(*until)
            }
        };
        let deadlines = [
            deadline,
            self.protocol.next_deadline(),
            loader_check,
            self.give_back_memory(now),
        ];
        let deadline = deadlines.into_iter().flatten().min();
        if again || deadline.is_some_and(|at| at <= now || self.has_passed(at, context)) {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Returns whether there may be more to do at once.
    fn take_input(&mut self, context: &mut task::Context<'_>) -> bool {
        let has_read = self.is_listening() && self.socket.read(context);
        if has_read || !self.is_listening() {
            self.heard = Instant::now();
        }
        // The lease is checked after the read, so that it covers every change answered before these commands.
        self.intake = if self.socket.input.is_empty() {
            Intake::NeedsInput
        } else if self.holds_lease(context) {
            if let Some(successor) = self.protocol.successor(&self.socket.input) {
                self.protocol = successor;
            }
            let was_busy = self.intake == Intake::Busy;
            let output_limit = self.deliveries_end + 2 * self.socket.outlet.limit;
            let intake = self
                .socket
                .take(|input, output| self.protocol.receive(input, output, output_limit));
            if was_busy && intake == Intake::NeedsInput {
                context.waker().wake_by_ref();
            }
            intake
        } else {
            self.protocol.note_held_input();
            Intake::Busy
        };
        if self.intake == Intake::NeedsInput && self.socket.is_input_closed {
            self.end(if self.socket.input.is_empty() {
                Ending::ClientClosed
            } else {
                torn_frame()
            });
        }
        has_read
    }

    fn is_listening(&self) -> bool {
        self.intake == Intake::NeedsInput && !self.occupancy.is_waiting()
    }

    /// Returns whether a wait for memory has just ended.
    fn reserve_ingress(&mut self, now: Instant, context: &mut task::Context<'_>) -> bool {
        let may_be_large = matches!(self.phase, Phase::Open) && self.protocol.login().is_some();
        let arriving = if may_be_large {
            self.protocol.arriving_bytes(&self.socket.input)
        } else {
            0
        };
        let was_waiting = self.occupancy.is_waiting();
        let memory = &self.resources.memory.incoming;
        let unanswered = self.protocol.unanswered_bytes();
        // A message that is returned to its publisher stays covered while it is in the output.
        let returning = if arriving > SMALL_BYTES {
            0
        } else {
            self.socket.output.len()
        };
        self.occupancy
            .cover(memory, arriving, unanswered + returning, context);
        let is_reading = arriving > SMALL_BYTES && unanswered == 0 && self.is_listening();
        self.large_message_due = is_reading.then(|| match self.large_message_due {
            Some(due) if due <= now && !memory.is_full() => now + MEMORY_CHECK_INTERVAL,
            due => due.unwrap_or(now + self.resources.write_timeout),
        });
        if was_waiting {
            self.heard = now;
        }
        was_waiting && !self.occupancy.is_waiting()
    }

    /// A client that does not read must not keep memory from others. Returns when to look again.
    fn give_back_memory(&mut self, now: Instant) -> Option<Instant> {
        let since = self.socket.blocked_since()?;
        let large = &mut self.socket.outlet.large;
        let frame_check = large
            .as_mut()
            .and_then(|frame| frame.give_back_if_due(since));
        let holds_unstored = || {
            large.as_ref().is_some_and(|frame| frame.holds_unstored())
                || self.protocol.holds_unstored()
        };
        let unstored_check = if now < since + UNSTORED_STALL_LIMIT {
            Some(since + UNSTORED_STALL_LIMIT)
        } else if !matches!(self.phase, Phase::Open) || !holds_unstored() {
            None
        } else if self.resources.memory.unstored.is_short() {
            Some(self.end(Ending::HoldsMemory(UNSTORED_STALL_LIMIT)))
        } else {
            Some(now + MEMORY_CHECK_INTERVAL)
        };
        frame_check.into_iter().chain(unstored_check).min()
    }

    fn holds_lease(&mut self, context: &mut task::Context<'_>) -> bool {
        let cluster = &self.resources.cluster;
        let holds = cluster.holds_lease() || {
            let waiting = || {
                let cluster = cluster.clone();
                async move { cluster.leased().await }.boxed_local()
            };
            self.lease
                .get_or_insert_with(waiting)
                .poll_unpin(context)
                .is_ready()
        };
        self.lease.take_if(|_| holds);
        holds
    }

    fn next_ending(&self, now: Instant) -> Option<(Instant, Ending)> {
        if let Some(ending) = self.protocol.wanted_ending() {
            return Some((now, ending));
        }
        let login = self.resources.login_timeout;
        let stall = self.resources.write_timeout;
        let is_listening = self.is_listening();
        let timeouts = [
            match self.protocol.login() {
                None => Some((self.opened + login, Ending::NoLogin(login))),
                Some(login) => login.expires_at().and_then(|time| {
                    Some((
                        now.checked_add(time.since(self.resources.clock.now()))?,
                        Ending::LoginExpired,
                    ))
                }),
            },
            self.socket
                .is_frame_lost
                .then_some((now, Ending::FrameLost)),
            self.socket
                .blocked_since()
                .map(|since| (since + stall, Ending::NotReading(stall))),
            (is_listening && !self.socket.input.is_empty())
                .then(|| (self.heard + stall, torn_frame())),
            self.large_message_due
                .map(|due| (due, Ending::SlowMessage(stall))),
            self.protocol
                .silence_limit()
                .filter(|_| is_listening)
                .map(|limit| (self.heard + limit, Ending::Silent(limit))),
        ];
        timeouts.into_iter().flatten().min_by_key(|(at, _)| *at)
    }

    /// Resetting a timer takes a lock, so one that is set too early is left to ring.
    fn has_passed(&mut self, deadline: Instant, context: &mut task::Context<'_>) -> bool {
        if self.timer.is_elapsed() || deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        self.timer.poll_unpin(context).is_ready()
    }

    fn report(&self, sought: Option<&SoughtMessages>) -> Option<ConnectionReport> {
        Some(ConnectionReport {
            number: self.registration.id.number,
            peer: self.addresses.peer,
            local: self.addresses.local,
            opened_at: self.opened_at,
            is_closing: !matches!(self.phase, Phase::Open),
            is_encrypted: self.is_encrypted,
            client: self.protocol.report(sought)?,
        })
    }

    /// Returns the time of the ending.
    fn end(&mut self, ending: Ending) -> Instant {
        let now = Instant::now();
        let peer = tracing::field::display(self.addresses.peer);
        let protocol = self.name;
        match ending {
            Ending::ClientClosed | Ending::ByNode(_) => {
                tracing::debug!(peer, protocol, %ending, "closing a connection")
            }
            _ => tracing::warn!(peer, protocol, %ending, "closing a connection"),
        }
        self.protocol.close(match ending {
            Ending::ByNode(_)
            | Ending::LoginExpired
            | Ending::HoldsMemory(_)
            | Ending::FrameLost => Parting::Interrupted,
            _ => Parting::ClientLeft,
        });
        self.phase = Phase::Draining(ending, now + DRAIN_LIMIT);
        now
    }
}

fn torn_frame() -> Ending {
    Ending::Violation("the input stopped in the middle of a frame".into())
}

impl Actor for Connection {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(Pump);
    }
}

/// actix polls the pump again after each message.
impl Handler<ToConnection> for Connection {
    type Result = ();

    fn handle(&mut self, message: ToConnection, _: &mut Context<Self>) {
        match message {
            _ if std::thread::panicking() => {}
            ToConnection::Close(reason) if matches!(self.phase, Phase::Open) => {
                _ = self.end(Ending::ByNode(reason))
            }
            ToConnection::Close(_) => {}
            ToConnection::Report(sought, asker) => {
                _ = self
                    .report(sought.as_deref())
                    .map(|report| _ = asker.send(report))
            }
        }
    }
}

struct Pump;

impl ActorFuture<Connection> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut Connection,
        context: &mut Context<Connection>,
        task: &mut task::Context<'_>,
    ) -> Poll<()> {
        if std::thread::panicking() {
            return Poll::Ready(());
        }
        actor.pump(task).map(|()| context.stop())
    }
}
