//! Backlogs that are larger than any cache, and what is counted when messages go.

use std::time::Duration;

use postern_integration_tests::amqp::{Wait, plain};
use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

use crate::database::stall_inserts;

#[test]
fn a_backlog_in_the_database_expires_overflows_and_is_purged() {
    let mut cluster = Cluster::start(1);
    let client = cluster[1].amqp().confirming();
    client.declare("q", json!({ "x-max-length": 9000 }));
    let bodies = |count| (0..count).map(|number| format!("{number:01000}"));
    client.publish_all("q", bodies(5000), plain());
    client.publish_all("q", bodies(4000), plain().with_expiration("2000".into()));
    cluster[1].kill();
    cluster[1].start();

    let client = cluster[1].amqp().confirming();
    client.wait_for_ready("q", 5000);
    client.publish_all("q", bodies(7000), plain());
    client.wait_for_ready("q", 9000);
    assert_eq!(
        client.get("q").unwrap().data,
        format!("{:01000}", 3000).as_bytes()
    );
    assert_eq!(
        client.queue_purge("q".into(), Default::default()).wait(),
        8999
    );
    assert_eq!(cluster.postgres.rows_in("messages"), 1);
    let dropped = |reason| cluster.metrics().sum("postern_queue_dropped_total", reason);
    assert_eq!(
        [dropped("overflow"), dropped("purged")],
        [Some(3000.0), Some(8999.0)]
    );
}

#[test]
fn dead_letters_and_replies_that_reach_nobody_are_counted() {
    let cluster = Cluster::start(1);
    let client = cluster[1].amqp().confirming();
    for (queue, exchange) in [("unroutable", "missing"), ("cycle", "")] {
        client.declare(
            queue,
            json!({ "x-message-ttl": 0, "x-dead-letter-exchange": exchange }),
        );
        client.publish(queue, "m", plain());
        let dropped = || {
            cluster
                .metrics()
                .sum("postern_dead_letters_dropped_total", queue)
        };
        wait_until("it is dropped", || dropped() == Some(1.0));
    }
    client.publish("amq.rabbitmq.reply-to.1.abc", "m", plain());
    assert_eq!(
        cluster
            .metrics()
            .get("postern_direct_replies_dropped_total"),
        1
    );
}

#[test]
fn a_transaction_cannot_hold_more_than_its_limit() {
    let cluster = Cluster::start(1);
    let client = cluster[1].amqp();
    client.declare("q", json!({}));
    client.tx_select().wait();
    let mut deliveries = client.consume("q", 1, json!({}));
    let body = vec![0; 1 << 20];
    for _ in 0..64 {
        _ = client
            .basic_publish("".into(), "q".into(), Default::default(), &body, plain())
            .outcome();
    }
    assert_eq!(deliveries.upcoming().refusal().0, 506);
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
}

#[test]
fn a_burst_beyond_a_consumers_credit_neither_expires_nor_overflows() {
    let cluster = Cluster::start(1);
    let client = cluster[1].amqp().confirming();
    for limit in ["x-message-ttl", "x-max-length"] {
        client.declare(limit, json!({ limit: 0 }));
        let mut deliveries = client.consume(limit, 0, json!({}));
        client.publish_all(limit, vec!["x".repeat(50_000); 100], plain());
        cluster.wait_for_queue(limit, "delivered_total", 100);
        deliveries.bodies(100);
    }
}

#[test]
fn the_channels_of_a_connection_share_one_bound() {
    let cluster = Cluster::start(1);
    let client = cluster[1].amqp();
    client.declare("q", json!({}));
    let channels: Vec<_> = (0..40)
        .map(|_| client.connection.create_channel().wait())
        .collect();
    let _stall = stall_inserts(&cluster, "true");
    let body = vec![0; 2 << 20];
    let is_written = |channel: &lapin::Channel| {
        let publish =
            channel.basic_publish("".into(), "q".into(), Default::default(), &body, plain());
        publish.within(Duration::from_secs(2)).is_some()
    };
    assert!(!channels.iter().all(is_written), "the node took 80 MB");
}
