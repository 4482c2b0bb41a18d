//! What a client can do to exchanges and bindings.

use std::sync::Arc;

use postern_catalog::{Binding, Command, Destination, Id, MoveTarget};
use postern_protocol::routing::alternate_exchange;
use postern_protocol::{Dialect, ExchangeOptions, Table, check_unreserved};

use super::Client;
use crate::session::auth::Access;
use crate::session::error::SessionError;

/// A binding, by the names that a client uses.
pub struct NamedBinding<'a> {
    pub exchange: &'a str,
    pub destination: Bound<'a>,
    pub routing_key: &'a str,
    pub arguments: &'a Table,
    pub dialect: Dialect,
}

#[derive(Clone, Copy)]
pub enum Bound<'a> {
    Queue(&'a str),
    Exchange(&'a str),
}

impl Client {
    pub fn queue_as_target(&mut self, name: &str) -> Result<MoveTarget, SessionError> {
        self.check_publish("")?;
        Ok(MoveTarget::Queue(self.open_queue(name)?.id))
    }

    pub fn exchange_as_target(
        &mut self,
        name: &str,
        routing_key: Option<String>,
    ) -> Result<MoveTarget, SessionError> {
        self.check_publish(name)?;
        if self.has_limited_keys(name)? {
            let key = routing_key
                .as_deref()
                .ok_or_else(|| SessionError::KeyRequired(self.user().to_owned()))?;
            self.check_key(Access::Write, name, key)?;
        }
        Ok(MoveTarget::Exchange {
            vhost: self.vhost.to_string(),
            name: name.to_owned(),
            routing_key,
        })
    }

    pub fn exchange_options(&self, name: &str) -> Result<ExchangeOptions, SessionError> {
        let catalog = self.sessions.cluster.catalog();
        let options = catalog
            .exchange(&self.vhost, name)
            .map(|bound| bound.exchange.options.clone());
        options.ok_or_else(|| SessionError::NoExchange(name.to_owned()))
    }

    pub fn bindings_between(&self, exchange: &str, destination: &Destination) -> Vec<Arc<Binding>> {
        let catalog = self.sessions.cluster.catalog();
        let found = catalog
            .exchange(&self.vhost, exchange)
            .and_then(|bound| bound.bindings.get(destination));
        found
            .into_iter()
            .flat_map(|bindings| bindings.values().cloned())
            .collect()
    }

    pub async fn declare_exchange(
        &mut self,
        name: &str,
        options: ExchangeOptions,
    ) -> Result<Id, SessionError> {
        self.check(Access::Configure, name)?;
        options.routing()?;
        let is_new = self.exchange_options(name).is_err();
        if is_new {
            check_unreserved(name)?;
        }
        if let Some(alternate) = alternate_exchange(&options.arguments)?.filter(|_| is_new) {
            self.check(Access::Read, name)?;
            self.check(Access::Write, &alternate)?;
        }
        self.declare(Command::DeclareExchange {
            vhost: self.vhost.to_string(),
            name: name.to_owned(),
            options,
        })
        .await
    }

    pub async fn bind(&mut self, binding: NamedBinding<'_>) -> Result<Id, SessionError> {
        let binding = self.resolve(binding)?;
        self.exchange_options(&binding.exchange)?
            .routing()?
            .check_binding(&binding.routing_key, &binding.arguments)?;
        self.declare(Command::Bind(binding)).await
    }

    /// Returns whether there was such a binding.
    pub async fn unbind(&mut self, binding: NamedBinding<'_>) -> Result<bool, SessionError> {
        match self.resolve(binding) {
            Err(SessionError::NoQueue(_)) => Ok(false),
            binding => self.remove(Command::Unbind(binding?)).await,
        }
    }

    /// Whether it may read what such a binding would bring.
    pub fn check_source(&mut self, named: &NamedBinding<'_>) -> Result<(), SessionError> {
        self.check(Access::Read, named.exchange)?;
        if self.has_limited_keys(named.exchange)? {
            self.check_key(Access::Read, named.exchange, named.routing_key)?;
        }
        Ok(())
    }

    /// Checks the permissions that binding and unbinding need.
    pub fn resolve(&mut self, named: NamedBinding<'_>) -> Result<Binding, SessionError> {
        self.check_source(&named)?;
        Ok(Binding {
            destination: match named.destination {
                Bound::Queue(name) => Destination::Queue(self.queue(Access::Write, name)?.id),
                Bound::Exchange(name) => self
                    .check(Access::Write, name)
                    .map(|()| Destination::Exchange(name.to_owned()))?,
            },
            vhost: self.vhost.to_string(),
            exchange: named.exchange.to_owned(),
            routing_key: named.routing_key.to_owned(),
            arguments: named.arguments.clone(),
            dialect: named.dialect,
        })
    }

    async fn declare(&self, command: Command) -> Result<Id, SessionError> {
        let outcome = self.sessions.cluster.propose(command).await?;
        Ok(outcome.id().unwrap_or_default())
    }
}
