//! One consumer for work within the node, with `async` calls in place of a connection actor.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use postern_queue::{Parting, Terms, Verdict};

use super::{Acks, Session};
use crate::session::attachments::until;
use crate::session::client::Client;
use crate::session::delivery::{ClientDelivery, DeliveryTag, Loader, Notice, Tags};
use crate::session::error::SessionError;

/// Whoever uses a subscriber has a shorter deadline of its own.
const ACK_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Subscriber {
    session: Session<()>,
    loader: Loader,
}

impl Subscriber {
    pub fn new(client: Client, queue: &str, terms: Terms) -> Result<Self, SessionError> {
        let loader = Loader::new(client.sessions.poller.reader.clone());
        let mut session = Session::new(client, ACK_TIMEOUT);
        session.consume(queue, terms, Acks::ByClient, false, |_| ())?;
        Ok(Self { session, loader })
    }

    /// Without `is_wanted` it only sends the verdicts, and never returns. Dropping the future loses nothing.
    pub async fn next_delivery(&mut self, is_wanted: bool) -> Result<ClientDelivery, SessionError> {
        self.advance_until(|Self { session, loader }, context| {
            let mut found = None;
            if is_wanted {
                session.take_notices(context, loader, |notice| {
                    found = match notice {
                        Notice::Delivery(delivery) => Some(Ok(delivery)),
                        Notice::Cancelled { reason, .. } => Some(Err(SessionError::Ended(reason))),
                        Notice::Fetched { .. } | Notice::Overdue(_) => None,
                    };
                    found.is_none()
                });
            }
            found
        })
        .await
    }

    /// A delivery that has timed out is back in its queue, and needs no verdict.
    pub fn settle(&mut self, tag: DeliveryTag, verdict: Verdict) {
        _ = self.session.settle(Tags::One(tag), verdict, ());
    }

    /// Returns once every verdict is committed.
    pub async fn close(mut self) {
        self.session.close(Parting::ClientLeft);
        self.advance_until(|this, _| this.session.is_drained().then_some(()))
            .await
    }

    async fn advance_until<T>(
        &mut self,
        mut look: impl FnMut(&mut Self, &mut Context<'_>) -> Option<T>,
    ) -> T {
        let mut deadline = None;
        loop {
            let step = poll_fn(|context| {
                self.session.advance(context);
                self.session.take_outcomes(|(), _| {});
                if let Some(found) = look(self, context) {
                    return Poll::Ready(Ok(found));
                }
                let times = [self.session.next_deadline(), self.loader.drop_if_idle(true)];
                match times.into_iter().flatten().min() {
                    next if next == deadline => Poll::Pending,
                    Some(next) if deadline.is_some_and(|set| set < next) => Poll::Pending,
                    next => Poll::Ready(Err(next)),
                }
            });
            match until(deadline, step).await {
                Some(Ok(found)) => return found,
                Some(Err(next)) => deadline = next,
                None => deadline = None,
            }
        }
    }
}
