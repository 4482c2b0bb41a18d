//! Consumes one webhook's queue. A call that succeeds is an ack, and one that fails is a requeue, so the queue's own
//! back-off and dead letters do the rest.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use postern_catalog::{ConnectionId, Queue, Webhook};
use postern_memory::is_large;
use postern_queue::{Terms, Verdict};
use rustls::ClientConfig;
use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::endpoint::{Endpoint, Failure, Request};
use crate::admin::{CallRecord, CallRecords};
use crate::session::auth::Login;
use crate::session::{Client, ClientDelivery, DeliveryTag, Sessions, Subscriber};

/// Beside these, each webhook has one call of its own, so that those which hang cannot hold it up.
const SHARED_CALLS_OF_A_NODE: usize = 500;
/// After so many failures in a row, trying a whole backlog again and again would only load the database.
const OUTAGE_FAILURES: u32 = 5;
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

pub struct PusherResources {
    pub sessions: Arc<Sessions>,
    records: Arc<CallRecords>,
    tls: ClientConfig,
    calls: Semaphore,
}

impl PusherResources {
    pub fn new(sessions: Arc<Sessions>, records: Arc<CallRecords>, tls: ClientConfig) -> Self {
        let calls = Semaphore::new(SHARED_CALLS_OF_A_NODE);
        Self {
            sessions,
            records,
            tls,
            calls,
        }
    }

    /// Waits for the memory that a large message needs, and for the right to make a call.
    async fn turn_of<'a>(
        &'a self,
        ClientDelivery {
            info,
            message,
            large_send,
        }: ClientDelivery,
        own_call: &'a Semaphore,
    ) -> (Request, Result<SemaphorePermit<'a>, AcquireError>) {
        let memory = match large_send {
            Some(large) => Some(large.memory),
            None if is_large(&message) => {
                Some(self.sessions.memory.outgoing.reserve(message.size()).await)
            }
            None => None,
        };
        let permit = tokio::select! {
            biased;
            permit = own_call.acquire() => permit,
            permit = self.calls.acquire() => permit,
        };
        let attempt = info.delivery.count;
        (
            Request {
                message,
                attempt,
                memory,
            },
            permit,
        )
    }
}

pub struct Pusher {
    resources: Arc<PusherResources>,
    queue: Arc<Queue>,
    webhook: Arc<Webhook>,
    stop: CancellationToken,
    record: CallRecord,
    /// The failures in a row that suggest an outage.
    outage_failures: u32,
    next_call_at: Instant,
}

impl Pusher {
    pub fn new(
        resources: Arc<PusherResources>,
        queue: Arc<Queue>,
        webhook: Arc<Webhook>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            resources,
            queue,
            webhook,
            stop,
            record: CallRecord::default(),
            outage_failures: 0,
            next_call_at: Instant::now(),
        }
    }

    pub async fn run(mut self) {
        self.publish_record();
        while let Err(failure) = self.consume().await {
            // A queue that is deleted cancels its consumer a moment before the webhook is stopped.
            if self
                .stop
                .run_until_cancelled(sleep(OUTAGE_PAUSE))
                .await
                .is_none()
            {
                return;
            }
            self.note(&Err(failure));
        }
    }

    async fn consume(&mut self) -> Result<(), Failure> {
        let resources = self.resources.clone();
        let sessions = &resources.sessions;
        let topic = self.queue.group_of.clone().unwrap_or_default();
        let hosts = sessions.outbound_hosts.clone();
        let endpoint = Endpoint::new(topic, self.webhook.clone(), hosts, resources.tls.clone())?;
        // The second half keeps the calls going while acks are being committed.
        let terms = Terms {
            prefetch: 2 * self.webhook.concurrency,
            ..Terms::default()
        };
        let connection = ConnectionId::none_at(sessions.cluster.node());
        let mut subscriber = Client::enter(
            sessions.clone(),
            connection,
            Login::operator(),
            &self.queue.vhost,
        )
        .and_then(|client| Subscriber::new(client, &self.queue.name, terms))
        .map_err(|error| Failure::unreached(&error))?;
        let pushed = self.push(&mut subscriber, &endpoint).await;
        subscriber.close().await;
        pushed
    }

    /// Whatever ends it, the calls under way are finished first.
    async fn push(
        &mut self,
        subscriber: &mut Subscriber,
        endpoint: &Endpoint,
    ) -> Result<(), Failure> {
        let (resources, stop) = (self.resources.clone(), self.stop.clone());
        let (own_call, outgoing) = (Semaphore::new(1), &resources.sessions.memory.outgoing);
        let mut calls = FuturesUnordered::new();
        let mut next = None::<(DeliveryTag, _)>;
        let mut outcome = None;
        while outcome.is_none() || !calls.is_empty() {
            let limit = if self.record.is_slowed {
                1
            } else {
                self.webhook.concurrency
            };
            let is_free = outcome.is_none() && next.is_none() && calls.len() < limit as usize;
            let is_paused = Instant::now() < self.next_call_at;
            let turn = async {
                let (tag, turn) = next.as_mut()?;
                Some((*tag, turn.await))
            };
            tokio::select! {
                delivery = subscriber.next_delivery(is_free && !is_paused) => match delivery {
                    Ok(delivery) => next = Some((delivery.info.tag, Box::pin(resources.turn_of(delivery, &own_call)))),
                    Err(error) => outcome = Some(Err(Failure::unreached(&error))),
                },
                Some((tag, (request, permit))) = turn => {
                    next = None;
                    calls.push(async move { (tag, endpoint.call(request, outgoing).await, permit) });
                }
                Some((tag, called, _)) = calls.next() => {
                    subscriber.settle(tag, if called.is_ok() { Verdict::Ack } else { Verdict::Requeue });
                    self.note(&called);
                }
                () = sleep_until(self.next_call_at), if is_paused => {}
                () = stop.cancelled(), if outcome.is_none() => {
                    outcome = Some(Ok(()));
                    if let Some((tag, _)) = next.take() {
                        subscriber.settle(tag, Verdict::Release);
                    }
                }
            }
        }
        outcome.unwrap_or(Ok(()))
    }

    fn note(&mut self, called: &Result<(), Failure>) {
        let sessions = &self.resources.sessions;
        let (vhost, queue, now) = (&self.queue.vhost, &self.queue.name, sessions.clock.now());
        let record = &mut self.record;
        match called {
            Ok(()) => {
                (record.failures_in_a_row, self.outage_failures) = (0, 0);
                record.last_success_at = Some(now);
            }
            Err(failure) => {
                record.failures_in_a_row += 1;
                record.last_failure = Some((now, failure.to_string()));
                self.outage_failures = match failure.suggests_outage() {
                    true => self.outage_failures.saturating_add(1),
                    false => 0,
                };
            }
        }
        let was_slowed = std::mem::replace(
            &mut record.is_slowed,
            self.outage_failures >= OUTAGE_FAILURES,
        );
        match (called, was_slowed, record.is_slowed) {
            (Err(failure), false, true) => {
                tracing::warn!(vhost, queue, %failure, "a webhook seems to be down")
            }
            (_, true, false) => tracing::info!(vhost, queue, "a webhook answers again"),
            _ => {}
        }
        self.next_call_at = Instant::now() + OUTAGE_PAUSE * u32::from(record.is_slowed);
        let outcome = if called.is_ok() {
            "delivered"
        } else {
            "failed"
        };
        sessions
            .metrics
            .webhook_calls
            .with_label_values(&[outcome])
            .inc();
        self.publish_record();
    }

    fn publish_record(&self) {
        let failures = &self.resources.sessions.metrics.webhook_failures;
        failures
            .with_label_values(&[&self.queue.vhost, &self.queue.name])
            .set(self.record.failures_in_a_row as i64);
        self.resources
            .records
            .lock()
            .insert(self.queue.id, self.record.clone());
    }
}

impl Drop for Pusher {
    fn drop(&mut self) {
        let failures = &self.resources.sessions.metrics.webhook_failures;
        _ = failures.remove_label_values(&[&self.queue.vhost, &self.queue.name]);
        self.resources.records.lock().remove(&self.queue.id);
    }
}
