//! What a client that keeps no connection does: it polls, and then names each message by its id.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Queue;
use postern_protocol::MessageId;
use postern_protocol::http::Returned;
use postern_queue::{Operation, VisibilityAction};

use super::Client;
use crate::session::auth::Access;
use crate::session::error::{SessionError, unless_refused};
use crate::session::poller::{PollTerms, Polled};

impl Client {
    pub async fn poll(
        &mut self,
        name: &str,
        terms: PollTerms,
        wants_receipts: bool,
    ) -> Result<Polled, SessionError> {
        let queue = self.queue_to_poll(name)?;
        let mut polled = self.sessions.poller.poll(queue, terms).await?;
        polled.receipt_key = wants_receipts.then_some(self.sessions.receipt_key);
        // The permission, or the key, may have gone during the wait.
        self.check(Access::Read, name).map(|()| polled)
    }

    /// These three return whether the queue has the message.
    pub async fn ack(&mut self, name: &str, id: MessageId) -> Result<bool, SessionError> {
        let queue = self.queue_to_poll(name)?;
        self.sessions
            .poller
            .on_visibility(&queue, id, VisibilityAction::Ack)
            .await
    }

    /// `failures` are those before the delivery, if the client knows them.
    pub async fn nack(
        &mut self,
        name: &str,
        id: MessageId,
        delay: Option<Duration>,
        failures: Option<u32>,
    ) -> Result<bool, SessionError> {
        let queue = self.queue_to_poll(name)?;
        let nack = VisibilityAction::Nack {
            delay,
            failures,
            key: None,
        };
        self.sessions.poller.on_visibility(&queue, id, nack).await
    }

    pub async fn extend(
        &mut self,
        name: &str,
        id: MessageId,
        visibility: Option<Duration>,
    ) -> Result<bool, SessionError> {
        let queue = self.queue_to_poll(name)?;
        let poller = &self.sessions.poller;
        let extend = VisibilityAction::Extend(poller.visibility(&queue, visibility));
        poller.on_visibility(&queue, id, extend).await
    }

    /// A nack if the message is still there. Otherwise it is stored again, which is as good as a publish.
    pub async fn requeue(&mut self, name: &str, returned: Returned) -> Result<(), SessionError> {
        let queue = self.queue_to_poll(name)?;
        let Returned {
            message,
            failures,
            expires_at,
        } = returned;
        let nack = VisibilityAction::Nack {
            delay: None,
            failures: Some(failures),
            key: message.handling().key.map(|key| key.digest),
        };
        if !self
            .sessions
            .poller
            .on_visibility(&queue, message.id(), nack)
            .await?
        {
            self.check_publish("")?;
            self.message_limits().check(&message)?;
            let restore = Operation::Restore {
                message,
                failures,
                expires_at,
            };
            unless_refused(&queue, self.sessions.queues.ask(queue.id, restore).await)?;
        }
        Ok(())
    }

    fn queue_to_poll(&mut self, name: &str) -> Result<Arc<Queue>, SessionError> {
        let queue = self.queue(Access::Read, name)?;
        if queue.options.is_stream() {
            return Err(SessionError::NotForStreams("polling"));
        }
        Ok(queue)
    }
}
