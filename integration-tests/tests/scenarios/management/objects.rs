use postern_integration_tests::{Cluster, each, wait_for, wait_until};
use serde_json::{Value, json};

use super::{declare, publish, publish_to, ready};

#[test]
fn any_node_lists_the_whole_clusters_queues_as_kedas_scaler_reads_them() {
    let mut cluster = Cluster::start(3);
    for (node, count) in [(1, 1), (2, 3), (3, 2)] {
        cluster[node].client().declare(&format!("work-{node}"));
        cluster[node]
            .client()
            .publish_all(&format!("work-{node}"), 0..count);
    }
    let (api, mut consumer) = (cluster[1].api(), cluster[2].client());
    declare(&api, "other", json!({}));
    consumer.consume("work-3", 1);
    consumer.delivery();

    let page = api
        .get("queues/%2F?page=1&use_regex=true&pagination=false&name=%5Ework-%5Cd&page_size=100")
        .expect(200);
    assert_eq!(
        (
            &page["page_count"],
            &page["filtered_count"],
            &page["total_count"]
        ),
        (&json!(1), &json!(3), &json!(4))
    );
    let fields = [
        "node",
        "messages",
        "messages_ready",
        "messages_unacknowledged",
    ]
    .map(|field| each(&page["items"], field));
    assert_eq!(
        json!(fields),
        json!([
            ["postern@1", "postern@2", "postern@3"],
            [1, 3, 2],
            [1, 3, 1],
            [0, 0, 1]
        ])
    );
    let largest = api
        .get("queues?page=2&page_size=1&sort=messages&sort_reverse=true&name=WORK")
        .expect(200);
    assert_eq!(each(&largest["items"], "name"), json!(["work-3"]));
    assert_eq!(
        api.get("queues?page=1&name=absent").expect(200)["items"],
        json!([])
    );
    api.get("queues?page=2")
        .fails(400, "page must be from 1 to 1");
    api.get("queues?name=(&use_regex=true")
        .fails(400, "regular expression");
    let overview = api.get("overview").expect(200);
    assert_eq!(
        (
            &overview["queue_totals"]["messages"],
            &overview["object_totals"]["consumers"]
        ),
        (&json!(6), &json!(1))
    );

    let has_rate = |samples: Value| {
        samples
            .as_array()
            .unwrap()
            .iter()
            .any(|sample| sample["publish_rate"].as_f64() > Some(0.0))
    };
    wait_until("rates show", || {
        publish(&api, "work-2", &["m"]);
        let rate =
            api.get("queues/%2F/work-2").expect(200)["message_stats"]["publish_details"]["rate"]
                .as_f64();
        rate > Some(0.0)
            && ["history", "queues/%2F/work-2/history"]
                .iter()
                .all(|path| has_rate(api.get(path).expect(200)))
    });

    api.get("health/checks/node-is-quorum-critical").expect(200);
    cluster[3].kill();
    wait_until("a dead node shows", || {
        api.get("nodes/postern@3").expect(200)["state"] == "silent"
    });
    assert_eq!(
        each(&api.get("nodes").expect(200), "running"),
        json!([true, true, false])
    );
    api.get("health/checks/node-is-quorum-critical")
        .fails(503, "only 1 of 3");
    api.get("health/checks/protocol-listener/mqtt,stomp")
        .expect(200);
    api.get("health/checks/protocol-listener/stream")
        .fails(503, "stream");
    cluster.postgres.crash();
    wait_until("the outage shows", || {
        api.get("overview").expect(200)["database"]["up"] == false
    });
    api.get("health/checks/alarms").fails(503, "database");
}

#[test]
fn objects_are_declared_bound_and_deleted_as_terraform_does_it() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let quorum = json!({ "durable": "true", "arguments": { "x-queue-type": "quorum", "X-Message-TTL": "60000" } });
    assert_eq!(
        [(); 2].map(|()| api.put("queues/%2F/a%2Fb%20c", &quorum).status),
        [201, 204]
    );
    api.put("queues/%2F/a%2Fb%20c", "{}")
        .fails(400, "inequivalent");
    api.put(
        "queues/%2F/bad",
        json!({ "arguments": { "x-max-length": -1 } }),
    )
    .fails(400, "x-max-length");
    api.put("queues/%2F/amq.mine", "{}").fails(400, "amq.");
    api.put("queues/nowhere/q", "{}").fails(404, "vhost");
    cluster[1].amqp().declare(
        "a/b c",
        json!({ "x-queue-type": "quorum", "x-message-ttl": 60_000 }),
    );
    api.put("exchanges/%2F/x", json!({ "type": "topic" }))
        .expect(201);

    let between = "bindings/%2F/e/x/q/a%2Fb%20c";
    for (binding, key) in [
        (json!({}), "~"),
        (json!({ "routing_key": "a.#/~" }), "a.%23%2F%7E"),
        (json!({ "routing_key": "k", "arguments": { "n": 1 } }), "k~"),
    ] {
        let created = api.post(between, &binding);
        let last_part = created
            .header("location")
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap();
        let listed = api.get(between).expect(200);
        assert!(
            listed[0]["properties_key"]
                .as_str()
                .unwrap()
                .starts_with(key),
            "{listed}"
        );
        assert_eq!(
            api.get(&format!("{between}/{last_part}")).expect(200),
            listed[0]
        );
        assert_eq!(
            each(
                &api.get("queues/%2F/a%2Fb%20c/bindings").expect(200),
                "source"
            ),
            json!(["", "x"])
        );
        assert_eq!(
            [(); 2].map(|()| api.delete(&format!("{between}/{last_part}")).status),
            [204, 404]
        );
    }
    api.post("bindings/%2F/e/amq.topic/e/x", "").expect(201);
    assert_eq!(
        each(
            &api.get("exchanges/%2F/x/bindings/destination").expect(200),
            "source"
        ),
        json!(["amq.topic"])
    );
    api.post("bindings/%2F/e/amq.default/q/a%2Fb%20c", "")
        .fails(403, "default exchange");
    api.delete("exchanges/%2F/amq.topic")
        .fails(403, "cannot be deleted");

    publish(&api, "a/b c", &["m"]);
    api.delete("queues/%2F/a%2Fb%20c?if-empty=true")
        .fails(400, "not empty");
    api.delete("queues/%2F/a%2Fb%20c/contents").expect(204);
    for path in ["queues/%2F/a%2Fb%20c?if-empty=true", "exchanges/%2F/x"] {
        assert_eq!([(); 2].map(|()| api.delete(path).status), [204, 404]);
    }
}

#[test]
fn a_publish_is_confirmed_returned_or_refused() {
    let cluster = Cluster::start(3);
    let api = cluster[1].api();
    let full = json!({ "x-max-length": 0, "x-overflow": "reject-publish" });
    for (node, queue, arguments) in [
        (1, "open", json!({})),
        (2, "full", full.clone()),
        (3, "full-too", full),
    ] {
        declare(&cluster[node].api(), queue, arguments);
        super::bind(&api, "amq.direct", queue, "all");
    }
    api.put(
        "exchanges/%2F/front",
        json!({ "type": "direct", "arguments": { "alternate-exchange": "amq.direct" } }),
    )
    .expect(201);
    super::bind(&api, "amq.direct", "open", "one");
    let outcome = |key| {
        let mut report = publish_to(&api, "front", key, key, json!({}));
        report["refused_by"]
            .as_array_mut()
            .unwrap()
            .sort_by_key(Value::to_string);
        json!(
            ["outcome", "routed", "stored_in", "refused_by", "reply_code"]
                .map(|field| report[field].clone())
        )
    };
    assert_eq!(
        outcome("one"),
        json!(["confirmed", true, ["open"], [], null])
    );
    assert_eq!(outcome("none"), json!(["returned", false, [], [], 312]));
    assert_eq!(
        outcome("all"),
        json!(["refused", false, ["open"], ["full", "full-too"], null])
    );
    assert_eq!(ready(&api, "open"), json!(["one", "all"]));

    api.put(
        "exchanges/%2F/inner",
        json!({ "type": "fanout", "internal": true }),
    )
    .expect(201);
    api.post("exchanges/%2F/inner/publish", json!({ "payload": "m" }))
        .fails(403, "internal");
    api.post("exchanges/%2F/absent/publish", json!({ "payload": "m" }))
        .fails(404, "no exchange");
    api.post(
        "exchanges/%2F/front/publish",
        json!({ "payload": "m", "properties": { "user_id": "root" } }),
    )
    .fails(403, "user_id");
    api.post(
        "exchanges/%2F/front/publish",
        json!({ "payload": "m", "properties": { "expiration": "soon" } }),
    )
    .fails(400, "expiration");
}

#[test]
fn another_nodes_connections_are_listed_and_can_be_closed() {
    let cluster = Cluster::start(3);
    let (api, mut native, amqp) = (
        cluster[1].api(),
        cluster[2].client(),
        cluster[3].amqp().confirming(),
    );
    native.declare("q");
    native.publish("q", 1);
    let tag = native.consume("q", 7);
    native.delivery();
    let _deliveries = amqp.consume("q", 3, json!({}));

    let connections = api.get("connections").expect(200);
    assert_eq!(
        json!(["protocol", "node", "user"].map(|field| each(&connections, field))),
        json!([
            ["native", "AMQP 0-9-1"],
            ["postern@2", "postern@3"],
            ["guest", "guest"]
        ])
    );
    assert_eq!(
        connections[0]["client_properties"]["connection_name"],
        "test"
    );
    assert_eq!(
        each(&api.get("channels").expect(200), "messages_unacknowledged"),
        json!([1, 0])
    );
    let consumers = api.get("queues/%2F/q").expect(200)["consumer_details"].take();
    assert_eq!(
        (
            each(&consumers, "prefetch_count"),
            &consumers[0]["consumer_tag"]
        ),
        (json!([7, 3]), &tag)
    );
    assert_eq!(api.get("consumers/%2F").expect(200), consumers);

    let name = connections[0]["name"]
        .as_str()
        .unwrap()
        .replace(' ', "%20")
        .replace('>', "%3E");
    api.with("X-Reason", "it hoards")
        .delete(&format!("connections/{name}"))
        .expect(204);
    let farewell = wait_for("it is told", || {
        native
            .read_frame()
            .filter(|frame| frame["event"] == "ERROR")
    });
    assert!(
        farewell
            .to_string()
            .contains("closed by an operator: it hoards"),
        "{farewell}"
    );
}
