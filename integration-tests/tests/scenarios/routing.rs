//! The four exchange types.

use postern_integration_tests::amqp::{Wait, with_headers};
use postern_integration_tests::{Client, Cluster};
use serde_json::{Value, json};

/// Binds a queue per binding, publishes each message, and returns the indexes of those that each queue got.
fn route(
    client: &mut Client,
    kind: &str,
    field: [&str; 2],
    bindings: &[Value],
    messages: &[Value],
) -> Value {
    client.ok("EXCHANGE_DECLARE", json!({ "name": kind, "type": kind }));
    let queues: Vec<_> = (0..bindings.len())
        .map(|index| format!("{kind}-{index}"))
        .collect();
    for (queue, binding) in queues.iter().zip(bindings) {
        client.declare(queue);
        client.ok(
            "BIND",
            json!({ "exchangeName": kind, "queueName": queue, field[0]: binding }),
        );
    }
    let publish = |(index, message)| {
        let answer = client.ok(
            "PUBLISH",
            json!({ "exchangeName": kind, "message": index, field[1]: message }),
        );
        answer["routedQueues"].as_u64().unwrap() as usize
    };
    let reported: usize = messages.iter().enumerate().map(publish).sum();
    let received: Vec<_> = queues.iter().map(|queue| client.drain(queue)).collect();
    assert_eq!(reported, received.iter().map(Vec::len).sum::<usize>());
    json!(received)
}

fn by_key(client: &mut Client, kind: &str, bindings: &[&str], keys: &[&str]) -> Value {
    let values = |texts: &[&str]| texts.iter().map(|text| json!(text)).collect::<Vec<_>>();
    route(
        client,
        kind,
        ["routingKey"; 2],
        &values(bindings),
        &values(keys),
    )
}

#[test]
fn direct_fanout_and_topic_route_by_key() {
    let cluster = Cluster::start(1);
    let client = &mut cluster[1].client();
    assert_eq!(
        by_key(
            client,
            "direct",
            &["a", "a", " a", ""],
            &["a", " a", "", "b"]
        ),
        json!([[0], [0], [1], [2]])
    );
    assert_eq!(
        by_key(client, "fanout", &["a", "b"], &["a", "c"]),
        json!([[0, 1], [0, 1]])
    );
    assert_eq!(
        by_key(
            client,
            "topic",
            &["*", "a.#", "a.*.c", "#.c", "a*"],
            &["", "a", "a..c", "a.b.b.c", "ab"]
        ),
        json!([[0, 1, 4], [1, 2, 3], [2], [2, 3], []])
    );
}

#[test]
fn headers_match_by_deep_equality_without_coercion() {
    let cluster = Cluster::start(1);
    let bindings = [
        json!({ "n": 1, "o": { "a": [1], "b": null } }),
        json!({ "x-match": "any", "n": 1, "x-own": true }),
        json!({ "x-match": "any" }),
    ];
    let messages = [
        json!({ "o": { "b": null, "a": [1] }, "n": 1 }),
        json!({ "n": 1 }),
        json!({ "n": "1" }),
        json!({ "x-own": true }),
    ];
    assert_eq!(
        route(
            &mut cluster[1].client(),
            "headers",
            ["arguments", "headers"],
            &bindings,
            &messages
        ),
        json!([[0], [0, 1, 3], [0, 1, 2, 3]])
    );
}

#[test]
fn a_queue_gets_one_copy_and_takes_its_bindings_with_it() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.ok("EXCHANGE_DECLARE", json!({ "name": "e", "type": "topic" }));
    for pattern in ["#", "*", "k"] {
        client.ok(
            "BIND",
            json!({ "exchangeName": "e", "queueName": "q", "routingKey": pattern }),
        );
    }
    let message = json!({ "exchangeName": "e", "routingKey": "k", "message": 1 });
    assert_eq!(client.ok("PUBLISH", message.clone())["routedQueues"], 1);
    assert_eq!(client.drain("q"), [1]);
    client.ok("QUEUE_DELETE", json!({ "queueName": "q" }));
    assert_eq!(
        client.ok(
            "PUBLISH",
            json!({ "exchangeName": "", "routingKey": "q", "message": 1 })
        )["routedQueues"],
        0
    );
    client.declare("q");
    assert_eq!(client.ok("PUBLISH", message)["routedQueues"], 0);
}

#[test]
fn a_consistent_hash_sends_a_key_to_one_queue_from_any_node_and_after_a_failover() {
    let mut cluster = Cluster::start(3);
    let queues = ["q1", "q2", "q3"];
    let mut client = cluster[2].client();
    let arguments = json!({ "hash-header": "customer" });
    client.ok(
        "EXCHANGE_DECLARE",
        json!({ "name": "spread", "type": "x-consistent-hash", "arguments": arguments }),
    );
    let binding = |queue, weight| json!({ "exchangeName": "spread", "queueName": queue, "routingKey": weight });
    for (node, queue) in (1..).zip(queues) {
        cluster[node].client().declare(queue);
        client.ok("BIND", binding(queue, "10"));
    }
    client
        .call("BIND", binding("q1", "heavy"))
        .unwrap_err()
        .assert("BIND_FAILED", &["weight from 1"]);
    for key in 0..90 {
        client.ok(
            "PUBLISH",
            json!({ "exchangeName": "spread", "message": key, "headers": { "customer": key } }),
        );
    }
    let shares = queues.map(|queue| client.drain(queue));
    assert!(shares.iter().all(|share| share.len() > 10) && shares.concat().len() == 90);

    cluster[1].kill();
    let amqp = cluster[3].amqp().confirming();
    for key in 0..90 {
        assert!(
            amqp.send(
                "spread",
                "",
                key.to_string(),
                with_headers(json!({ "customer": key }))
            )
            .wait()
            .is_ack()
        );
    }
    assert_eq!(queues.map(|queue| client.drain(queue)), shares);
}
