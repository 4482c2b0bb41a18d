//! The memory of a node whose clients send all that they may, and more.

use std::io::Write;
use std::thread;

use postern_integration_tests::amqp::plain;
use postern_integration_tests::{Client, Cluster};
use serde_json::json;

use crate::seconds;
use crate::usage::peak_megabytes;

const CLIENTS: u64 = 100;
const BODY_BYTES: usize = 15 << 20;
const MOST_MEGABYTES: f64 = 512.0;

pub fn large_messages() -> bool {
    let mut cluster = Cluster::start(1);
    let (node, body) = (&cluster[1], "x".repeat(BODY_BYTES));
    node.client().declare("q");
    let connect = || Client::with_options(node.address(), json!({ "maxFrameSize": 16 << 20 }));
    let refusing = seconds(|| {
        for mut client in (0..CLIENTS).map(|_| connect()) {
            _ = client.stream().write(&u32::MAX.to_be_bytes());
            client.event("ERROR");
        }
    });
    let send = |number: u64| match number % 2 {
        0 => _ = connect().ok("PUBLISH", json!({ "exchangeName": "", "routingKey": "q", "message": body })),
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
