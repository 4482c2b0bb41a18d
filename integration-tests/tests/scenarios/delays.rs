//! Delayed messages, and retries that back off.

use std::time::{Duration, Instant};

use lapin::options::BasicRejectOptions;
use postern_integration_tests::amqp::{Wait, headers, plain, text, with_headers};
use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

const YEAR: u64 = 365 * 86_400_000;

#[test]
fn a_delayed_message_blocks_nothing_and_outlives_its_owner() {
    let mut cluster = Cluster::start(3);
    let owner = cluster[1].amqp();
    owner.declare("q", json!({ "x-message-ttl": 1500 }));
    owner
        .try_declare_exchange(
            "later",
            "x-delayed-message",
            json!({ "x-delayed-type": "topic" }),
        )
        .wait();
    owner.bind("q", "later", "eu.#");
    let (amqp, mut native) = (cluster[2].amqp().confirming(), cluster[2].client());
    let consumer = cluster[3].amqp();
    let mut deliveries = consumer.consume("q", 1, json!({}));

    let started = Instant::now();
    native
        .publish_with("q", "next year", json!({ "delayMs": YEAR }))
        .unwrap();
    native
        .publish_with("q", 2, json!({ "delayMs": 6000 }))
        .unwrap();
    assert!(
        amqp.send(
            "later",
            "eu.new",
            "1",
            with_headers(json!({ "x-delay": 4000 }))
        )
        .wait()
        .is_ack()
    );
    amqp.publish("q", "0", plain());
    assert_eq!(deliveries.bodies(1), ["0"]);
    wait_until("its ack is committed", || {
        cluster.metrics().of_queue("q", "acked_total") >= Some(1)
    });
    cluster[1].kill();

    for (body, least_seconds) in [("1", 4), ("2", 6)] {
        assert_eq!(deliveries.bodies(1), [body]);
        assert!(started.elapsed() >= Duration::from_secs(least_seconds));
    }
    assert_eq!(
        cluster[cluster.owner_of("q")]
            .metrics()
            .of_queue("q", "messages_delayed"),
        Some(1)
    );
    assert_eq!(amqp.queue_purge("q".into(), Default::default()).wait(), 1);
    assert_eq!(cluster.postgres.rows_in("delayed"), 0);
}

#[test]
fn many_that_fall_due_together_arrive_once_and_in_order() {
    let mut cluster = Cluster::start(1);
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("q", json!({}));
    amqp.publish_all("q", 0..6000, with_headers(json!({ "x-delay": "1500" })));
    amqp.publish("q", "never", with_headers(json!({ "x-delay": YEAR })));
    wait_until("some are due", || cluster.postgres.rows_in("messages") > 0);
    cluster[1].kill();
    cluster[1].start();
    cluster.wait_for_queue("q", "messages_ready", 6000);
    let mut client = cluster[1].client();
    assert!(
        client
            .drain("q")
            .into_iter()
            .eq((0..6000).map(|number| json!(number)))
    );
    client.ok("QUEUE_DELETE", json!({ "queueName": "q" }));
    wait_until("the delayed row has gone with its queue", || {
        cluster.postgres.rows_in("delayed") == 0
    });
}

#[test]
fn retries_back_off_through_the_death_of_the_owner_and_end_as_a_dead_letter() {
    let mut cluster = Cluster::start(3);
    cluster[2].client().declare("dead");
    let arguments = json!({
        "x-delayed-retry-min": 300, "x-delayed-retry-multiplier": 10, "x-delayed-retry-max": 3000,
        "x-delivery-limit": 3, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead",
    });
    cluster[1].amqp().declare("q", arguments);
    let worker = cluster[3].amqp().confirming();
    let (mut jobs, mut dead) = (
        worker.consume("q", 1, json!({})),
        worker.consume("dead", 1, json!({})),
    );
    worker.publish("q", "job", plain());

    let mut job = jobs.take();
    for (failures, least_millis) in [(1, 300), (2, 3000), (3, 3000)] {
        let failed_at = Instant::now();
        job.reject(BasicRejectOptions { requeue: true }).wait();
        if failures == 2 {
            wait_until("it waits in the database", || {
                cluster.postgres.rows_in("delayed") == 1
            });
            cluster[1].kill();
        }
        job = jobs.take();
        assert!(failed_at.elapsed() >= Duration::from_millis(least_millis) && job.redelivered);
        assert_eq!(headers(&job)["x-delivery-count"], failures);
    }
    job.reject(BasicRejectOptions { requeue: true }).wait();
    assert_eq!(text(&dead.take()), "job");
}

#[test]
fn one_nack_can_name_its_own_delay() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare_with("q", json!({ "x-delayed-retry-min": YEAR }));
    client.publish_all("q", ["first", "second"]);
    client.consume("q", 1);
    let (tag, failed_at) = (client.delivery()["deliveryTag"].take(), Instant::now());
    assert_eq!(
        client.ok("NACK", json!({ "deliveryTag": tag, "delayMs": 1500 }))["requeued"],
        true
    );
    assert_eq!(client.take_acked()["body"], "second");
    cluster[1].kill();
    cluster[1].start();

    let mut client = cluster[1].client();
    client.consume("q", 1);
    let retry = client.delivery();
    assert!(failed_at.elapsed() >= Duration::from_millis(1500));
    assert_eq!(
        json!([retry["body"], retry["deliveryCount"], retry["redelivered"]]),
        json!(["first", 2, true])
    );
    let discard = json!({ "deliveryTag": retry["deliveryTag"], "delayMs": 1, "requeue": false });
    assert_eq!(client.refused("NACK", discard), "INVALID_DELAY");
    client.ok(
        "NACK",
        json!({ "deliveryTag": retry["deliveryTag"], "delayMs": 0 }),
    );
    assert_eq!(client.delivery()["deliveryCount"], 3);
}

#[test]
fn an_invalid_delay_is_refused_with_its_name_and_range() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    for delay in [json!(-1), json!(2 * YEAR), json!("soon"), json!(0.5)] {
        client
            .publish_with("q", 1, json!({ "delayMs": delay }))
            .unwrap_err()
            .assert("INVALID_DELAY", &["delayMs", "0 to"]);
    }
    for delay in [json!(2 * YEAR), json!("soon")] {
        let (code, cause) = cluster[1]
            .amqp()
            .confirming()
            .send("", "q", "", with_headers(json!({ "x-delay": delay })))
            .refusal();
        assert!(
            code == 406 && cause.contains("'x-delay'") && cause.contains("0 to 31622400000"),
            "{cause}"
        );
    }
    for (key, value, words) in [
        ("min", 0, "1 to"),
        ("max", 5, "at least"),
        ("multiplier", 0, "1 to 1000"),
    ] {
        let key = format!("x-delayed-retry-{key}");
        let declare =
            json!({ "name": "q", "arguments": { "x-delayed-retry-min": 10, &key: value } });
        client
            .call("QUEUE_DECLARE", declare)
            .unwrap_err()
            .assert("INVALID_QUEUE_OPTIONS", &[&key, words]);
    }
    let untyped = json!({ "name": "later", "type": "x-delayed-message" });
    client
        .call("EXCHANGE_DECLARE", untyped)
        .unwrap_err()
        .assert("INVALID_EXCHANGE_OPTIONS", &["x-delayed-type", "topic"]);
}
