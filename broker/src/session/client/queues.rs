//! What a client can do to a whole queue.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use postern_catalog::{Command, NodeId, Outcome, Queue, QueueDeclaration, QueueId, Refusal};
use postern_cluster::ProposeError;
use postern_protocol::{Dialect, QueueArguments, QueueOptions, check_unreserved};
use postern_queue::{Answer, Counts, Objection, Operation};
use tokio::time::timeout;

use super::Client;
use crate::engine::ReplyAddress;
use crate::session::auth::Access;
use crate::session::error::{SessionError, unless_refused};

/// A client that reconnects can be quicker than the deletion of its last connection's exclusive queue.
const DEPARTURE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Declared {
    pub id: QueueId,
    pub is_new: bool,
    /// Where another protocol made the queue, these can differ from what was asked for.
    pub options: QueueOptions,
    /// It is deleted when it goes unused.
    pub expires: bool,
}

impl Client {
    pub fn queue(&mut self, access: Access, name: &str) -> Result<Arc<Queue>, SessionError> {
        self.check(access, name)?;
        self.open_queue(name)
    }

    pub(in crate::session) fn open_queue(&self, name: &str) -> Result<Arc<Queue>, SessionError> {
        let catalog = self.sessions.cluster.catalog();
        match catalog.queue_named(&self.vhost, name) {
            Some(placed) if placed.queue.is_open_to(self.connection) => Ok(placed.queue.clone()),
            Some(_) => Err(SessionError::Exclusive(name.to_owned())),
            None => Err(SessionError::NoQueue(name.to_owned())),
        }
    }

    /// With its owner. It needs no permission, as counting does not.
    pub fn placed_queue(&self, name: &str) -> Result<(Arc<Queue>, NodeId), SessionError> {
        let queue = self.open_queue(name)?;
        let owner = self.sessions.cluster.owner_of(queue.id);
        Ok((
            queue,
            owner.ok_or_else(|| SessionError::NoQueue(name.to_owned()))?,
        ))
    }

    /// Whether it is the name of a queue, even of another connection's, or an address for direct replies.
    pub fn has_destination(&self, name: &str) -> bool {
        self.sessions
            .cluster
            .catalog()
            .queue_named(&self.vhost, name)
            .is_some()
            || ReplyAddress::parse(&self.vhost, name).is_some()
    }

    pub async fn declare_queue(
        &mut self,
        name: &str,
        options: &QueueOptions,
    ) -> Result<Declared, SessionError> {
        self.check(Access::Configure, name)?;
        // Only AMQP has names that the broker makes up, and it checks the others itself.
        if options.origin.dialect != Dialect::Amqp && self.open_queue(name).is_err() {
            check_unreserved(name)?;
        }
        _ = timeout(DEPARTURE_PATIENCE, self.until_not_held_by_another(name)).await;
        // A topic's dead-letter queue is the broker's choice, and not the client's.
        let chosen = options
            .dead_letter_queue
            .clone()
            .filter(|_| options.origin.dialect != Dialect::Http);
        let target = chosen.or(options.parsed_arguments().dead_letter_exchange);
        if let (Some(target), Err(_)) = (target, self.open_queue(name)) {
            self.check(Access::Read, name)?;
            self.check(Access::Write, &target)?;
        }
        let options =
            self.sessions
                .cluster
                .catalog()
                .with_default_type(&self.vhost, name, options)?;
        self.propose_queue(name, &options).await
    }

    async fn propose_queue(
        &self,
        name: &str,
        options: &QueueOptions,
    ) -> Result<Declared, SessionError> {
        let declaration = QueueDeclaration {
            vhost: self.vhost.to_string(),
            name: name.to_owned(),
            options: options.clone(),
            connection: self.connection,
        };
        let cluster = &self.sessions.cluster;
        let outcome = cluster.propose(Command::DeclareQueue(declaration)).await?;
        let id = outcome.id().unwrap_or_default();
        let catalog = cluster.catalog();
        let stored = catalog.queue(id).map(|placed| &placed.queue);
        Ok(Declared {
            id,
            is_new: matches!(outcome, Outcome::Created(_)),
            options: stored.map_or(options, |queue| &queue.options).clone(),
            expires: stored.is_some_and(|queue| catalog.arguments_of(queue).expires.is_some()),
        })
    }

    /// Declares it unless a queue has that name, whatever its settings. Returns whether it is new.
    pub async fn ensure_queue(
        &mut self,
        name: &str,
        options: &QueueOptions,
    ) -> Result<bool, SessionError> {
        self.rights()?;
        let is_there = || self.sessions.cluster.has_settled_queue(&self.vhost, name);
        if is_there() {
            return Ok(false);
        }
        let _first_use = self
            .sessions
            .first_uses
            .begin_or_wait(&self.vhost, name)
            .await;
        if is_there() {
            return Ok(false);
        }
        // Boxed, so that the clients that only wait stay small.
        Box::pin(self.declare_missing_queue(name, options)).await
    }

    async fn declare_missing_queue(
        &mut self,
        name: &str,
        options: &QueueOptions,
    ) -> Result<bool, SessionError> {
        let declared = match self.open_queue(name) {
            // Someone else's declaration has yet to be answered.
            Ok(queue) => self.propose_queue(name, &queue.options).await,
            Err(_) => self.declare_queue(name, options).await,
        };
        match declared {
            Err(SessionError::Catalog(ProposeError::Refused(Refusal::Differs { .. }))) => Ok(false),
            declared => Ok(declared?.is_new),
        }
    }

    pub fn check_group(&mut self, topic: &str, group: &str) -> Result<(), SessionError> {
        self.check(Access::Read, topic)
            .and_then(|()| self.check(Access::Configure, group))
    }

    /// From now on, the queue `group` gets a copy of what is sent to `topic` by name.
    pub async fn make_group(&mut self, topic: &str, group: &str) -> Result<(), SessionError> {
        self.check_group(topic, group)?;
        let command = Command::MakeGroup {
            queue: self.open_queue(group)?.id,
            topic: topic.to_owned(),
        };
        Ok(self.sessions.cluster.propose(command).await.map(drop)?)
    }

    pub fn groups_of(&mut self, topic: &str) -> Result<Vec<String>, SessionError> {
        self.rights()?;
        let catalog = self.sessions.cluster.catalog();
        let groups = catalog.groups_of(&self.vhost, topic);
        Ok(groups.iter().map(|group| group.name.clone()).collect())
    }

    pub(in crate::session) fn arguments_of(&self, queue: &Queue) -> QueueArguments {
        self.sessions.cluster.catalog().arguments_of(queue)
    }

    async fn until_not_held_by_another(&self, name: &str) {
        let mut changes = self.sessions.cluster.changes();
        while matches!(self.open_queue(name), Err(SessionError::Exclusive(_)))
            && changes.changed().await.is_ok()
        {}
    }

    /// Counts as a use of the queue. Needs no permission, since it is part of any declaration.
    pub async fn count_queue(&mut self, name: &str) -> Result<Counts, SessionError> {
        self.rights()?;
        if let Some(address) = ReplyAddress::parse(&self.vhost, name)
            && self.sessions.publishing.replies.has_listener(address).await
        {
            return Ok(Counts {
                messages: 0,
                consumers: 1,
            });
        }
        self.ask(&*self.open_queue(name)?, Operation::Count).await
    }

    /// The node does this soon after any connection has ended.
    pub async fn delete_exclusive_queues(&self) {
        let own = Vec::from_iter(
            self.sessions
                .cluster
                .catalog()
                .exclusive_queues_of(self.connection),
        );
        let delete = |id| self.remove(Command::DeleteQueue(id));
        join_all(own.into_iter().map(delete)).await;
    }

    pub(super) async fn ask(
        &self,
        queue: &Queue,
        operation: Operation,
    ) -> Result<Counts, SessionError> {
        match unless_refused(queue, self.sessions.queues.ask(queue.id, operation).await)? {
            Answer::Counts(counts) => Ok(counts),
            _ => Ok(Counts::default()),
        }
    }

    pub(in crate::session) fn objection(
        &self,
        queue: QueueId,
        objection: Objection,
    ) -> SessionError {
        let catalog = self.sessions.cluster.catalog();
        let name = catalog.queue(queue).map(|placed| placed.queue.name.clone());
        SessionError::Queue {
            name: name.unwrap_or_default(),
            objection,
        }
    }
}
