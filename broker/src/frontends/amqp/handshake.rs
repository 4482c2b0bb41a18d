//! From the protocol header to an open connection: logging in, tuning, and choosing a vhost.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::ConnectionId;
use postern_protocol::amqp::frame::{SMALLEST_MAX_SIZE, Sender};
use postern_protocol::amqp::{
    Code, Failure, FieldTable, Method, MethodId, credentials, encode_table,
};
use postern_protocol::{RABBITMQ_VERSION, Table, Value, table};

use super::{AmqpResources, v1};
use crate::session::auth::Login;
use crate::session::{Client, SessionError};

const FRAME_MAX: usize = 128 << 10;
/// A stranger gets no large buffer by asking for one.
const FIRST_FRAME_MAX: usize = 8 << 10;
const HEARTBEAT_SECONDS: u16 = 60;

const EXTERNAL: &str = "EXTERNAL";
const BLOCKED: &str = "connection.blocked";
const CANCEL_NOTIFY: &str = "consumer_cancel_notify";
const CAPABILITIES: [&str; 9] = [
    "authentication_failure_close",
    "basic.nack",
    BLOCKED,
    CANCEL_NOTIFY,
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
];

/// What the client has agreed to.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub channel_max: u16,
    pub frame_max: usize,
    pub heartbeat: Option<Duration>,
    pub hears_of_blocking: bool,
    pub hears_of_cancellations: bool,
}

enum Stage {
    Greeted,
    LoggingIn(LocalBoxFuture<'static, Result<Login, SessionError>>),
    Tuning(Login),
    Tuned(Login),
    Opening(LocalBoxFuture<'static, Result<Client, SessionError>>),
    Over,
}

pub struct Handshake {
    resources: Arc<AmqpResources>,
    id: ConnectionId,
    peer: SocketAddr,
    stage: Stage,
    pub terms: Terms,
    pub client_properties: Table,
    mechanism: String,
    /// The user that the client's certificate names.
    certified_user: Option<String>,
}

impl Handshake {
    pub fn new(resources: Arc<AmqpResources>, id: ConnectionId, peer: SocketAddr) -> Self {
        Self {
            resources,
            id,
            peer,
            stage: Stage::Greeted,
            client_properties: Table::new(),
            mechanism: String::new(),
            certified_user: None,
            terms: Terms {
                frame_max: FIRST_FRAME_MAX,
                ..Terms::default()
            },
        }
    }

    pub fn note_certificate(&mut self, der: &[u8]) {
        self.certified_user = self.resources.login_from.user_in(der);
    }

    pub fn for_version_1(&self) -> v1::Handshake {
        v1::Handshake::new(
            self.resources.clone(),
            self.id,
            self.peer,
            self.certified_user.clone(),
        )
    }

    pub fn report_terms(&self) -> Table {
        let Terms {
            channel_max,
            frame_max,
            heartbeat,
            ..
        } = self.terms;
        table([
            ("auth_mechanism", self.mechanism.as_str().into()),
            ("channel_max", u64::from(channel_max).into()),
            ("frame_max", (frame_max as u64).into()),
            ("timeout", heartbeat.unwrap_or_default().as_secs().into()),
        ])
    }

    pub fn greet(&self, sender: &mut Sender<'_>) {
        let cluster_name = self.resources.sessions.cluster.name();
        let properties = encode_table(&table([
            ("product", "Postern".into()),
            // Frameworks refuse a broker that is older than the RabbitMQ that they need.
            ("version", RABBITMQ_VERSION.into()),
            ("postern_version", env!("CARGO_PKG_VERSION").into()),
            ("platform", "Rust".into()),
            ("cluster_name", Value::Text(cluster_name)),
            (
                "capabilities",
                Value::Table(table(CAPABILITIES.map(|name| (name, Value::Bool(true))))),
            ),
        ]));
        sender.method(Method::ConnectionStart {
            major: 0,
            minor: 9,
            properties: FieldTable(&properties),
            mechanisms: match self.certified_user {
                Some(_) => b"PLAIN AMQPLAIN EXTERNAL",
                None => b"PLAIN AMQPLAIN",
            },
            locales: b"en_US",
        });
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.stage, Stage::LoggingIn(_) | Stage::Opening(_))
    }

    pub fn abandon(&mut self) {
        self.stage = Stage::Over;
        self.terms.heartbeat = None;
    }

    pub fn take(&mut self, method: Method<'_>) -> Result<(), Failure> {
        self.stage = match (std::mem::replace(&mut self.stage, Stage::Over), method) {
            (
                Stage::Greeted,
                Method::ConnectionStartOk {
                    properties,
                    mechanism,
                    response,
                    ..
                },
            ) => {
                self.note_properties(properties)?;
                self.log_in(mechanism, response)?
            }
            (
                Stage::Tuning(login),
                Method::ConnectionTuneOk {
                    channel_max,
                    frame_max,
                    heartbeat,
                },
            ) => {
                self.tune(channel_max, frame_max as usize, heartbeat)?;
                Stage::Tuned(login)
            }
            (Stage::Tuned(login), Method::ConnectionOpen { vhost, .. }) => {
                let (sessions, id, vhost) =
                    (self.resources.sessions.clone(), self.id, vhost.to_owned());
                Stage::Opening(
                    async move { Client::connect(sessions, id, login, &vhost).await }.boxed_local(),
                )
            }
            _ => {
                return Err(Code::CommandInvalid.because(
                    "this method is not allowed at this point in the connection handshake",
                ));
            }
        };
        Ok(())
    }

    fn log_in(&mut self, mechanism: &str, response: &[u8]) -> Result<Stage, Failure> {
        mechanism.clone_into(&mut self.mechanism);
        let sessions = self.resources.sessions.clone();
        if mechanism == EXTERNAL {
            let missing = || {
                Code::AccessRefused
                    .because("EXTERNAL needs a trusted client certificate that names a user")
            };
            let user = self.certified_user.as_deref().ok_or_else(missing)?;
            let unknown = || {
                Code::AccessRefused.because(format_args!(
                    "the client certificate is for user {user:?}, who does not exist"
                ))
            };
            let login = sessions.authenticator.log_in_as(user).ok_or_else(unknown)?;
            return Ok(Stage::LoggingIn(
                std::future::ready(Ok(login)).boxed_local(),
            ));
        }
        let (user, password) = credentials(mechanism, response)?;
        let peer = self.peer;
        Ok(Stage::LoggingIn(
            async move { Client::log_in(&sessions, peer, &user, &password).await }.boxed_local(),
        ))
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
            self.offer_terms(login, sender)?;
        } else if let Stage::Opening(task) = &mut self.stage
            && let Poll::Ready(client) = task.poll_unpin(context)
        {
            self.stage = Stage::Over;
            let client = client.map_err(|error| {
                Code::NotAllowed
                    .because(error)
                    .during(MethodId::CONNECTION_OPEN)
            })?;
            sender.method(Method::ConnectionOpenOk);
            return Ok(Some(client));
        }
        Ok(None)
    }

    fn offer_terms(
        &mut self,
        login: Result<Login, SessionError>,
        sender: &mut Sender<'_>,
    ) -> Result<(), Failure> {
        self.stage = Stage::Over;
        let login = login.inspect_err(|_| tracing::warn!(peer = %self.peer, "refused a login"));
        self.stage = Stage::Tuning(login.map_err(|error| Code::AccessRefused.because(error))?);
        sender.method(Method::ConnectionTune {
            channel_max: self.resources.max_channels,
            frame_max: FRAME_MAX as u32,
            heartbeat: HEARTBEAT_SECONDS,
        });
        Ok(())
    }

    fn note_properties(&mut self, properties: FieldTable<'_>) -> Result<(), Failure> {
        let properties = properties.to_table()?;
        if let Some(Value::Table(capabilities)) = properties.get("capabilities") {
            let has = |name| capabilities.get(name) == Some(&Value::Bool(true));
            self.terms.hears_of_blocking = has(BLOCKED);
            self.terms.hears_of_cancellations = has(CANCEL_NOTIFY);
        }
        self.client_properties = properties;
        Ok(())
    }

    fn tune(&mut self, channel_max: u16, frame_max: usize, heartbeat: u16) -> Result<(), Failure> {
        if !(SMALLEST_MAX_SIZE..=FRAME_MAX).contains(&frame_max) {
            return Err(Code::NotAllowed.because(format_args!(
                "frame_max must be {SMALLEST_MAX_SIZE} to {FRAME_MAX}"
            )));
        }
        let most = self.resources.max_channels;
        if !(1..=most).contains(&channel_max) {
            return Err(Code::NotAllowed.because(format_args!("channel_max must be 1 to {most}")));
        }
        let heartbeat = (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into()));
        self.terms = Terms {
            channel_max,
            frame_max,
            heartbeat,
            ..self.terms
        };
        Ok(())
    }
}
