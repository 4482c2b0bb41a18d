//! Polls, for clients that keep no connection. What a poll takes is invisible to others for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Queue;
use postern_cluster::Cluster;
use postern_memory::{Reservation, SMALL_BYTES, Share, is_large};
use postern_protocol::receipt::{Receipt, ReceiptKey};
use postern_protocol::{Message, MessageId};
use postern_queue::{
    Answer, Delivery, DeliveryKind, Fate, Operation, Parting, Payload, Poll, Seq, Settlement,
    Verdict, VisibilityAction, VisibilityRequest, held_bytes,
};
use postern_store::BrowseStore;
use prometheus::IntCounter;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::attachments::{Attachments, QueueAccess, Report, until};
use super::delivery::{MessageReader, Source, receipt_of};
use super::error::{SessionError, unless_refused};

#[derive(Clone, Copy)]
pub struct PollTerms {
    pub limit: u32,
    /// Replaces the queue's own time to settle a delivery, and the node's.
    pub visibility: Option<Duration>,
    /// How long to wait for a first message.
    pub patience: Duration,
}

pub struct Poller {
    pub cluster: Cluster,
    pub queues: QueueAccess,
    pub reader: Arc<MessageReader>,
    pub store: Arc<dyn BrowseStore>,
    pub dropped_broadcasts: IntCounter,
    /// Unless the poll or the queue has its own.
    pub default_visibility: Duration,
    /// Ends the polls that wait.
    pub stopping: CancellationToken,
}

/// What a poll has taken. It all goes back if this is dropped.
pub struct Polled {
    poller: Arc<Poller>,
    deliveries: Vec<Delivery>,
    /// Accounts for the deliveries' memory.
    share: Share,
    queue: Arc<Queue>,
    attachments: Attachments,
    pub(super) receipt_key: Option<ReceiptKey>,
}

impl Polled {
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    /// Removes these of its messages from their queue, and returns once that is committed.
    pub async fn discard(&mut self, unwanted: BTreeSet<MessageId>) -> Result<(), SessionError> {
        let is_unwanted = |delivery: &mut Delivery| unwanted.contains(&delivery.message.id());
        let gone = self.deliveries.extract_if(.., is_unwanted);
        let stored = gone.filter(|delivery| delivery.kind != DeliveryKind::Broadcast);
        let settlements =
            Vec::from_iter(stored.map(|it| Settlement::wherever(it.seq, Verdict::Discard)));
        if settlements.is_empty() {
            return Ok(());
        }
        let settling = Operation::settle(settlements, None);
        let answer = self.attachments.answer_to(self.queue.id, settling).await;
        unless_refused(&self.queue, answer).map(drop)
    }

    /// Whether [`Self::load`] has to read, and so to wait for memory.
    pub fn has_outlines(&self) -> bool {
        self.deliveries
            .iter()
            .any(|delivery| delivery.message.whole().is_none())
    }

    /// The messages that are still there, and the memory of those that had to be read.
    pub async fn load(&self) -> (Vec<Delivery<Message>>, Reservation) {
        let deliveries = || self.deliveries.iter();
        let source = |delivery| Source::of(self.queue.id, delivery);
        let sources: Vec<_> = deliveries().map(source).collect();
        let outlines = deliveries().filter(|delivery| delivery.message.whole().is_none());
        let bytes = outlines.map(|delivery| delivery.message.size()).sum();
        let (messages, memory) = self.poller.reader.load_all(&sources, bytes).await;
        let found = deliveries().zip(messages);
        let found = found.filter_map(|(delivery, message)| Some(delivery.carrying(message?)));
        (found.collect(), memory)
    }

    /// `None` unless the client has asked for receipts.
    pub fn receipt(&self, delivery: &Delivery<Message>) -> Option<Receipt> {
        receipt_of(
            self.receipt_key.as_ref()?,
            &self.queue,
            delivery,
            &delivery.message,
        )
    }

    /// A large broadcast gets memory of its own, or is missed.
    fn account_for(&mut self, deliveries: Vec<Delivery>) {
        let mut bytes = 0;
        for mut delivery in deliveries {
            match &mut delivery.message {
                Payload::Whole(message)
                    if is_large(message) && delivery.kind == DeliveryKind::Broadcast =>
                {
                    let Some(kept) = self.poller.queues.memory.unstored.keep(message) else {
                        self.poller.dropped_broadcasts.inc();
                        continue;
                    };
                    *message = kept;
                }
                payload => bytes += held_bytes(payload),
            }
            self.deliveries.push(delivery);
        }
        self.share.hold(bytes);
    }

    /// The messages stay invisible. With `acks`, the queue is told to remove the messages, but that is not awaited.
    pub fn hand_over(mut self, acks: bool) -> Share {
        if acks && !self.deliveries.is_empty() {
            self.attachments
                .call(self.queue.id, self.judged(Verdict::Ack), None);
            self.attachments.send_where_attached();
        }
        // A poll that has timed out may yet be sent something.
        if !self.deliveries.is_empty() {
            self.attachments.parting = Parting::ClientLeft;
        }
        self.share
    }

    /// Returns what became of each message, once that is committed.
    pub async fn settle(mut self, verdict: Verdict) -> Result<BTreeMap<Seq, Fate>, SessionError> {
        let answer = self
            .attachments
            .answer_to(self.queue.id, self.judged(verdict))
            .await;
        let fates = match unless_refused(&self.queue, answer)? {
            Answer::Settled(fates) => fates,
            _ => Vec::new(),
        };
        Ok(self.stored_seqs().zip(fates).collect())
    }

    fn stored_seqs(&self) -> impl Iterator<Item = Seq> {
        let stored = self
            .deliveries
            .iter()
            .filter(|delivery| delivery.kind != DeliveryKind::Broadcast);
        stored.map(|delivery| delivery.seq)
    }

    fn judged(&self, verdict: Verdict) -> Operation {
        let settlements = self
            .stored_seqs()
            .map(|seq| Settlement::wherever(seq, verdict));
        Operation::settle(settlements.collect(), None)
    }

    async fn wait(&mut self, mut poll: Poll) -> Result<Vec<Delivery>, SessionError> {
        let give_up_at = Instant::now() + poll.patience;
        self.attachments
            .call(self.queue.id, Operation::Poll(poll), None);
        // Until the owner has answered, nobody knows that the queue is empty.
        let mut deadline = None;
        while let Some(report) = until(deadline, self.attachments.next_report()).await {
            match report {
                Report::Delivered(.., deliveries) => return Ok(deliveries),
                Report::Answered(.., answer) => match unless_refused(&self.queue, Some(answer))? {
                    Answer::Polled(deliveries)
                        if !deliveries.is_empty() || poll.patience.is_zero() =>
                    {
                        return Ok(deliveries);
                    }
                    _ => {
                        self.share.hold(0);
                        deadline = Some(give_up_at);
                    }
                },
                Report::Lost(_) if !self.attachments.has_calls() => {
                    poll.is_resumed = true;
                    self.attachments
                        .call(self.queue.id, Operation::Poll(poll), None);
                }
                Report::Lost(_) | Report::Gone(..) | Report::Displaced(_) => {}
                Report::Deleted(..) => break,
            }
        }
        Ok(Vec::new())
    }
}

impl Poller {
    /// The caller has checked the permission.
    pub async fn poll(
        self: &Arc<Self>,
        queue: Arc<Queue>,
        terms: PollTerms,
    ) -> Result<Polled, SessionError> {
        let mut share = self.queues.memory.polls.share();
        let limit = terms.limit;
        share.hold(share.limit().min(limit as usize * 4 * SMALL_BYTES));
        let poll = Poll {
            limit,
            max_bytes: share.held() as u32,
            visibility: self.visibility(&queue, terms.visibility),
            patience: terms.patience,
            is_resumed: false,
        };
        let mut polled = Polled {
            poller: self.clone(),
            deliveries: Vec::new(),
            share,
            queue,
            attachments: Attachments::new(&self.queues),
            receipt_key: None,
        };
        let mut deliveries = tokio::select! {
            deliveries = polled.wait(poll) => deliveries?,
            () = self.stopping.cancelled() => Vec::new(),
        };
        // Broadcasts pass a full prefetch.
        deliveries.truncate(limit as usize);
        polled.account_for(deliveries);
        Ok(polled)
    }

    /// The search is made here, so that it does not hold up the queue's other work.
    pub(super) async fn on_visibility(
        &self,
        queue: &Queue,
        id: MessageId,
        act: VisibilityAction,
    ) -> Result<bool, SessionError> {
        let ask = async |found| {
            let operation = Operation::OnVisibility(VisibilityRequest { id, act, found });
            unless_refused(queue, self.queues.ask(queue.id, operation).await)
        };
        let mut answer = ask(None).await?;
        if let Answer::Search(spans) = &answer
            && !spans.is_empty()
            && let Some(seq) = self.store.find_by_id(queue.id, spans, id).await?
        {
            answer = ask(Some(seq)).await?;
        }
        Ok(matches!(answer, Answer::Found(true)))
    }

    pub(super) fn visibility(&self, queue: &Queue, asked: Option<Duration>) -> Duration {
        let own = || self.cluster.catalog().arguments_of(queue).consumer_timeout;
        asked.or_else(own).unwrap_or(self.default_visibility)
    }
}
