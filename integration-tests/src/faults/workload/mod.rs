//! The clients of a fault run. Each goes to the next node when its connection fails, and records all that it learns.

mod amqp;
mod http;
mod native;
mod sql;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::json;

use super::World;
use super::history::{History, MessageId, Outcome, Seen, Sent};
use crate::{Web, wait_for, wait_until};

pub const QUEUES: [&str; 10] =
    ["kept", "work", "fan-a", "fan-b", "log", "tx-a", "tx-b", "doomed", "dead", "polled"];
const FAN_OUT: &[&str] = &["fan-a", "fan-b", "log", "kept"];
/// Longer than any fault, so that a client gives up only on a node that will never answer.
const SILENCE_LIMIT: Duration = Duration::from_secs(40);
/// Paces each client, so that the nodes have processor time to spare.
const PAUSE: Duration = Duration::from_millis(40);
const BATCH: u64 = 4;
/// More than can have been answered before a fault was mended.
const PROGRESS: u64 = 8;

/// Works on one connection until that fails, or the run ends.
type Role = fn(&Client) -> Option<()>;

const PUBLISHERS: [(&str, Role); 8] = [
    ("native publisher", native::publish_work),
    ("native fan-out", native::publish_in_turns),
    ("publisher of dead letters", native::publish_doomed),
    ("catalog changes", native::change_catalog),
    ("AMQP fan-out", amqp::publish),
    ("AMQP transactions", amqp::transact),
    ("HTTP publisher", http::publish),
    ("SQL publisher", sql::publish),
];

const CONSUMERS: [(&str, Role); 8] = [
    ("consumer of work", |client| native::consume(client, "work")),
    ("consumer of fan-a", |client| native::consume(client, "fan-a")),
    ("consumer of fan-b", |client| amqp::consume(client, "fan-b")),
    ("consumer of tx-a", |client| amqp::consume(client, "tx-a")),
    ("consumer of tx-b", |client| native::consume_slowly(client, "tx-b")),
    ("consumer of dead letters", |client| native::consume(client, "dead")),
    ("stream reader", native::follow_stream),
    ("HTTP consumer", http::consume),
];

struct Shared {
    history: Mutex<History>,
    started: Instant,
    /// Each node's native, AMQP and HTTP address.
    addresses: Vec<[String; 3]>,
    database_url: String,
    connections: AtomicU64,
    /// The keys of bindings that were answered and never removed.
    lasting_keys: Mutex<Vec<String>>,
}

/// One role's view of the run.
pub struct Client {
    shared: Arc<Shared>,
    /// The present connection's number, which is also its flow.
    connection: AtomicU64,
    node: AtomicU64,
    progress: AtomicU64,
    must_stop: AtomicBool,
}

impl Client {
    fn new(shared: &Arc<Shared>, node: u64) -> Self {
        let (connection, progress, must_stop) = Default::default();
        Self { shared: shared.clone(), connection, node: node.into(), progress, must_stop }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.shared.history.lock().unwrap()
    }

    fn addresses(&self, nodes_on: u64) -> &[String; 3] {
        &self.shared.addresses[(self.node.load(SeqCst) + nodes_on) as usize % self.shared.addresses.len()]
    }

    fn web(&self) -> Web {
        Web::at(format!("http://{}", self.addresses(0)[2]))
    }

    fn begin_connection(&self) -> u64 {
        let number = self.shared.connections.fetch_add(1, SeqCst);
        self.connection.store(number, SeqCst);
        number
    }

    /// The first number of each batch, until the run ends.
    fn batches(&self) -> impl Iterator<Item = u64> {
        (0..)
            .step_by(BATCH as usize)
            .inspect(|_| thread::sleep(PAUSE))
            .take_while(|_| !self.must_stop.load(SeqCst))
    }

    /// Call it before the message leaves.
    fn sending(&self, number: u64, queues: &'static [&'static str]) -> MessageId {
        let id = MessageId { flow: self.connection.load(SeqCst), number };
        self.history()
            .sent
            .insert(id, Sent { queues, at: self.shared.started.elapsed(), outcome: Outcome::Unknown });
        id
    }

    fn confirmed(&self, id: MessageId) {
        self.history().sent.get_mut(&id).unwrap().outcome = Outcome::Confirmed(self.shared.started.elapsed());
        self.progress.fetch_add(1, SeqCst);
    }

    fn rolled_back(&self, id: MessageId) {
        self.history().sent.get_mut(&id).unwrap().outcome = Outcome::RolledBack;
    }

    /// Returns its place in the history.
    fn saw(
        &self,
        queue: &'static str,
        body: u64,
        is_redelivered: Option<bool>,
        offset: Option<u64>,
    ) -> usize {
        let (id, at, reader) =
            (MessageId::from_body(body), self.shared.started.elapsed(), self.connection.load(SeqCst));
        let mut history = self.history();
        history.seen.push(Seen { id, queue, at, reader, is_redelivered, offset, ack_answered_at: None });
        self.progress.fetch_add(1, SeqCst);
        history.seen.len() - 1
    }

    fn ack_answered(&self, place: usize) {
        self.history().seen[place].ack_answered_at = Some(self.shared.started.elapsed());
    }
}

struct Running {
    name: &'static str,
    client: Arc<Client>,
    thread: JoinHandle<()>,
}

impl Running {
    fn start(shared: &Arc<Shared>, node: u64, (name, role): (&'static str, Role)) -> Self {
        let client = Arc::new(Client::new(shared, node));
        let own = client.clone();
        let thread = thread::spawn(move || {
            while !own.must_stop.load(SeqCst) {
                own.begin_connection();
                // HTTP has a deadline, and SQL's connection is to the database itself.
                if role(&own).is_none() && !name.starts_with("HTTP") && !name.starts_with("SQL") {
                    own.history().failures.push((own.shared.started.elapsed(), name));
                }
                own.node.fetch_add(1, SeqCst);
                thread::sleep(PAUSE);
            }
        });
        Self { name, client, thread }
    }
}

pub struct Workload {
    shared: Arc<Shared>,
    /// The publishers, and then the consumers.
    running: Vec<Running>,
}

impl Workload {
    pub fn start(world: &World) -> Self {
        declare(world);
        let addresses = world
            .cluster
            .nodes
            .iter()
            .map(|node| ["native_addr", "amqp_addr", "http_addr"].map(|key| node.settings[key].clone()));
        let shared = Arc::new(Shared {
            history: History { read_last: &["kept"], unordered: &["dead"], ..History::default() }.into(),
            started: Instant::now(),
            addresses: addresses.collect(),
            database_url: world.database_url(),
            connections: 1.into(),
            lasting_keys: Mutex::default(),
        });
        let start = |(node, role)| Running::start(&shared, node, role);
        Self { running: (0..).zip(PUBLISHERS.into_iter().chain(CONSUMERS)).map(start).collect(), shared }
    }

    pub fn now(&self) -> Duration {
        self.shared.started.elapsed()
    }

    pub fn note_fault(&self, start: Duration, is_outage: bool) {
        let mut history = self.shared.history.lock().unwrap();
        history.faults.push(start..self.now());
        history.outages.extend(is_outage.then(|| start..self.now()));
    }

    #[track_caller]
    pub fn wait_for_progress(&self) {
        let wanted: Vec<_> =
            self.running.iter().map(|each| each.client.progress.load(SeqCst) + PROGRESS).collect();
        for (Running { name, client, thread }, wanted) in self.running.iter().zip(wanted) {
            wait_until(&format!("the {name} is served"), || {
                assert!(!thread.is_finished(), "the {name} has failed");
                client.progress.load(SeqCst) >= wanted
            });
        }
    }

    /// Stops publishing, lets the consumers take all that is left, and reads the whole stream once more.
    pub fn finish(mut self, world: &World) -> History {
        self.stop(PUBLISHERS.len());
        self.running.push(Running::start(
            &self.shared,
            0,
            ("consumer of kept", |client| native::consume(client, "kept")),
        ));
        let left = "SELECT (SELECT sum(messages + delayed) FROM postern.queue_summaries WHERE queue <> 'log')
            + (SELECT count(*) FROM postern.handoffs) + (SELECT count(*) FROM postern.dead_letters)
            + (SELECT count(*) FROM postern.inbox)";
        let mut most = u64::MAX;
        while most > 0 {
            most = wait_for("the queues drain", || {
                Some(world.cluster.postgres.number(left)).filter(|left| *left < most)
            });
        }
        let length =
            world.cluster.postgres.number("SELECT messages FROM postern.queue_summaries WHERE queue = 'log'");
        self.stop(self.running.len());
        let reader = Client::new(&self.shared, 0);
        reader.begin_connection();
        native::read_stream(&reader, 0..length).expect("the stream cannot be read");
        native::probe_lasting_bindings(&reader).expect("the bindings cannot be probed");
        std::mem::take(&mut reader.history())
    }

    fn stop(&mut self, count: usize) {
        self.running[..count].iter().for_each(|each| each.client.must_stop.store(true, SeqCst));
        self.running.drain(..count).for_each(|each| each.thread.join().unwrap());
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.running.iter().for_each(|each| each.client.must_stop.store(true, SeqCst));
    }
}

/// Neighbours in [`QUEUES`] start on different nodes.
fn declare(world: &World) {
    for (queue, node) in QUEUES.into_iter().zip(world.cluster.nodes.iter().cycle()) {
        let arguments = match queue {
            "log" => json!({ "x-queue-type": "stream" }),
            "doomed" => {
                json!({ "x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" })
            }
            _ => json!({ "x-delivery-limit": -1 }),
        };
        node.client().declare_with(queue, arguments);
    }
    world.cluster[1].client().declare_with("sink", json!({ "x-max-length": 0 }));
    world.cluster[1].client().declare_fanout("fan", FAN_OUT);
}
