//! What must not change as backlogs, dead rows, time and idle objects add up.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::{self, sleep};
use std::time::Duration;

use postern_integration_tests::{Cluster, framed, wait_until};
use serde_json::json;

use crate::brokers::{Broker, Postern};
use crate::usage::{Usage, peak_megabytes};
use crate::{Choice, MOST_MEGABYTES, Part, bench, costs, quantile, rate, seconds};

const TOLERANCE: f64 = 0.2;
const SIZE_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_COUNT: u64 = 10_000;
const IDLE_TIME: Duration = Duration::from_secs(30);

const PARTS: [Part; 7] = [
    ("start", start),
    ("queues", idle_queues),
    ("connections", idle_connections),
    ("backlog", backlog),
    ("costs", costs::are_flat),
    ("snapshot", old_snapshot),
    ("steady", steady_traffic),
];

pub fn run(choice: &Choice) -> bool {
    let chosen = PARTS
        .into_iter()
        .filter(|(name, _)| choice.has("growth", name));
    chosen.filter(|(_, measure)| !measure()).count() == 0
}

/// The rate, and the delivery latency's p99.
fn over_amqp(cluster: &Cluster, options: &str) -> (f64, f64) {
    let report = bench(
        &cluster[1],
        &format!("--amqp {} {options}", cluster[1].amqp_address()),
    );
    (
        rate(&report),
        report["delivery_latency_ms"]["p99"]
            .as_f64()
            .unwrap_or(f64::NAN),
    )
}

fn backlog() -> bool {
    let mut postern = Postern::start(1);
    let [short, long] = [1_000_000, 10_000_000].map(|count| {
        let [filling, draining] = ["fill", "drain"]
            .map(|verb| over_amqp(&postern.cluster, &format!("--{verb} q --messages {count}")).0);
        println!("a backlog of {count}: filled at {filling:.0}/s, drained at {draining:.0}/s");
        postern.tidy();
        draining
    });
    let peak = peak_megabytes(&mut postern.cluster[1]);
    println!(
        "ratio of the drain rates {:.2}; peak {peak:.0} MB",
        long / short
    );
    long / short > 1.0 - TOLERANCE && peak < MOST_MEGABYTES
}

/// A node with a backlog of this many that nobody consumes, and half of its peak rate.
fn at_half_of_peak(backlog: u64) -> (Postern, f64) {
    let postern = Postern::start(1);
    let peaks = (0..3).map(|_| over_amqp(&postern.cluster, "--queue q --duration 5s").0);
    let half = quantile(peaks.collect(), 0.5) / 2.0;
    over_amqp(
        &postern.cluster,
        &format!("--fill standing --messages {backlog}"),
    );
    postern.tidy();
    (postern, half)
}

/// For each minute: the rate, the p99, and the database's largest size in MB.
fn minutes_at(cluster: &Cluster, wanted_rate: f64, minutes: usize) -> Vec<[f64; 3]> {
    let mut session = cluster.postgres.session();
    let minute = |number| {
        let options = format!("--queue q --duration 60s --rate {wanted_rate:.0}");
        let mut size = 0.0;
        let (rate, p99) = thread::scope(|scope| {
            let load = scope.spawn(|| over_amqp(cluster, &options));
            while !load.is_finished() {
                let bytes = session.execute("SELECT pg_database_size(current_database())");
                size = (bytes.parse::<f64>().unwrap() / 1e6).max(size);
                sleep(SIZE_INTERVAL);
            }
            load.join().unwrap()
        });
        println!(
            "minute {number}: {rate:.0}/s of {wanted_rate:.0}, p99 {p99} ms, database at most {size:.0} MB"
        );
        [rate, p99, size]
    };
    (1..=minutes).map(minute).collect()
}

/// `GROWTH_MINUTES` shortens the long runs.
fn long_minutes() -> usize {
    std::env::var("GROWTH_MINUTES").map_or(30, |minutes| minutes.parse().unwrap())
}

fn largest_size(minutes: &[[f64; 3]]) -> f64 {
    minutes.iter().map(|[.., size]| *size).fold(0.0, f64::max)
}

fn old_snapshot() -> bool {
    const BACKLOG: u64 = 100_000;
    let (postern, half) = at_half_of_peak(BACKLOG);
    let cluster = &postern.cluster;
    let without = minutes_at(cluster, half, 3);
    let mut session = cluster.postgres.session();
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM postern.queues");
    let mut under = minutes_at(cluster, half, 1);
    cluster[1]
        .client()
        .publish("standing", "stuck in a segment");
    under.extend(minutes_at(cluster, half, long_minutes() - 1));
    let median = |minutes: &[[f64; 3]], index: usize| {
        quantile(minutes.iter().map(|each| each[index]).collect(), 0.5)
    };
    let [rate, p99] = [0, 1].map(|index| median(&under, index) / median(&without, index));
    let (size, most) = (largest_size(&under), 400.0 + 2.0 * 256e-6 * BACKLOG as f64);
    println!(
        "under an old snapshot, over the minutes without: rate {rate:.2}, p99 {p99:.2}; at most {size:.0} MB of {most:.0}"
    );
    rate > 1.0 - TOLERANCE && p99 < 1.0 + TOLERANCE && size < most
}

fn steady_traffic() -> bool {
    let (postern, half) = at_half_of_peak(1);
    let minutes = minutes_at(&postern.cluster, half, long_minutes());
    let largest = Vec::from_iter(minutes.chunks(minutes.len() / 3).map(largest_size));
    println!("the database's largest size in each third of the time: {largest:.0?} MB");
    largest[2] < largest[1] * (1.0 + TOLERANCE)
}

/// The node's share of a core, and the database's transactions a second.
fn while_idle(cluster: &mut Cluster) -> (f64, f64) {
    let usage = Usage(vec![cluster[1].process().pid()]);
    let count = "SELECT sum(xact_commit + xact_rollback) FROM pg_stat_database";
    // The database reports its counts up to ten seconds late.
    sleep(Duration::from_secs(12));
    let before = (usage.cpu_seconds(), cluster.postgres.number(count));
    sleep(IDLE_TIME);
    let (cpu, transactions) = (
        usage.cpu_seconds() - before.0,
        cluster.postgres.number(count) - before.1,
    );
    (
        cpu / IDLE_TIME.as_secs_f64(),
        transactions as f64 / IDLE_TIME.as_secs_f64(),
    )
}

/// `create` returns the connections that are to stay open.
fn idle(what: &str, create: fn(&Cluster) -> Vec<TcpStream>) -> bool {
    let mut cluster = Postern::start(1).cluster;
    let (_, queries_without) = while_idle(&mut cluster);
    let kept = create(&cluster);
    let ((cpu, queries), peak) = (while_idle(&mut cluster), peak_megabytes(&mut cluster[1]));
    assert_eq!(
        cluster.metrics().get("postern_connections"),
        kept.len() as u64
    );
    println!(
        "{IDLE_COUNT} idle {what}: peak {peak:.0} MB, {:.1}% of a core, {queries:.0} queries a second ({queries_without:.0} without them)",
        cpu * 100.0
    );
    peak < 250.0 && cpu < 0.02 && queries < queries_without * (1.0 + TOLERANCE)
}

fn declare_queues(cluster: &Cluster) -> Vec<TcpStream> {
    let queue = |number| json!({ "vhost": "/", "name": format!("q{number}"), "durable": true });
    cluster[1]
        .api()
        .post(
            "definitions",
            json!({ "queues": Vec::from_iter((0..IDLE_COUNT).map(queue)) }),
        )
        .expect(200);
    wait_until("they are served", || {
        cluster.metrics().get("postern_cluster_queues_unavailable") == 0
    });
    Vec::new()
}

fn idle_queues() -> bool {
    idle("queues", declare_queues)
}

/// An AMQP connection with one channel and the usual heartbeat of 60 s. lapin would take a thread for each.
fn open_a_channel(address: &str) -> TcpStream {
    let method =
        |channel: u8, payload: &[u8]| [&[1, 0, channel][..], &framed(payload), &[0xce]].concat();
    let mut stream = TcpStream::connect(address).unwrap();
    for request in [
        b"AMQP\0\0\x09\x01".to_vec(),
        method(
            0,
            b"\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US",
        ),
        [
            method(0, b"\0\x0a\0\x1f\0\x01\0\x02\0\0\0\x3c"),
            method(0, b"\0\x0a\0\x28\x01/\0\0"),
        ]
        .concat(),
        method(1, b"\0\x14\0\x0a\0"),
    ] {
        stream.write_all(&request).unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
    }
    stream
}

fn idle_connections() -> bool {
    crate::allow_many_sockets();
    idle("connections", |cluster| {
        Vec::from_iter((0..IDLE_COUNT).map(|_| open_a_channel(cluster[1].amqp_address())))
    })
}

fn start() -> bool {
    let mut cluster = Cluster::new(1);
    let first = seconds(|| cluster[1].start());
    over_amqp(&cluster, "--fill q --messages 1000000");
    let mut restart = |_| {
        cluster[1].kill();
        seconds(|| {
            cluster[1].start();
            cluster[1].client().publish_all("q", ["first"]);
        })
    };
    let slowest = quantile((0..5).map(&mut restart).collect(), 1.0);
    println!(
        "ready on an empty database in {first:.2} s; from five starts after kill -9 to a confirm, at worst {slowest:.2} s"
    );
    first.max(slowest) < 1.0
}
