//! The way from a publish to its queues: routing, then a shared commit or a handoff if there are several, always in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::QueueId;

use postern_protocol::Message;
use postern_queue::{
    Arrival, Handoff, HandoffContents, HandoffId, MAX_COPY_BYTES, Operation, REPEAT_WINDOW,
    Settlement, bytes_in_parts, bytes_to_write, weight,
};
use postern_routing::Destinations;
use postern_store::HandoffStore;
use tokio::time::{Instant, sleep};

use super::ledger::{Copies, Done, Ledger};
use crate::engine::{DirectReplies, Exchanges, ReplyAddress, Unroutable};
use crate::session::attachments::{Attachments, RequestId};
use crate::session::error::SessionError;

const MAX_ROUTING_BATCH: usize = 1024;
/// What a handoff row takes beside its message.
const ROW_BYTES: usize = 96;
const HANDOFF_RETRY_PAUSE: Duration = Duration::from_millis(200);

/// What the outboxes of all sessions use.
pub struct OutboxResources {
    pub exchanges: Arc<Exchanges>,
    pub replies: Arc<DirectReplies>,
    pub store: Arc<dyn HandoffStore>,
    pub unroutable: Arc<Unroutable>,
}

struct Routed {
    request: RequestId,
    message: Message,
    /// `None` if there is no such exchange.
    queues: Option<Destinations>,
    handoff: Option<HandoffId>,
    /// When the writing of its rows began.
    handed_off_at: Option<Instant>,
    /// One attempt to write them had no answer.
    may_row_return: bool,
    has_begun: bool,
    /// How many of its copies are on their way.
    released: usize,
}

impl Routed {
    fn new(request: RequestId, message: Message, queues: Option<Destinations>) -> Self {
        Self {
            request,
            message,
            queues,
            handoff: None,
            handed_off_at: None,
            may_row_return: false,
            has_begun: false,
            released: 0,
        }
    }

    fn copies(&self) -> usize {
        self.queues.as_ref().map_or(0, |queues| queues.len())
    }

    fn needs_handoff(&self) -> bool {
        self.copies() > 1 && self.handoff.is_none() && self.is_stored()
    }

    /// After a failed attempt, it may be under another key.
    fn is_body_stored(&self) -> bool {
        let is_fresh = self
            .handed_off_at
            .is_some_and(|time| time.elapsed() <= REPEAT_WINDOW);
        is_fresh && !self.may_row_return && bytes_in_parts(&self.message) > 0
    }

    fn is_stored(&self) -> bool {
        !self.message.handling().is_broadcast
    }
}

type Batch = LocalBoxFuture<'static, Vec<Routed>>;

pub struct Outbox {
    publishing: Arc<OutboxResources>,
    vhost: Arc<str>,
    /// The publishes, from the oldest to the newest.
    handing_off: Option<Batch>,
    routed: VecDeque<Routed>,
    routing: Option<Batch>,
    unrouted: VecDeque<(RequestId, Message)>,
    /// A transaction's, which go once its rows are written.
    settlements: Vec<(QueueId, RequestId, Operation)>,
}

impl Outbox {
    pub fn new(publishing: Arc<OutboxResources>, vhost: Arc<str>) -> Self {
        Self {
            publishing,
            vhost,
            handing_off: None,
            routing: None,
            routed: VecDeque::new(),
            unrouted: VecDeque::new(),
            settlements: Vec::new(),
        }
    }

    pub fn push(&mut self, request: RequestId, message: Message) {
        self.unrouted.push_back((request, message));
    }

    /// For a message that needs no routing. No other kind may be on its way.
    pub fn push_to(&mut self, queues: Destinations, request: RequestId, message: Message) {
        self.routed
            .push_back(Routed::new(request, message, Some(queues)));
    }

    /// Writes all of it as handoff rows in one statement. Nothing else may be on its way.
    pub fn push_transaction(
        &mut self,

        publishes: Vec<(RequestId, Message)>,
        request: RequestId,
        settlements: BTreeMap<QueueId, Vec<Settlement>>,
    ) {
        // One publish, or one settlement, is all or nothing by itself.
        let needs_rows = publishes.len() + settlements.values().map(Vec::len).sum::<usize>() > 1;
        let mut handoffs = Vec::new();
        for (queue, settlements) in settlements {
            let handoff = needs_rows.then(|| self.publishing.store.take_handoff_ids(1));
            let contents = || HandoffContents::Settlements(Settlement::encode_all(&settlements));
            handoffs.extend(handoff.map(|id| Handoff {
                id,
                contents: contents(),
                queues: [queue].into(),
            }));
            let operation = Operation::settle(settlements, handoff);
            self.settlements.push((queue, request, operation));
        }
        if !needs_rows {
            return self.unrouted.extend(publishes);
        }
        let publishing = self.publishing.clone();
        let vhost = self.vhost.clone();
        let writing = async move {
            let mut routed = route(publishing.clone(), vhost, publishes).await;
            // An exchange that was deleted during the transaction routes nowhere, so that the rest can commit.
            for each in &mut routed {
                each.queues.get_or_insert_default();
            }
            hand_off(publishing, routed, handoffs).await
        };
        self.handing_off = Some(writing.boxed_local());
    }

    pub fn advance<T>(
        &mut self,
        context: &mut Context<'_>,

        attachments: &mut Attachments,
        ledger: &mut Ledger<T>,
    ) {
        loop {
            self.route_ahead(context);
            if let Some(handing_off) = &mut self.handing_off {
                let Poll::Ready(batch) = handing_off.poll_unpin(context) else {
                    return;
                };
                self.handing_off = None;
                for routed in batch.into_iter().rev() {
                    self.routed.push_front(routed);
                }
            }
            self.settlements
                .drain(..)
                .for_each(|(queue, request, call)| attachments.call(queue, call, Some(request)));
            self.release(attachments, ledger);
            if !self.begin_fan_out(attachments, ledger) && !self.may_route() {
                return;
            }
        }
    }

    /// Returns whether the next publish goes to several queues, and need not wait.
    fn begin_fan_out<T>(&mut self, attachments: &mut Attachments, ledger: &mut Ledger<T>) -> bool {
        let next = self
            .routed
            .front()
            .filter(|next| next.needs_handoff() && attachments.may_publish());
        let Some(queues) = next.and_then(|next| next.queues.clone()) else {
            return false;
        };
        // A row may be fetched by its owner, and would then overtake a publish that has no row.
        if attachments.has_publishes_without_rows() {
            return attachments.may_share_again(&queues)
                && self.release_shared(queues, attachments, ledger);
        }
        if !self.release_shared(queues, attachments, ledger) {
            let batch = self.take_through_last_fan_out();
            self.handing_off =
                Some(hand_off(self.publishing.clone(), batch, Vec::new()).boxed_local());
        }
        true
    }

    fn may_route(&self) -> bool {
        self.routing.is_none() && !self.unrouted.is_empty() && self.routed.len() < MAX_ROUTING_BATCH
    }

    fn route_ahead(&mut self, context: &mut Context<'_>) {
        loop {
            if self.may_route() {
                let count = self.unrouted.len().min(MAX_ROUTING_BATCH);
                let batch = self.unrouted.drain(..count).collect();
                self.routing =
                    Some(route(self.publishing.clone(), self.vhost.clone(), batch).boxed_local());
            }
            let Some(Poll::Ready(batch)) = self.routing.as_mut().map(|it| it.poll_unpin(context))
            else {
                return;
            };
            self.routing = None;
            self.routed.extend(batch);
        }
    }

    /// Sends the first fan-outs with no rows, if all that wait are small and go to the same queues of one owner.
    /// Any other mixture would take a commit for each change of queues.
    fn release_shared<T>(
        &mut self,
        queues: Destinations,
        attachments: &mut Attachments,
        ledger: &mut Ledger<T>,
    ) -> bool {
        let is_alike = |each: &&Routed| {
            each.needs_handoff()
                && each.queues.as_ref() == Some(&queues)
                && bytes_in_parts(&each.message) == 0
        };
        let alike = self.routed.iter().take_while(is_alike).count();
        if self.routed.range(alike..).any(Routed::needs_handoff) {
            return false;
        }
        let Some(limit) = attachments.shared_publish_limit(&queues) else {
            return false;
        };
        let mut bytes = 0;
        let fits = |each: &&Routed| {
            bytes += weight(&each.message);
            bytes <= limit
        };
        let count = self.routed.range(..alike).take_while(fits).count().max(1);
        let first = self.publishing.store.take_handoff_ids(count as u64);
        let mut requests = Vec::new();
        let mut arrivals = Vec::new();
        for (number, routed) in (first.number..).zip(self.routed.drain(..count)) {
            expect_answers(ledger, routed.request, queues.len(), 0);
            requests.push(routed.request);
            arrivals.push(Arrival::new(
                routed.message,
                Some(HandoffId { number, ..first }),
            ));
        }
        attachments.publish_shared(&queues, &requests, arrivals);
        true
    }

    fn release<T>(&mut self, attachments: &mut Attachments, ledger: &mut Ledger<T>) {
        while let Some(next) = self.routed.front_mut().filter(|next| !next.needs_handoff()) {
            // A queue that fetched the row so long ago may have forgotten it.
            if next
                .handed_off_at
                .is_some_and(|time| time.elapsed() > REPEAT_WINDOW)
            {
                next.message = next.message.as_second_copy();
            }
            match &next.queues {
                None => {
                    let missing = SessionError::NoExchange(next.message.exchange().to_owned());
                    ledger.report(next.request, |outcome| *outcome = Err(missing));
                }
                Some(queues) => {
                    if !std::mem::replace(&mut next.has_begun, true) {
                        let replies =
                            send_direct_reply(&self.publishing.replies, &self.vhost, &next.message)
                                .into();
                        if queues.is_empty() && replies == 0 {
                            let is_returned = ledger.is_returnable(next.request);
                            self.publishing.unroutable.count(
                                &self.vhost,
                                next.message.exchange(),
                                is_returned,
                            );
                        }
                        expect_answers(ledger, next.request, queues.len(), replies);
                    }
                    for queue in &queues[next.released..] {
                        if !attachments.may_publish() {
                            return;
                        }
                        let arrival = Arrival {
                            message: next.message.clone(),
                            handoff: next.handoff,
                            may_row_return: next.may_row_return,
                            is_body_stored: next.is_body_stored(),
                        };
                        attachments.publish(*queue, next.request, arrival);
                        next.released += 1;
                    }
                }
            }
            self.routed.pop_front();
        }
    }

    /// The plain publishes between fan-outs get rows too, so that the whole run takes one commit.
    fn take_through_last_fan_out(&mut self) -> Vec<Routed> {
        let mut bytes = 0;
        let mut count = 0;
        for (index, routed) in self.routed.iter().enumerate() {
            bytes += bytes_to_write(&routed.message, routed.copies()) + ROW_BYTES * routed.copies();
            if index > 0 && bytes > MAX_COPY_BYTES {
                break;
            }
            if routed.needs_handoff() {
                count = index + 1;
            }
        }
        self.routed.drain(..count).collect()
    }
}

fn expect_answers<T>(
    ledger: &mut Ledger<T>,
    request: RequestId,
    queues: usize,
    direct_replies: u32,
) {
    ledger.split(request, queues + 1);
    let copies = Copies {
        queues: direct_replies,
        duplicates: 0,
    };
    ledger.report(request, |outcome| *outcome = Ok(Done::Published(copies)));
}

/// Returns whether the message is one.
fn send_direct_reply(replies: &DirectReplies, vhost: &str, message: &Message) -> bool {
    let address =
        ReplyAddress::parse(vhost, message.routing_key()).filter(|_| message.exchange().is_empty());
    address
        .map(|address| replies.send(address, message.clone()))
        .is_some()
}

async fn route(
    publishing: Arc<OutboxResources>,
    vhost: Arc<str>,
    batch: Vec<(RequestId, Message)>,
) -> Vec<Routed> {
    let mut by_exchange = BTreeMap::<&str, Vec<usize>>::new();
    for (index, (_, message)) in batch.iter().enumerate() {
        by_exchange
            .entry(message.exchange())
            .or_default()
            .push(index);
    }
    let mut destinations = vec![None; batch.len()];
    for (exchange, indexes) in by_exchange {
        let messages = indexes.iter().map(|index| &batch[*index].1);
        let found = publishing.exchanges.route(&vhost, exchange, messages).await;
        for (index, queues) in indexes.iter().zip(found.into_iter().flatten()) {
            destinations[*index] = Some(queues);
        }
    }
    let routed = |((request, message), queues)| Routed::new(request, message, queues);
    batch.into_iter().zip(destinations).map(routed).collect()
}

async fn hand_off(
    publishing: Arc<OutboxResources>,
    mut batch: Vec<Routed>,
    mut handoffs: Vec<Handoff>,
) -> Vec<Routed> {
    for routed in &mut batch {
        if let Some(queues) = routed.queues.clone().filter(|_| routed.is_stored()) {
            let id = *routed.handoff.insert(publishing.store.take_handoff_ids(1));
            routed.handed_off_at = Some(Instant::now());
            handoffs.push(Handoff {
                id,
                contents: HandoffContents::Message(routed.message.clone()),
                queues,
            });
        }
    }
    let mut is_repeat = false;
    while let Err(error) = publishing.store.hand_off(handoffs.clone(), is_repeat).await {
        is_repeat = true;
        tracing::debug!(%error, "cannot write a handoff yet");
        batch.iter_mut().for_each(|each| each.may_row_return = true);
        sleep(HANDOFF_RETRY_PAUSE).await;
    }
    batch
}
