//! How long confirms stop when a queue's owner goes, for a publisher on another node.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use postern_integration_tests::amqp::{Amqp, Wait, plain};
use postern_integration_tests::faults::World;
use postern_integration_tests::{Client, Cluster, Node, Signal, run};
use serde_json::json;

use self::Event::{CutOff, Drain, Kill, Pause, Terminate};
use crate::brokers::{Broker, Postern, RabbitMq};
use crate::{Choice, allow_many_sockets, bench, quantile, seconds};

/// In half of them the owner is the leader.
const TRIALS: usize = 10;
/// Each needs a new cluster.
const RABBITMQ_TRIALS: usize = 3;
const LONG_BACKLOG: u64 = 1_000_000;
const MANY_QUEUES: usize = 5000;
const MANY_CONSUMERS: usize = 1000;
const CLIENTS: usize = 10;
const PREFETCH: u32 = 100;
const CONFIRM_PATIENCE: Duration = Duration::from_secs(120);
const CONFIRMS_AROUND_AN_EVENT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Kill,
    Pause,
    CutOff,
    Drain,
    Terminate,
}

/// With the most seconds at the median, and at worst.
const TARGETS: [(&str, Event, [f64; 2]); 5] = [
    ("kill", Kill, [0.5, 1.0]),
    ("pause", Pause, [3.0; 2]),
    ("cut", CutOff, [3.0; 2]),
    ("drain", Drain, [0.2; 2]),
    ("sigterm", Terminate, [0.2; 2]),
];

impl Event {
    fn signal(self) -> Option<Signal> {
        match self {
            Kill => Some(Signal::KILL),
            Pause => Some(Signal::STOP),
            Terminate => Some(Signal::TERM),
            CutOff | Drain => None,
        }
    }
}

pub fn all(choice: &Choice) -> bool {
    allow_many_sockets();
    let mut is_met = true;
    for (name, event, targets) in TARGETS {
        if choice.has("failover", name) {
            is_met &= judge(&format!("{event:?}"), gaps(event, 0, 0), targets);
        }
    }
    if choice.has("failover", "backlog") {
        let label = format!("Kill with {LONG_BACKLOG} queued");
        is_met &= judge(&label, gaps(Kill, LONG_BACKLOG, 0), TARGETS[0].2);
    }
    if choice.has("failover", "consumers") {
        let label = format!("Kill with {MANY_CONSUMERS} consumers that hold {PREFETCH} each");
        let held = MANY_CONSUMERS as u64 * u64::from(PREFETCH);
        is_met &= judge(&label, gaps(Kill, held, MANY_CONSUMERS), TARGETS[0].2);
    }
    if choice.has("failover", "queues") {
        let times = Vec::from_iter((0..4).map(|trial| until_many_queues_serve(trial % 2 == 0)));
        is_met &= judge(&format!("Kill with {MANY_QUEUES} queues"), times, [2.0; 2]);
    }
    if choice.has("failover", "rabbitmq") {
        for event in [Kill, Pause, Terminate] {
            let gaps = Vec::from_iter((0..RABBITMQ_TRIALS).map(|_| rabbitmq_gap(event)));
            judge(&format!("RabbitMQ: {event:?}"), gaps, [f64::MAX; 2]);
        }
    }
    is_met
}

fn judge(label: &str, gaps: Vec<f64>, [most_median, most_worst]: [f64; 2]) -> bool {
    let [median, worst] = [0.5, 1.0].map(|share| quantile(gaps.clone(), share));
    println!("{label}: median {median:.3} s, worst {worst:.3} s, of {gaps:.3?}");
    median < most_median && worst < most_worst
}

fn gaps(event: Event, backlog: u64, consumers: usize) -> Vec<f64> {
    if event == CutOff {
        let mut world = World::start();
        return Vec::from_iter((0..TRIALS).map(|trial| gap_of_a_cut(&mut world, trial)));
    }
    let mut postern = Postern::start(3);
    let cluster = &mut postern.cluster;
    let trial = |trial| {
        let (owner, queue) = new_queue(cluster, trial);
        if backlog > 0 {
            bench(
                &cluster[owner],
                &format!("--fill {queue} --messages {backlog}"),
            );
        }
        let [other, _] = cluster.others(owner);
        let address = cluster[other].amqp_address().to_owned();
        let _holding =
            Vec::from_iter((0..consumers).map(|_| hold_deliveries(&cluster[other], &queue)));
        let gap = longest_gap(&address, &queue, || match event.signal() {
            Some(signal) => cluster[owner].process().signal(signal),
            None => drain(cluster, owner, &[]),
        });
        match event {
            Pause => cluster[owner].process().signal(Signal::CONT),
            Drain => drain(cluster, owner, &["--undo"]),
            _ => {
                cluster[owner].process().wait();
                cluster[owner].spawn();
            }
        }
        cluster[owner].wait_until_ready();
        gap
    };
    Vec::from_iter((0..TRIALS).map(trial))
}

fn hold_deliveries(node: &Node, queue: &str) -> Client {
    let mut client = node.client();
    client.consume(queue, PREFETCH);
    (0..PREFETCH).for_each(|_| _ = client.delivery());
    client
}

fn gap_of_a_cut(world: &mut World, trial: usize) -> f64 {
    let (owner, queue) = new_queue(&world.cluster, trial);
    let others: [usize; 2] = world.cluster.others(owner);
    let gap = longest_gap(world.cluster[others[0]].amqp_address(), &queue, || {
        for other in others {
            world.hold_between(owner, other);
            world.hold_between(other, owner);
        }
    });
    world.heal_partitions();
    world.wait_until_whole();
    gap
}

fn drain(cluster: &Cluster, node: usize, options: &[&str]) {
    let [other, _] = cluster.others(node);
    let mut command = cluster[other].command(&["cluster", "drain", &node.to_string()]);
    run(command.args(options), b"").output();
}

fn pick_node(cluster: &Cluster, is_leader: bool) -> usize {
    let leader = cluster.leader();
    if is_leader {
        leader
    } else {
        cluster.others::<2>(leader)[0]
    }
}

/// Returns its owner too.
fn new_queue(cluster: &Cluster, trial: usize) -> (usize, String) {
    let (owner, queue) = (
        pick_node(cluster, trial.is_multiple_of(2)),
        format!("q{trial}"),
    );
    cluster[owner].client().declare(&queue);
    assert_eq!(cluster.owner_of(&queue), owner);
    (owner, queue)
}

fn rabbitmq_gap(event: Event) -> f64 {
    let rabbitmq = RabbitMq::start(3);
    let addresses = rabbitmq.addresses();
    // A quorum queue's leader is the node that declares it.
    Amqp::connect(&addresses[2]).declare("q", json!({ "x-queue-type": "quorum" }));
    let signal = event.signal().expect("these events are signals");
    let gap = longest_gap(&addresses[0], "q", || rabbitmq.signal(2, signal));
    if event == Pause {
        rabbitmq.signal(2, Signal::CONT);
    }
    gap
}

/// Of an AMQP publisher with one persistent message in flight, from before the event until three seconds after it.
fn longest_gap(address: &str, queue: &str, event: impl FnOnce()) -> f64 {
    let (publisher, must_stop) = (Amqp::connect(address).confirming(), AtomicBool::new(false));
    let (sender, confirms) = channel();
    let publish = || {
        while !must_stop.load(Relaxed) {
            let confirm = publisher.send("", queue, "m", plain().with_delivery_mode(2));
            let answer = confirm.within(CONFIRM_PATIENCE).expect("no confirm came");
            if answer.unwrap().is_ack() {
                sender.send(Instant::now()).unwrap();
            }
        }
    };
    let times = thread::scope(|scope| {
        scope.spawn(publish);
        let mut times = confirms_after(&confirms, Instant::now());
        event();
        times.extend(confirms_after(
            &confirms,
            Instant::now() + Duration::from_secs(3),
        ));
        must_stop.store(true, Relaxed);
        times
    });
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
    gaps.max().unwrap().as_secs_f64()
}

/// Returns the times of all confirms, once enough of them are later than `time`.
fn confirms_after(confirms: &Receiver<Instant>, time: Instant) -> Vec<Instant> {
    let mut times = Vec::<Instant>::new();
    while times.iter().nth_back(CONFIRMS_AROUND_AN_EVENT) < Some(&time) {
        times.push(
            confirms
                .recv_timeout(CONFIRM_PATIENCE)
                .expect("confirms have stopped"),
        );
    }
    times
}

/// From the kill until a publish to each queue has been confirmed.
fn until_many_queues_serve(is_leader: bool) -> f64 {
    let mut postern = Postern::start(3);
    let cluster = &mut postern.cluster;
    let owner = pick_node(cluster, is_leader);
    let queues = give_many_queues_to(&cluster[owner]);
    let shares = || queues.chunks(MANY_QUEUES / CLIENTS);
    let [other, _] = cluster.others(owner);
    let mut clients = Vec::from_iter(shares().map(|share| (cluster[other].client(), share)));
    let mut publish_to_each = || {
        thread::scope(|scope| {
            for (client, share) in &mut clients {
                scope.spawn(move || {
                    let requests =
                        Vec::from_iter(share.iter().map(|queue| client.begin_publish(queue, "m")));
                    requests
                        .into_iter()
                        .for_each(|request| _ = client.response(request).unwrap());
                });
            }
        })
    };
    publish_to_each();
    seconds(|| {
        cluster[owner].process().signal(Signal::KILL);
        publish_to_each();
    })
}

/// A node gets little more than its share, so the others have nearly as many.
fn give_many_queues_to(node: &Node) -> Vec<String> {
    let declare = |first: usize| {
        let mut client = node.client();
        for number in (first..5 * MANY_QUEUES / 2).step_by(CLIENTS) {
            client.declare(&format!("q{number}"));
        }
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|first| _ = scope.spawn(move || declare(first))));
    let metrics = node.metrics().0;
    let series = metrics
        .lines()
        .filter(|line| line.starts_with("postern_queue_consumers{"));
    let owned = Vec::from_iter(
        series
            .filter_map(|line| Some(line.split_once("queue=\"")?.1.split_once('"')?.0.to_owned())),
    );
    assert!(owned.len() >= MANY_QUEUES, "it owns {}", owned.len());
    owned
}
