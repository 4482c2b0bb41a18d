//! Messages for all of a queue's present consumers.

use postern_integration_tests::Cluster;
use postern_integration_tests::amqp::{Wait, with_headers};
use serde_json::json;

#[test]
fn every_present_consumer_gets_it_even_during_a_failover_and_nothing_is_stored() {
    let mut cluster = Cluster::start(3);
    cluster[1].client().declare("q");
    let (mut publisher, mut native, amqp) = (
        cluster[2].client(),
        cluster[2].client(),
        cluster[3].amqp().confirming(),
    );
    let broadcast = json!({ "broadcast": true });
    publisher
        .publish_with("q", "unheard", broadcast.clone())
        .unwrap();
    native.consume("q", 1);
    let mut deliveries = amqp.consume("q", 1, json!({}));

    amqp.publish_all("q", [1, 2], with_headers(json!({ "x-broadcast": true })));
    let held = [native.delivery(), native.delivery()];
    assert_eq!(
        held.each_ref()
            .map(|held| json!([held["body"], held["broadcast"]])),
        [json!([1, true]), json!([2, true])]
    );
    assert_eq!(deliveries.bodies(2), ["1", "2"]);
    assert_eq!(native.nack(&held[0], true)["requeued"], false);
    native.ack(&held[1]);
    cluster[1].kill();
    publisher.publish_with("q", 3, broadcast).unwrap();
    assert_eq!(
        (native.take_acked()["body"].take(), deliveries.bodies(1)),
        (json!(3), vec!["3".into()])
    );
    assert_eq!(
        cluster.postgres.rows_in("queue_states"),
        0,
        "nothing was ever committed"
    );

    // Their acks have freed both slots.
    publisher.publish_all("q", [4, 4]);
    assert_eq!(
        (native.delivery()["body"].take(), deliveries.bodies(1)),
        (json!(4), vec!["4".into()])
    );
}

#[test]
fn a_fan_out_needs_no_rows_and_a_consumer_that_cannot_take_it_is_counted() {
    let cluster = Cluster::start(1);
    let (mut native, amqp) = (cluster[1].client(), cluster[1].amqp().confirming());
    ["a", "b"]
        .into_iter()
        .for_each(|queue| native.declare(queue));
    native.declare_fanout("all", &["a", "b"]);
    native.consume("a", 1);
    let mut deliveries = amqp.consume("b", 1, json!({}));
    let _stall = crate::database::stall_inserts_into(&cluster, "handoffs", "true");
    assert!(
        amqp.send(
            "all",
            "",
            vec![0; 2 << 20],
            with_headers(json!({ "x-broadcast": true }))
        )
        .wait()
        .is_ack()
    );
    assert_eq!(deliveries.take().data.len(), 2 << 20);
    cluster.wait_for_queue("a", "broadcasts_missed_total", 1);
    let delayed = json!({ "broadcast": true, "delayMs": 5 });
    native
        .publish_with("a", 1, delayed)
        .unwrap_err()
        .assert("INVALID_BROADCAST", &["delayed"]);
}
