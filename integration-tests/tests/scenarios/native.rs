//! The native protocol's commands, answers and encodings.

use postern_integration_tests::{Client, Cluster, framed};
use serde_json::{Value, json};

#[test]
fn the_handshake_goes_connect_then_auth() {
    let cluster = Cluster::start(3);
    let mut client = Client::open(cluster[1].address());
    let guest = json!({ "username": "guest", "password": "guest" });
    assert_eq!(client.refused("QUEUE_DECLARE", json!({})), "AUTH_REQUIRED");
    assert_eq!(client.refused("HEARTBEAT", json!({})), "AUTH_REQUIRED");
    assert_eq!(client.refused("DANCE", json!({})), "AUTH_REQUIRED");
    assert_eq!(client.refused("AUTH", guest.clone()), "CONNECT_REQUIRED");
    assert_eq!(
        client.refused("CONNECT", json!({ "clientName": "x".repeat(65) })),
        "INVALID_CLIENT_NAME"
    );

    let connected = client.ok("CONNECT", json!({ "clientName": " app ", "unknown": [1] }));
    assert_eq!(
        (&connected["clientName"], &connected["protocolVersion"]),
        (&json!("app"), &json!(1))
    );
    assert_eq!(
        client.ok("CONNECT", json!({ "clientName": "app" })),
        connected
    );
    assert_eq!(
        client.refused("CONNECT", json!({ "clientName": "other" })),
        "ALREADY_CONNECTED"
    );

    assert_eq!(
        client.refused("AUTH", json!({ "username": "guest", "password": 7 })),
        "INVALID_CREDENTIALS"
    );
    let wrong_password = client
        .call("AUTH", json!({ "username": "guest", "password": "no" }))
        .unwrap_err();
    let wrong_user = client
        .call("AUTH", json!({ "username": "nobody", "password": "guest" }))
        .unwrap_err();
    assert_eq!(
        (wrong_password.code.as_str(), &wrong_password),
        ("ERR_AUTH_FAILED", &wrong_user)
    );
    let nodes = [cluster[2].address(), cluster[3].address()];
    assert_eq!(
        client.ok("AUTH", guest.clone()),
        json!({ "authenticated": true, "username": "guest", "connectionId": connected["connectionId"], "nodes": nodes })
    );
    assert_eq!(client.refused("AUTH", guest), "ALREADY_AUTHENTICATED");
}

#[test]
fn declarations_repeat_with_the_same_id_and_refuse_other_settings() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    let queue = client.ok("QUEUE_DECLARE", json!({ "name": " q " }))["queue"].take();
    assert!(queue["id"].is_string());
    let defaults = json!({ "id": queue["id"], "name": "q", "durable": true, "exclusive": false, "autoDelete": false,
        "maxDeliveryCount": 5, "deadLetterQueue": null });
    assert_eq!(queue, defaults);
    assert_eq!(client.ok("QUEUE_DECLARE", defaults)["queue"], queue);

    let exchange =
        client.ok("EXCHANGE_DECLARE", json!({ "name": "e", "type": "topic" }))["exchange"].take();
    assert_eq!(
        exchange,
        json!({ "id": exchange["id"], "name": "e", "type": "topic", "durable": true })
    );
    assert_eq!(
        client.ok("EXCHANGE_DECLARE", exchange.clone())["exchange"],
        exchange
    );

    let binding =
        client.ok("BIND", json!({ "exchangeName": "e", "queueName": "q" }))["binding"].take();
    let expected = json!({ "id": binding["id"], "exchangeName": "e", "queueName": "q", "routingKey": "", "arguments": {} });
    assert_eq!(binding, expected);
    assert_eq!(client.ok("BIND", expected)["binding"], binding);
    for (key, removed) in [("other", false), ("", true), ("", false)] {
        assert_eq!(
            client.ok(
                "UNBIND",
                json!({ "exchangeName": "e", "queueName": "q", "routingKey": key })
            ),
            json!({ "exchangeName": "e", "queueName": "q", "removed": removed })
        );
    }
    for deleted in [true, false] {
        let name = json!({ "exchangeName": "e" });
        assert_eq!(
            client.ok("EXCHANGE_DELETE", name),
            json!({ "exchangeName": "e", "deleted": deleted })
        );
    }
    assert_eq!(
        client.ok("QUEUE_DELETE", json!({ "queueName": "q" })),
        json!({ "queueName": "q", "deleted": true })
    );
    assert_ne!(
        client.ok("QUEUE_DECLARE", json!({ "name": "q" }))["queue"]["id"],
        queue["id"]
    );
}

#[test]
fn each_mistake_has_its_code_and_leaves_the_connection_open() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.declare_fanout("e", &["q"]);
    let many_keys: serde_json::Map<_, _> = (0..33).map(|key| (key.to_string(), json!(1))).collect();
    let bind =
        |more: (&str, Value)| json!({ "exchangeName": "e", "queueName": "q", more.0: more.1 });
    let publish =
        |more: (&str, Value)| json!({ "exchangeName": "e", "message": 1, more.0: more.1 });
    for (command, payload, code) in [
        ("DANCE", json!({}), "UNKNOWN_COMMAND"),
        ("QUEUE_DECLARE", json!({}), "INVALID_QUEUE_NAME"),
        (
            "QUEUE_DECLARE",
            json!({ "name": "  " }),
            "INVALID_QUEUE_NAME",
        ),
        ("QUEUE_DECLARE", json!({ "name": 5 }), "INVALID_QUEUE_NAME"),
        (
            "QUEUE_DECLARE",
            json!({ "name": "é".repeat(256) }),
            "INVALID_QUEUE_NAME",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "a\0b" }),
            "INVALID_QUEUE_NAME",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "n", "durable": "yes" }),
            "INVALID_QUEUE_OPTIONS",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "n", "maxDeliveryCount": 0 }),
            "INVALID_MAX_DELIVERY_COUNT",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "n", "maxDeliveryCount": 1.5 }),
            "INVALID_MAX_DELIVERY_COUNT",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "n", "deadLetterQueue": 1 }),
            "INVALID_DEAD_LETTER_QUEUE",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "n", "deadLetterQueue": "n" }),
            "QUEUE_DECLARE_FAILED",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "n", "deadLetterQueue": "missing" }),
            "QUEUE_DECLARE_FAILED",
        ),
        (
            "QUEUE_DECLARE",
            json!({ "name": "q", "maxDeliveryCount": 2 }),
            "QUEUE_DECLARE_FAILED",
        ),
        (
            "QUEUE_DELETE",
            json!({ "queueName": "missing" }),
            "QUEUE_NOT_FOUND",
        ),
        (
            "EXCHANGE_DECLARE",
            json!({ "name": "", "type": "direct" }),
            "INVALID_EXCHANGE_NAME",
        ),
        (
            "EXCHANGE_DECLARE",
            json!({ "name": "n", "type": "round" }),
            "INVALID_EXCHANGE_TYPE",
        ),
        (
            "EXCHANGE_DECLARE",
            json!({ "name": "n", "type": "topic", "durable": 1 }),
            "INVALID_EXCHANGE_OPTIONS",
        ),
        (
            "EXCHANGE_DECLARE",
            json!({ "name": "e", "type": "topic" }),
            "EXCHANGE_DECLARE_FAILED",
        ),
        (
            "BIND",
            bind(("routingKey", json!("k".repeat(256)))),
            "INVALID_ROUTING_KEY",
        ),
        (
            "BIND",
            bind(("arguments", json!(many_keys))),
            "INVALID_BINDING_ARGUMENTS",
        ),
        (
            "BIND",
            bind(("arguments", json!({ "x-match": "some" }))),
            "INVALID_BINDING_ARGUMENTS",
        ),
        ("BIND", bind(("queueName", json!("missing"))), "BIND_FAILED"),
        (
            "BIND",
            bind(("exchangeName", json!("missing"))),
            "BIND_FAILED",
        ),
        (
            "UNBIND",
            bind(("arguments", json!([]))),
            "INVALID_BINDING_ARGUMENTS",
        ),
        ("PUBLISH", json!({ "exchangeName": "e" }), "MISSING_MESSAGE"),
        (
            "PUBLISH",
            publish(("routingKey", json!(1))),
            "INVALID_ROUTING_KEY",
        ),
        (
            "PUBLISH",
            publish(("routingKey", json!("\0"))),
            "INVALID_ROUTING_KEY",
        ),
        (
            "PUBLISH",
            publish(("headers", json!([]))),
            "INVALID_HEADERS",
        ),
        (
            "PUBLISH",
            publish(("headers", json!({ "many": vec![0; 5000] }))),
            "INVALID_HEADERS",
        ),
        (
            "PUBLISH",
            publish(("headers", json!({ "a\0": 1 }))),
            "INVALID_HEADERS",
        ),
        (
            "PUBLISH",
            publish(("exchangeName", json!("missing"))),
            "PUBLISH_FAILED",
        ),
        (
            "PUBLISH",
            publish(("message", json!("x".repeat((1 << 20) - 200)))),
            "MESSAGE_TOO_LARGE",
        ),
        (
            "CONSUME",
            json!({ "queueName": "missing" }),
            "QUEUE_NOT_FOUND",
        ),
        (
            "CONSUME",
            json!({ "queueName": "q", "prefetch": 0 }),
            "INVALID_PREFETCH",
        ),
        ("ACK", json!({ "deliveryTag": 1 }), "INVALID_DELIVERY_TAG"),
        (
            "ACK",
            json!({ "deliveryTag": "1.1" }),
            "INVALID_DELIVERY_TAG",
        ),
        (
            "NACK",
            json!({ "deliveryTag": "1.1", "requeue": "no" }),
            "INVALID_REQUEUE",
        ),
        ("CANCEL", json!({}), "INVALID_CONSUMER_TAG"),
        (
            "CANCEL",
            json!({ "consumerTag": "nobody" }),
            "CONSUMER_NOT_FOUND",
        ),
    ] {
        assert_eq!(
            client.refused(command, payload.clone()),
            code,
            "{command} {:.200}",
            payload.to_string()
        );
    }
    assert_eq!(client.drain("q"), Vec::<Value>::new());
}

#[test]
fn pipelined_commands_take_effect_in_order() {
    let cluster = Cluster::start(1);
    let mut client = Client::open(cluster[1].address());
    let binding = json!({ "exchangeName": "e", "queueName": "q" });
    let publish = |number: u64| ("PUBLISH", json!({ "exchangeName": "e", "message": number }));
    let commands = [
        ("CONNECT", json!({ "clientName": "eager" })),
        ("AUTH", json!({ "username": "guest", "password": "guest" })),
        ("QUEUE_DECLARE", json!({ "name": "q" })),
        ("EXCHANGE_DECLARE", json!({ "name": "e", "type": "fanout" })),
        publish(1),
        ("BIND", binding.clone()),
        publish(2),
        publish(3),
        ("UNBIND", binding),
        publish(4),
    ];
    let frame = |(id, (command, payload))| {
        framed(
            Client::envelope(id, command, payload)
                .to_string()
                .as_bytes(),
        )
    };
    client.write(&(1..).zip(commands).flat_map(frame).collect::<Vec<_>>());
    // Having no more to say does not cost the client its answers.
    client.stream().shutdown(std::net::Shutdown::Write).unwrap();
    let routed = [5, 7, 8, 10].map(|id| client.response(id).unwrap()["routedQueues"].take());
    assert_eq!(routed, [0, 1, 1, 0]);
    assert_eq!(cluster[1].client().drain("q"), [2, 3]);
}

#[test]
fn a_delivery_carries_the_message_byte_for_byte() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    let name = "'; DROP SCHEMA postern; -- \"é\\\n$1";
    client.declare(name);
    let body = r#"{ "big":18446744073709551617, "z":1.10, "a":"\u0000\ud83d\ude00" }"#;
    let payload = format!(
        r#"{{"exchangeName":"","routingKey":{},"headers":{{"h":[1,"\u0001"]}},"message":{body}}}"#,
        json!(name)
    );
    let frame = format!(
        r#"{{"payload":{payload},"requestId":"99","command":"PUBLISH","type":"COMMAND","version":1}}"#
    );
    client.write(&framed(frame.as_bytes()));
    assert_eq!(
        client.response(99),
        Ok(json!({ "exchangeName": "", "routedQueues": 1 }))
    );
    client.publish(name, Value::Null);

    cluster[1].stop();
    cluster[1].start();
    let mut client = cluster[1].client();
    let tag = client.consume(name, 2);
    let text = String::from_utf8(client.read_bytes().unwrap()).unwrap();
    assert!(text.contains(body), "{text}");
    let delivery = serde_json::from_str::<Value>(&text).unwrap()["payload"].take();
    let expected = json!({ "consumerTag": tag, "queueName": name, "routingKey": name, "exchangeName": "",
        "headers": { "h": [1, "\u{1}"] }, "deliveryCount": 1, "redelivered": false });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&delivery[key], value, "{key}"));
    let shape = delivery["createdAt"]
        .as_str()
        .unwrap()
        .replace(|c: char| c.is_ascii_digit(), "0");
    assert_eq!(shape, "0000-00-00T00:00:00.000Z");
    let second = client.delivery();
    assert_eq!(
        (second.get("body"), &second["headers"]),
        (Some(&Value::Null), &json!({}))
    );
    assert_ne!(second["messageId"].as_str().unwrap(), delivery["messageId"]);
}

#[test]
fn messagepack_and_json_clients_share_a_queue() {
    let cluster = Cluster::start(1);
    let mut json_client = cluster[1].client();
    json_client.declare("q");
    let mut client = Client::open(cluster[1].address());
    client.ok(
        "CONNECT",
        json!({ "clientName": "binary", "encoding": "msgpack" }),
    );
    let read = |client: &mut Client| {
        rmpv::decode::read_value(&mut &client.read_bytes().unwrap()[..]).unwrap()
    };
    let call = |client: &mut Client, command, payload| {
        let mut bytes = rmp_serde::to_vec(&Client::envelope(1, command, payload)).unwrap();
        // JSON has no binary, so the string "bin" stands in for one of the same length.
        if let Some(at) = bytes.windows(4).position(|window| window == b"\xa3bin") {
            bytes[at..at + 4].copy_from_slice(b"\xc4\x02\xff\x00");
        }
        client.write(&framed(&bytes));
        assert_eq!(read(client)["success"], true.into());
    };
    call(
        &mut client,
        "AUTH",
        json!({ "username": "guest", "password": "guest" }),
    );
    call(
        &mut client,
        "PUBLISH",
        json!({ "exchangeName": "", "routingKey": "q", "message": "bin", "headers": { "n": 1 } }),
    );

    let tag = json_client.consume("q", 1);
    let delivery = json_client.delivery();
    assert_eq!(
        [&delivery["body"], &delivery["bodyEncoding"]],
        ["/wA=", "base64"]
    );
    assert_eq!(delivery["headers"], json!({ "n": 1 }));
    json_client.ok("CANCEL", json!({ "consumerTag": tag }));
    json_client.nack(&delivery, true);
    json_client.publish("q", json!({ "a": 1 }));

    call(
        &mut client,
        "CONSUME",
        json!({ "queueName": "q", "prefetch": 2 }),
    );
    assert_eq!(
        read(&mut client)["payload"]["body"],
        rmpv::Value::Binary(vec![0xff, 0])
    );
    assert_eq!(
        read(&mut client)["payload"]["body"],
        rmpv::Value::Binary(br#"{"a":1}"#.to_vec())
    );
}
