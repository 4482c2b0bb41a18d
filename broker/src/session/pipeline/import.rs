//! Puts another broker's messages straight into one queue, whatever their exchanges and routing keys say.

use std::time::Duration;

use postern_catalog::Queue;
use postern_protocol::{Message, Overflow};
use postern_routing::Destinations;

use super::{Copies, Done, Session};
use crate::session::client::Client;
use crate::session::error::SessionError;

/// For each message, in order. It may end early, after one that is refused.
pub type Stored = Vec<Result<(), SessionError>>;

impl Client {
    /// Returns once they are committed. It checks no permission.
    pub async fn import(
        &mut self,
        queue: &Queue,
        messages: Vec<Message>,
    ) -> Result<Stored, SessionError> {
        let mut room = self.certain_room(queue).await?;
        let (mut messages, mut stored) = (messages.into_iter(), Stored::new());
        while messages.len() > 0 && stored.last().is_none_or(Result::is_ok) {
            // Beyond that room they go one by one, so that none is stored after one that is refused.
            let count = std::mem::take(&mut room).max(1);
            stored.extend(self.store(queue, messages.by_ref().take(count)).await);
        }
        Ok(stored)
    }

    /// How many messages the queue will not refuse.
    async fn certain_room(&mut self, queue: &Queue) -> Result<usize, SessionError> {
        let arguments = self.arguments_of(queue);
        Ok(
            match (
                arguments.overflow,
                arguments.max_length,
                arguments.max_length_bytes,
            ) {
                (Overflow::DropHead, ..) | (_, None, None) => usize::MAX,
                (_, Some(most), None) => {
                    most.saturating_sub(self.count_queue(&queue.name).await?.messages) as usize
                }
                (.., Some(_)) => 0,
            },
        )
    }

    async fn store(&self, queue: &Queue, mut messages: impl Iterator<Item = Message>) -> Stored {
        let queues = Destinations::from([queue.id]);
        let mut session = Session::new(self.clone(), Duration::ZERO);
        let admitted = messages.try_for_each(|message| {
            self.message_limits().check(&message)?;
            let request = session.ledger.open_publish((), &message);
            session.outbox.push_to(queues.clone(), request, message);
            Ok(())
        });
        let outcomes = session
            .all_outcomes()
            .await
            .into_iter()
            .map(|outcome| match outcome? {
                Done::Published(Copies { queues: 1.., .. }) => Ok(()),
                _ => Err(SessionError::NoQueue(queue.name.clone())),
            });
        outcomes.chain(admitted.err().map(Err)).collect()
    }
}
