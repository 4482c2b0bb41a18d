//! Publishing from SQL in all its forms, what the views show, and publishes that wait or fail.

use lapin::types::{AMQPValue, DecimalValue};
use postern_integration_tests::amqp::{field_table, plain, text};
use postern_integration_tests::{Cluster, each, run, wait_until};
use serde_json::{Value, json};

use crate::database::stall_inserts_into;

#[test]
fn any_body_and_every_property_can_be_published_alone_or_as_a_set() {
    let cluster = Cluster::start(1);
    let amqp = cluster[1].amqp();
    amqp.declare("q", json!({}));
    amqp.bind("q", "amq.fanout", "");
    let mut deliveries = amqp.consume("q", 100, json!({}));
    cluster.postgres.sql("CREATE TABLE orders AS SELECT generate_series(1, 2) AS id; CREATE DOMAIN document AS jsonb");
    let json = Some("application/json");
    for (body, expected, content_type) in [
        ("'plain'", "plain", Some("text/plain")),
        ("'varying'::varchar", "varying", Some("text/plain")),
        ("'bytes'::bytea", "bytes", None),
        (r#"'{"a":1}'::document"#, r#"{"a": 1}"#, json),
        ("row_to_json(orders)", r#"{"id":1}"#, json),
        ("orders", r#"{"id":1}"#, json),
    ] {
        for call in [
            format!("publish('', 'q', {body})"),
            format!("publish('', 'q', {body}, type => 't')"),
            format!("publish_many('', 'q', ARRAY[{body}])"),
        ] {
            cluster
                .postgres
                .sql(&format!("SELECT postern.{call} FROM orders WHERE id = 1"));
            let delivery = deliveries.take();
            let got = delivery
                .properties
                .content_type()
                .as_ref()
                .map(|name| name.as_str());
            assert_eq!(
                (text(&delivery).as_str(), got),
                (expected, content_type),
                "{call}"
            );
        }
    }

    cluster.postgres.sql(
        "SELECT postern.publish('', 'q', 'm', message_id => 'é1', correlation_id => 'c', priority => 200, reply_to => 'r',
                                type => 't', expiration => '1 hour', content_type => 'text/csv')",
    );
    let got = deliveries.take().properties;
    let texts = [
        got.message_id(),
        got.correlation_id(),
        got.reply_to(),
        got.kind(),
        got.expiration(),
        got.content_type(),
    ];
    assert_eq!(
        texts.map(|text| text.as_ref().unwrap().as_str()),
        ["é1", "c", "r", "t", "3600000", "text/csv"]
    );
    assert_eq!(*got.priority(), Some(200));

    let ids = cluster.postgres.sql(
        "SELECT unnest(postern.publish_many('amq.fanout', 'usual', array_agg(row ORDER BY id), routing_keys => ARRAY['own', NULL],
                                            correlation_ids => array_agg(id::text ORDER BY id)))
         FROM (SELECT id, 'x' AS more FROM orders) row;
         SELECT FROM postern.publish_many('', 'q', (SELECT array_agg(id) FROM orders WHERE false))",
    );
    for (id, (number, key)) in ids.lines().zip([("1", "own"), ("2", "usual")]) {
        let delivery = deliveries.take();
        let own = [
            delivery.properties.message_id(),
            delivery.properties.correlation_id(),
        ]
        .map(|text| text.as_ref().unwrap().as_str());
        assert_eq!((own, delivery.routing_key.as_str()), ([id, number], key));
        assert_eq!(text(&delivery), format!(r#"{{"id":{number},"more":"x"}}"#));
    }

    for (call, words) in [
        (
            "publish('', 'q', 'm', priority => 256)",
            "priority must be from 0 to 255",
        ),
        (
            "publish('', 'q', 'm', expiration => '-1 s')",
            "expiration must be from 0",
        ),
        (
            "publish('', 'q', 'm', message_id => repeat('é', 128))",
            "message_id must take at most 255 bytes",
        ),
        ("publish('', 'q', NULL::json)", "body must not be null"),
        ("publish('missing', 'q', 1)", "there is no exchange"),
        (
            "publish_many('', 'q', ARRAY[1, 2], routing_keys => ARRAY['a'])",
            "one element for each body",
        ),
    ] {
        let error = cluster
            .postgres
            .try_sql(&format!("SELECT postern.{call}"))
            .stderr;
        assert!(error.contains(words), "{call}: {error}");
    }
}

#[test]
fn the_views_show_amqps_headers_and_properties_and_any_body_as_json_or_null() {
    let cluster = Cluster::start(1);
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("q", json!({}));
    let mut expected = json!({ "text": "é", "whole": -7, "fraction": -0.1, "flag": true, "none": null, "deep": { "list": [1, [], {}] } });
    let mut headers = field_table(expected.clone());
    for (name, value, shown) in [
        ("i8", AMQPValue::ShortShortInt(-2), json!(-2)),
        ("u16", AMQPValue::ShortUInt(65_535), json!(65_535)),
        ("i32", AMQPValue::LongInt(-5), json!(-5)),
        ("f32", AMQPValue::Float(1.5), json!(1.5)),
        ("nan", AMQPValue::Double(f64::NAN), json!(null)),
        (
            "decimal",
            AMQPValue::DecimalValue(DecimalValue {
                scale: 2,
                value: 1995,
            }),
            json!(19.95),
        ),
        (
            "time",
            AMQPValue::Timestamp(86_400),
            json!("1970-01-02T00:00:00.000Z"),
        ),
        (
            "bytes",
            AMQPValue::ByteArray(vec![255, 0].into()),
            json!("/wA="),
        ),
    ] {
        headers.insert(name.into(), value);
        expected[name] = shown;
    }
    let properties = plain()
        .with_headers(headers)
        .with_content_type("a/b".into())
        .with_priority(1)
        .with_timestamp(5);
    for body in [&b"\xff\0"[..], b"{oops", br#""\u0000""#, &[b'['; 100_000]] {
        amqp.publish("q", body, plain());
    }
    amqp.publish(
        "q",
        r#"{"order": 4711}"#,
        properties
            .with_message_id("own".into())
            .with_correlation_id("c".into())
            .with_type("t".into()),
    );
    let found = cluster.postgres.sql(
        "SELECT json_build_array(headers, content_type, publisher_message_id, correlation_id, reply_to, type)
         FROM postern.message_contents WHERE body_json ->> 'order' = '4711'",
    );
    assert_eq!(
        serde_json::from_str::<Value>(&found).unwrap(),
        json!([expected, "a/b", "own", "c", null, "t"])
    );
    assert_eq!(
        cluster
            .postgres
            .sql("SELECT count(body_text), count(body_json) FROM postern.message_contents"),
        "4|1"
    );
}

#[test]
fn what_waits_or_has_failed_is_shown_and_is_replayed_as_it_was_published() {
    let cluster = Cluster::start(1);
    let (mut client, api, postgres) = (cluster[1].client(), cluster[1].api(), &cluster.postgres);
    let gauge = |name: &str| {
        cluster[1]
            .metrics()
            .sum(&format!("postern_outbox_{name}"), "")
            .unwrap_or(-1.0)
    };
    client.declare("roomy");
    client.declare_with(
        "full",
        json!({ "x-max-length": 1, "x-overflow": "reject-publish" }),
    );
    client.publish("full", "first");
    client.declare_fanout("both", &["roomy", "full"]);
    let stall = stall_inserts_into(&cluster, "handoffs", "true");
    let ids = postgres.sql(
        r#"SELECT postern.publish('both', 'k', '"refused"'::jsonb),
                  postern.publish('amq.topic', 'lost', 'a,b', '{"h": 1}', content_type => 'text/csv', correlation_id => 'c'),
                  postern.publish('amq.topic', 'hopeless', 'm')"#,
    );
    wait_until("the gauges show them", || {
        gauge("pending") == 3.0 && gauge("oldest_age_seconds") >= 1.0
    });
    assert_eq!(
        postgres
            .sql("SELECT pending, oldest_pending_at < now(), failed FROM postern.outbox_summary"),
        "3|t|0"
    );
    assert_eq!(postgres.sql("SELECT content_type, correlation_id FROM postern.pending_publishes WHERE routing_key = 'lost'"), "text/csv|c");
    assert_eq!(api.get("outbox").expect(200)["pending"], 3);
    drop(stall);
    wait_until("all three have failed", || {
        gauge("failed") == 3.0 && gauge("pending") == 0.0
    });
    assert_eq!(
        run(&mut cluster[1].command(&["outbox"]), b"").output(),
        "0\t\t3\n"
    );
    let failed = api.get("outbox/failed").expect(200)["failed"].take();
    assert_eq!(
        [each(&failed, "routing_key"), each(&failed, "queue")],
        [
            json!(["lost", "hopeless", "k"]),
            json!([null, null, "full"])
        ]
    );

    assert_eq!(client.drain("roomy"), ["refused"]);
    client.ok(
        "BIND",
        json!({ "exchangeName": "amq.topic", "queueName": "roomy", "routingKey": "lost" }),
    );
    client.consume("full", 5);
    assert_eq!(client.take_acked()["body"], "first");
    let replay = format!("SELECT postern.replay_failed({})", failed[2]["id"]);
    assert_eq!([(); 2].map(|()| postgres.sql(&replay)), ["t", "f"]);
    let refused = client.take_acked();
    assert_eq!(
        json!([
            refused["body"],
            refused["exchangeName"],
            refused["routingKey"]
        ]),
        json!(["refused", "both", "k"])
    );

    client.consume("roomy", 5);
    assert!(
        run(
            &mut cluster[1].command(&["outbox", "replay", "--all", "--yes"]),
            b""
        )
        .stderr
        .contains("Queued 2 messages to be routed again")
    );
    let lost = client.take_acked();
    assert_eq!(
        json!([lost["messageId"], lost["headers"], lost["properties"]]),
        json!([ids.split('|').nth(1), { "h": 1 }, { "contentType": "text/csv", "correlationId": "c" }])
    );
    let again = api.get("outbox/failed").expect(200)["failed"].take();
    assert_eq!(each(&again, "routing_key"), json!(["hopeless"]));
    assert_eq!(
        api.post(
            "outbox/failed/discard",
            json!({ "ids": [again[0]["id"], 999] })
        )
        .expect(200)["count"],
        1
    );
    assert!(!client.has_event());
    wait_until("the gauge is down", || gauge("failed") == 0.0);
}
