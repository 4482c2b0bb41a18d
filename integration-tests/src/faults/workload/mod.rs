//! The clients of a round. Each goes to the next node when its connection fails.

mod amqp;
mod backends;
mod client;
mod crowd;
mod http;
mod large;
mod mqtt;
mod native;
mod pipelined;
mod role;
mod sql;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, MutexGuard};
use std::thread::sleep;
use std::time::{Duration, Instant};

use client::{Addresses, Client, Shared};
use role::{Role, Running};
use serde_json::json;

use super::World;
use super::history::History;
use crate::pipelined::{Amqp1, Stomp};
use crate::{Node, PATIENCE};

pub const QUEUES: [&str; 13] = [
    "kept",
    "work",
    "fan-a",
    "fan-b",
    "log",
    "tx-a",
    "tx-b",
    "doomed",
    "dead",
    "polled",
    "to-amqp1",
    "to-stomp",
    large::QUEUE,
];
const FAN_OUT: &[&str] = &["fan-a", "fan-b", "log", "kept"];
/// Longer than any fault, so that a client gives up only on a node that will never answer.
const SILENCE_LIMIT: Duration = PATIENCE;
/// Paces each client, so that the nodes have processor time to spare.
const PAUSE: Duration = Duration::from_millis(40);
/// How often a consumer that is sent nothing looks whether the round has ended.
const IDLE_CHECK: Duration = Duration::from_millis(500);
/// All clients at once can starve a node on a busy machine of its lease, which would be a fault that nobody planned.
const ARRIVAL_INTERVAL: Duration = Duration::from_millis(15);
const BATCH: u64 = 4;

fn publishers() -> impl Iterator<Item = Role> {
    let roles = [
        Role::new("native publisher", native::publish_work),
        Role::new("native fan-out", native::publish_in_turns),
        Role::new("publisher of dead letters", native::publish_doomed),
        Role::new("catalog changes", native::change_catalog).one_at_a_time(),
        Role::new("AMQP fan-out", amqp::publish),
        Role::new("AMQP transactions", amqp::transact).one_at_a_time(),
        Role::new("publisher of large bodies", large::publish),
        Role::new("MQTT publisher", mqtt::publish),
        Role::new("AMQP 1.0 publisher", |client| {
            pipelined::publish::<Amqp1>(client, &client.addresses(0).amqp, &["to-stomp"])
        }),
        Role::new("STOMP publisher", |client| {
            pipelined::publish::<Stomp>(client, &client.addresses(0).stomp, &["to-amqp1"])
        }),
        Role::new("HTTP publisher", http::publish).failing_in_outages(),
        Role::new("SQL publisher", sql::publish).failing_in_outages(),
    ];
    roles.into_iter().chain(crowd::feeders())
}

fn consumers() -> impl Iterator<Item = Role> {
    let roles = [
        Role::new("consumer of work", |client| native::consume(client, "work")),
        Role::new("consumer of fan-a", |client| {
            native::consume(client, "fan-a")
        }),
        Role::new("consumer of fan-b", |client| amqp::consume(client, "fan-b")),
        Role::new("consumer of tx-a", |client| amqp::consume(client, "tx-a")).one_at_a_time(),
        Role::new("consumer of tx-b", |client| {
            native::consume_slowly(client, "tx-b")
        })
        .one_at_a_time(),
        Role::new("consumer of dead letters", |client| {
            native::consume(client, "dead")
        }),
        Role::new("stream reader", native::follow_stream),
        Role::new("consumer of large bodies", large::consume),
        Role::new("MQTT subscriber", mqtt::consume),
        Role::new("AMQP 1.0 consumer", |client| {
            pipelined::consume::<Amqp1>(client, &client.addresses(0).amqp, "to-amqp1")
        }),
        Role::new("STOMP consumer", |client| {
            pipelined::consume::<Stomp>(client, &client.addresses(0).stomp, "to-stomp")
        }),
        Role::new("HTTP consumer", http::consume).failing_in_outages(),
    ];
    roles.into_iter().chain(crowd::consumers())
}

/// Something did not happen in time. The history says what.
pub struct GaveUp;

pub struct Workload {
    shared: Arc<Shared>,
    publishers: Vec<Running>,
    /// The consumers, and the one that counts backends.
    others: Vec<Running>,
}

impl Workload {
    pub fn start(world: &World) -> Self {
        declare(world);
        let shared = Arc::new(Shared {
            history: empty_history().into(),
            started: Instant::now(),
            addresses: world.cluster.nodes.iter().map(addresses_of).collect(),
            database_url: world.database_url(),
            server_ports: world.server_ports(),
            condition: world.condition.clone(),
            awaited_queues: Default::default(),
            lasting_keys: Default::default(),
            devices: mqtt::Devices::new(),
        });
        let start = |(turn, role): (usize, Role)| {
            sleep(ARRIVAL_INTERVAL);
            role.start(&shared, turn)
        };
        let counter = Role::new("counter of backends", backends::count).onlooker();
        let others = consumers()
            .chain([counter])
            .enumerate()
            .map(start)
            .collect();
        let publishers = publishers().enumerate().map(start).collect();
        Self {
            shared,
            publishers,
            others,
        }
    }

    pub fn now(&self) -> Duration {
        self.shared.started.elapsed()
    }

    /// A copy, so that no client waits while it is judged.
    pub fn history(&self) -> History {
        let mut history = self.lock_history().clone();
        history.length = self.now();
        history
    }

    /// Returns the time.
    pub fn note_mended(&self) -> Duration {
        let now = self.now();
        self.lock_history().mended_at = now;
        now
    }

    pub fn note_fault(&self, start: Duration, is_outage: bool, severed: &[usize]) {
        let (fault, mut history) = (start..self.now(), self.lock_history());
        history.outages.extend(is_outage.then(|| fault.clone()));
        history
            .severed
            .extend(severed.iter().map(|node| (*node, fault.clone())));
        history.faults.push(fault);
    }

    /// Until every client has been served anew. Returns the one that took longest.
    pub fn wait_for_progress(&self) -> Result<&'static str, GaveUp> {
        let goal = |each: &Running| each.client.progress.load(SeqCst) + each.proof_of_service;
        let mut waiting: Vec<_> = self.running().map(|each| (each, goal(each))).collect();
        let mut slowest = "";
        let are_served = holds_in_time(|| {
            slowest = waiting[0].0.client.name;
            for (each, _) in &waiting {
                assert!(
                    !each.thread.is_finished(),
                    "the {} has failed",
                    each.client.name
                );
            }
            waiting.retain(|(each, goal)| each.client.progress.load(SeqCst) < *goal);
            *self.shared.awaited_queues.lock().unwrap() = waiting
                .iter()
                .filter_map(|(each, _)| each.crowd_queue)
                .collect();
            waiting.is_empty()
        });
        if are_served {
            Ok(slowest)
        } else {
            Err(self.give_up_on(waiting.iter().map(|(each, _)| each.client.name)))
        }
    }

    /// Stops publishing, lets the consumers take all that is left, and reads the whole stream once more.
    pub fn finish(&mut self, world: &World) -> Result<(), GaveUp> {
        stop(&mut self.publishers);
        let last_reader = Role::new("consumer of kept", |client| native::consume(client, "kept"));
        self.others.push(last_reader.start(&self.shared, 0));
        let is_drained = drains(world);
        stop(&mut self.others);

        let length = world
            .cluster
            .postgres
            .number("SELECT messages FROM postern.queue_summaries WHERE queue = 'log'");
        let reader = Client::new("last reader of the stream", &self.shared, 0);
        reader.begin_connection();
        native::read_stream(&reader, 0..length).expect("the stream cannot be read");
        reader.move_to_next_node();
        native::probe_lasting_bindings(&reader).expect("the bindings cannot be probed");
        self.lock_history().is_complete = true;
        if !is_drained {
            return Err(self.give_up_on(["the consumers that drain the queues"]));
        }
        clear_away(world);
        Ok(())
    }

    fn give_up_on(&self, clients: impl IntoIterator<Item = &'static str>) -> GaveUp {
        self.lock_history().unserved.extend(clients);
        GaveUp
    }

    fn running(&self) -> impl Iterator<Item = &Running> {
        self.publishers.iter().chain(&self.others)
    }

    fn lock_history(&self) -> MutexGuard<'_, History> {
        self.shared.history.lock().unwrap()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.running()
            .for_each(|each| each.client.must_stop.store(true, SeqCst));
    }
}

fn stop(running: &mut Vec<Running>) {
    running
        .iter()
        .for_each(|each| each.client.must_stop.store(true, SeqCst));
    running
        .drain(..)
        .for_each(|each| each.thread.join().unwrap());
}

/// Unlike the scenarios' waits it does not panic, so that the checker can say more about a failure.
fn holds_in_time(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if holds() {
            return true;
        }
        sleep(PAUSE);
    }
    false
}

/// Waits for as long as what is left keeps shrinking.
fn drains(world: &World) -> bool {
    const LEFT: &str = "(
        SELECT queue AS place, messages + delayed AS count FROM postern.queue_summaries WHERE queue <> 'log'
        UNION ALL SELECT 'handoffs', count(*) FROM postern.handoffs
        UNION ALL SELECT 'dead_letters', count(*) FROM postern.dead_letters
        UNION ALL SELECT 'inbox', count(*) FROM postern.inbox
        UNION ALL SELECT 'parts of no message', count(*) FROM postern.body_parts
                  WHERE (body_origin, body_number) NOT IN (SELECT coalesce(body_origin, queue_id), coalesce(body_number, seq)
                                                           FROM postern.messages WHERE bytes_in_parts > 0)) places";
    let postgres = &world.cluster.postgres;
    let mut left = u64::MAX;
    while left > 0 {
        let before = left;
        let has_shrunk = holds_in_time(|| {
            sleep(5 * PAUSE);
            left = postgres.number(&format!("SELECT sum(count) FROM {LEFT}"));
            left < before
        });
        if !has_shrunk {
            println!(
                "left over:\n{}",
                postgres.sql(&format!("SELECT * FROM {LEFT} WHERE count > 0"))
            );
            return false;
        }
    }
    true
}

fn addresses_of(node: &Node) -> Addresses {
    let [native, amqp, mqtt, stomp, http] = [
        "native_addr",
        "amqp_addr",
        "mqtt_addr",
        "stomp_addr",
        "http_addr",
    ]
    .map(|key| node.settings[key].clone());
    Addresses {
        native,
        amqp,
        mqtt,
        stomp,
        http,
    }
}

fn empty_history() -> History {
    let crowd = crowd::QUEUES.iter();
    History {
        read_last: &["kept"],
        unordered: &["dead"],
        shared: crowd
            .clone()
            .filter(|queue| queue.consumers > 1)
            .map(|queue| queue.name)
            .collect(),
        lifetimes: crowd
            .filter_map(|queue| Some((queue.name, queue.lifetime?)))
            .collect(),
        ..History::default()
    }
}

/// Neighbours in [`QUEUES`] start on different nodes.
fn declare(world: &World) {
    let mut clients: Vec<_> = world.cluster.nodes.iter().map(Node::client).collect();
    let lasting = crowd::QUEUES
        .iter()
        .filter(|queue| queue.lifetime.is_none())
        .map(|queue| queue.name);
    for (queue, node) in QUEUES
        .into_iter()
        .chain(lasting)
        .zip((0..clients.len()).cycle())
    {
        let arguments = match queue {
            "log" => json!({ "x-queue-type": "stream" }),
            "doomed" => {
                json!({ "x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" })
            }
            _ => json!({ "x-delivery-limit": -1 }),
        };
        clients[node].declare_with(queue, arguments);
    }
    clients[0].declare_with("sink", json!({ "x-max-length": 0 }));
    clients[0].declare_fanout("fan", FAN_OUT);
}

/// Deletes what would grow from round to round: the stream, and the lasting bindings.
fn clear_away(world: &World) {
    let mut client = world.cluster[1].client();
    for queue in ["log", "sink"] {
        client.ok("QUEUE_DELETE", json!({ "queueName": queue }));
    }
    let temporary = crowd::QUEUES
        .iter()
        .filter(|queue| queue.lifetime.is_some());
    let names = Vec::from_iter(temporary.map(|queue| queue.name)).join("', '");
    let query = format!("SELECT count(*) FROM postern.queue_summaries WHERE queue IN ('{names}')");
    crate::wait_until(
        "the temporary queues have gone with their consumers",
        || world.cluster.postgres.number(&query) == 0,
    );
}
