//! Publishes that span owners: all or nothing, and in order.

use postern_integration_tests::{Cluster, Publisher, Seen, Signal, Target, wait_until};
use serde_json::json;

use crate::database::{stall_inserts, stall_inserts_into, wait_for_waiter};

const QUEUES: [&str; 3] = ["q1", "q2", "q3"];
const MIXED: [Target; 3] = [
    Target::Queue("q1"),
    Target::Queue("q1"),
    Target::Exchange("all", 3),
];

fn cluster_with_a_queue_on_each_node() -> Cluster {
    let cluster = Cluster::start(3);
    (1..)
        .zip(QUEUES)
        .for_each(|(id, queue)| cluster[id].client().declare(queue));
    assert_eq!(QUEUES.map(|queue| cluster.owner_of(queue)), [1, 2, 3]);
    cluster[1].client().declare_fanout("all", &QUEUES);
    cluster
}

/// Returns the number of repeats.
#[track_caller]
fn assert_whole_and_in_order(cluster: &Cluster, survivor: usize, confirmed: u64) -> usize {
    wait_until("every handoff is taken", || {
        cluster.postgres.rows_in("handoffs") == 0
    });
    let [first, second, third] =
        QUEUES.map(|queue| Seen::draining(&mut cluster[survivor].client(), queue));
    first.assert_complete(confirmed);
    let fan_outs: Vec<_> = first
        .numbers
        .iter()
        .copied()
        .filter(|number| number % 3 == 2)
        .collect();
    assert!(
        second.numbers == fan_outs && third.numbers == fan_outs,
        "a fan-out is partial or out of order"
    );
    first.repeats + second.repeats + third.repeats
}

#[test]
fn plain_publishes_and_fan_outs_keep_their_order() {
    let cluster = cluster_with_a_queue_on_each_node();
    let publisher = Publisher::start(cluster[2].client(), &MIXED);
    (0..5).for_each(|_| publisher.wait_for_progress());
    assert_eq!(
        assert_whole_and_in_order(&cluster, 3, publisher.stop().0),
        0
    );
}

#[test]
fn killing_an_owner_leaves_no_fan_out_partial() {
    let mut cluster = cluster_with_a_queue_on_each_node();
    let publisher = Publisher::start(cluster[2].client(), &MIXED);
    publisher.wait_for_progress();
    cluster[1].kill();
    publisher.wait_for_progress();
    assert_eq!(
        assert_whole_and_in_order(&cluster, 3, publisher.stop().0),
        0
    );
}

#[test]
fn killing_the_publishers_node_leaves_no_fan_out_partial() {
    let mut cluster = cluster_with_a_queue_on_each_node();
    let publisher = Publisher::start(cluster[2].client(), &MIXED);
    publisher.wait_for_progress();
    cluster[2].kill();
    assert_whole_and_in_order(&cluster, 3, publisher.stop().0);
}

#[test]
fn a_fan_out_that_only_some_owners_took_is_finished_by_the_survivors() {
    let mut cluster = cluster_with_a_queue_on_each_node();
    let stall = stall_inserts(
        &cluster,
        "NEW.queue_id = (SELECT max(id) FROM postern.queues)",
    );
    let mut client = cluster[3].client();
    let publish = client.send("PUBLISH", json!({ "exchangeName": "all", "message": "m" }));
    wait_until("two queues have it", || {
        cluster.postgres.rows_in("messages") == 2
    });
    assert!(!client.is_answered(publish));
    assert_eq!(cluster.postgres.rows_in("handoffs"), 1);
    cluster[3].kill();
    wait_until("q3 has a new owner", || {
        cluster
            .postgres
            .number("SELECT max(fence) FROM postern.queues")
            > 1
    });
    drop(stall);
    wait_until("the handoff is taken", || {
        cluster.postgres.rows_in("handoffs") == 0
    });
    assert_eq!(
        QUEUES.map(|queue| cluster[1].client().drain(queue)),
        [["m"]; 3]
    );
}

#[test]
fn a_handoff_that_an_earlier_owner_has_fetched_is_not_stored_again_when_its_paused_origin_sends_it()
{
    let mut cluster = Cluster::start(3);
    let mut operator = cluster[1].client();
    operator.declare("a");
    operator.declare("b");
    operator.declare_fanout("both", &["a", "b"]);
    let stall = stall_inserts_into(&cluster, "handoffs", "true");
    let mut publisher = cluster[3].client();
    let publish = publisher.send(
        "PUBLISH",
        json!({ "exchangeName": "both", "routingKey": "", "message": "m" }),
    );
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[3].process().signal(Signal::STOP);
    drop(stall);
    wait_until("the rows have been fetched", || {
        cluster.postgres.rows_in("messages") == 2
    });
    cluster
        .postgres
        .sql("UPDATE postern.queues SET fence = fence + 1");
    operator.publish("a", "reloads the queue");

    cluster[3].process().signal(Signal::CONT);
    assert_eq!(publisher.response(publish).unwrap()["routedQueues"], 2);
    assert_eq!(operator.drain("a"), ["m", "reloads the queue"]);
    assert_eq!(operator.drain("b"), ["m"]);
}
