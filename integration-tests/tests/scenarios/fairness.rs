//! Work that takes long holds up neither other queues nor, if it is a purge, the queue's own publishers.

use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

use crate::database::{stall_inserts, wait_for_waiter};

/// Each such statement then takes long enough for others to be seen passing it.
fn slow_down(cluster: &Cluster, event: &str) {
    cluster.postgres.sql(&format!(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN IF (SELECT count(*) FROM changed) > 100 THEN PERFORM pg_sleep(0.5); END IF; RETURN NULL; END';
         CREATE TRIGGER slow AFTER {event} TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION slow()"
    ));
}

#[test]
fn a_quiet_queue_is_served_while_every_heavy_commit_is_stuck() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    ["a", "b", "c", "quiet"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    let stall = stall_inserts(&cluster, "NEW.bytes_in_parts > 0");
    let heavy = ["a", "b", "c"].map(|queue| {
        let mut publisher = cluster[1].client();
        (
            publisher.begin_publish(queue, "x".repeat(500_000)),
            publisher,
        )
    });
    wait_for_waiter(&cluster.postgres, "advisory");
    client.publish("quiet", "m");
    assert_eq!(client.drain("quiet"), ["m"]);
    drop(stall);
    for (publish, mut publisher) in heavy {
        publisher.response(publish).unwrap();
    }
}

#[test]
fn a_purge_lets_publishers_go_on_and_spares_what_they_publish() {
    const COUNT: u64 = 160_000;
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..COUNT);
    slow_down(&cluster, "DELETE ON postern.messages REFERENCING OLD");
    let api = cluster[1].api();
    std::thread::scope(|scope| {
        scope.spawn(|| api.delete("queues/%2F/q/contents").expect(204));
        wait_until("the purge has begun", || {
            cluster.postgres.rows_in("messages") < COUNT
        });
        client.publish("q", "late");
        assert!(cluster.postgres.rows_in("messages") > 1);
    });
    cluster.wait_for_queue("q", "dropped_total", COUNT);
    assert_eq!(client.drain("q"), ["late"]);
}

#[test]
fn a_publish_from_sql_passes_a_large_transaction_only_on_its_way_to_another_queue() {
    const COUNT: u64 = 20_000;
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    ["bulk", "quiet"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    client.ok(
        "BIND",
        json!({ "exchangeName": "amq.topic", "queueName": "bulk", "routingKey": "order.*" }),
    );
    client.consume("quiet", 1);
    slow_down(&cluster, "INSERT ON postern.handoffs REFERENCING NEW");
    cluster.postgres.sql(&format!(
        "SELECT count(postern.publish('amq.topic', 'order.' || number, 'early')) FROM generate_series(1, {COUNT}) AS number;
         SELECT postern.publish('', 'bulk', 'late'), postern.publish('', 'quiet', '1'::jsonb)"
    ));
    assert_eq!(client.delivery()["body"], 1);
    assert!(cluster.postgres.rows_in("inbox") > COUNT / 4);
    cluster.wait_for_queue("bulk", "messages_ready", COUNT + 1);
    let late = "SELECT position FROM postern.message_contents WHERE body = 'late'";
    assert_eq!(cluster.postgres.number(late), COUNT);
}
