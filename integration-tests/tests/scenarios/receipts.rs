//! Acknowledging inside the application's transaction.

use std::sync::atomic::Ordering;
use std::thread;

use postern_integration_tests::amqp::{Wait, headers, with_headers};
use postern_integration_tests::{Client, Cluster, Signal, bank, wait_until};
use serde_json::{Value, json};

fn consume(client: &mut Client, queue: &str, prefetch: u32) {
    client.ok(
        "CONSUME",
        json!({ "queueName": queue, "prefetch": prefetch, "receipts": true }),
    );
}

fn acking(delivery: &Value) -> String {
    format!(
        "SELECT postern.ack('{}')",
        delivery["headers"]["x-receipt"].as_str().unwrap()
    )
}

fn wait_until_settled(cluster: &Cluster) {
    wait_until("no message and no ack is left", || {
        cluster.postgres.number("SELECT count(*) FROM (SELECT FROM postern.message_metadata UNION ALL SELECT FROM postern.acks) t") == 0
    });
}

#[test]
fn it_is_true_once_at_every_isolation_level_and_a_concurrent_caller_waits() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    consume(&mut client, "q", 1);
    let [mut first, mut second] = [(); 2].map(|()| cluster.postgres.session());
    for level in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        for (end, others_answer) in [("ROLLBACK", "t"), ("COMMIT", "f")] {
            client.publish("q", level);
            let earlier = client.delivery();
            client.nack(&earlier, true);
            let later = client.delivery();
            for session in [&mut first, &mut second] {
                session.execute(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
            }
            assert_eq!(
                [(); 2].map(|()| first.execute(&acking(&earlier))),
                ["t", "f"]
            );
            thread::scope(|scope| {
                let waiting = scope.spawn(|| second.execute(&acking(&later)));
                wait_until("the second caller waits", || {
                    cluster.postgres.number("SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'") > 0
                });
                first.execute(end);
                assert_eq!(waiting.join().unwrap(), others_answer, "{level}");
            });
            second.execute("COMMIT");
            assert_eq!(cluster.postgres.sql(&acking(&earlier)), "f");
        }
    }
    wait_until_settled(&cluster);
    assert_eq!(cluster.metrics().of_queue("q", "acked_total"), Some(6));
}

#[test]
fn the_message_leaves_by_itself_in_every_protocol_and_an_ordinary_ack_is_harmless() {
    let cluster = Cluster::start(1);
    let (amqp, mut native, web) = (
        cluster[1].amqp().confirming(),
        cluster[1].client(),
        cluster[1].web(),
    );
    let ack = |delivery: &Value| cluster.postgres.sql(&acking(delivery));
    amqp.declare("amqp", json!({}));
    (0..3).for_each(|_| {
        amqp.publish(
            "amqp",
            "m",
            with_headers(json!({ "x-receipt": "the publisher's", "own": 1 })),
        )
    });
    let mut deliveries = amqp.consume("amqp", 1, json!({ "x-receipts": true }));
    let all = [(); 3].map(|()| {
        let delivery = deliveries.take();
        assert_eq!(headers(&delivery)["own"], 1);
        assert_eq!(ack(&json!({ "headers": headers(&delivery) })), "t");
        delivery
    });
    wait_until_settled(&cluster);
    all[0].ack(Default::default()).wait();
    all[1].nack(Default::default()).wait();
    amqp.wait_for_ready("amqp", 0);

    native.declare("native");
    native.publish_all("native", [1, 2]);
    consume(&mut native, "native", 1);
    let first = native.delivery();
    assert_eq!(ack(&first), "t");
    let second = native.take_acked();
    native.ack(&first);
    assert_eq!(
        ack(&second),
        "t",
        "an ordinary ack does not use the receipt up"
    );
    assert_eq!(
        native.refused("CONSUME", json!({ "queueName": "native" })),
        "INVALID_RECEIPTS"
    );
    native.declare_with("stream", json!({ "x-queue-type": "stream" }));
    native
        .call(
            "CONSUME",
            json!({ "queueName": "stream", "receipts": true }),
        )
        .unwrap_err()
        .assert("CONSUME_FAILED", &["receipts"]);

    web.post("publish/http", "m").expect(202);
    let polled = web.get("consume/http?receipts=true").expect(200);
    assert_eq!([ack(&polled), ack(&polled)], ["t", "f"]);
    wait_until_settled(&cluster);
}

#[test]
fn a_message_is_found_after_a_back_off_or_its_death_and_dead_letters_of_two_queues_stay_two() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    for (queue, arguments) in [
        ("backing-off", json!({ "x-delayed-retry-min": 3_600_000 })),
        ("spent", json!({ "x-delivery-limit": 0 })),
    ] {
        client.declare_with(queue, arguments);
        client.publish(queue, 1);
        consume(&mut client, queue, 1);
        let delivery = client.delivery();
        client.nack(&delivery, true);
        assert_eq!(cluster.postgres.sql(&acking(&delivery)), "t");
        wait_until_settled(&cluster);
    }

    client.declare("dead");
    for queue in ["a", "b"] {
        client.declare_with(queue, json!({ "x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }));
    }
    client.declare_fanout("both", &["a", "b"]);
    client.ok("PUBLISH", json!({ "exchangeName": "both", "message": 1 }));
    consume(&mut client, "dead", 2);
    let copies = [(); 2].map(|()| client.delivery());
    assert_eq!(copies[0]["messageId"], copies[1]["messageId"]);
    assert_eq!(
        copies.map(|copy| cluster.postgres.sql(&acking(&copy))),
        ["t", "t"]
    );
    wait_until_settled(&cluster);
}

#[test]
fn a_message_that_is_rejected_just_after_its_commit_does_not_become_a_dead_letter() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("dead");
    client.declare_with(
        "q",
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
    );
    client.publish_all("q", ["done", "failed"]);
    consume(&mut client, "q", 2);
    let deliveries = [(); 2].map(|()| client.delivery());
    // Without its request, the leader has not yet taken the message out of its queue.
    cluster.postgres.sql(&format!(
        "BEGIN; {}; DELETE FROM postern.acks; COMMIT",
        acking(&deliveries[0])
    ));
    for delivery in deliveries {
        client.ok(
            "NACK",
            json!({ "deliveryTag": delivery["deliveryTag"], "deadLetter": true }),
        );
    }
    wait_until("both are routed", || {
        cluster.postgres.rows_in("dead_letters") + cluster.postgres.rows_in("handoffs") == 0
    });
    assert_eq!(cluster[1].client().drain("dead"), ["failed"]);
}

#[test]
fn a_receipt_needs_a_grant_cannot_be_forged_and_is_forgotten_only_once_it_is_refused() {
    let cluster = Cluster::start_with(1, &[("receipt_lifetime", "1s")]);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", 1);
    consume(&mut client, "q", 1);
    let delivery = client.delivery();
    let as_worker = |statement: &str| {
        cluster
            .postgres
            .try_sql(&format!("SET ROLE worker; {statement}"))
    };
    cluster
        .postgres
        .sql("CREATE ROLE worker; GRANT USAGE ON SCHEMA postern TO worker");
    assert!(
        as_worker(&acking(&delivery))
            .stderr
            .contains("permission denied for function ack")
    );
    cluster
        .postgres
        .sql("GRANT EXECUTE ON FUNCTION postern.ack TO worker");
    assert!(
        as_worker("SELECT postern.publish('', 'q', 'm', priority => 1)")
            .stderr
            .contains("permission denied")
    );
    assert!(
        as_worker("TABLE postern.receipt_key")
            .stderr
            .contains("permission denied")
    );

    let receipt = delivery["headers"]["x-receipt"].as_str().unwrap();
    let altered = [0, 20, 40, 70, 90, 127].map(|at| {
        format!(
            "'{}{}{}'",
            &receipt[..at],
            if &receipt[at..=at] == "0" { 1 } else { 0 },
            &receipt[at + 1..]
        )
    });
    for forged in altered
        .iter()
        .map(String::as_str)
        .chain(["NULL", "''", "repeat('z', 128)"])
    {
        assert!(
            as_worker(&format!("SELECT postern.ack({forged})"))
                .stderr
                .contains("not a receipt"),
            "{forged}"
        );
    }

    let mut old_snapshot = cluster.postgres.session();
    old_snapshot.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    assert_eq!(as_worker(&acking(&delivery)).output(), "t\n");
    wait_until("it is forgotten", || {
        cluster.postgres.rows_in("used_receipts") == 0
    });
    assert!(
        as_worker(&acking(&delivery))
            .stderr
            .contains("too old to judge")
    );
    let catching = acking(&delivery).replace("SELECT", "PERFORM");
    old_snapshot.execute(&format!("DO $$ BEGIN {catching}; ASSERT false; EXCEPTION WHEN object_not_in_prerequisite_state THEN END $$"));
}

fn move_money(rounds: u64) {
    let mut cluster = Cluster::start(3);
    bank::open(&cluster);
    let workers = bank::Workers::start(&cluster);
    let done = || workers.counts.done.load(Ordering::Relaxed);
    for round in 0..rounds {
        let goal = done() + 100;
        bank::order_transfers(&cluster.postgres, 300);
        wait_until("the workers are at work", || done() >= goal);
        let (owner, leader) = (
            cluster.owner_of(["debits", "credits"][round as usize % 2]),
            cluster.leader(),
        );
        match round % 4 {
            0 => cluster[owner].kill(),
            1 => {
                cluster[leader].kill();
                cluster.postgres.crash();
                cluster.postgres.resume();
            }
            2 => cluster[leader].process().signal(Signal::STOP),
            _ => cluster.kill_all(),
        }
        if round % 4 == 2 {
            let [other, _] = cluster.others(leader);
            wait_until("it is taken for dead", || {
                cluster[other].metrics().get("postern_cluster_nodes_up") == 2
            });
            cluster[leader].process().signal(Signal::CONT);
        }
        match round % 4 {
            0 => cluster[owner].start(),
            1 => cluster[leader].start(),
            2 => cluster[leader].wait_until_ready(),
            _ => cluster.start_all(),
        }
    }
    let left = "SELECT count(*) FROM (SELECT FROM postern.message_metadata UNION ALL SELECT FROM postern.inbox
                UNION ALL SELECT FROM postern.handoffs UNION ALL SELECT FROM postern.acks) t";
    wait_until("all are done", || cluster.postgres.number(left) == 0);
    assert_eq!(bank::wrong_balances(&cluster.postgres), 0);
    let [repeats, deaths] = [&workers.counts.repeats, &workers.counts.deaths]
        .map(|count| count.load(Ordering::Relaxed));
    println!(
        "{} transfers, {deaths} workers killed, {repeats} repeats refused",
        300 * rounds
    );
    assert!(repeats > 0 && deaths > 0);
    workers.stop(&mut cluster);
}

#[test]
fn balances_are_exact_though_workers_nodes_and_the_database_are_killed() {
    move_money(4);
}

#[test]
#[ignore = "takes minutes"]
fn balances_are_exact_after_a_long_run() {
    move_money(40);
}
