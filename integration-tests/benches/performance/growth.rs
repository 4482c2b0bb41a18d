//! What must not change as backlogs, dead rows, time and idle objects add up.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use postern_integration_tests::{Cluster, framed, wait_until};
use serde_json::json;

use crate::brokers::{Broker, Postern};
use crate::usage::{Usage, peak_megabytes};
use crate::{Choice, MOST_MEGABYTES, Part, bench, quantile, rate, seconds};

const TOLERANCE: f64 = 0.2;
const IDLE_COUNT: u64 = 10_000;
const IDLE_TIME: Duration = Duration::from_secs(30);

const PARTS: [Part; 6] = [
    ("start", start),
    ("queues", idle_queues),
    ("connections", idle_connections),
    ("backlog", backlog),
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

/// For each minute at half of the peak rate: the rate, the p99, and the database's size in MB.
fn at_half_of_peak(minutes: usize, holds_snapshot: bool) -> Vec<[f64; 3]> {
    let postern = Postern::start(1);
    let (cluster, mut session) = (&postern.cluster, postern.cluster.postgres.session());
    let half = quantile(
        (0..3)
            .map(|_| over_amqp(cluster, "--queue q --duration 5s").0)
            .collect(),
        0.5,
    ) / 2.0;
    postern.tidy();
    if holds_snapshot {
        session
            .execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM postern.queues");
    }
    let minute = |number| {
        let (rate, p99) = over_amqp(
            cluster,
            &format!("--queue q --duration 60s --rate {half:.0}"),
        );
        let size = cluster
            .postgres
            .number("SELECT pg_database_size(current_database())") as f64
            / 1e6;
        println!("minute {number}: {rate:.0}/s of {half:.0}, p99 {p99} ms, database {size:.0} MB");
        [rate, p99, size]
    };
    (1..=minutes).map(minute).collect()
}

fn old_snapshot() -> bool {
    let minutes = at_half_of_peak(10, true);
    let [rate, p99] = [0, 1].map(|index| minutes[9][index] / minutes[0][index]);
    println!("under an old snapshot, the last minute over the first: rate {rate:.2}, p99 {p99:.2}");
    rate > 1.0 - TOLERANCE && p99 < 1.0 + TOLERANCE
}

fn steady_traffic() -> bool {
    let minutes = at_half_of_peak(30, false);
    let largest: Vec<_> = minutes
        .chunks(10)
        .map(|ten| ten.iter().map(|[.., size]| *size).fold(0.0, f64::max))
        .collect();
    println!("the database's largest size in each ten minutes: {largest:.0?} MB");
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
