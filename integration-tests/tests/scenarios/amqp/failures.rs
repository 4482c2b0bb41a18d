//! AMQP while nodes die, the database is away, and users are deleted.

use lapin::options::BasicRejectOptions;
use postern_integration_tests::amqp::{Amqp, Wait, headers, plain, text};
use postern_integration_tests::{Cluster, Signal, run, wait_for, wait_until};
use serde_json::json;

use crate::database::{stall_inserts, stall_inserts_into, wait_for_waiter};

#[test]
fn a_publisher_is_told_while_the_database_is_away() {
    let mut cluster = Cluster::start(1);
    let (publisher, bystander) = (cluster[1].amqp().confirming(), cluster[1].amqp());
    publisher.declare("q", json!({}));
    cluster.postgres.crash();
    let confirm = publisher.send("", "q", "m", plain());
    wait_until("the publisher is blocked", || {
        publisher.connection.status().blocked()
    });
    assert!(!bystander.connection.status().blocked());
    cluster.postgres.resume();
    assert!(confirm.wait().is_ack());
    wait_until("the publisher is unblocked", || {
        !publisher.connection.status().blocked()
    });
    assert_eq!(bystander.drain("q"), ["m"]);
}

#[test]
fn a_publisher_is_blocked_while_its_node_lacks_a_majority() {
    let mut cluster = Cluster::start(2);
    let publisher = cluster[1].amqp().confirming();
    publisher.declare("q", json!({}));
    publisher.publish("q", "before", plain());
    cluster[2].kill();
    wait_until("the lease has ended", || {
        cluster[1].probe("readyz") == Some(503)
    });
    let confirm = publisher.send("", "q", "held", plain());
    wait_until("the publisher is blocked", || {
        publisher.connection.status().blocked()
    });
    cluster[2].start();
    assert!(confirm.wait().is_ack());
    wait_until("the publisher is unblocked", || {
        !publisher.connection.status().blocked()
    });
    assert_eq!(publisher.drain("q"), ["before", "held"]);
}

#[test]
fn channels_carry_on_through_the_death_of_the_owner() {
    let mut cluster = Cluster::start(3);
    let owner = cluster[1].amqp();
    owner.declare("dead", json!({}));
    let arguments = json!({
        "x-max-priority": 2, "x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"
    });
    owner.declare("q", arguments);
    let (publisher, consumer) = (cluster[2].amqp().confirming(), cluster[3].amqp());
    let mut dead = consumer.consume("dead", 10, json!({}));
    publisher.publish_all("q", ["acked", "rejected", "failed"], plain());
    let [acked, rejected, failed] = [(); 3].map(|()| consumer.get("q").unwrap());
    failed.reject(BasicRejectOptions { requeue: true }).wait();
    consumer.wait_for_ready("q", 1);
    publisher.publish("q", "expired", plain().with_expiration("1000".into()));
    publisher.publish("q", "urgent", plain().with_priority(2));
    cluster[1].kill();

    publisher.publish("q", "later", plain().with_priority(1));
    assert_eq!(dead.bodies(1), ["expired"]);
    acked.ack(Default::default()).wait();
    rejected.reject(Default::default()).wait();
    assert_eq!(dead.bodies(1), ["rejected"]);
    let [urgent, later, failed] = [(); 3].map(|()| consumer.get("q").unwrap());
    assert_eq!(
        [&urgent, &later, &failed].map(text),
        ["urgent", "later", "failed"]
    );
    assert_eq!(headers(&failed)["x-delivery-count"], 1);
    failed.reject(BasicRejectOptions { requeue: true }).wait();
    assert_eq!(dead.bodies(1), ["failed"]);
    assert!(consumer.get("q").is_none());
}

/// A worker on node 3 takes a job from node 1, and commits results for nodes 1 and 2 with its ack.
fn kill_during_a_commit(stalled_table: &str, stalled_rows: &str) -> [Vec<String>; 3] {
    let mut cluster = Cluster::start(3);
    for (node, queue) in [(1, "jobs"), (1, "near"), (2, "far")] {
        cluster[node].amqp().declare(queue, json!({}));
    }
    cluster[1]
        .amqp()
        .confirming()
        .publish("jobs", "job", plain());
    let worker = cluster[3].amqp();
    let job = worker.get("jobs").unwrap();
    worker.tx_select().wait();
    let stall = stall_inserts_into(&cluster, stalled_table, stalled_rows);
    ["near", "far", "far"]
        .into_iter()
        .for_each(|queue| _ = worker.send("", queue, "result", plain()));
    job.ack(Default::default()).wait();
    let committing = std::thread::spawn(move || worker.tx_commit().outcome());
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[3].kill();
    cluster
        .postgres
        .sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE wait_event = 'advisory'");
    drop(stall);
    assert!(committing.join().unwrap().is_err());
    wait_until("every handoff is taken", || {
        cluster.postgres.rows_in("handoffs") == 0
    });
    wait_until("nobody holds the job", || {
        cluster[1].metrics().of_queue("jobs", "messages_unacked") == Some(0)
    });
    ["jobs", "near", "far"].map(|queue| cluster[1].amqp().drain(queue))
}

#[test]
fn a_transaction_that_dies_before_its_rows_are_written_leaves_nothing() {
    assert_eq!(
        kill_during_a_commit("handoffs", "true"),
        [&["job"][..], &[], &[]]
    );
}

#[test]
fn a_transaction_that_dies_half_applied_is_finished_by_the_survivors() {
    // Each commit writes a state row, so this holds up the job's ack along with one result.
    let on_node_1 = "NEW.queue_id < (SELECT max(id) FROM postern.queues)";
    assert_eq!(
        kill_during_a_commit("queue_states", on_node_1),
        [&[][..], &["result"], &["result"; 2]]
    );
}

#[test]
fn a_dead_letter_outlives_the_node_that_was_to_route_it() {
    let mut cluster = Cluster::start(3);
    cluster[1].amqp().declare(
        "q",
        json!({ "x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout" }),
    );
    let client = cluster[2].amqp().confirming();
    for queue in ["a", "b"] {
        client.declare(queue, json!({}));
        client.bind(queue, "amq.fanout", "");
    }
    let stall = stall_inserts_into(&cluster, "handoffs", "true");
    client.publish("q", "m", plain());
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[1].kill();
    cluster
        .postgres
        .sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE wait_event = 'advisory'");
    assert_eq!(
        ["messages", "dead_letters"].map(|table| cluster.postgres.rows_in(table)),
        [0, 1]
    );
    drop(stall);
    wait_until("both copies are stored", || {
        cluster.postgres.rows_in("messages") == 2
    });
    assert_eq!([client.drain("a"), client.drain("b")], [["m"]; 2]);
    assert_eq!(
        ["handoffs", "dead_letters"].map(|table| cluster.postgres.rows_in(table)),
        [0, 0]
    );
}

#[test]
fn a_stopping_node_confirms_what_it_has_read_and_says_why_it_closes() {
    let mut cluster = Cluster::start(1);
    let client = cluster[1].amqp().confirming();
    ["q", "idle"]
        .into_iter()
        .for_each(|queue| client.declare(queue, json!({})));
    let mut deliveries = client.consume("idle", 1, json!({}));
    let stall = stall_inserts(&cluster, "true");
    let confirm = client.send("", "q", "m", plain());
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[1].process().signal(Signal::TERM);
    wait_until("it is stopping", || cluster[1].probe("readyz") != Some(200));
    drop(stall);
    assert!(confirm.wait().is_ack());
    assert_eq!(deliveries.upcoming().refusal().0, 320);
}

#[test]
fn deleting_a_user_closes_its_connections() {
    let cluster = Cluster::start(1);
    let users = |arguments: &str, input: &[u8]| {
        run(
            cluster[1].command(&["users"]).args(arguments.split(' ')),
            input,
        )
        .output();
    };
    users("add ada", b"secret\n");
    users("grant ada --configure .* --write .* --read .*", b"");
    let ada = Amqp::log_in(cluster[1].amqp_address(), "ada", "secret").wait();
    let guest = cluster[1].amqp().confirming();
    guest.declare("q", json!({}));
    guest.publish("q", "m", plain());
    ada.get("q").unwrap();
    users("delete ada", b"");
    wait_until("the connection is closed", || {
        !ada.connection.status().connected()
    });
    assert!(wait_for("what it held is back", || guest.get("q")).redelivered);
}
