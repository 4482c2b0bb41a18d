//! From the SASL header to an open connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::{ConnectionId, DEFAULT_VHOST};
use postern_protocol::amqp::credentials;
use postern_protocol::amqp1::{
    Condition, Failure, Open, PROTOCOL_HEADER, Performative, SASL_HEADER, SMALLEST_MAX_FRAME_SIZE,
    Sender, address,
};
use postern_protocol::{RABBITMQ_VERSION, Table, Value};

use super::errors::failure;
use crate::frontends::amqp::resources::AmqpResources;
use crate::session::auth::Login;
use crate::session::{Client, SessionError};

pub const MAX_FRAME_SIZE: usize = 128 << 10;
/// A stranger gets no large buffer by asking for one. A token must fit.
const FIRST_MAX_FRAME_SIZE: usize = 16 << 10;
/// A client is told half of this, as the specification advises.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_millis(100);

enum Stage {
    SaslHeader,
    SaslInit,
    LoggingIn(LocalBoxFuture<'static, Result<Login, SessionError>>),
    Header(Login),
    Open(Login),
    Opening(LocalBoxFuture<'static, Result<Client, Failure>>),
    Opened,
    /// The client has been told all that it can be.
    Refused,
}

pub struct Handshake {
    resources: Arc<AmqpResources>,
    id: ConnectionId,
    peer: SocketAddr,
    certified_user: Option<String>,
    stage: Stage,
    pub mechanism: String,
    pub client_properties: Table,
    /// The client's.
    pub max_frame_size: usize,
    pub heartbeat: Option<Duration>,
}

impl Handshake {
    pub fn new(
        resources: Arc<AmqpResources>,
        id: ConnectionId,
        peer: SocketAddr,
        certified_user: Option<String>,
    ) -> Self {
        Self {
            resources,
            id,
            peer,
            certified_user,
            stage: Stage::SaslHeader,
            mechanism: String::new(),
            client_properties: Table::new(),
            max_frame_size: SMALLEST_MAX_FRAME_SIZE,
            heartbeat: None,
        }
    }

    pub fn is_busy(&self) -> bool {
        matches!(
            self.stage,
            Stage::LoggingIn(_) | Stage::Opening(_) | Stage::Refused
        )
    }

    pub fn expects_header(&self) -> bool {
        matches!(self.stage, Stage::SaslHeader | Stage::Header(_))
    }

    pub fn own_max_frame_size(&self) -> usize {
        if matches!(self.stage, Stage::Opened) {
            MAX_FRAME_SIZE
        } else {
            FIRST_MAX_FRAME_SIZE
        }
    }

    pub fn take_header(&mut self, header: &[u8], sender: &mut Sender<'_>) -> Result<(), Failure> {
        let stage = std::mem::replace(&mut self.stage, Stage::Refused);
        let expected = if matches!(stage, Stage::SaslHeader) {
            SASL_HEADER
        } else {
            PROTOCOL_HEADER
        };
        sender.output.extend(expected);
        if header != expected {
            return Err(Condition::NotAllowed
                .because("a client of AMQP 1.0 must send the SASL protocol header first, and the AMQP header after authenticating"));
        }
        self.stage = match stage {
            Stage::Header(login) => Stage::Open(login),
            _ => {
                sender.sasl_mechanisms(&self.mechanisms());
                Stage::SaslInit
            }
        };
        Ok(())
    }

    fn mechanisms(&self) -> Vec<&'static str> {
        let is_local_mode = self.resources.sessions.authenticator.is_local_mode();
        [
            Some("PLAIN"),
            self.certified_user.as_ref().map(|_| "EXTERNAL"),
            is_local_mode.then_some("ANONYMOUS"),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub fn take(&mut self, performative: Performative<'_>) -> Result<(), Failure> {
        match (&self.stage, performative) {
            (
                Stage::SaslInit,
                Performative::SaslInit {
                    mechanism,
                    response,
                },
            ) => self.log_in(mechanism, response),
            (Stage::Open(login), Performative::Open(open)) => self.open(login.clone(), &open)?,
            _ => {
                return Err(Condition::IllegalState.because(
                    "this frame is not allowed at this point in the connection handshake",
                ));
            }
        }
        Ok(())
    }

    fn log_in(&mut self, mechanism: &str, response: &[u8]) {
        let (sessions, peer) = (self.resources.sessions.clone(), self.peer);
        let offered = self
            .mechanisms()
            .into_iter()
            .find(|name| *name == mechanism);
        self.mechanism = offered.unwrap_or_default().to_owned();
        let password = offered.and_then(|name| credentials(name, response).ok());
        let login = match offered {
            Some("ANONYMOUS") => Some(Login::local_guest()),
            Some("EXTERNAL") => self
                .certified_user
                .as_ref()
                .and_then(|user| sessions.authenticator.log_in_as(user)),
            _ => None,
        };
        let logging_in = async move {
            match password {
                Some((user, password)) => Client::log_in(&sessions, peer, &user, &password).await,
                None => login.ok_or(SessionError::BadCredentials),
            }
        };
        self.stage = Stage::LoggingIn(logging_in.boxed_local());
    }

    fn open(&mut self, login: Login, open: &Open<'_>) -> Result<(), Failure> {
        let idle_timeout =
            Some(Duration::from_millis(open.idle_timeout.into())).filter(|time| !time.is_zero());
        if (open.max_frame_size as usize) < SMALLEST_MAX_FRAME_SIZE
            || idle_timeout.is_some_and(|time| time < SHORTEST_IDLE_TIMEOUT)
        {
            return Err(Condition::InvalidField.because(format_args!("max-frame-size must be at least {SMALLEST_MAX_FRAME_SIZE}, and idle-time-out at least {SHORTEST_IDLE_TIMEOUT:?}")));
        }
        (self.max_frame_size, self.heartbeat) = (
            open.max_frame_size as usize,
            idle_timeout.map(|time| time / 2),
        );
        if let Value::Table(properties) = open.properties.to_value()? {
            self.client_properties = properties;
        }
        self.client_properties
            .insert("container_id".into(), open.container_id.into());
        let vhost = open
            .hostname
            .and_then(|name| name.strip_prefix("vhost:"))
            .unwrap_or(DEFAULT_VHOST);
        let sessions = self.resources.sessions.clone();
        // RabbitMQ's client for Python percent-encodes it, and the others do not.
        let is_known = sessions.cluster.catalog().vhosts().contains_key(vhost);
        let (id, vhost) = (
            self.id,
            address::decoded(vhost)
                .ok()
                .filter(|_| !is_known)
                .unwrap_or_else(|| vhost.to_owned()),
        );
        self.stage = Stage::Opening(
            async move {
                Client::connect(sessions, id, login, &vhost)
                    .await
                    .map_err(failure)
            }
            .boxed_local(),
        );
        Ok(())
    }

    /// Returns the client once the connection is open.
    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
    ) -> Result<Option<Client>, Failure> {
        if let Stage::LoggingIn(task) = &mut self.stage
            && let Poll::Ready(login) = task.poll_unpin(context)
        {
            sender.sasl_outcome(login.is_ok());
            self.stage = Stage::Refused;
            self.stage = Stage::Header(
                login
                    .inspect_err(|_| tracing::warn!(peer = %self.peer, "refused a login"))
                    .map_err(failure)?,
            );
        } else if let Stage::Opening(task) = &mut self.stage
            && let Poll::Ready(client) = task.poll_unpin(context)
        {
            self.send_open(sender);
            return client.map(Some);
        }
        Ok(None)
    }

    fn send_open(&mut self, sender: &mut Sender<'_>) {
        let cluster = &self.resources.sessions.cluster;
        let properties = [
            // RabbitMQ's own clients refuse a broker of any other name.
            ("product", "RabbitMQ"),
            ("version", RABBITMQ_VERSION),
            ("postern_version", env!("CARGO_PKG_VERSION")),
            ("platform", "Rust"),
            ("cluster_name", &cluster.name()),
        ];
        let idle_timeout = (SILENCE_LIMIT / 2).as_millis() as u32;
        sender.open(
            &format!("postern-{}", cluster.node()),
            MAX_FRAME_SIZE as u32,
            self.resources.max_channels - 1,
            idle_timeout,
            &properties,
        );
        self.stage = Stage::Opened;
    }

    /// A close must follow an open, and before the AMQP header there is neither.
    pub fn close(&mut self, failure: Option<&Failure>, sender: &mut Sender<'_>) {
        if matches!(self.stage, Stage::Open(_) | Stage::Opening(_)) {
            self.send_open(sender);
        }
        if matches!(
            std::mem::replace(&mut self.stage, Stage::Refused),
            Stage::Opened
        ) {
            sender.close(failure);
        }
    }
}
