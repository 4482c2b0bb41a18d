//! The memory of a node whose clients send all that they may, and read as little as they can.

use std::io::Write;
use std::thread;
use std::time::Duration;

use postern_integration_tests::amqp::plain;
use postern_integration_tests::{Client, Cluster, Node};
use serde_json::json;

use crate::seconds;
use crate::usage::peak_megabytes;

const CLIENTS: u64 = 100;
const BODY_BYTES: usize = 15 << 20;
const MOST_MEGABYTES: f64 = 512.0;
const DELIVERED_BYTES: usize = 8_000_000;

pub fn all() -> bool {
    let results = [
        large_messages(),
        fan_out_from_sql(),
        busy_workers(),
        stalled_consumers(1),
        stalled_consumers(3),
    ];
    results.into_iter().all(|is_met| is_met)
}

fn connect(node: &Node) -> Client {
    Client::with_options(node.address(), json!({ "maxFrameSize": 16 << 20 }))
}

fn large_messages() -> bool {
    let mut cluster = Cluster::start(1);
    let (node, body) = (&cluster[1], "x".repeat(BODY_BYTES));
    node.client().declare("q");
    let connect = || connect(node);
    let refusing = seconds(|| {
        for mut client in (0..CLIENTS).map(|_| connect()) {
            _ = client.stream().write(&u32::MAX.to_be_bytes());
            client.event("ERROR");
        }
    });
    let send = |number: u64| match number % 2 {
        0 => {
            _ = connect().ok(
                "PUBLISH",
                json!({ "exchangeName": "", "routingKey": "q", "message": body }),
            )
        }
        _ => node.amqp().confirming().publish("q", &body, plain()),
    };
    let storing = seconds(|| {
        thread::scope(|scope| (0..CLIENTS).for_each(|number| _ = scope.spawn(move || send(number))))
    });
    cluster.wait_for_queue("q", "messages_ready", CLIENTS);
    let peak = peak_megabytes(&mut cluster[1]);
    println!(
        "{CLIENTS} frames of 4 GiB refused in {refusing:.2} s; {CLIENTS} messages of 15 MiB at once stored in {storing:.1} s; peak {peak:.0} MB"
    );
    peak < MOST_MEGABYTES
}

/// Declares queues behind the exchange `all`.
fn fan_out(client: &mut Client, count: usize) -> Vec<String> {
    let queues: Vec<_> = (0..count).map(|number| format!("q{number}")).collect();
    queues.iter().for_each(|queue| client.declare(queue));
    client.declare_fanout(
        "all",
        &queues.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    queues
}

fn fan_out_from_sql() -> bool {
    let mut cluster = Cluster::start(1);
    let queues = fan_out(&mut cluster[1].client(), 400);
    let storing = seconds(|| {
        cluster
            .postgres
            .sql("SELECT postern.publish('all', '', convert_to(repeat('x', 4000000), 'UTF8'))");
        queues
            .iter()
            .for_each(|queue| cluster.wait_for_queue(queue, "messages_ready", 1));
    });
    let peak = peak_megabytes(&mut cluster[1]);
    println!(
        "4 MB from SQL stored in {} queues in {storing:.1} s; peak {peak:.0} MB",
        queues.len()
    );
    peak < MOST_MEGABYTES
}

fn busy_workers() -> bool {
    let mut cluster = Cluster::start(1);
    let (mut publisher, body) = (connect(&cluster[1]), "x".repeat(DELIVERED_BYTES));
    let queues = fan_out(&mut publisher, 60);
    for _ in 0..2 {
        publisher.ok(
            "PUBLISH",
            json!({ "exchangeName": "all", "routingKey": "", "message": body }),
        );
    }
    let begin_work = |queue: &String| {
        let mut worker = connect(&cluster[1]);
        worker.consume(queue, 1);
        worker.delivery();
        worker
    };
    let workers: Vec<_> = queues.iter().map(begin_work).collect();
    let peak = peak_megabytes(&mut cluster[1]);
    println!(
        "{} workers each busy with 8 MB, and another waiting; peak {peak:.0} MB",
        workers.len()
    );
    peak < MOST_MEGABYTES
}

/// The first node owns the queues, and the consumers are on the last.
fn stalled_consumers(nodes: usize) -> bool {
    const WATCHED_FOR: Duration = Duration::from_secs(18);
    let mut cluster = Cluster::start(nodes);
    let (mut publisher, body) = (connect(&cluster[1]), "x".repeat(DELIVERED_BYTES));
    for (queue, count) in [("stalled", 2 * CLIENTS), ("healthy", 1)] {
        publisher.declare(queue);
        (0..count).for_each(|_| publisher.publish(queue, body.as_str()));
    }
    let subscribe = |queue| {
        let mut client = connect(&cluster[nodes]);
        client.consume(queue, 2);
        client
    };
    let stalled: Vec<_> = (0..CLIENTS).map(|_| subscribe("stalled")).collect();
    let serving = seconds(|| _ = subscribe("healthy").take_acked());
    thread::sleep(WATCHED_FOR);
    let peak = cluster
        .nodes
        .iter_mut()
        .map(peak_megabytes)
        .fold(0.0, f64::max);
    println!(
        "{} consumers of 8 MB that never read, with {nodes} node(s); another served in {serving:.1} s; peak {peak:.0} MB",
        stalled.len()
    );
    peak < MOST_MEGABYTES
}
