//! A logged-in client in its vhost, and its permissions.

mod exchanges;
mod polls;
mod queues;

use std::net::SocketAddr;
use std::sync::Arc;

pub use exchanges::{Bound, NamedBinding};
use postern_catalog::{Command, ConnectionId, Outcome, Queue};
use postern_protocol::{DEFAULT_EXCHANGE, MessageId, MessageLimits, Timestamp};
use postern_seams::Random;
use tokio::sync::watch;

use super::auth::{Access, Login, Rights};
use super::error::SessionError;
use super::sessions::Sessions;

#[derive(Clone)]
pub struct Client {
    pub(in crate::session) sessions: Arc<Sessions>,
    pub(in crate::session) vhost: Arc<str>,
    pub(in crate::session) connection: ConnectionId,
    login: Login,
    /// These two hold until the catalog changes.
    rights: Option<Rights>,
    checked_exchange: Option<Arc<str>>,
    changes: watch::Receiver<u64>,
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
            login,
            rights: None,
            checked_exchange: None,
            changes,
        };
        client.rights()?;
        Ok(client)
    }

    /// Has the node end the connection if its vhost or its user is deleted.
    pub fn close_when_expelled(&self) {
        let catalog = self.sessions.cluster.catalog();
        let vhost = catalog.vhosts().get(&*self.vhost).map(|vhost| vhost.id);
        drop(catalog);
        self.sessions.connections.depend_on(
            self.connection.number,
            vhost.into_iter().chain(self.login.user).collect(),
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
        if self.changes.has_changed().unwrap_or(true) {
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
