//! Messages in every state in which they rest, in a queue for each.

use postern_integration_tests::amqp::{Wait, headers, with_headers};
use postern_integration_tests::{Client, Cluster, each, wait_until};
use serde_json::{Value, json};

use super::recording::LONG_MILLIS;

const NOT_TEXT: [u8; 4] = [0, 255, 10, 128];

/// Takes several parts, no two of which are alike.
fn large_body() -> String {
    (0..6000).map(|number| format!("{number},")).collect()
}

fn amqp_headers() -> Value {
    json!({ "text": "é", "number": 7, "list": [true, 1.5], "table": { "at": { "timestamp": 1_700_000_000 } } })
}

/// Returns the consumer that has a message in flight.
pub fn fill(cluster: &Cluster) -> Client {
    let mut client = cluster[1].client();
    fill_ready(cluster, &mut client);
    fill_held_back(&mut client);
    fill_keys(&mut client);

    client.declare_with(
        "stream",
        json!({ "x-queue-type": "stream", "x-max-length-bytes": 9 }),
    );
    for body in [100, 101, 102, 103, 104] {
        client.publish("stream", body);
    }
    cluster.wait_for_queue("stream", "messages_ready", 3);

    cluster
        .postgres
        .sql(r#"SELECT postern.publish('amq.direct', 'unbound', 'lost', '{"try": 1}')"#);
    wait_until("the publish has failed", || {
        cluster.postgres.rows_in("failed_publishes") == 1
    });

    // The ack leaves a gap between the two that stay.
    client.declare("in-flight");
    client.publish_all("in-flight", ["failed once", "acknowledged", "held"]);
    client.consume("in-flight", 3);
    let [failed, acknowledged, _held] = [(); 3].map(|()| client.delivery());
    client.ack(&acknowledged);
    client.nack(&failed, true);
    assert_eq!(client.delivery()["deliveryCount"], 2);
    client
}

fn fill_ready(cluster: &Cluster, client: &mut Client) {
    client.declare("ready");
    let options =
        json!({ "headers": { "trace": [1, "é"] }, "properties": { "correlationId": "c-1" } });
    client
        .publish_with("ready", json!({ "order": 1 }), options)
        .unwrap();
    client.publish_all("ready", ["second", "third"]);

    let amqp = cluster[1].amqp().confirming();
    amqp.declare("from-amqp", json!({}));
    let properties = with_headers(amqp_headers())
        .with_content_type("a/b".into())
        .with_reply_to("back".into());
    amqp.publish("from-amqp", NOT_TEXT, properties);

    client.declare("large");
    client.publish("large", large_body());

    client.declare_with("priorities", json!({ "x-max-priority": 9 }));
    for (body, priority) in [("low", 0), ("high", 9), ("middle", 4), ("high too", 9)] {
        client
            .publish_with("priorities", body, json!({ "priority": priority }))
            .unwrap();
    }

    client.declare("expiring");
    client
        .publish_with("expiring", "still fresh", json!({ "ttlMs": LONG_MILLIS }))
        .unwrap();
}

fn fill_held_back(client: &mut Client) {
    client.declare("delayed");
    client
        .publish_with("delayed", "not yet due", json!({ "delayMs": LONG_MILLIS }))
        .unwrap();
    client.publish("delayed", "to be retried");
    let consumer = client.consume("delayed", 1);
    let tag = client.delivery()["deliveryTag"].take();
    client.ok(
        "NACK",
        json!({ "deliveryTag": tag, "delayMs": 2 * LONG_MILLIS }),
    );
    client.ok("CANCEL", json!({ "consumerTag": consumer }));

    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "dead", "maxDeliveryCount": 1 }),
    );
    client.publish("dead", "given up");
    let consumer = client.consume("dead", 1);
    let delivery = client.delivery();
    client.nack(&delivery, true);
    client.ok("CANCEL", json!({ "consumerTag": consumer }));
}

fn keys() -> [Value; 2] {
    [
        json!({ "idempotencyKey": "order-1" }),
        json!({ "headers": { "x-deduplication-header": 42 } }),
    ]
}

/// The keys outlive their messages.
fn fill_keys(client: &mut Client) {
    client.declare_with(
        "keyed",
        json!({ "x-message-deduplication": true, "x-cache-ttl": LONG_MILLIS }),
    );
    for key in keys() {
        client.publish_with("keyed", "first", key).unwrap();
    }
    assert_eq!(client.drain("keyed"), ["first", "first"]);
}

/// Takes them all.
pub fn check(cluster: &Cluster) {
    check_ready(cluster);
    check_in_flight(cluster);
    check_held_back(cluster, "delayed", &["not yet due", "to be retried"]);
    check_held_back(cluster, "dead", &["given up"]);
    check_keys(cluster);
    check_stream(cluster);
}

fn check_ready(cluster: &Cluster) {
    let mut client = cluster[1].client();
    assert_eq!(
        client.drain("ready"),
        [json!({ "order": 1 }), json!("second"), json!("third")]
    );
    assert!(
        client.drain("large") == [large_body()],
        "the large body has changed"
    );
    assert_eq!(client.drain("expiring"), ["still fresh"]);
    client
        .publish_with("priorities", "new", json!({ "priority": 4 }))
        .unwrap();
    assert_eq!(
        client.drain("priorities"),
        ["high", "high too", "middle", "new", "low"]
    );

    let amqp = cluster[1].amqp();
    let delivery = amqp.get("from-amqp").unwrap();
    assert_eq!(delivery.data, NOT_TEXT);
    assert_eq!(headers(&delivery), amqp_headers());
    assert_eq!(delivery.properties.content_type(), &Some("a/b".into()));
    assert_eq!(delivery.properties.reply_to(), &Some("back".into()));
    delivery.ack(Default::default()).wait();
    assert!(amqp.get("from-amqp").is_none());
}

fn check_in_flight(cluster: &Cluster) {
    let mut client = cluster[1].client();
    client.consume("in-flight", 3);
    let deliveries = json!([client.take_acked(), client.take_acked()]);
    assert_eq!(each(&deliveries, "body"), json!(["failed once", "held"]));
    assert_eq!(each(&deliveries, "deliveryCount"), json!([2, 1]));
    assert_eq!(each(&deliveries, "redelivered"), json!([true, true]));
}

/// The queue is named after the state of its messages.
fn check_held_back(cluster: &Cluster, state: &str, bodies: &[&str]) {
    let (api, mut client) = (cluster[1].api(), cluster[1].client());
    assert_eq!(client.drain(state), [""; 0]);
    let page = api
        .get(&format!("queues/%2F/{state}/messages?state={state}"))
        .expect(200);
    for message in page["messages"].as_array().unwrap() {
        let position = message["position"].as_str().unwrap();
        api.post(&format!("queues/%2F/{state}/messages/{position}/ready"), "")
            .expect(204);
    }
    assert_eq!(client.drain(state), bodies);
}

fn check_keys(cluster: &Cluster) {
    let mut client = cluster[1].client();
    for key in keys() {
        assert_eq!(
            client.publish_with("keyed", "again", key).unwrap()["duplicate"],
            true
        );
    }
    client
        .publish_with("keyed", "another", json!({ "idempotencyKey": "order-2" }))
        .unwrap();
    assert_eq!(client.drain("keyed"), ["another"]);
}

fn check_stream(cluster: &Cluster) {
    let mut client = cluster[1].client();
    client.ok(
        "CONSUME",
        json!({ "queueName": "stream", "prefetch": 10, "offset": "first" }),
    );
    let retained = json!([client.delivery(), client.delivery(), client.delivery()]);
    assert_eq!(each(&retained, "body"), json!([102, 103, 104]));
    assert_eq!(each(&retained, "offset"), json!([2, 3, 4]));
    client.publish("stream", 105);
    assert_eq!(client.delivery()["offset"], 5);
}
