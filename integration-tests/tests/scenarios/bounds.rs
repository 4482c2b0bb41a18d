//! Back-pressure and limits. The memory that they save is measured in the benchmark.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use postern_integration_tests::amqp::plain;
use postern_integration_tests::{Client, Cluster, framed, wait_until};
use serde_json::json;

use crate::database::stall_inserts;

#[test]
fn a_publisher_is_not_read_while_its_messages_cannot_be_committed() {
    let cluster = Cluster::start(3);
    cluster[1].client().declare("q");
    let _stall = stall_inserts(&cluster, "true");
    let mut client = cluster[2].client();
    client
        .stream()
        .set_write_timeout(Some(Duration::from_secs(1)))
        .unwrap();
    let publish = json!({ "exchangeName": "", "routingKey": "q", "message": "x".repeat(100_000) });
    let error = (0..400).find_map(|_| client.try_send("PUBLISH", publish.clone()).err());
    assert_eq!(
        error.expect("the node took 40 MB").kind(),
        ErrorKind::WouldBlock
    );
}

#[test]
fn a_backlog_larger_than_the_cache_is_paged_in_order() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    let bodies: Vec<_> = (0..6000).map(|number| format!("{number:01500}")).collect();
    client.publish_all("q", bodies.clone());
    assert!(client.drain("q") == bodies);
}

#[test]
fn connections_beyond_the_limit_are_told_so() {
    let cluster = Cluster::start_with(1, &[("max_connections", "2")]);
    let (first, _second) = (cluster[1].client(), cluster[1].client());
    let refusal = Client::open(cluster[1].address()).event("ERROR");
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .contains("max_connections"),
        "{refusal}"
    );
    drop(first);
    wait_until("there is room", || {
        cluster.metrics().get("postern_connections") == 1
    });
    cluster[1].client().declare("q");
}

#[test]
fn large_messages_wait_for_memory_and_a_slow_sender_loses_its_place() {
    let cluster = Cluster::start_with(1, &[("incoming_memory", "1MiB"), ("write_timeout", "2s")]);
    let large = "x".repeat(600_000);
    let publish = json!({ "exchangeName": "", "routingKey": "q", "message": large });
    let mut other = cluster[1].client();
    other.declare("q");
    let amqp = cluster[1].amqp().confirming();
    let senders: [&mut (dyn FnMut() + Send); 2] = [
        &mut || _ = other.ok("PUBLISH", publish.clone()),
        &mut || amqp.publish("q", &large, plain()),
    ];
    for (sent, send) in (0..).zip(senders) {
        let mut slow = cluster[1].client();
        slow.write(&framed(large.as_bytes())[..1000]);
        // Small ones pass meanwhile.
        cluster[1].client().publish_all("q", ["small"]);
        std::thread::scope(|scope| {
            let sending = scope.spawn(send);
            wait_until("the waiting message is stored", || {
                _ = slow.stream().write(b"x");
                sending.is_finished()
            });
        });
        assert!(
            slow.event("ERROR")["message"]
                .as_str()
                .unwrap()
                .contains("while others waited")
        );
        cluster.wait_for_queue("q", "messages_ready", 2 * sent + 2);
    }
}
