//! Queues with `x-ordered-by`.

use std::collections::BTreeMap;

use lapin::options::BasicAckOptions;
use postern_integration_tests::amqp::{Wait, text, with_headers};
use postern_integration_tests::{Client, Cluster, each, run, wait_for};
use serde_json::{Value, json};

fn declare(client: &mut Client, mut arguments: Value) {
    arguments["x-ordered-by"] = json!("header:account");
    client.declare_with("q", arguments);
}

/// Each body is its key and a number, such as `a1`.
fn publish(client: &mut Client, bodies: &[&str]) {
    for body in bodies {
        let key = body.trim_end_matches(char::is_numeric);
        client
            .publish_with("q", *body, json!({ "headers": { "account": key } }))
            .unwrap();
    }
}

#[test]
fn a_key_keeps_its_order_through_back_off_and_timeouts_and_its_dead_letter_frees_it() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    declare(
        &mut client,
        json!({ "x-delayed-retry-min": 100, "x-delivery-limit": 2, "x-consumer-timeout": 1500 }),
    );
    publish(&mut client, &["a1", "a2", "a3", "b1", "1", "2"]);
    client.consume("q", 10);
    let first = [(); 4].map(|()| client.delivery());
    assert_eq!(each(&json!(first), "body"), json!(["a1", "b1", "1", "2"]));
    first[1..].iter().for_each(|delivery| client.ack(delivery));

    client.nack(&first[0], true);
    let [second, third] = [(); 2].map(|()| client.delivery());
    assert_eq!(
        json!([second["body"], third["body"], third["deliveryCount"]]),
        json!(["a1", "a1", 3])
    );
    assert_eq!(client.nack(&third, true)["deadLettered"], true);
    let rest = json!([(); 2].map(|()| client.take_acked()));
    assert_eq!(
        [each(&rest, "body"), each(&rest, "redelivered")],
        [json!(["a2", "a3"]), json!([false, false])]
    );
}

#[test]
fn every_protocol_shares_the_keys_and_what_cannot_be_ordered_is_refused() {
    let cluster = Cluster::start(1);
    let (amqp, web) = (cluster[1].amqp().confirming(), cluster[1].web());
    amqp.declare("q", json!({ "x-ordered-by": "header:x-mq-account" }));
    amqp.publish("q", "1", with_headers(json!({ "x-mq-account": 7 })));
    web.with("X-MQ-Account", "7")
        .post("publish/q", "2")
        .expect(202);
    cluster[1]
        .client()
        .publish_with("q", 3, json!({ "headers": { "x-mq-account": "7" } }))
        .unwrap();

    let polled = web.get("consume/q?limit=10").expect(200);
    assert_eq!(each(&polled, "payload_text"), json!(["1"]));
    assert!(amqp.get("q").is_none());
    web.post(&format!("ack/q/{}", polled[0]["id"].as_str().unwrap()), "")
        .expect(200);
    for expected in ["2", "3"] {
        let delivery = amqp.get("q").unwrap();
        assert_eq!(text(&delivery), expected);
        delivery.ack(Default::default()).wait();
    }

    for (arguments, words) in [
        (
            json!({ "x-ordered-by": "account" }),
            "routing-key, or header:",
        ),
        (
            json!({ "x-ordered-by": "routing-key", "x-max-priority": 2 }),
            "a priority would overtake",
        ),
        (
            json!({ "x-ordered-by": "routing-key", "x-queue-type": "stream" }),
            "x-queue-type is stream",
        ),
    ] {
        cluster[1]
            .api()
            .put("queues/%2F/other", json!({ "arguments": arguments }))
            .fails(400, words);
    }
}

#[test]
fn a_stuck_key_holds_up_no_other_is_shown_and_backs_off_through_a_failover() {
    let mut cluster = Cluster::start(3);
    let [owner, other] = cluster.others(cluster.leader());
    declare(&mut cluster[owner].client(), json!({}));
    cluster.postgres.sql(
        r#"SELECT cardinality(postern.publish_many('', 'q', ARRAY(SELECT generate_series(1, 20000)), '{"account": "stuck"}'))"#,
    );
    cluster.wait_for_queue("q", "messages_ready", 20_000);
    let (mut client, api) = (cluster[other].client(), cluster[other].api());
    publish(&mut client, &["b1", "b2"]);
    client.consume("q", 5);
    let stuck = client.delivery();
    client.ok(
        "NACK",
        json!({ "deliveryTag": stuck["deliveryTag"], "delayMs": 3_600_000 }),
    );
    assert_eq!(client.take_acked()["body"], "b1");
    let held = client.delivery();

    cluster[owner].kill();
    publish(&mut client, &["b3", "c1"]);
    assert_eq!(client.take_acked()["body"], "c1");
    client.ack(&held);
    assert_eq!(client.take_acked()["body"], "b3");

    let page = api.get("queues/%2F/q/stuck-keys").expect(200);
    let shown = &page["keys"][0];
    assert_eq!(
        json!([
            page["total"],
            shown["key"],
            shown["state"],
            shown["failures"]
        ]),
        json!([1, "stuck", "backing_off", 1])
    );
    assert!(
        run(&mut cluster[other].command(&["stuck-keys", "q"]), b"")
            .output()
            .starts_with("stuck\tbacking_off\t1\t")
    );
    let rule = json!({ "queues": ["q"], "fields": [{ "in": "header", "name": "account" }] });
    api.put("masking-rules/%2F/accounts", rule).expect(201);
    assert_eq!(
        api.get("queues/%2F/q/stuck-keys").expect(200)["keys"][0]["key"],
        "••••"
    );
    assert_eq!(
        each(
            &api.get("queues/%2F/q/messages?limit=2").expect(200)["messages"],
            "payload"
        ),
        json!(["1", "2"])
    );

    api.delete(&format!(
        "queues/%2F/q/messages/{}",
        shown["position"].as_str().unwrap()
    ))
    .expect(204);
    assert_eq!(client.take_acked()["body"], 2);
    let last = client.delivery();
    api.delete("queues/%2F/q/contents").expect(204);
    client.ack(&last);
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
}

#[test]
fn workers_that_come_and_go_share_a_backlog_in_order() {
    const MESSAGES: u64 = 3000;
    let cluster = Cluster::start(1);
    cluster[1].client().declare_with(
        "q",
        json!({ "x-ordered-by": "routing-key", "x-delivery-limit": -1 }),
    );
    cluster[1].client().declare_fanout("keys", &["q"]);
    cluster.postgres.sql(&format!(
        "SELECT cardinality(postern.publish_many('keys', NULL, array_agg(json_build_array(n, repeat('x', 3000)) ORDER BY n),
                                                 routing_keys => array_agg((n * n % 211)::text ORDER BY n)))
         FROM generate_series(1, {MESSAGES}) n"
    ));
    cluster.wait_for_queue("q", "messages_ready", MESSAGES);
    let join = || {
        let mut worker = cluster[1].client();
        worker.consume("q", 40);
        worker
    };
    let (mut workers, mut last_of_key, mut done) = ([join(), join(), join()], BTreeMap::new(), 0);
    while done < MESSAGES {
        let start = rand::random_range(0..3);
        let index = wait_for("a worker has a message", || {
            (start..start + 3)
                .map(|index| index % 3)
                .find(|index| workers[*index].has_event())
        });
        let delivery = workers[index].delivery();
        let verb = match rand::random_range(0..200) {
            0 => {
                workers[index] = join();
                continue;
            }
            1..10 => "NACK",
            _ => "ACK",
        };
        let (key, number) = (
            delivery["routingKey"].to_string(),
            delivery["body"][0].as_u64(),
        );
        assert!(
            last_of_key.get(&key) < Some(&number),
            "{key} had {:?} before {number:?}",
            last_of_key[&key]
        );
        if verb == "ACK" {
            last_of_key.insert(key, number);
            done += 1;
        }
        workers[index].send(verb, json!({ "deliveryTag": delivery["deliveryTag"] }));
    }
    cluster.wait_for_queue("q", "acked_total", MESSAGES);
}

#[test]
fn a_key_behind_a_backlog_is_found_when_many_busy_keys_stop_at_once() {
    const KEYS: usize = 600;
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare_with("q", json!({ "x-ordered-by": "routing-key" }));
    client.declare_fanout("keys", &["q"]);
    cluster.postgres.sql(&format!(
        "SELECT cardinality(postern.publish_many('keys', NULL, array_agg(repeat('x', 500)), routing_keys => array_agg((n % {KEYS})::text)))
         FROM generate_series(1, 60 * {KEYS}) n;
         SELECT postern.publish('keys', 'late', 'late')"
    ));
    cluster.wait_for_queue("q", "messages_ready", 60 * KEYS as u64 + 1);
    let amqp = cluster[1].amqp();
    let mut deliveries = amqp.consume("q", 2 * KEYS as u16, json!({}));
    let round = Vec::from_iter((0..KEYS).map(|_| deliveries.take()));
    round[KEYS - 1]
        .ack(BasicAckOptions { multiple: true })
        .wait();
    assert!((0..=KEYS).any(|_| text(&deliveries.take()) == "late"));
}
