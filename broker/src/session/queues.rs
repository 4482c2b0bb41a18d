//! What a client can do to a whole queue.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use postern_cluster::QueueId;
use postern_cluster::catalog::{Command, Outcome, Queue, QueueDeclaration};
use postern_protocol::{QueueArguments, QueueOptions};
use tokio::time::timeout;

use super::attachments::Attachments;
use super::{Client, SessionError};
use crate::auth::Access;
use crate::forward::ReplyAddress;
use crate::queue::{Answer, Counts, Objection, Operation};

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
    pub(super) fn queue(&mut self, access: Access, name: &str) -> Result<Arc<Queue>, SessionError> {
        self.check(access, name)?;
        self.open_queue(name)
    }

    fn open_queue(&self, name: &str) -> Result<Arc<Queue>, SessionError> {
        match self.node.cluster.catalog().queue_named(&self.vhost, name) {
            Some(placed) if placed.queue.is_open_to(self.connection) => Ok(placed.queue.clone()),
            Some(_) => Err(SessionError::Exclusive(name.to_owned())),
            None => Err(SessionError::NoQueue(name.to_owned())),
        }
    }

    pub async fn declare_queue(
        &mut self,
        name: &str,
        options: &QueueOptions,
    ) -> Result<Declared, SessionError> {
        self.check(Access::Configure, name)?;
        _ = timeout(DEPARTURE_PATIENCE, self.until_not_held_by_another(name)).await;
        let target = options.dead_letter_queue.clone().or(options.parsed_arguments().dead_letter_exchange);
        if let (Some(target), Err(_)) = (target, self.open_queue(name)) {
            self.check(Access::Read, name)?;
            self.check(Access::Write, &target)?;
        }
        let (vhost, connection) = (self.vhost.to_string(), self.connection);
        let declaration =
            QueueDeclaration { vhost, name: name.to_owned(), options: options.clone(), connection };
        let outcome = self.node.cluster.propose(Command::DeclareQueue(declaration)).await?;
        let (id, is_new) = (outcome.id().unwrap_or_default(), matches!(outcome, Outcome::Created(_)));
        let stored = self.node.cluster.catalog().queue(id).map(|placed| placed.queue.clone());
        let expires = stored.as_ref().is_some_and(|queue| self.arguments_of(queue).expires.is_some());
        Ok(Declared {
            id,
            is_new,
            options: stored.as_ref().map_or(options, |queue| &queue.options).clone(),
            expires,
        })
    }

    pub(super) fn arguments_of(&self, queue: &Queue) -> QueueArguments {
        self.node.cluster.catalog().arguments_of(queue)
    }

    async fn until_not_held_by_another(&self, name: &str) {
        let mut changes = self.node.cluster.changes();
        while matches!(self.open_queue(name), Err(SessionError::Exclusive(_)))
            && changes.changed().await.is_ok()
        {}
    }

    /// Counts as a use of the queue. Needs no permission, since it is part of any declaration.
    pub async fn count_queue(&mut self, name: &str) -> Result<Counts, SessionError> {
        self.rights()?;
        if let Some(address) = ReplyAddress::parse(&self.vhost, name)
            && address.has_listener(&self.node).await
        {
            return Ok(Counts { messages: 0, consumers: 1 });
        }
        self.ask(&*self.open_queue(name)?, Operation::Count).await
    }

    /// Returns how many ready and delayed messages went.
    pub async fn purge_queue(&mut self, name: &str) -> Result<u64, SessionError> {
        let queue = self.queue(Access::Read, name)?;
        if queue.options.is_stream() {
            return Err(SessionError::NotForStreams("queue.purge"));
        }
        Ok(self.ask(&queue, Operation::Purge).await?.messages)
    }

    /// Works while the queue's owner is away.
    pub async fn delete_queue(&mut self, name: &str) -> Result<(), SessionError> {
        let queue = self.queue(Access::Configure, name)?;
        self.remove(Command::DeleteQueue(queue.id)).await.map(drop)
    }

    /// Asks the owner first, and returns how many ready messages went.
    pub async fn delete_queue_if(
        &mut self,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64, SessionError> {
        let queue = self.queue(Access::Configure, name)?;
        let counts = self.ask(&queue, Operation::Delete { if_unused, if_empty }).await?;
        self.remove(Command::DeleteQueue(queue.id)).await.map(|_| counts.messages)
    }

    /// The node does this soon after any connection has ended.
    pub async fn delete_exclusive_queues(&self) {
        let own: Vec<_> = {
            let catalog = self.node.cluster.catalog();
            let own = catalog.queues().filter(|placed| placed.queue.connection == Some(self.connection));
            own.map(|placed| placed.queue.id).collect()
        };
        join_all(own.into_iter().map(|id| self.remove(Command::DeleteQueue(id)))).await;
    }

    async fn ask(&self, queue: &Queue, operation: Operation) -> Result<Counts, SessionError> {
        match Attachments::ask(self.node.clone(), queue.id, operation).await {
            Some(Answer::Counts(counts)) => Ok(counts),
            Some(Answer::Objection(objection)) => {
                Err(SessionError::Queue { name: queue.name.clone(), objection })
            }
            _ => Err(SessionError::NoQueue(queue.name.clone())),
        }
    }

    pub(super) fn objection(&self, queue: QueueId, objection: Objection) -> SessionError {
        let name = self.node.cluster.catalog().queue(queue).map(|placed| placed.queue.name.clone());
        SessionError::Queue { name: name.unwrap_or_default(), objection }
    }
}
