use postern_integration_tests::Cluster;
use postern_integration_tests::amqp::plain;
use serde_json::json;

use super::{peek, publish, settle, take};

#[test]
fn a_full_topic_refuses_or_drops_its_oldest_until_a_policy_raises_its_capacity() {
    let cluster = Cluster::start_with(1, &[("http_topic_capacity", "2")]);
    let web = cluster[1].web();
    let typed = "\u{feff}\r\n{ \"Name\": \"ring\", \"policy\": \"drop-oldest\", \"retain\": \"\" }";
    web.with("Content-Type", "text/plain")
        .post("api/topics", typed)
        .expect(201);
    web.post("api/topics", json!({ "name": "ring", "policy": "" }))
        .fails(409, "exists");
    ["a", "b", "c"]
        .iter()
        .for_each(|payload| publish(&web, "ring", payload));
    assert_eq!(peek(&web, "ring"), json!(["b", "c"]));

    ["a", "b"]
        .iter()
        .for_each(|payload| publish(&web, "t", payload));
    web.post("publish/t", "c").fails(429, "full");
    cluster[1]
        .api()
        .put(
            "policies/%2F/larger",
            json!({ "pattern": "^t$", "definition": { "max-length": 3 } }),
        )
        .expect(201);
    publish(&web, "t", "c");
    web.delete("api/queues/purge?queue=t").expect(200);
    web.get("consume/t?peek=true").expect(204);
    web.delete("api/queues/delete?queue=t").expect(200);
    web.get("consume/t?peek=true").expect(404);
}

#[test]
fn retain_is_the_time_to_live_of_a_message_that_has_none() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    web.post("api/topics", json!({ "name": "t", "retain": "50ms" }))
        .expect(201);
    publish(&web, "t?ttl=1h", "own");
    publish(&web, "t", "default");
    cluster.wait_for_queue("t", "dropped_total", 1);
    assert_eq!(peek(&web, "t"), json!(["own"]));
}

#[test]
fn a_group_gets_each_later_message_from_any_protocol_and_outlives_the_cluster() {
    let mut cluster = Cluster::start(3);
    let [first, second, third] = [1, 2, 3].map(|node| cluster[node].web());
    publish(&first, "t", "early");
    let created = second
        .post("api/groups", json!({ "topic": "t", "group": "mail" }))
        .expect(201);
    assert_eq!(
        created,
        json!({ "status": "created", "virtual_topic": "t::mail" })
    );
    third.get("consume/t?group=audit").expect(204);
    publish(&first, "t::stranger", "alone");

    cluster.kill_all();
    cluster.nodes.iter().for_each(|node| node.wipe());
    cluster.start_all();
    assert_eq!(
        first.get("api/groups?topic=t").expect(200),
        json!({ "topic": "t", "groups": ["audit", "mail"] })
    );
    publish(&third, "t", "http");
    cluster[1].amqp().confirming().publish("t", "amqp", plain());
    cluster[2].client().publish_with("t", 1, json!({})).unwrap();
    cluster
        .postgres
        .sql("SELECT postern.publish('', 't', 'sql')");
    cluster.wait_for_queue("t::mail", "messages_ready", 4);
    cluster.wait_for_queue("t", "messages_ready", 5);
    assert_eq!(peek(&first, "t::mail"), json!(["http", "amqp", "1", "sql"]));
    assert_eq!(peek(&first, "t::stranger"), json!(["alone"]));

    for _ in 0..3 {
        let message = second.get("consume/t?group=audit&timeout=50s").expect(200);
        assert_eq!(
            (&message["topic"], &message["payload_text"]),
            (&json!("t::audit"), &json!("http"))
        );
        settle(&third, "nack", &message, "").expect(200);
    }
    assert_eq!(take(&first, "t::audit.dlq")["payload_text"], "http");
    assert_eq!(
        peek(&first, "t"),
        json!(["early", "http", "amqp", "1", "sql"])
    );
}

#[test]
fn a_full_topic_drops_its_lowest_priority_first() {
    let mut cluster = Cluster::start_with(1, &[("http_topic_capacity", "3")]);
    let web = cluster[1].web();
    web.post(
        "api/topics",
        json!({ "name": "t", "policy": "drop-oldest" }),
    )
    .expect(201);
    for (priority, payload) in [
        ("normal", "a"),
        ("low", "b"),
        ("normal", "c"),
        ("high", "d"),
    ] {
        publish(&web, &format!("t?priority={priority}"), payload);
    }
    cluster[1].stop();
    cluster[1].start();
    publish(&web, "t?priority=high", "e");
    cluster.wait_for_queue("t", "messages_ready", 3);
    assert_eq!(peek(&web, "t"), json!(["d", "e", "c"]));
}

#[test]
fn a_group_cannot_be_taken_from_its_topic() {
    let cluster = Cluster::start(1);
    cluster[1]
        .web()
        .post("api/groups", json!({ "topic": "a", "group": "b::c" }))
        .expect(201);
    cluster[1]
        .web()
        .post("api/groups", json!({ "topic": "a::b", "group": "c" }))
        .fails(409, "already");
}
