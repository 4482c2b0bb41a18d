//! One message for each key within a window.

use postern_integration_tests::amqp::{Wait, with_headers};
use postern_integration_tests::{Client, Cluster, wait_until};
use serde_json::json;

use crate::database::{stall_inserts, wait_for_waiter};

/// Returns whether it was a duplicate.
fn publish(client: &mut Client, queue: &str, key: &str) -> bool {
    client
        .publish_with(queue, key, json!({ "idempotencyKey": key }))
        .unwrap()["duplicate"]
        == true
}

#[test]
fn a_key_holds_across_nodes_protocols_consumption_and_the_death_of_the_owner() {
    let mut cluster = Cluster::start(3);
    cluster[1]
        .client()
        .declare_with("q", json!({ "x-message-deduplication": true }));
    let (mut native, amqp) = (cluster[2].client(), cluster[3].amqp().confirming());
    let keyed = |key| with_headers(json!({ "x-deduplication-header": key }));
    assert!(!publish(&mut native, "q", "a"));
    amqp.publish_all("q", ["1", "2"], keyed("b"));
    amqp.publish("q", "3", keyed("a"));
    assert_eq!(native.drain("q"), [json!("a"), json!(1)]);
    cluster.wait_for_queue("q", "deduplicated_total", 2);
    cluster[1].kill();

    amqp.publish("q", "4", keyed("a"));
    assert_eq!(
        ["b", "c"].map(|key| publish(&mut native, "q", key)),
        [true, false]
    );
    assert_eq!(native.drain("q"), ["c"]);
}

#[test]
fn racing_publishers_store_each_key_once_though_the_owner_dies_under_them() {
    let mut cluster = Cluster::start(3);
    ["q", "copy"]
        .into_iter()
        .for_each(|queue| cluster[1].client().declare(queue));
    cluster[1].client().declare_fanout("both", &["q", "copy"]);
    let stall = stall_inserts(&cluster, "NEW.body = ''1000''");
    let publishers = [(2, ""), (3, ""), (3, "both")].map(|(node, exchange)| {
        let mut client = cluster[node].client();
        std::thread::spawn(move || {
            let publish = |key: u32| json!({
                "exchangeName": exchange, "routingKey": "q", "message": key, "idempotencyKey": key.to_string()
            });
            let ids: Vec<_> = (0..2000).map(|key| client.send("PUBLISH", publish(key))).collect();
            ids.into_iter().for_each(|id| _ = client.response(id).unwrap());
        })
    });
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[1].kill();
    drop(stall);
    publishers
        .into_iter()
        .for_each(|publisher| publisher.join().unwrap());
    for queue in ["q", "copy"] {
        assert!(
            cluster[2]
                .client()
                .drain(queue)
                .into_iter()
                .eq((0..2000).map(|key| json!(key)))
        );
    }
}

#[test]
fn a_key_counts_only_within_its_queue_and_window_and_once_it_is_stored() {
    let cluster = Cluster::start(1);
    let (mut client, amqp) = (cluster[1].client(), cluster[1].amqp().confirming());
    client.declare_with("brief", json!({ "x-cache-ttl": 200 }));
    assert!(!publish(&mut client, "brief", "k"));
    wait_until("the key's row is removed", || {
        cluster.postgres.rows_in("seen_keys") == 0
    });
    assert!(!publish(&mut client, "brief", "k"));

    client.declare_with(
        "small",
        json!({ "x-max-length": 2, "x-overflow": "reject-publish" }),
    );
    amqp.publish_all(
        "small",
        [1, 2],
        with_headers(json!({ "x-deduplication-header": "ignored here" })),
    );
    client
        .publish_with("small", 3, json!({ "idempotencyKey": "k" }))
        .unwrap_err()
        .assert("QUEUE_FULL", &[]);
    amqp.queue_purge("small".into(), Default::default()).wait();
    assert_eq!(
        [(); 2].map(|()| publish(&mut client, "small", "k")),
        [false, true]
    );
    client
        .publish_with("small", 1, json!({ "idempotencyKey": 7 }))
        .unwrap_err()
        .assert("INVALID_IDEMPOTENCY_KEY", &["string"]);
}
