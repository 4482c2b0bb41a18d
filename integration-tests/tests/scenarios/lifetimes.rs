//! When queues end: deleted, exclusive, auto-delete and non-durable ones.

use postern_integration_tests::{Client, Cluster, wait_until};
use serde_json::{Value, json};

use crate::database::{stall_inserts, wait_for_waiter};

pub fn exists(client: &mut Client, queue: &str) -> bool {
    let probe = json!({ "exchangeName": "no such exchange", "queueName": queue });
    !client
        .call("BIND", probe)
        .unwrap_err()
        .message
        .contains("no queue")
}

#[test]
fn deleting_a_queue_cancels_its_consumers_and_removes_its_rows() {
    let cluster = Cluster::start(3);
    let (mut client, mut consumer) = (cluster[1].client(), cluster[2].client());
    client.declare("q");
    client.publish_all("q", 0..50);
    let tag = consumer.consume("q", 1);
    let held = consumer.delivery();
    cluster[3]
        .client()
        .ok("QUEUE_DELETE", json!({ "queueName": "q" }));
    assert_eq!(consumer.event("CONSUMER_CANCELLED")["consumerTag"], tag);
    consumer.ack(&held);

    client.declare("q");
    assert_eq!(consumer.drain("q"), Vec::<Value>::new());
    wait_until("the rows are gone", || {
        cluster.postgres.rows_in("messages") == 0 && cluster.postgres.rows_in("queues") == 1
    });
    wait_until("they are counted", || {
        cluster
            .metrics()
            .get("postern_deleted_queue_messages_total")
            == 50
    });
}

#[test]
fn removing_a_queues_rows_waits_for_a_slow_commit_and_does_not_end_it() {
    let cluster = Cluster::start(1);
    let (mut publisher, mut operator) = (cluster[1].client(), cluster[1].client());
    publisher.declare("q");
    let stall = stall_inserts(&cluster, "true");
    publisher.begin_publish("q", "m");
    wait_for_waiter(&cluster.postgres, "advisory");
    operator.ok("QUEUE_DELETE", json!({ "queueName": "q" }));
    let blocked = "SELECT count(*) FROM pg_stat_activity
                   WHERE wait_event = 'transactionid' AND query_start < now() - interval '1 second'";
    wait_until("the removal has waited", || {
        cluster.postgres.number(blocked) > 0
    });
    drop(stall);
    wait_until("the rows are gone", || {
        cluster
            .metrics()
            .get("postern_deleted_queue_messages_total")
            == 1
    });
}

#[test]
fn an_exclusive_queue_is_its_connections_alone_and_goes_with_it() {
    let mut cluster = Cluster::start(3);
    let exclusive = |name| json!({ "name": name, "exclusive": true });
    let (mut holder, mut other, mut doomed) = (
        cluster[1].client(),
        cluster[2].client(),
        cluster[3].client(),
    );
    holder.ok("QUEUE_DECLARE", exclusive("mine"));
    holder.declare_fanout("e", &["mine"]);
    assert_eq!(
        other.refused("QUEUE_DECLARE", exclusive("mine")),
        "QUEUE_DECLARE_FAILED"
    );
    for command in ["CONSUME", "QUEUE_DELETE", "BIND", "UNBIND"] {
        assert_eq!(
            other.refused(command, json!({ "queueName": "mine", "exchangeName": "e" })),
            "EXCLUSIVE_QUEUE_ACCESS"
        );
    }
    other.publish("mine", "a reply");
    assert_eq!(holder.drain("mine"), ["a reply"]);
    drop(holder);
    wait_until("the queue goes with its connection", || {
        !exists(&mut other, "mine")
    });

    doomed.ok("QUEUE_DECLARE", exclusive("lost"));
    cluster[3].kill();
    cluster[3].start();
    wait_until("the queue goes with its node", || {
        !exists(&mut other, "lost")
    });
}

#[test]
fn an_auto_delete_queue_goes_with_its_last_consumer() {
    let cluster = Cluster::start(1);
    let [mut first, mut second, mut watcher] = [(); 3].map(|()| cluster[1].client());
    for name in ["used", "unused"] {
        first.ok("QUEUE_DECLARE", json!({ "name": name, "autoDelete": true }));
    }
    let tag = first.consume("used", 1);
    second.consume("used", 1);
    first.ok("CANCEL", json!({ "consumerTag": tag }));
    first.publish("used", "still here");
    assert_eq!(second.delivery()["body"], "still here");
    drop((first, second));
    wait_until("the queue is gone", || !exists(&mut watcher, "used"));
    assert!(exists(&mut watcher, "unused"));
}

#[test]
fn a_non_durable_queue_survives_failover_but_not_its_owners_restart() {
    let transient = json!({ "name": "q", "durable": false });
    let mut cluster = Cluster::start(3);
    let mut client = cluster[2].client();
    cluster[3].client().ok("QUEUE_DECLARE", transient.clone());
    client.publish("q", "kept");
    cluster[3].kill();
    assert_eq!(client.drain("q"), ["kept"]);

    let mut alone = Cluster::start(1);
    alone[1].client().ok("QUEUE_DECLARE", transient);
    alone[1].client().publish("q", "gone");
    alone[1].stop();
    alone[1].start();
    assert!(!exists(&mut alone[1].client(), "q"));
    wait_until("its rows are gone", || {
        alone.postgres.rows_in("messages") == 0
    });
}

#[test]
fn a_temporary_queue_can_be_declared_again_at_once() {
    let cluster = Cluster::start(3);
    for round in 0..6 {
        let mut client = cluster[1 + round % 3].client();
        client.ok(
            "QUEUE_DECLARE",
            json!({ "name": "exclusive", "exclusive": true }),
        );
        for _ in 0..2 {
            client.ok(
                "QUEUE_DECLARE",
                json!({ "name": "brief", "autoDelete": true }),
            );
            assert_eq!(client.drain("brief"), Vec::<Value>::new());
            assert!(
                !exists(&mut client, "brief"),
                "the last CANCEL is answered after the deletion"
            );
        }
    }
}
