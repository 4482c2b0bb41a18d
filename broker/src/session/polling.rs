//! For clients that keep no connection: polls, and the leases that they take.

use std::sync::Arc;
use std::time::Duration;

use postern_cluster::catalog::Queue;
use postern_protocol::MessageId;
use postern_protocol::http::Returned;
use tokio::time::Instant;

use super::attachments::{Attachments, Report, until};
use super::queues::unless_refused;
use super::{Browser, Client, SessionError};
use crate::auth::Access;
use crate::budget::Share;
use crate::queue::{
    Answer, Delivery, DeliveryKind, LeaseAct, LeaseRequest, Operation, Parting, Poll, Settlement, Verdict,
    weight,
};

#[derive(Clone, Copy)]
pub struct PollTerms {
    pub limit: u32,
    /// Replaces the queue's own time to settle a delivery, and the node's.
    pub visibility: Option<Duration>,
    /// How long to wait for a first message.
    pub patience: Duration,
}

/// What a poll has taken. It all goes back if this is dropped.
pub struct Polled {
    pub deliveries: Vec<Delivery>,
    /// Accounts for the deliveries' memory.
    share: Share,
    queue: Arc<Queue>,
    attachments: Attachments,
}

impl Polled {
    /// The leases stand. With `acks`, the queue is told to remove the messages, but that is not awaited.
    pub fn hand_over(mut self, acks: bool) -> (Vec<Delivery>, Share) {
        if acks && !self.deliveries.is_empty() {
            self.attachments.call(self.queue.id, self.judged(Verdict::Ack), None);
            self.attachments.send_where_attached();
        }
        // A poll that has timed out may yet be sent something.
        if !self.deliveries.is_empty() {
            self.attachments.parting = Parting::ClientLeft;
        }
        (self.deliveries, self.share)
    }

    /// Returns once that is committed.
    pub async fn settle(mut self, verdict: Verdict) -> Result<(), SessionError> {
        let answer = self.attachments.answer_to(self.queue.id, self.judged(verdict)).await;
        unless_refused(&self.queue, answer).map(drop)
    }

    fn judged(&self, verdict: Verdict) -> Operation {
        let leased = self.deliveries.iter().filter(|delivery| delivery.kind != DeliveryKind::Broadcast);
        let settlements =
            leased.map(|delivery| Settlement { seq: delivery.seq, verdict, delivered_by: None });
        Operation::Settle { settlements: settlements.collect(), handoff: None }
    }

    async fn wait(&mut self, mut poll: Poll) -> Result<Vec<Delivery>, SessionError> {
        let give_up_at = Instant::now() + poll.patience;
        self.attachments.call(self.queue.id, Operation::Poll(poll), None);
        // Until the owner has answered, nobody knows that the queue is empty.
        let mut deadline = None;
        while let Some(report) = until(deadline, self.attachments.next_report()).await {
            match report {
                Report::Delivered(.., deliveries) => return Ok(deliveries),
                Report::Answered(.., answer) => match unless_refused(&self.queue, Some(answer))? {
                    Answer::Polled(deliveries) if !deliveries.is_empty() || poll.patience.is_zero() => {
                        return Ok(deliveries);
                    }
                    _ => deadline = Some(give_up_at),
                },
                Report::Lost(_) if !self.attachments.has_calls() => {
                    poll.is_resumed = true;
                    self.attachments.call(self.queue.id, Operation::Poll(poll), None);
                }
                Report::Lost(_) => {}
                Report::Deleted(..) => break,
            }
        }
        Ok(Vec::new())
    }
}

impl Browser {
    pub async fn poll(&self, terms: PollTerms) -> Result<Polled, SessionError> {
        let (queue, share) = (self.queue.clone(), self.node.poll_budget.share());
        let PollTerms { limit, visibility, patience } = terms;
        let poll = Poll {
            limit,
            max_bytes: share.limit() as u32,
            visibility: self.visibility(visibility),
            patience,
            is_resumed: false,
        };
        let mut polled =
            Polled { deliveries: Vec::new(), share, queue, attachments: Attachments::new(self.node.clone()) };
        polled.deliveries = tokio::select! {
            deliveries = polled.wait(poll) => deliveries?,
            () = self.node.stopping() => Vec::new(),
        };
        // Broadcasts pass a full prefetch.
        polled.deliveries.truncate(limit as usize);
        polled.share.hold(polled.deliveries.iter().map(|delivery| weight(&delivery.message)).sum());
        Ok(polled)
    }

    /// The search is made here, so that it does not hold up the queue's other work.
    async fn on_lease(&self, id: MessageId, act: LeaseAct) -> Result<bool, SessionError> {
        let ask = |found| self.ask(Operation::OnLease(LeaseRequest { id, act, found }));
        let mut answer = ask(None).await?;
        if let Answer::Search(spans) = &answer
            && !spans.is_empty()
            && let Some(seq) = self.node.store.find_by_id(self.queue.id, spans, id).await?
        {
            answer = ask(Some(seq)).await?;
        }
        Ok(matches!(answer, Answer::Found(true)))
    }

    fn visibility(&self, asked: Option<Duration>) -> Duration {
        let own = || self.node.cluster.catalog().arguments_of(&self.queue).consumer_timeout;
        asked.or_else(own).unwrap_or(self.node.settings.http_ack_timeout)
    }
}

impl Client {
    pub async fn poll(&mut self, name: &str, terms: PollTerms) -> Result<Polled, SessionError> {
        let polled = self.leasing_queue(name)?.poll(terms).await?;
        // The permission, or the key, may have gone during the wait.
        self.check(Access::Read, name).map(|()| polled)
    }

    /// These three return whether the queue has the message.
    pub async fn ack(&mut self, name: &str, id: MessageId) -> Result<bool, SessionError> {
        self.leasing_queue(name)?.on_lease(id, LeaseAct::Ack).await
    }

    /// `failures` are those before the delivery, if the client knows them.
    pub async fn nack(
        &mut self,
        name: &str,
        id: MessageId,
        delay: Option<Duration>,
        failures: Option<u32>,
    ) -> Result<bool, SessionError> {
        self.leasing_queue(name)?.on_lease(id, LeaseAct::Nack { delay, failures, key: None }).await
    }

    pub async fn extend(
        &mut self,
        name: &str,
        id: MessageId,
        visibility: Option<Duration>,
    ) -> Result<bool, SessionError> {
        let queue = self.leasing_queue(name)?;
        queue.on_lease(id, LeaseAct::Extend(queue.visibility(visibility))).await
    }

    /// A nack if the message is still there. Otherwise it is stored again, which is as good as a publish.
    pub async fn requeue(&mut self, name: &str, returned: Returned) -> Result<(), SessionError> {
        let (queue, Returned { message, failures, expires_at }) = (self.leasing_queue(name)?, returned);
        let key = message.handling().key.map(|key| key.digest);
        if !queue
            .on_lease(message.id(), LeaseAct::Nack { delay: None, failures: Some(failures), key })
            .await?
        {
            self.check_publish("")?;
            self.message_limits().check(&message)?;
            queue.ask(Operation::Restore { message, failures, expires_at }).await?;
        }
        Ok(())
    }

    fn leasing_queue(&mut self, name: &str) -> Result<Browser, SessionError> {
        self.browser(name)?.unless_stream("polling")
    }
}
