//! The limits that an operator sets.

use postern_integration_tests::amqp::{Amqp, Wait, with_headers};
use postern_integration_tests::{Client, Cluster, PATIENCE, wait_until};
use serde_json::{Value, json};

#[test]
fn a_message_beyond_a_limit_is_refused_on_every_protocol() {
    let cluster = Cluster::start_with(
        1,
        &[
            ("max_message_size", "2 KiB"),
            ("max_header_size", "1024"),
            ("max_header_depth", "3"),
        ],
    );
    let mut client = cluster[1].client();
    client.declare("q");
    let cases: [(usize, Value, Option<&str>); 4] = [
        (2048, json!({ "a": [{ "b": "FAFA{{[[" }] }), None),
        (2049, json!({}), Some("max size 2048")),
        (4, json!({ "a": "x".repeat(1024) }), Some("max_header_size")),
        (4, json!({ "a": [{ "b": [] }] }), Some("max_header_depth")),
    ];
    for (size, headers, cause) in cases {
        let text = "x".repeat(size - 2);
        let native = client.call(
            "PUBLISH",
            json!({ "exchangeName": "", "routingKey": "q", "message": text, "headers": headers }),
        );
        let amqp = cluster[1].amqp();
        amqp.send(
            "",
            "q",
            json!(text).to_string(),
            with_headers(headers.clone()),
        );
        let after_amqp = amqp.look_up("q").within(PATIENCE).unwrap();
        cluster.postgres.sql(&format!(
            "SELECT postern.publish('', 'q', '{}'::text, headers => '{headers}')",
            json!(text)
        ));
        assert_eq!(
            (native.is_ok(), after_amqp.is_ok()),
            (cause.is_none(), cause.is_none()),
            "{cause:?}"
        );
        if let Some(cause) = cause {
            assert!(format!("{native:?}").contains(cause), "{native:?}");
            wait_until("SQL's is kept aside", || {
                cluster
                    .postgres
                    .sql("SELECT reason FROM postern.failed_publishes")
                    .contains(cause)
            });
        }
    }
    cluster[1]
        .web()
        .post("publish/q", "x".repeat(2049))
        .fails(413, "2048");
    cluster.wait_for_queue("q", "messages_ready", 3);
}

#[test]
fn queues_bindings_and_channels_end_at_their_limits() {
    let cluster = Cluster::start_with(
        1,
        &[
            ("max_queues", "2"),
            ("max_bindings", "1"),
            ("max_channels", "7"),
        ],
    );
    let (mut client, api) = (cluster[1].client(), cluster[1].api());
    ["a", "b", "a"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    client
        .call("QUEUE_DECLARE", json!({ "name": "c" }))
        .unwrap_err()
        .assert("QUEUE_DECLARE_FAILED", &["max_queues"]);
    cluster[1]
        .web()
        .post("publish/c", "m")
        .fails(400, "max_queues");
    api.post(
        "definitions",
        json!({ "queues": [{ "vhost": "/", "name": "c" }] }),
    )
    .fails(400, "max_queues");
    (0..2).for_each(|_| {
        _ = api
            .post(
                "bindings/%2F/e/amq.direct/q/a",
                json!({ "routing_key": "k" }),
            )
            .expect(201)
    });
    api.post(
        "bindings/%2F/e/amq.direct/q/b",
        json!({ "routing_key": "k" }),
    )
    .fails(400, "max_bindings");
    api.delete("queues/%2F/a").expect(204);
    client.declare("c");
    assert_eq!(
        cluster[1].amqp().connection.configuration().channel_max(),
        7
    );
}

#[test]
fn wrong_passwords_slow_the_logins_of_every_protocol() {
    let cluster = Cluster::start_with(1, &[("max_wrong_passwords", "2")]);
    let (native, amqp) = (cluster[1].address(), cluster[1].amqp_address());
    let guess = || rand::random::<u64>().to_string();
    assert!((0..10).any(|_| {
        format!("{:?}", Client::log_in(native, "/", "ada", &guess()).err())
            .contains("too many wrong")
    }));
    let refusal = || {
        Amqp::log_in(amqp, "bob", &guess())
            .within(PATIENCE)
            .unwrap()
            .err()
    };
    assert!((0..10).any(|_| format!("{:?}", refusal()).contains("too many wrong")));
    cluster[1].client().declare("others are not held up");
}

#[test]
fn no_limit_costs_a_dead_letter_or_is_passed_by_a_requeue() {
    let cluster = Cluster::start_with(1, &[("max_queues", "1"), ("max_message_size", "2 KiB")]);
    let web = cluster[1].web();
    web.post("publish/jobs", "m").expect(202);
    let mut message = web.get("consume/jobs").expect(200);
    web.post(&format!("ack/jobs/{}", message["id"].as_str().unwrap()), "")
        .expect(200);
    let mut grown = message.clone();
    grown["payload"] = json!("eHh4".repeat(700));
    web.post("requeue", grown).fails(413, "2048");
    message["retry_count"] = json!(3);
    web.post("requeue", message).expect(202);
    cluster.wait_for_queue("jobs.dlq", "messages_ready", 1);
}
