//! One queue for the native protocol and AMQP.

use postern_integration_tests::Cluster;
use postern_integration_tests::amqp::{Wait, headers, plain, text, with_headers};
use serde_json::json;

#[test]
fn bodies_headers_and_properties_cross_in_both_directions() {
    let cluster = Cluster::start(1);
    let (amqp, mut native) = (cluster[1].amqp().confirming(), cluster[1].client());
    native.declare("q");
    let sent = json!({
        "text": "é", "whole": -7, "fraction": 0.5, "flag": true, "none": null, "deep": { "list": [1] }
    });
    let properties = json!({ "correlationId": "c", "replyTo": "r", "type": "t" });
    let publish = json!({
        "exchangeName": "", "routingKey": "q", "message": { "id": 7 }, "headers": sent, "properties": properties
    });
    native.ok("PUBLISH", publish);
    let delivery = amqp.get("q").unwrap();
    assert_eq!(
        (text(&delivery), headers(&delivery)),
        (r#"{"id":7}"#.into(), sent.clone())
    );
    let got = &delivery.properties;
    let texts = [
        got.content_type(),
        got.correlation_id(),
        got.reply_to(),
        got.kind(),
    ];
    assert_eq!(
        texts.map(|text| text.as_ref().unwrap().as_str()),
        ["application/json", "c", "r", "t"]
    );
    assert!(
        got.message_id().is_some() && got.timestamp().is_some() && *got.delivery_mode() == Some(2)
    );

    native.consume("q", 10);
    let json = with_headers(sent.clone())
        .with_content_type("application/json".into())
        .with_priority(3);
    amqp.publish("q", "[1, 2]", json.clone());
    let delivery = native.delivery();
    assert_eq!(
        json!([delivery["body"], delivery["headers"]]),
        json!([[1, 2], sent])
    );
    assert_eq!(
        delivery["properties"],
        json!({ "contentType": "application/json", "priority": 3 })
    );
    for (body, base64) in [(&b"\xff\0"[..], "/wA="), (b"{oops", "e29vcHM="), (b"", "")] {
        amqp.publish("q", body, json.clone());
        let delivery = native.delivery();
        assert_eq!(
            json!([delivery["body"], delivery["bodyEncoding"]]),
            json!([base64, "base64"])
        );
    }
}

#[test]
fn another_protocols_redeclare_compares_only_what_it_states() {
    let cluster = Cluster::start(1);
    let (amqp, mut native) = (cluster[1].amqp(), cluster[1].client());
    amqp.declare("theirs", json!({ "x-max-length": 5 }));
    native.declare("theirs");
    for (key, value) in [
        ("arguments", json!({ "x-max-length": 6 })),
        ("maxDeliveryCount", json!(5)),
        ("durable", json!(false)),
    ] {
        assert_eq!(
            native.refused("QUEUE_DECLARE", json!({ "name": "theirs", key: value })),
            "QUEUE_DECLARE_FAILED"
        );
    }
    native.ok(
        "QUEUE_DECLARE",
        json!({ "name": "ours", "maxDeliveryCount": 3, "deadLetterQueue": "theirs" }),
    );
    amqp.declare("ours", json!({}));
    amqp.declare("ours", json!({ "x-delivery-limit": 2 }));
    assert_eq!(
        amqp.try_declare("ours", json!({ "x-delivery-limit": 3 }))
            .refusal()
            .0,
        406
    );
}

#[test]
fn limits_belong_to_the_queue_and_verbs_to_their_protocol() {
    let cluster = Cluster::start(1);
    let (amqp, mut native) = (cluster[1].amqp().confirming(), cluster[1].client());
    native.declare("dead");
    native.ok(
        "QUEUE_DECLARE",
        json!({ "name": "q", "deadLetterQueue": "dead" }),
    );
    amqp.publish_all("q", ["1", "2"], plain());
    amqp.get("q").unwrap().reject(Default::default()).wait();
    native.consume("q", 1);
    let second = native.delivery();
    native.nack(&second, false);
    amqp.wait_for_ready("dead", 1);
    assert_eq!(amqp.drain("dead"), ["1"]);

    let arguments =
        json!({ "x-max-length": 3, "x-overflow": "reject-publish", "x-max-priority": 1 });
    native.ok(
        "QUEUE_DECLARE",
        json!({ "name": "small", "arguments": arguments }),
    );
    let mut publish = |message: u8, key: &str, value: i64| {
        native.publish_with("small", message, json!({ key: value }))
    };
    publish(0, "ttlMs", 1).unwrap();
    cluster.wait_for_queue("small", "dropped_total", 1);
    (1..=3).for_each(|message| _ = publish(message, "priority", (message / 3).into()).unwrap());
    publish(4, "priority", 0)
        .unwrap_err()
        .assert("QUEUE_FULL", &["small"]);
    cluster.wait_for_queue("small", "refused_total", 1);
    assert_eq!(amqp.drain("small"), ["3", "1", "2"]);

    publish(0, "priority", 256)
        .unwrap_err()
        .assert("INVALID_PROPERTIES", &["priority", "0 to 255"]);
    let invalid = json!({ "name": "other", "arguments": { "x-message-ttl": -1 } });
    native
        .call("QUEUE_DECLARE", invalid)
        .unwrap_err()
        .assert("INVALID_QUEUE_OPTIONS", &["x-message-ttl"]);
}
