//! A session's attachments, one for each queue that it uses: sends what gathered, and reports what the queues answered.

mod queue_client;
mod sent_flag;
mod standing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use postern_catalog::QueueId;
use postern_memory::{Memory, Share};
use postern_protocol::StreamStart;
use postern_queue::{
    Activation, Answer, Arrival, AttachmentId, CallId, CallerId, ConsumerNumber, Delivery,
    DeliveryNumber, Holding, Operation, Parting, QueueEvent, Reply, Seq, Settlement, Subscription,
    weight,
};
use queue_client::QueueClient;
pub use queue_client::{Call, RequestId};
pub use sent_flag::SentFlag;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, timeout_at};

use crate::engine::Owners;

/// Each of them is sent the list of all.
const MAX_SHARING_QUEUES: usize = 256;
/// Of all the copies of one shared publish.
const MAX_SHARED_BYTES: usize = 2 << 20;

pub enum Report {
    Answered(QueueId, AttachmentId, Box<Call>, Answer),
    Delivered(QueueId, AttachmentId, Vec<Delivery>),
    /// The queue no longer counts these as in flight to this session.
    Gone(QueueId, Vec<Seq>),
    /// What it delivered, and no client has seen, may go to others now.
    Lost(QueueId),
    /// An exclusive consumer has come while these were away.
    Displaced(Vec<ConsumerNumber>),
    Deleted(QueueId, Vec<Call>),
}

/// Lets sessions and operators' tools call queues, wherever those are.
#[derive(Clone)]
pub struct QueueAccess {
    pub owners: Arc<Owners>,
    pub memory: Arc<Memory>,
}

impl QueueAccess {
    /// Makes one call, through any change of owner. `None` if the queue is deleted first.
    pub async fn ask(&self, queue: QueueId, operation: Operation) -> Option<Answer> {
        Attachments::new(self).answer_to(queue, operation).await
    }
}

pub struct Attachments {
    owners: Arc<Owners>,
    /// Boxed, since most have one, and a node of the map has room for eleven.
    by_queue: BTreeMap<QueueId, Box<QueueClient>>,
    /// Those with something to send.
    touched: BTreeSet<QueueId>,
    retries: BTreeSet<(Instant, QueueId)>,
    /// Of the catalog, which may bring a retry forward.
    next_change: Option<BoxFuture<'static, ()>>,
    /// Bounded by the calls under way, and by the consumers' credit.
    /// Boxed, since the channel always has room for 32.
    events: UnboundedReceiver<Box<(QueueId, QueueEvent)>>,
    event_sender: UnboundedSender<Box<(QueueId, QueueEvent)>>,
    publishing_bytes: usize,
    /// Holds the `publishing_bytes`.
    copies: Share,
    plain_publishes: usize,
    /// The queues of the last shared publish, and how many calls of such publishes are unanswered.
    sharing: Arc<[QueueId]>,
    shared_calls: usize,
    deferred_settlements: Vec<(SentFlag, QueueId, Settlement)>,
    /// What the queues are told when this is dropped.
    pub parting: Parting,
}

impl Attachments {
    pub fn new(access: &QueueAccess) -> Self {
        let (event_sender, events) = unbounded_channel();
        Self {
            owners: access.owners.clone(),
            by_queue: BTreeMap::new(),
            touched: BTreeSet::new(),
            retries: BTreeSet::new(),
            next_change: None,
            events,
            event_sender,
            publishing_bytes: 0,
            copies: access.memory.copies.share(),
            plain_publishes: 0,
            sharing: Arc::default(),
            shared_calls: 0,
            deferred_settlements: Vec::new(),
            parting: Parting::Interrupted,
        }
    }

    /// No other call may be unanswered.
    pub async fn answer_to(&mut self, queue: QueueId, operation: Operation) -> Option<Answer> {
        self.call(queue, operation, None);
        loop {
            match self.next_report().await {
                Report::Answered(.., answer) => return Some(answer),
                Report::Deleted(..) => return None,
                Report::Lost(_)
                | Report::Gone(..)
                | Report::Delivered(..)
                | Report::Displaced(_) => {}
            }
        }
    }

    pub async fn next_report(&mut self) -> Report {
        loop {
            let retry_at = self.next_retry();
            let report = std::future::poll_fn(|context| {
                self.poll_report(context)
                    .or_else(|| self.flush())
                    .map_or(Poll::Pending, Poll::Ready)
            });
            if let Some(report) = until(retry_at, report).await {
                return report;
            }
        }
    }

    /// False while too many copies await their queues' confirmation.
    pub fn may_publish(&self) -> bool {
        self.publishing_bytes < self.copies.limit()
    }

    /// Whether any of those copies has no handoff row.
    pub fn has_publishes_without_rows(&self) -> bool {
        self.plain_publishes + self.shared_calls > 0
    }

    /// Whether the only such copies are those of one shared publish to these very queues, which another cannot overtake.
    pub fn may_share_again(&self, queues: &Arc<[QueueId]>) -> bool {
        self.plain_publishes == 0 && self.shared_calls <= queues.len() && self.sharing == *queues
    }

    pub fn activation_of(&self, queue: QueueId, consumer: ConsumerNumber) -> Option<Activation> {
        self.by_queue.get(&queue)?.standing.activation_of(consumer)
    }

    pub fn has_calls(&self) -> bool {
        self.by_queue.values().any(|client| client.has_calls())
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.retries.first().map(|(at, _)| *at)
    }

    pub fn publish(&mut self, queue: QueueId, request: RequestId, arrival: Arrival) {
        self.publishing_bytes += weight(&arrival.message);
        self.plain_publishes += usize::from(arrival.handoff.is_none());
        self.touch(queue).publish(request, arrival);
    }

    /// How many bytes of messages these queues may be sent for one commit. `None` if they cannot share one.
    pub fn shared_publish_limit(&self, queues: &[QueueId]) -> Option<usize> {
        let may_share = queues.len() <= MAX_SHARING_QUEUES && self.owners.have_one_owner(queues);
        may_share.then(|| MAX_SHARED_BYTES.min(self.copies.limit()) / queues.len())
    }

    /// For messages with consecutive handoff ids, and no rows.
    pub fn publish_shared(
        &mut self,
        queues: &Arc<[QueueId]>,
        requests: &[RequestId],
        arrivals: Vec<Arrival>,
    ) {
        self.sharing = queues.clone();
        self.shared_calls += queues.len();
        let operation = Operation::Publish {
            call: CallId::default(),
            arrivals,
            shared_with: Some(queues.clone()),
        };
        let bytes = operation.message_bytes();
        self.publishing_bytes += queues.len() * bytes;
        for queue in queues.iter() {
            self.touch(*queue)
                .call_for_all(operation.clone(), requests, bytes);
        }
    }

    pub fn settle(&mut self, queue: QueueId, request: Option<RequestId>, settlement: Settlement) {
        self.touch(queue).settle(request, settlement);
    }

    pub fn settle_once(&mut self, sent: SentFlag, queue: QueueId, settlement: Settlement) {
        self.deferred_settlements.push((sent, queue, settlement));
    }

    pub fn call(&mut self, queue: QueueId, operation: Operation, request: Option<RequestId>) {
        self.touch(queue).call(operation, request, 0);
    }

    /// For a consumer that is subscribed already, changes only its prefetch.
    pub fn subscribe(
        &mut self,
        queue: QueueId,
        request: Option<RequestId>,
        subscription: Subscription,
    ) {
        let client = self.touch(queue);
        let subscription = client.standing.subscribe(subscription);
        client.call(Operation::Subscribe(subscription), request, 0);
    }

    /// Where a stream's next owner is to go on.
    pub fn resume_from(&mut self, queue: QueueId, consumer: ConsumerNumber, start: StreamStart) {
        if let Some(client) = self.by_queue.get_mut(&queue) {
            client.standing.resume_from(consumer, start);
        }
    }

    /// The delivery stays this session's through any change of owner, until its settlement is answered.
    pub fn hold(&mut self, queue: QueueId, holding: Holding) {
        if let Some(client) = self.by_queue.get_mut(&queue) {
            client.standing.hold(holding);
            list(client, queue, &self.owners);
        }
    }

    /// For deliveries that need no settlement any more.
    pub fn let_go(&mut self, queue: QueueId, as_if_answered: &[Settlement]) {
        if let Some(client) = self.by_queue.get_mut(&queue) {
            client.standing.release(as_if_answered);
        }
    }

    pub fn cancel(
        &mut self,
        queue: QueueId,
        request: Option<RequestId>,
        consumer: ConsumerNumber,
        last_seen: Option<(AttachmentId, DeliveryNumber)>,
    ) {
        let attachment = self.touch(queue);
        attachment.standing.cancel(consumer);
        let operation = Operation::Cancel {
            consumer,
            last_seen,
        };
        attachment.call(operation, request, 0);
    }

    /// `credit` is all that the consumer has now, which a later owner must be told.
    pub fn add_credit(
        &mut self,
        queue: QueueId,
        consumer: ConsumerNumber,
        bytes: usize,
        credit: u32,
    ) {
        let Some(attachment) = self.by_queue.get_mut(&queue) else {
            return;
        };
        attachment.standing.set_credit(consumer, credit);
        if let Some(owner) = attachment.owner() {
            owner.perform(Operation::Credit {
                consumer,
                bytes,
                credit,
            });
        }
    }

    fn touch(&mut self, queue: QueueId) -> &mut QueueClient {
        self.touched.insert(queue);
        let new = || QueueClient::new(CallerId(self.owners.numbers.next())).into();
        self.by_queue.entry(queue).or_insert_with(new)
    }

    /// Sends what has gathered. Stops early to report a queue that no longer exists.
    pub fn flush(&mut self) -> Option<Report> {
        self.copies.hold(self.publishing_bytes);
        while let Some(index) = self
            .deferred_settlements
            .iter()
            .position(|(sent, ..)| sent.is_set())
        {
            let (_, queue, settlement) = self.deferred_settlements.swap_remove(index);
            self.settle(queue, None, settlement);
        }
        while self.next_retry().is_some_and(|at| at <= Instant::now()) {
            self.touched
                .extend(self.retries.pop_first().map(|(_, queue)| queue));
        }
        while let Some(queue) = self.touched.pop_first() {
            let Some(attachment) = self.by_queue.get_mut(&queue) else {
                continue;
            };
            if attachment.wants_owner() {
                let Some((owner, epoch)) = self.owners.placement_of(queue) else {
                    return self.forget(queue);
                };
                let events = self.event_sender.clone();
                let hear = move |event| _ = events.send(Box::new((queue, event)));
                attachment.begin_attaching(self.owners.attach(queue, owner, hear), epoch);
            }
            attachment.send_calls();
        }
        None
    }

    /// The part of a flush that has nothing to report.
    pub fn send_where_attached(&mut self) {
        for queue in &self.touched {
            if let Some(attachment) = self.by_queue.get_mut(queue) {
                attachment.send_calls();
            }
        }
    }

    pub fn poll_report(&mut self, context: &mut Context<'_>) -> Option<Report> {
        while let Poll::Ready(Some(boxed)) = self.events.poll_recv(context) {
            let (queue, event) = *boxed;
            let id = event.attachment;
            let attachment = self.by_queue.get_mut(&queue);
            let Some(attachment) = attachment.filter(|each| each.is_known_as(id)) else {
                continue;
            };
            match event.reply {
                Reply::Attached => {
                    attachment.attached();
                    self.touched.insert(queue);
                }
                Reply::Done(answer) => {
                    let Some(call) = attachment.answered(&answer) else {
                        continue;
                    };
                    if let Operation::Subscribe(_) = call.operation {
                        list(attachment, queue, &self.owners);
                    }
                    if answer.is_recorded() {
                        self.touched.insert(queue);
                    }
                    self.uncount(&call);
                    match answer {
                        Answer::Resumed(refused) if !refused.is_empty() => {
                            return Some(Report::Displaced(refused));
                        }
                        _ if call.operation.is_resuming() => {}
                        answer => return Some(Report::Answered(queue, id, call.into(), answer)),
                    }
                }
                Reply::Activated(consumer, activation) => {
                    attachment.standing.activate(consumer, activation)
                }
                Reply::Deliveries(deliveries) => {
                    return Some(Report::Delivered(queue, id, deliveries));
                }
                Reply::Gone(seqs) => return Some(Report::Gone(queue, seqs)),
                Reply::Report(_) | Reply::Consuming(_) | Reply::Arrived(..) | Reply::Missed(_) => {}
                Reply::Lost if self.owners.owner_of(queue).is_none() => {
                    return self.forget(queue);
                }
                Reply::Lost => {
                    let retry_at = attachment.lost();
                    if attachment.is_in_use() {
                        self.retries.insert((retry_at, queue));
                    } else {
                        self.by_queue.remove(&queue);
                    }
                    return Some(Report::Lost(queue));
                }
            }
        }
        self.follow_new_owners(context);
        None
    }

    /// A queue that has another owner now is tried at once.
    fn follow_new_owners(&mut self, context: &mut Context<'_>) {
        while !self.retries.is_empty() {
            let change = self
                .next_change
                .get_or_insert_with(|| self.owners.next_change());
            for (_, queue) in &self.retries {
                let epoch = self.owners.placement_of(*queue).map(|(_, epoch)| epoch);
                if self
                    .by_queue
                    .get_mut(queue)
                    .is_some_and(|client| client.follow(epoch))
                {
                    self.touched.insert(*queue);
                }
            }
            if change.poll_unpin(context).is_pending() {
                return;
            }
            self.next_change = None;
        }
    }

    fn forget(&mut self, queue: QueueId) -> Option<Report> {
        let calls = Vec::from(self.by_queue.remove(&queue)?.into_calls());
        calls.iter().for_each(|call| self.uncount(call));
        Some(Report::Deleted(queue, calls))
    }

    fn uncount(&mut self, call: &Call) {
        if let Operation::Publish {
            arrivals,
            shared_with,
            ..
        } = &call.operation
        {
            self.publishing_bytes -= call.bytes;
            self.shared_calls -= usize::from(shared_with.is_some());
            self.plain_publishes -= arrivals
                .iter()
                .filter(|arrival| arrival.handoff.is_none())
                .count();
        }
    }
}

impl Drop for Attachments {
    fn drop(&mut self) {
        for client in self.by_queue.values() {
            client.detach(self.parting);
        }
    }
}

fn list(client: &mut QueueClient, queue: QueueId, owners: &Owners) {
    let caller = client.caller;
    client
        .listing
        .get_or_insert_with(|| owners.consuming.list(queue, caller));
}

/// `None` if the deadline comes first.
pub async fn until<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}
