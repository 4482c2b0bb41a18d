use postern_integration_tests::{Cluster, each, wait_until};
use serde_json::{Value, json};

use super::{declare, get, publish, publish_to, ready};

#[test]
fn each_read_mode_has_its_effect() {
    let cluster = Cluster::start(3);
    let api = cluster[2].api();
    declare(&api, "dead", json!({}));
    declare(
        &cluster[1].api(),
        "q",
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
    );
    let properties = json!({ "content_type": "text/plain", "timestamp": 7, "type": "t", "headers": { "n": [1, { "a": true }] } });
    publish_to(&api, "amq.default", "q", "a", properties.clone());
    publish(&api, "q", &["b", "c"]);

    let first = get(&api, "q", 1, "ack_requeue_true");
    assert_eq!(
        (&first[0]["properties"], &first[0]["routing_key"]),
        (&properties, &json!("q"))
    );
    let summary = |messages: &Value| {
        json!(
            ["payload", "redelivered", "message_count", "failures"]
                .map(|field| each(messages, field))
        )
    };
    assert_eq!(summary(&first), json!([["a"], [false], [2], [0]]));
    assert_eq!(
        summary(&get(&api, "q", 2, "reject_requeue_true")),
        json!([["a", "b"], [true, false], [2, 1], [1, 0]])
    );
    assert_eq!(
        each(&get(&api, "q", 1, "ack_requeue_false"), "payload"),
        json!(["a"])
    );
    assert_eq!(
        each(&get(&api, "q", 1, "reject_requeue_false"), "payload"),
        json!(["b"])
    );
    wait_until("it is a dead letter", || {
        ready(&api, "dead") == json!(["b"])
    });
    assert_eq!(
        each(&get(&api, "dead", 5, "reject_requeue_false"), "payload"),
        json!(["b"])
    );
    assert_eq!(
        (ready(&api, "q"), ready(&api, "dead")),
        (json!(["c"]), json!([]))
    );
    api.post("queues/%2F/q/get", json!({ "count": 1 }))
        .fails(400, "ackmode");
}

#[test]
fn a_stream_is_read_from_each_start_within_both_size_bounds() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "log", json!({ "x-queue-type": "stream" }));
    let read = |query: &str| {
        api.get(&format!("queues/%2F/log/stream?{query}"))
            .expect(200)
    };
    let offsets = |query: &str| each(&read(query)["messages"], "offset");
    assert_eq!(
        (offsets("start=first"), offsets("start=last")),
        (json!([]), json!([]))
    );
    publish(&api, "log", &["a", "b", "c"]);
    let second = read("offset=1")["messages"][0].take();
    assert!(second["properties"]["timestamp"].is_null());
    for (query, expected) in [
        ("start=first&limit=2", json!([0, 1])),
        ("start=last", json!([2])),
        ("start=next", json!([])),
        ("start=offset&offset=2", json!([2])),
        ("start=offset&offset=99", json!([])),
        ("start=timestamp&timestamp=2999-01-01T00:00:00Z", json!([])),
        ("start=relative&ago=1h", json!([0, 1, 2])),
        ("ago=0s", json!([])),
    ] {
        assert_eq!(offsets(query), expected, "{query}");
    }
    let from_second = read(&format!(
        "timestamp={}",
        second["appended_at"].as_str().unwrap()
    ));
    assert_eq!(
        from_second["messages"][0]["appended_at"],
        second["appended_at"]
    );
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| offsets("start=next&limit=1"));
        wait_until("a later message is read", || {
            publish(&api, "log", &["later"]);
            waiting.is_finished()
        });
        assert!(waiting.join().unwrap()[0].as_u64() >= Some(3));
    });

    let start = read("start=first&limit=1000")["next_offset"]
        .as_u64()
        .unwrap();
    publish(&api, "log", &[&*"é".repeat(150_000); 18]);
    let page = read(&format!("offset={start}"));
    let first = &page["messages"][0];
    assert_eq!(
        (
            first["payload"].as_str().unwrap().len(),
            &first["truncated"],
            &first["payload_bytes"]
        ),
        (256 << 10, &json!(true), &json!(300_000))
    );
    assert!(
        page["next_offset"] == start + 16
            && page["ended_early"].as_str().unwrap().contains("4 MiB")
    );
    assert!(read(&format!("offset={}", start + 16))["ended_early"].is_null());

    assert_eq!(
        cluster.metrics().of_queue("log", "delivered_total"),
        Some(0)
    );
    api.post(
        "queues/%2F/log/get",
        json!({ "ackmode": "ack_requeue_true" }),
    )
    .fails(400, "stream");
    api.get("queues/%2F/log/messages").fails(400, "stream");
    api.post(
        "moves",
        json!({ "vhost": "/", "queue": "log", "to_exchange": "amq.topic", "reason": "r" }),
    )
    .fails(400, "stream");
}

#[test]
fn whoever_may_only_look_uses_up_no_attempt() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(
        &api,
        "q",
        json!({ "x-queue-type": "quorum", "x-delivery-limit": 1 }),
    );
    publish(&api, "q", &["kept"]);
    api.put(
        "users/looker",
        json!({ "password": "looker", "tags": "monitoring" }),
    )
    .expect(201);
    api.post(
        "grants",
        json!({ "user": "looker", "right": "messages.read" }),
    )
    .expect(201);
    (0..3).for_each(|_| {
        assert_eq!(
            get(&api.as_user("looker", "looker"), "q", 1, "ack_requeue_true")[0]["payload"],
            "kept"
        )
    });
    assert!(!api.get("audit").body.contains("read.destructive"));
    get(&api, "q", 1, "ack_requeue_true");
    assert!(api.get("audit").body.contains("use a delivery attempt"));
}
