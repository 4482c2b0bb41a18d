//! A logged-in client in its vhost, and its permissions.

mod exchanges;
mod polls;
mod queues;
mod removals;
mod schedules;
mod webhooks;
mod wildcards;

use std::net::SocketAddr;
use std::sync::Arc;

pub use exchanges::{Bound, NamedBinding};
use postern_catalog::{
    BoundExchange, Command, ConnectionId, Limit, Limited, Outcome, Queue, Refusal,
};
use postern_cluster::ProposeError;
use postern_protocol::{
    DEFAULT_EXCHANGE, ExchangeKind, Message, MessageId, MessageLimits, Timestamp,
};
use postern_seams::Random;
use tokio::sync::watch;

use super::auth::{Access, BadToken, Login, Rights};
use super::connections::Seat;
use super::error::SessionError;
use super::sessions::Sessions;

#[derive(Clone)]
pub struct Client {
    pub(in crate::session) sessions: Arc<Sessions>,
    pub(in crate::session) vhost: Arc<str>,
    pub(in crate::session) connection: ConnectionId,
    login: Login,
    /// `None` for a client without a connection.
    seat: Option<Arc<Seat>>,
    /// These two hold until the catalog changes, or the login is renewed.
    rights: Option<Rights>,
    checked_exchange: Option<Arc<str>>,
    changes: watch::Receiver<u64>,
    renewals: u64,
}

impl Client {
    pub async fn log_in(
        sessions: &Sessions,
        peer: SocketAddr,
        user: &str,
        password: &str,
    ) -> Result<Login, SessionError> {
        sessions
            .authenticator
            .log_in_from(peer.ip(), user, password)
            .await?
            .ok_or(SessionError::BadCredentials)
    }

    pub fn enter(
        sessions: Arc<Sessions>,
        connection: ConnectionId,
        login: Login,
        vhost: &str,
    ) -> Result<Self, SessionError> {
        let mut changes = sessions.cluster.changes();
        changes.mark_changed();
        let mut client = Self {
            sessions,
            vhost: vhost.into(),
            connection,
            renewals: login.renewals(),
            login,
            seat: None,
            rights: None,
            checked_exchange: None,
            changes,
        };
        client.rights()?;
        Ok(client)
    }

    /// Enters with a connection, which counts towards the limits, and ends if its vhost or its user is deleted.
    pub async fn connect(
        sessions: Arc<Sessions>,
        connection: ConnectionId,
        login: Login,
        vhost: &str,
    ) -> Result<Self, SessionError> {
        let limited = [
            Limited::Vhost(vhost.to_owned()),
            Limited::User(login.name.clone()),
        ];
        let mut client = Self::enter(sessions, connection, login, vhost)?;
        let taking = client
            .sessions
            .seats
            .clone()
            .take(limited.map(|each| (each, Limit::Connections)).into());
        client.seat = Some(Arc::new(taking.await.map_err(ProposeError::Refused)?));
        client.rights()?;
        client.close_when_expelled();
        Ok(client)
    }

    pub fn take_channel_seat(&self) -> impl Future<Output = Result<Seat, Refusal>> + use<> {
        let user = Limited::User(self.login.name.clone());
        self.sessions
            .seats
            .clone()
            .take(vec![(user, Limit::Channels)])
    }

    /// Every channel of its connection gets the new token's rights.
    pub fn renew_login(&self, token: String) -> impl Future<Output = Result<(), BadToken>> + use<> {
        let (sessions, login) = (self.sessions.clone(), self.login.clone());
        async move { sessions.authenticator.renew(&login, &token).await }
    }

    fn close_when_expelled(&self) {
        let catalog = self.sessions.cluster.catalog();
        let vhost = catalog.vhosts().get(&*self.vhost).map(|vhost| vhost.id);
        drop(catalog);
        self.sessions.connections.depend_on(
            self.connection.number,
            vhost.into_iter().chain(self.login.user_id()).collect(),
        );
    }

    pub fn message_limits(&self) -> MessageLimits {
        self.sessions.message_limits
    }

    pub fn now(&self) -> Timestamp {
        self.sessions.clock.now()
    }

    pub fn random(&self) -> &Random {
        &self.sessions.random
    }

    pub fn new_message_id(&self) -> MessageId {
        MessageId::from_random(self.sessions.random.draw())
    }

    pub fn user(&self) -> &str {
        &self.login.name
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    pub(in crate::session) fn rights(&mut self) -> Result<&Rights, SessionError> {
        let is_renewed =
            std::mem::replace(&mut self.renewals, self.login.renewals()) != self.renewals;
        if is_renewed || self.changes.has_changed().unwrap_or(true) {
            self.changes.mark_unchanged();
            self.rights = self.sessions.authenticator.rights(&self.login, &self.vhost);
            self.checked_exchange = None;
        }
        let refused = || SessionError::NoVhostAccess {
            user: self.login.name.clone(),
            vhost: self.vhost.to_string(),
        };
        self.rights.as_ref().ok_or_else(refused)
    }

    /// For a client that outlasts its request, and that has no connection to be closed.
    pub fn check_login(&mut self) -> Result<(), SessionError> {
        if self.login.expires_at().is_some_and(|end| end <= self.now()) {
            return Err(SessionError::Ended("the token has expired"));
        }
        self.rights().map(drop)
    }

    pub fn check(&mut self, access: Access, name: &str) -> Result<(), SessionError> {
        let name = if name.is_empty() {
            DEFAULT_EXCHANGE
        } else {
            name
        };
        if self.rights()?.allow(access, name) {
            return Ok(());
        }
        Err(SessionError::NoPermission {
            user: self.login.name.clone(),
            access,
            name: name.to_owned(),
        })
    }

    pub fn check_publish(&mut self, exchange: &str) -> Result<(), SessionError> {
        self.rights()?;
        if self.checked_exchange.as_deref() != Some(exchange) {
            self.check(Access::Write, exchange)?;
            if !exchange.is_empty() && self.exchange_options(exchange)?.internal {
                return Err(SessionError::Internal(exchange.to_owned()));
            }
            self.checked_exchange = Some(exchange.into());
        }
        Ok(())
    }

    /// Whether it may be published.
    pub fn check_message(&mut self, message: &Message) -> Result<(), SessionError> {
        self.check_publish(message.exchange())?;
        self.check_keys(message)?;
        Ok(self.message_limits().check(message)?)
    }

    /// Those of `CC` and `BCC` count too.
    pub(in crate::session) fn check_keys(&mut self, message: &Message) -> Result<(), SessionError> {
        let exchange = message.exchange();
        if !self.has_limited_keys(exchange)? {
            return Ok(());
        }
        // An MQTT client's second key is the broker's own work.
        let is_mqtt = self.login.is_of_mqtt();
        let others = message.other_keys().filter(|_| !is_mqtt);
        let mut keys = [message.routing_key()].into_iter().chain(others);
        keys.try_for_each(|key| self.check_key(Access::Write, exchange, key))
    }

    fn has_limited_keys(&mut self, exchange: &str) -> Result<bool, SessionError> {
        let is_topic = |bound: &BoundExchange| bound.exchange.options.kind == ExchangeKind::Topic;
        Ok(self.rights()?.limit_keys(exchange)
            && self
                .sessions
                .cluster
                .catalog()
                .exchange(&self.vhost, exchange)
                .is_some_and(is_topic))
    }

    /// Only for an exchange that [has limited keys](Self::has_limited_keys).
    fn check_key(&mut self, access: Access, exchange: &str, key: &str) -> Result<(), SessionError> {
        if self.rights()?.allow_key(access, exchange, key) {
            return Ok(());
        }
        Err(SessionError::NoTopicPermission {
            user: self.login.name.clone(),
            access,
            exchange: exchange.to_owned(),
            key: key.to_owned(),
        })
    }

    /// Whether it may publish a message with this `user_id`.
    pub fn may_claim_user(&self, user_id: &[u8]) -> bool {
        user_id == self.login.name.as_bytes()
            || self.login.is_impersonator(&self.sessions.cluster.catalog())
    }

    /// Removing a message takes the permission that receiving it did.
    pub(in crate::session) fn check_settling<'a>(
        &mut self,
        queues: impl Iterator<Item = &'a Queue>,
    ) -> Result<(), SessionError> {
        let mut last = None;
        let mut distinct = queues.filter(|queue| last.replace(queue.id) != Some(queue.id));
        distinct.try_for_each(|queue| self.check(Access::Read, &queue.name))
    }

    /// Returns whether there was anything to remove.
    pub(in crate::session) async fn remove(&self, command: Command) -> Result<bool, SessionError> {
        Ok(self.sessions.cluster.propose(command).await? == Outcome::Changed)
    }
}
