//! A logged-in client in its vhost: its permissions, and the changes that it makes to the catalog.

use std::sync::Arc;
use std::time::Duration;

use postern_cluster::catalog::{Binding, Command, Outcome, Queue, QueueDeclaration};
use postern_cluster::{ConnectionId, Id};
use postern_protocol::{ExchangeKind, QueueOptions, Table};
use tokio::sync::watch;
use tokio::time::timeout;

use super::SessionError;
use crate::auth::{Access, Login, Rights};
use crate::node::Node;

/// What permissions call the exchange without a name.
const DEFAULT_EXCHANGE: &str = "amq.default";
/// A client that reconnects can be quicker than the deletion of its last connection's exclusive queue.
const DEPARTURE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Client {
    pub(super) node: Arc<Node>,
    pub(super) vhost: Arc<str>,
    connection: ConnectionId,
    login: Login,
    rights: Option<Rights>,
    changes: watch::Receiver<u64>,
}

/// A binding, by the names that a client uses.
pub struct NamedBinding<'a> {
    pub exchange: &'a str,
    pub queue: &'a str,
    pub routing_key: &'a str,
    pub arguments: &'a Table,
}

impl Client {
    pub async fn log_in(
        node: Arc<Node>,
        connection: ConnectionId,
        vhost: &str,
        user: &str,
        password: &str,
    ) -> Result<Self, SessionError> {
        let login = node.authenticator.log_in(user, password).await.ok_or(SessionError::BadCredentials)?;
        let mut changes = node.cluster.changes();
        changes.mark_changed();
        let mut client = Self { node, vhost: vhost.into(), connection, login, rights: None, changes };
        client.rights()?;
        Ok(client)
    }

    pub fn user(&self) -> &str {
        &self.login.name
    }

    fn rights(&mut self) -> Result<&Rights, SessionError> {
        if self.changes.has_changed().unwrap_or(true) {
            self.changes.mark_unchanged();
            self.rights = self.node.authenticator.rights(&self.login, &self.vhost);
        }
        let refused =
            || SessionError::NoVhostAccess { user: self.login.name.clone(), vhost: self.vhost.to_string() };
        self.rights.as_ref().ok_or_else(refused)
    }

    pub(super) fn check(&mut self, access: Access, name: &str) -> Result<(), SessionError> {
        let name = if name.is_empty() { DEFAULT_EXCHANGE } else { name };
        if self.rights()?.allow(access, name) {
            return Ok(());
        }
        Err(SessionError::NoPermission { user: self.login.name.clone(), access, name: name.to_owned() })
    }

    pub(super) fn queue(&mut self, access: Access, name: &str) -> Result<Arc<Queue>, SessionError> {
        self.check(access, name)?;
        match self.node.cluster.catalog().queue_named(&self.vhost, name) {
            Some(placed) if placed.queue.is_open_to(self.connection) => Ok(placed.queue.clone()),
            Some(_) => Err(SessionError::Exclusive(name.to_owned())),
            None => Err(SessionError::NoQueue(name.to_owned())),
        }
    }

    pub async fn declare_queue(&mut self, name: &str, options: &QueueOptions) -> Result<Id, SessionError> {
        self.check(Access::Configure, name)?;
        if let Some(target) = &options.dead_letter_queue {
            self.check(Access::Read, name)?;
            self.check(Access::Write, target)?;
        }
        _ = timeout(DEPARTURE_PATIENCE, self.until_not_held_by_another(name)).await;
        let (vhost, name, options) = (self.vhost.to_string(), name.to_owned(), options.clone());
        self.declare(Command::DeclareQueue(QueueDeclaration {
            vhost,
            name,
            options,
            connection: self.connection,
        }))
        .await
    }

    async fn until_not_held_by_another(&self, name: &str) {
        let mut changes = self.node.cluster.changes();
        let is_held = || {
            let catalog = self.node.cluster.catalog();
            catalog
                .queue_named(&self.vhost, name)
                .is_some_and(|placed| !placed.queue.is_open_to(self.connection))
        };
        while is_held() && changes.changed().await.is_ok() {}
    }

    pub async fn delete_queue(&mut self, name: &str) -> Result<(), SessionError> {
        let queue = self.queue(Access::Configure, name)?;
        self.remove(Command::DeleteQueue(queue.id)).await.map(drop)
    }

    pub async fn declare_exchange(
        &mut self,
        name: &str,
        kind: ExchangeKind,
        durable: bool,
    ) -> Result<Id, SessionError> {
        self.check(Access::Configure, name)?;
        self.declare(Command::DeclareExchange {
            vhost: self.vhost.to_string(),
            name: name.to_owned(),
            kind,
            durable,
        })
        .await
    }

    /// Returns whether there was such an exchange.
    pub async fn delete_exchange(&mut self, name: &str) -> Result<bool, SessionError> {
        self.check(Access::Configure, name)?;
        self.remove(Command::DeleteExchange { vhost: self.vhost.to_string(), name: name.to_owned() }).await
    }

    pub async fn bind(&mut self, binding: NamedBinding<'_>) -> Result<Id, SessionError> {
        let binding = self.resolve(binding)?;
        self.declare(Command::Bind(binding)).await
    }

    /// Returns whether there was such a binding.
    pub async fn unbind(&mut self, binding: NamedBinding<'_>) -> Result<bool, SessionError> {
        match self.resolve(binding) {
            Err(SessionError::NoQueue(_)) => Ok(false),
            binding => self.remove(Command::Unbind(binding?)).await,
        }
    }

    fn resolve(&mut self, named: NamedBinding<'_>) -> Result<Binding, SessionError> {
        self.check(Access::Read, named.exchange)?;
        Ok(Binding {
            queue: self.queue(Access::Write, named.queue)?.id,
            vhost: self.vhost.to_string(),
            exchange: named.exchange.to_owned(),
            routing_key: named.routing_key.to_owned(),
            arguments: named.arguments.clone(),
        })
    }

    async fn declare(&self, command: Command) -> Result<Id, SessionError> {
        Ok(self.node.cluster.propose(command).await?.id().unwrap_or_default())
    }

    async fn remove(&self, command: Command) -> Result<bool, SessionError> {
        Ok(self.node.cluster.propose(command).await? == Outcome::Changed)
    }
}
