//! The leader takes the messages out of their queues that have been acked in SQL, or cancelled.
//!
//! A request is forgotten only once one snapshot shows no copy of its message. Until then the owner is asked again
//! and again, so it does not matter where the message moves meanwhile, nor who fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use postern_catalog::QueueId;
use postern_cluster::Cluster;
use postern_protocol::receipt::source_of;
use postern_protocol::{Message, MessageId};
use postern_queue::{Location, Operation};
use postern_store::{
    CancellationStore, MAX_ACKS, PendingAck, ReceiptLifetime, ReceiptStore, StoreError,
};
use tokio::time::{Instant, sleep, timeout};

use crate::session::QueueAccess;

/// While applications have acked in SQL lately. A consumer's prefetch slot waits for this.
const BUSY_INTERVAL: Duration = Duration::from_millis(10);
const BUSY_TIME: Duration = Duration::from_secs(10);
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(500);
const FORGETTING_INTERVAL: Duration = Duration::from_secs(10);
/// A queue that does not answer holds up the others for no longer.
const OWNER_PATIENCE: Duration = Duration::from_secs(1);

type Copies = BTreeMap<QueueId, Vec<Location>>;

pub struct SqlRequests {
    pub cluster: Cluster,
    pub queues: QueueAccess,
    pub receipts: Arc<dyn ReceiptStore>,
    pub cancellations: Arc<dyn CancellationStore>,
    pub lifetime: ReceiptLifetime,
}

impl SqlRequests {
    pub async fn run(self) {
        tokio::join!(
            self.follow_acks(),
            self.follow_cancellations(),
            self.forget_receipts()
        );
    }

    async fn follow_acks(&self) {
        let (mut after, mut busy_until) = (0, Instant::now());
        loop {
            if let Some(acks) = self
                .as_leader(async || self.receipts.pending_acks(after).await)
                .await
                && let Some(last) = acks.last()
            {
                busy_until = Instant::now() + BUSY_TIME;
                // Transactions commit out of order, so each pass begins at the start.
                after = if acks.len() < MAX_ACKS {
                    0
                } else {
                    last.number
                };
                self.carry_out(acks).await;
            } else {
                after = 0;
            }
            if after == 0 {
                sleep(if Instant::now() < busy_until {
                    BUSY_INTERVAL
                } else {
                    IDLE_INTERVAL
                })
                .await;
            }
        }
    }

    async fn carry_out(&self, acks: Vec<PendingAck>) {
        let (mut copies, mut done) = (Copies::new(), Vec::new());
        for ack in acks {
            match &self.copies_of(&ack)[..] {
                [] => done.push(ack.number),
                found => copies.entry(ack.queue).or_default().extend(found),
            }
        }
        let finishing = async {
            if !done.is_empty() {
                self.as_leader(async || self.receipts.finish_acks(done, self.lifetime).await)
                    .await;
            }
        };
        tokio::join!(self.remove(copies, true), finishing);
    }

    fn copies_of(&self, ack: &PendingAck) -> Vec<Location> {
        let catalog = self.cluster.catalog();
        let name = catalog
            .queue(ack.queue)
            .map_or("", |placed| &placed.queue.name);
        let is_same = |died: &Option<Message>| {
            died.as_ref().map_or(0, |message| source_of(message, name)) == ack.source
        };
        ack.copies
            .iter()
            .filter(|(_, died)| is_same(died))
            .map(|(location, _)| *location)
            .collect()
    }

    async fn follow_cancellations(&self) {
        let mut after = None;
        loop {
            after = self
                .as_leader(async || self.remove_cancelled(after).await)
                .await
                .flatten();
            if after.is_none() {
                sleep(CANCELLATION_INTERVAL).await;
            }
        }
    }

    /// Returns the last that it has looked at.
    async fn remove_cancelled(
        &self,
        after: Option<MessageId>,
    ) -> Result<Option<MessageId>, StoreError> {
        let cancelled = self.cancellations.cancelled(after).await?;
        let mut copies = Copies::new();
        for (queue, key) in cancelled.iter().filter_map(|(_, place)| *place) {
            copies
                .entry(queue)
                .or_default()
                .push(Location::Delayed(key));
        }
        self.remove(copies, false).await;
        let ids = Vec::from_iter(cancelled.into_iter().map(|(id, _)| id));
        let last = ids.last().copied();
        if last.is_some() {
            self.cancellations.forget_cancellations(ids).await?;
        }
        Ok(last)
    }

    async fn remove(&self, copies: Copies, are_acked: bool) {
        let ask = async |(queue, locations)| {
            for operation in operations(locations, are_acked) {
                self.queues.ask(queue, operation).await;
            }
        };
        _ = timeout(OWNER_PATIENCE, join_all(copies.into_iter().map(ask))).await;
    }

    async fn forget_receipts(&self) {
        loop {
            if self
                .as_leader(async || self.receipts.forget_receipts(self.lifetime).await)
                .await
                != Some(true)
            {
                sleep(FORGETTING_INTERVAL.min(self.lifetime.0)).await;
            }
        }
    }

    /// `None` on another node, and after an error.
    async fn as_leader<T>(&self, work: impl AsyncFnOnce() -> Result<T, StoreError>) -> Option<T> {
        if !(self.cluster.is_leader() && self.cluster.holds_lease()) {
            return None;
        }
        match work().await {
            Ok(done) => return Some(done),
            Err(error) if error.may_pass() => {
                tracing::debug!(%error, "cannot apply acks and cancellations made in SQL; will retry")
            }
            Err(error) => {
                tracing::error!(%error, "cannot apply acks and cancellations made in SQL")
            }
        }
        sleep(IDLE_INTERVAL).await;
        None
    }
}

fn operations(locations: Vec<Location>, are_acked: bool) -> Vec<Operation> {
    let (mut seqs, mut keys, mut of_dead) = (Vec::new(), Vec::new(), Vec::new());
    for location in locations {
        match location {
            Location::Queued(seq) => seqs.push(seq),
            Location::Delayed(key) => keys.push(key),
            Location::Dead(_) => of_dead.push(Operation::Revise {
                location,
                keeps: false,
            }),
        }
    }
    let queued = (!seqs.is_empty()).then_some(Operation::AckFromSql(seqs));
    let delayed = (!keys.is_empty()).then_some(Operation::RemoveDelayed { keys, are_acked });
    queued.into_iter().chain(delayed).chain(of_dead).collect()
}
