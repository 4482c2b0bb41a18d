//! Purges and deletions. Each goes into the audit trail, whichever protocol asks for it.

use std::time::Duration;

use postern_catalog::{Command, Queue, is_predeclared};
use postern_queue::{Answer, Levels, Operation, SurveyRequest};
use tokio::time::timeout;

use super::Client;
use crate::session::attachments::QueueAccess;
use crate::session::audit::{Auditor, Entry};
use crate::session::auth::Access;
use crate::session::error::{SessionError, unless_refused};

const COUNTING_PATIENCE: Duration = Duration::from_secs(1);

impl QueueAccess {
    /// `None` if the queue's owner does not answer soon.
    pub async fn levels_of(&self, queue: &Queue) -> Option<Levels> {
        let asking = self.ask(queue.id, Operation::Survey(SurveyRequest::default()));
        match timeout(COUNTING_PATIENCE, asking).await.ok()?? {
            Answer::Survey(survey) => Some(survey.levels),
            _ => None,
        }
    }
}

impl Client {
    /// For a client with a connection.
    pub fn auditor(&self, protocol: &'static str) -> Auditor {
        let mut auditor = Auditor::new(
            self.sessions.audit.clone(),
            self.user().to_owned(),
            String::new(),
        );
        auditor.protocol = Some(protocol);
        auditor.is_patient = true;
        auditor
    }

    /// Returns how many ready and delayed messages went.
    pub async fn purge_queue(
        &mut self,
        name: &str,
        auditor: &Auditor,
    ) -> Result<u64, SessionError> {
        let queue = self.queue(Access::Read, name)?;
        if queue.options.is_stream() {
            return Err(SessionError::NotForStreams("queue.purge"));
        }
        auditor
            .record(Entry::new("queue.purge", &self.vhost, name))
            .await?;
        let purged = self
            .ask(&queue, Operation::Purge)
            .await
            .map(|counts| counts.messages);
        auditor.count(purged.as_ref().ok().copied());
        auditor.conclude_by(purged).await
    }

    /// Works while the queue's owner is away. Returns what the queue held, if its owner could say.
    pub async fn delete_queue(
        &mut self,
        name: &str,
        auditor: &Auditor,
    ) -> Result<Option<Levels>, SessionError> {
        let queue = self.queue(Access::Configure, name)?;
        let deleting = self.remove(Command::DeleteQueue(queue.id));
        Ok(self.audit_deletion(&queue, "", auditor, deleting).await?.1)
    }

    /// Asks the owner first. Returns how many ready messages went, and all that the queue held.
    pub async fn delete_queue_if(
        &mut self,
        name: &str,
        if_unused: bool,
        if_empty: bool,
        auditor: &Auditor,
    ) -> Result<(u64, Option<Levels>), SessionError> {
        let queue = self.queue(Access::Configure, name)?;
        let conditions = match (if_empty, if_unused) {
            (true, true) => "if empty and unused",
            (true, false) => "if empty",
            (false, true) => "if unused",
            (false, false) => "",
        };
        let deleting = self.delete_as_owner(
            &queue,
            Operation::Delete {
                if_unused,
                if_empty,
            },
        );
        self.audit_deletion(&queue, conditions, auditor, deleting)
            .await
    }

    /// Returns whether there was such an exchange.
    pub async fn delete_exchange(
        &mut self,
        name: &str,
        if_unused: bool,
        auditor: &Auditor,
    ) -> Result<bool, SessionError> {
        self.check(Access::Configure, name)?;
        if is_predeclared(name) {
            return Err(SessionError::Predeclared(name.to_owned()));
        } else if self.exchange_options(name).is_ok() {
            auditor
                .record(Entry::new("exchange.delete", &self.vhost, name))
                .await?;
        }
        let command = Command::DeleteExchange {
            vhost: self.vhost.to_string(),
            name: name.to_owned(),
            if_unused,
        };
        auditor.conclude_by(self.remove(command).await).await
    }

    /// An exclusive queue is its connection's own business, and would go with it anyway.
    async fn audit_deletion<T>(
        &self,
        queue: &Queue,
        detail: &str,
        auditor: &Auditor,
        deleting: impl Future<Output = Result<T, SessionError>>,
    ) -> Result<(T, Option<Levels>), SessionError> {
        if queue.options.exclusive {
            return Ok((deleting.await?, None));
        }
        auditor
            .record(Entry::new("queue.delete", &queue.vhost, &queue.name).with(detail))
            .await?;
        let levels = self.sessions.queues.levels_of(queue).await;
        let deleted = deleting.await;
        auditor.count(
            levels
                .filter(|_| deleted.is_ok())
                .map(|levels| levels.messages()),
        );
        Ok((auditor.conclude_by(deleted).await?, levels))
    }

    async fn delete_as_owner(
        &self,
        queue: &Queue,
        request: Operation,
    ) -> Result<u64, SessionError> {
        loop {
            let answer = self.sessions.queues.ask(queue.id, request.clone());
            let Answer::Deleting { messages, epoch } = unless_refused(queue, answer.await)? else {
                continue;
            };
            let command = Box::new(Command::DeleteQueue(queue.id));
            self.remove(Command::AsOwner {
                queue: queue.id,
                epoch,
                command,
            })
            .await?;
            if self.sessions.cluster.owner_of(queue.id).is_none() {
                return Ok(messages);
            }
        }
    }
}
