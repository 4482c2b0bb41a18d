//! One client's view of a round, through which it records all that it learns.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::mqtt::Devices;
use super::{BATCH, PAUSE, SILENCE_LIMIT};
use crate::Web;
use crate::faults::history::{
    Connection, History, Lifetime, MessageId, Outcome, Seen, Sent, Subscription,
};
use crate::faults::world::{Condition, NODES};

/// After an exclusive queue has gone, its connection is tried this often and at this interval.
const TRIES_AFTER_CANCEL: (u32, Duration) = (6, Duration::from_millis(500));

/// It counts on through the rounds, so that a message of an earlier one is a phantom.
static NEXT_CONNECTION: AtomicU64 = AtomicU64::new(1);

pub struct Addresses {
    pub native: String,
    pub amqp: String,
    pub mqtt: String,
    pub stomp: String,
    pub http: String,
}

/// What the clients of a round have in common.
pub struct Shared {
    pub history: Mutex<History>,
    pub started: Instant,
    /// In the order of [`NODES`].
    pub addresses: Vec<Addresses>,
    pub database_url: String,
    pub server_ports: [u16; 2],
    pub condition: Arc<Condition>,
    /// Those of the crowd's queues with a consumer that the run is waiting for.
    pub awaited_queues: Mutex<BTreeSet<&'static str>>,
    /// The keys of bindings that were answered and never removed.
    pub lasting_keys: Mutex<Vec<String>>,
    pub devices: Devices,
}

pub struct Client {
    pub name: &'static str,
    pub shared: Arc<Shared>,
    /// The present connection's number, which is also its flow.
    pub connection: AtomicU64,
    /// Counts the nodes that it has tried.
    turn: AtomicUsize,
    /// The place in the history of the present connection's subscription.
    subscription: Mutex<Option<usize>>,
    pub progress: AtomicU64,
    pub must_stop: AtomicBool,
}

impl Client {
    pub fn new(name: &'static str, shared: &Arc<Shared>, turn: usize) -> Self {
        let (connection, subscription, progress, must_stop) = Default::default();
        Self {
            name,
            shared: shared.clone(),
            connection,
            turn: turn.into(),
            subscription,
            progress,
            must_stop,
        }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.shared.history.lock().unwrap()
    }

    pub fn now(&self) -> Duration {
        self.shared.started.elapsed()
    }

    fn node_index(&self, nodes_on: usize) -> usize {
        (self.turn.load(SeqCst) + nodes_on) % NODES.len()
    }

    pub fn addresses(&self, nodes_on: usize) -> &Addresses {
        &self.shared.addresses[self.node_index(nodes_on)]
    }

    pub fn web(&self) -> Web {
        Web::at(format!("http://{}", self.addresses(0).http))
    }

    /// Stands in for a short heartbeat, which a slow machine would miss with no fault.
    pub fn is_node_paused(&self) -> bool {
        self.shared.condition.is_paused[self.node_index(0)].load(SeqCst)
    }

    /// Repeats a read that times out, for as long as there is hope. So it leaves a paused node.
    pub fn patiently<T>(&self, mut read: impl FnMut() -> io::Result<T>) -> Option<T> {
        let start = Instant::now();
        loop {
            let waits_on = start.elapsed() < SILENCE_LIMIT
                && !self.is_node_paused()
                && !self.must_stop.load(SeqCst);
            match read() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && waits_on => {}
                outcome => return outcome.ok(),
            }
        }
    }

    pub fn begin_connection(&self) {
        self.connection
            .store(NEXT_CONNECTION.fetch_add(1, SeqCst), SeqCst);
    }

    /// For a connection that lasts.
    pub fn note_connected(&self) {
        let connection = Connection {
            node: NODES[self.node_index(0)],
            closed_at: None,
        };
        self.history()
            .connections
            .insert(self.connection.load(SeqCst), connection);
    }

    pub fn note_closed(&self) {
        if let Some(connection) = self
            .history()
            .connections
            .get_mut(&self.connection.load(SeqCst))
        {
            connection.closed_at.get_or_insert(self.now());
        }
    }

    pub fn note_holding(&self, held: usize, prefetch: usize) {
        self.amend_subscription(|subscription| {
            subscription.prefetch = prefetch;
            subscription.most_held = subscription.most_held.max(held);
        });
    }

    pub fn move_to_next_node(&self) {
        self.amend_subscription(|subscription| subscription.until = Some(self.now()));
        *self.subscription.lock().unwrap() = None;
        self.turn.fetch_add(1, SeqCst);
    }

    /// The first number of each batch, until the round ends.
    pub fn batches(&self) -> impl Iterator<Item = u64> {
        (0..)
            .step_by(BATCH as usize)
            .inspect(|_| sleep(PAUSE))
            .take_while(|_| !self.must_stop.load(SeqCst))
    }

    /// Call it before the message leaves.
    pub fn sending(&self, number: u64, queues: &'static [&'static str]) -> MessageId {
        let id = MessageId {
            flow: self.connection.load(SeqCst),
            number,
        };
        self.history().sent.insert(
            id,
            Sent {
                queues,
                at: self.now(),
                outcome: Outcome::Unknown,
            },
        );
        id
    }

    pub fn confirmed(&self, id: MessageId) {
        self.set_outcome(id, Outcome::Confirmed(self.now()));
        self.progress.fetch_add(1, SeqCst);
    }

    pub fn set_outcome(&self, id: MessageId, outcome: Outcome) {
        self.history().sent.get_mut(&id).unwrap().outcome = outcome;
    }

    pub fn subscribed(&self, queue: &'static str) {
        let (consumer, node, since) = (self.name, NODES[self.node_index(0)], self.now());
        let mut place = self.subscription.lock().unwrap();
        if place.is_none() {
            let subscriptions = &mut self.history().subscriptions;
            *place = Some(subscriptions.len());
            subscriptions.push(Subscription {
                consumer,
                node,
                queue,
                since,
                ..Subscription::default()
            });
        }
    }

    /// Returns its place in the history.
    pub fn saw(
        &self,
        queue: &'static str,
        body: u64,
        is_redelivered: Option<bool>,
        offset: Option<u64>,
    ) -> usize {
        let (id, reader) = (MessageId::from_body(body), self.connection.load(SeqCst));
        self.amend_subscription(|subscription| subscription.last_served = Some(self.now()));
        let mut history = self.history();
        // The time is taken under the lock, so that the history is in its order.
        let at = self.now();
        history.seen.push(Seen {
            id,
            queue,
            at,
            reader,
            is_redelivered,
            count: None,
            is_requeued: false,
            offset,
            ack_answered_at: None,
            failed_ack: None,
        });
        self.progress.fetch_add(1, SeqCst);
        history.seen.len() - 1
    }

    pub fn ack_answered(&self, place: usize) {
        self.history().seen[place].ack_answered_at = Some(self.now());
    }

    /// The broker has ended the subscription. `ask` sends anything on the connection, and awaits the answer.
    pub fn cancelled(&self, queue: &str, mut ask: impl FnMut() -> Option<()>) {
        self.amend_subscription(|subscription| subscription.cancelled_at = Some(self.now()));
        self.note_closed();
        if self.history().lifetimes.get(queue) != Some(&Lifetime::Exclusive) {
            return;
        }
        // Answers are counted rather than timed, since the node may be paused before it can close the connection.
        let (tries, interval) = TRIES_AFTER_CANCEL;
        for _ in 0..tries {
            sleep(interval);
            if ask().is_none() {
                return;
            }
            self.amend_subscription(|subscription| subscription.open_after_cancel += interval);
        }
    }

    fn amend_subscription(&self, amend: impl FnOnce(&mut Subscription)) {
        let place = *self.subscription.lock().unwrap();
        if let Some(place) = place {
            amend(&mut self.history().subscriptions[place]);
        }
    }
}
