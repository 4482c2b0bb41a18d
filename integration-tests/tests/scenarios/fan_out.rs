//! Publishes to several queues: all or nothing, and in order.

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
    // Only a large body goes to the queues of one owner by way of rows.
    let large = &*"m".repeat(10_000);
    let mut publisher = cluster[3].client();
    let publish = publisher.send(
        "PUBLISH",
        json!({ "exchangeName": "both", "routingKey": "", "message": large }),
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
    assert_eq!(operator.drain("a"), [large, "reloads the queue"]);
    assert_eq!(operator.drain("b"), [large]);
}

#[test]
fn queues_with_one_owner_store_their_copies_in_one_commit() {
    let cluster = Cluster::start(2);
    let mut operator = cluster[1].client();
    QUEUES.into_iter().for_each(|queue| operator.declare(queue));
    operator.declare_fanout("all", &QUEUES);
    let commits = "SELECT count(DISTINCT xmin::text) FROM postern.messages WHERE seq = (SELECT max(seq) FROM postern.messages)";
    cluster.postgres.sql(
        "CREATE TABLE handed_off ();
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO handed_off DEFAULT VALUES; RETURN NEW; END';
         CREATE TRIGGER note BEFORE INSERT ON postern.handoffs FOR EACH ROW EXECUTE FUNCTION note()",
    );
    for publisher in [1, 2] {
        let mut client = cluster[publisher].client();
        // A queue that is slow to hear of one is left a row.
        wait_until("a fan-out takes one commit", || {
            cluster.postgres.sql("DELETE FROM handed_off");
            client.ok("PUBLISH", json!({ "exchangeName": "all", "message": "m" }));
            cluster.postgres.number(commits) == 1
                && cluster.postgres.number("SELECT count(*) FROM handed_off") == 0
        });
    }
}

#[test]
fn a_queue_that_misses_the_shared_commit_gets_its_copy_once_with_or_without_a_crash() {
    for crashes in [false, true] {
        let mut cluster = Cluster::start(1);
        let mut client = cluster[1].client();
        QUEUES.into_iter().for_each(|queue| client.declare(queue));
        client.declare_fanout("all", &QUEUES);
        let stall = stall_inserts(&cluster, "NEW.bytes_in_parts > 0");
        let mut other = cluster[1].client();
        other.begin_publish("q3", "x".repeat(500_000));
        wait_for_waiter(&cluster.postgres, "advisory");
        let publish = client.send("PUBLISH", json!({ "exchangeName": "all", "message": "m" }));
        wait_until("two queues have it, and the third a row", || {
            ["messages", "handoffs"].map(|table| cluster.postgres.rows_in(table)) == [2, 1]
        });
        assert!(!client.is_answered(publish));
        if crashes {
            cluster[1].kill();
            drop(stall);
            cluster[1].start();
        } else {
            drop(stall);
            assert_eq!(client.response(publish).unwrap()["routedQueues"], 3);
        }
        wait_until("the handoff is taken", || {
            cluster.postgres.rows_in("handoffs") == 0
        });
        let copies = |queue| {
            cluster[1]
                .client()
                .drain(queue)
                .iter()
                .filter(|body| *body == "m")
                .count()
        };
        assert_eq!(QUEUES.map(copies), [1; 3]);
    }
}
