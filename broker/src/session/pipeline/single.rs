//! One publish by itself, for clients that keep no connection.

use std::task::Poll;
use std::time::Duration;

use postern_protocol::Message;
use postern_queue::{Admission, Objection};

use super::{Outcome, Session};
use crate::session::attachments::until;
use crate::session::client::Client;
use crate::session::error::SessionError;

/// The queues that it was routed to, by what they did with it.
#[derive(Default)]
pub struct Published {
    pub stored_in: Vec<String>,
    pub duplicate_in: Vec<String>,
    pub refused_by: Vec<String>,
}

impl Session<()> {
    /// Returns the outcomes of all its requests, in order.
    pub(super) async fn all_outcomes(&mut self) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        while !self.is_idle() {
            let deadline = self.next_deadline();
            let progress = std::future::poll_fn(|context| {
                self.advance(context);
                self.take_outcomes(|(), outcome| outcomes.push(outcome));
                if self.is_idle() || self.next_deadline() != deadline {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            });
            until(deadline, progress).await;
        }
        outcomes
    }
}

impl Client {
    /// Returns once it is committed. Until then, dropping the future may or may not stop it.
    pub async fn publish(&self, message: Message) -> Result<Published, SessionError> {
        let mut session = Session {
            admissions: Some(Vec::new()),
            ..Session::new(self.clone(), Duration::ZERO)
        };
        session.publish((), message)?;
        let finished = session.all_outcomes().await.pop();
        match finished {
            Some(Err(SessionError::Queue {
                objection: Objection::Full,
                ..
            })) => {}
            Some(Err(error)) => return Err(error),
            Some(Ok(_)) | None => {}
        }
        let catalog = self.sessions.cluster.catalog();
        let mut published = Published::default();
        for (queue, admission) in session.admissions.iter().flatten() {
            let names = match admission {
                Admission::Taken => &mut published.stored_in,
                Admission::Duplicate => &mut published.duplicate_in,
                Admission::Refused => &mut published.refused_by,
            };
            let placed = catalog.queue(*queue);
            names.push(placed.map_or_else(String::new, |placed| placed.queue.name.clone()));
        }
        Ok(published)
    }
}
