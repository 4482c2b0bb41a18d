//! Streams.

use std::time::{SystemTime, UNIX_EPOCH};

use postern_integration_tests::amqp::{Wait, headers, plain, text};
use postern_integration_tests::{Client, Cluster, Node, Publisher, Seen, Target, wait_until};
use serde_json::{Value, json};

use crate::database::{stall_inserts, wait_for_waiter};

fn reader(node: &Node, offset: Value) -> Client {
    let mut client = node.client();
    client.ok(
        "CONSUME",
        json!({ "queueName": "s", "prefetch": 50, "offset": offset }),
    );
    client
}

fn first_offset(node: &Node, offset: Value) -> Value {
    reader(node, offset).delivery()["offset"].take()
}

#[test]
fn readers_start_where_they_ask_even_after_the_owner_has_died() {
    let mut cluster = Cluster::start(3);
    cluster[1]
        .client()
        .declare_with("s", json!({ "x-queue-type": "stream" }));
    let mut publisher = cluster[2].client();
    (0..5).for_each(|number| publisher.publish("s", number));
    let third_at = cluster.postgres.sql(
        "SELECT to_char(appended_at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"')
         FROM postern.message_metadata WHERE position = 2",
    );
    let mut waiting =
        [json!("next"), json!(null), json!(6)].map(|offset| reader(&cluster[3], offset));
    cluster[1].kill();

    for (start, expected) in [
        (json!("first"), 0),
        (json!(3), 3),
        (json!("last"), 4),
        (json!(third_at), 2),
        (json!("1h"), 0),
    ] {
        assert_eq!(
            first_offset(&cluster[3], start.clone()),
            expected,
            "from {start}"
        );
    }
    publisher.publish_all("s", [5, 6]);
    assert_eq!(
        waiting
            .each_mut()
            .map(|reader| reader.delivery()["body"].take()),
        [5, 5, 6]
    );

    let amqp = cluster[3].amqp();
    let delivery = amqp.consume("s", 1, json!({ "x-stream-offset": 4 })).take();
    assert_eq!(
        (text(&delivery), headers(&delivery)),
        ("4".into(), json!({ "x-stream-offset": 4 }))
    );
    let soon = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 2;
    let mut from_a_time = amqp.consume("s", 1, json!({ "x-stream-offset": { "timestamp": soon } }));
    let appended = format!(
        "SELECT min(position) FROM postern.message_metadata WHERE appended_at >= to_timestamp({soon})"
    );
    wait_until("that time has come", || {
        (
            publisher.publish("s", "m"),
            !cluster.postgres.sql(&appended).is_empty(),
        )
            .1
    });
    assert_eq!(
        headers(&from_a_time.take())["x-stream-offset"],
        cluster.postgres.number(&appended)
    );
}

#[test]
fn offsets_have_no_gap_and_no_repeat_through_the_death_of_the_owner() {
    let mut cluster = Cluster::start(3);
    cluster[1]
        .client()
        .declare_with("s", json!({ "x-queue-type": "stream" }));
    let mut live = reader(&cluster[3], json!("first"));
    let publisher = Publisher::start(cluster[2].client(), &[Target::Queue("s")]);
    let before: Vec<_> = (0..300).map(|_| live.take_acked()).collect();
    cluster[1].kill();
    publisher.wait_for_progress();
    let (confirmed, stored) = (publisher.stop().0, cluster.postgres.rows_in("messages"));

    // Subscribed any sooner, its deliveries could time out while the live one reads.
    let late = std::iter::once_with(|| (reader(&cluster[2], json!(0)), Vec::new()));
    for (mut reader, early) in [(live, before)].into_iter().chain(late) {
        let mut seen = Seen::default();
        for (offset, delivery) in (0..stored).zip(
            early
                .into_iter()
                .chain(std::iter::repeat_with(|| reader.take_acked())),
        ) {
            assert_eq!(delivery["offset"], offset);
            seen.note(delivery["body"].as_u64().unwrap());
        }
        seen.assert_complete(confirmed);
    }
    assert_eq!(
        cluster.postgres.rows_in("messages"),
        stored,
        "reading removes nothing"
    );
}

#[test]
fn a_reader_from_the_end_gets_what_its_owner_committed_while_dying() {
    let mut cluster = Cluster::start(3);
    cluster[1]
        .client()
        .declare_with("s", json!({ "x-queue-type": "stream" }));
    let (mut reader, mut publisher) = (reader(&cluster[3], json!("next")), cluster[2].client());
    let stall = stall_inserts(&cluster, "true");
    publisher.begin_publish("s", "m");
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[1].kill();
    drop(stall);
    assert_eq!(reader.delivery()["offset"], 0);
}

#[test]
fn retention_removes_the_oldest_and_their_offsets_are_not_used_again() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare_with(
        "s",
        json!({ "x-queue-type": "stream", "x-max-length-bytes": 4000 }),
    );
    client.publish_all("s", 1000..6000);
    cluster.wait_for_queue("s", "dropped_total", 4000);
    assert_eq!(first_offset(&cluster[1], json!("first")), 4000);

    let policy =
        json!({ "pattern": "s", "apply-to": "streams", "definition": { "max-age": "2s" } });
    client.publish("s", 6000);
    assert_eq!(
        cluster[1]
            .api()
            .call("PUT", "policies/%2F/brief", policy.to_string())
            .status,
        201
    );
    cluster[1].kill();
    cluster[1].start();
    wait_until("all have aged out", || {
        cluster.postgres.rows_in("messages") == 0
    });
    cluster[1].kill();
    cluster[1].start();
    let mut from_the_start = reader(&cluster[1], json!(0));
    cluster[1].client().publish("s", "new");
    assert_eq!(from_the_start.delivery()["offset"], 5001);
}

#[test]
fn acks_pace_each_reader_and_settle_nothing() {
    let cluster = Cluster::start(1);
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("s", json!({ "x-queue-type": "stream" }));
    amqp.publish_all("s", 0..3, plain());
    let [mut one, mut other] =
        [(); 2].map(|()| amqp.consume("s", 1, json!({ "x-stream-offset": "first" })));
    assert_eq!(text(&other.take()), "0");
    one.take().reject(Default::default()).wait();
    assert_eq!(one.bodies(2), ["1", "2"]);
    cluster.wait_for_queue("s", "delivered_total", 4);
    amqp.wait_for_ready("s", 3);

    amqp.publish("s", vec![0; 2 << 20], plain());
    let cancelled = reader(&cluster[1], json!(3)).event("CONSUMER_CANCELLED");
    assert!(cancelled["reason"].as_str().unwrap().contains("too large"));
}

#[test]
fn what_does_not_suit_a_stream_is_refused_by_name() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    for (key, value) in [
        ("x-max-age", json!("7 days")),
        ("x-max-age", json!("0s")),
        ("x-message-ttl", json!(5)),
    ] {
        let declare = json!({ "name": "s", "arguments": { "x-queue-type": "stream", key: value } });
        client
            .call("QUEUE_DECLARE", declare)
            .unwrap_err()
            .assert("INVALID_QUEUE_OPTIONS", &[key]);
    }
    let transient =
        json!({ "name": "s", "durable": false, "arguments": { "x-queue-type": "stream" } });
    assert_eq!(
        client.refused("QUEUE_DECLARE", transient),
        "INVALID_QUEUE_OPTIONS"
    );
    client.declare_with("s", json!({ "x-queue-type": "stream" }));
    client.declare("q");
    for (queue, offset) in [("s", json!(-1)), ("s", json!("yesterday")), ("q", json!(0))] {
        let consume = json!({ "queueName": queue, "offset": offset });
        client
            .call("CONSUME", consume)
            .unwrap_err()
            .assert("INVALID_OFFSET", &["offset"]);
    }
}
