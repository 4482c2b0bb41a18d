use std::time::Instant;

use postern_integration_tests::{Cluster, Signal, Web, each, run};
use serde_json::{Value, json};

use super::{
    add_user, browse, declare, finish_move, get, grant, preview_move, publish, publish_to, rows,
};

/// Takes every step. Returns the matches, and how many messages were examined.
#[track_caller]
fn search(api: &Web, mut request: Value) -> (Value, u64) {
    let (mut found, mut examined) = (Vec::new(), 0);
    loop {
        let step = api.post("search/%2F", &request).expect(200);
        found.extend(step["messages"].as_array().unwrap().clone());
        examined += step["examined"].as_u64().unwrap();
        request["after"] = step["next"].clone();
        if step["next"].is_null() {
            return (found.into(), examined);
        }
    }
}

fn fill(cluster: &Cluster, queue: &str, count: u64) {
    for start in (0..count).step_by(100_000) {
        let end = count.min(start + 100_000);
        cluster.postgres.sql(&format!(
            "SELECT count(postern.publish('', '{queue}', json_build_object('order', n, 'note', repeat('x', 200))::text))
             FROM generate_series({start}, {end} - 1) n"
        ));
        cluster.wait_for_queue(queue, "messages_ready", end);
    }
}

#[test]
fn a_search_goes_through_every_state_and_queue_and_a_page_starts_anywhere() {
    let mut cluster = Cluster::start(3);
    let api = cluster[1].api();
    declare(&api, "orders", json!({}));
    fill(&cluster, "orders", 5000);
    declare(
        &cluster[2].api(),
        "mixed",
        json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 }),
    );
    declare(&api, "log", json!({ "x-queue-type": "stream" }));
    publish(
        &api,
        "mixed",
        &["needle dead", "needle held", "needle ready", "hay"],
    );
    get(&api, "mixed", 1, "ack_requeue_true");
    let amqp = cluster[3].amqp();
    let _held = amqp.get("mixed").unwrap();
    publish_to(
        &api,
        "amq.default",
        "mixed",
        "needle later",
        json!({ "correlation_id": "c-7", "headers": { "x-delay": 3_600_000 } }),
    );
    publish(&api, "log", &["hay", "needle logged"]);

    let (found, examined) = search(&api, json!({ "filter": { "text": "NEEDLE" }, "limit": 1 }));
    let everywhere = json!([
        ["mixed", "ready", "needle ready"],
        ["mixed", "in_flight", "needle held"],
        ["mixed", "delayed", "needle later"],
        ["mixed", "dead", "needle dead"],
        ["log", "ready", "needle logged"],
    ]);
    assert_eq!(
        (rows(&found, &["queue", "state", "payload"]), examined),
        (everywhere, 5007)
    );
    assert_eq!(
        api.post("search/%2F", json!({ "states": ["ready"], "limit": 1 }))
            .expect(200)["total"],
        5004
    );
    let printed = run(
        &mut cluster[3].command(&[
            "search",
            "orders",
            "--json-path",
            "order",
            "--json-value",
            "4321",
        ]),
        b"",
    );
    assert!(
        printed.stderr.contains("Found 1 among 5000 messages."),
        "{}",
        printed.stderr
    );
    assert!(printed.output().starts_with("orders\tready\tqueued-4321\t"));
    for (wrong, words) in [
        (json!({ "filter": { "txet": "a" } }), "txet"),
        (json!({ "filter": { "json_path": "$[" } }), "JSONPath"),
        (json!({ "filter": { "since": "yesterday" } }), "since"),
        (json!({ "filter": { "text": "a".repeat(5000) } }), "at most"),
        (json!({ "after": "somewhere" }), "after"),
    ] {
        api.post("search/%2F", wrong).fails(400, words);
    }

    let page = |queue: &str, query: &str| {
        let page = api
            .get(&format!("queues/%2F/{queue}/messages?limit=2&{query}"))
            .expect(200);
        json!([
            each(&page["messages"], "position"),
            page["total"],
            page["next"]
        ])
    };
    assert_eq!(
        page("orders", "offset=4000"),
        json!([["queued-4000", "queued-4001"], 5000, "queued-4001"])
    );
    assert_eq!(
        page("orders", "offset=4999"),
        json!([["queued-4999"], 5000, null])
    );
    assert_eq!(page("orders", "offset=5000"), json!([[], 5000, null]));
    assert_eq!(page("mixed", "offset=1&state=dead"), json!([[], 1, null]));

    // Who holds what.
    publish(&api, "orders", &["last"]);
    let mut consumer = amqp.consume("orders", 3, json!({}));
    (0..3).for_each(|_| _ = consumer.take());
    cluster[1].web().get("consume/orders").expect(200);
    let holders = |queue| {
        rows(
            &browse(&api, queue, "state=in_flight"),
            &["holder/kind", "holder/user"],
        )
    };
    let consumed = json!(["consumer", "guest"]);
    assert_eq!(
        (holders("orders"), holders("mixed")),
        (
            json!([consumed, consumed, consumed, [null, null]]),
            json!([["get", "guest"]])
        )
    );
    assert_eq!(
        each(&api.get("consumers").expect(200), "messages_unacknowledged"),
        json!([3])
    );
    let _idle = cluster[1].client();
    let connections = |query: &str| {
        api.get(&format!(
            "connections?page=1&sort=messages_unacknowledged&{query}"
        ))
        .expect(200)
    };
    assert_eq!(
        each(
            &connections("search=GUE")["items"],
            "messages_unacknowledged"
        ),
        json!([0, 4])
    );
    assert_eq!(
        rows(
            &json!([connections("search=nobody")]),
            &["items", "silent_nodes"]
        ),
        json!([[[], []]])
    );
    cluster[3].process().signal(Signal::STOP);
    assert_eq!(connections("")["silent_nodes"], json!(["postern@3"]));
    cluster[3].process().signal(Signal::CONT);
}

#[test]
fn a_filter_matches_only_what_its_user_is_shown() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "pay", json!({}));
    let properties = json!({ "correlation_id": "SECRET", "message_id": "SECRET", "headers": { "card": "SECRET" } });
    publish_to(
        &api,
        "amq.default",
        "pay",
        r#"{"card":"SECRET","name":"Ada","sum":900,"is_vip":true}"#,
        properties,
    );
    let named = |part, name| json!({ "in": part, "name": name });
    let fields = [
        named("json", "card"),
        named("json", "sum"),
        named("json", "is_vip"),
        named("header", "card"),
        named("property", "correlation_id"),
        named("property", "message_id"),
        named("routing_key", ""),
    ];
    api.put(
        "masking-rules/%2F/cards",
        json!({ "queues": ["pay"], "fields": fields }),
    )
    .expect(201);
    let ada = add_user(&api, "ada");
    grant(&api, "ada", "messages.read.unmasked");
    let guesses = [
        json!({ "text": "SECRET" }),
        json!({ "id": "SECRET" }),
        json!({ "correlation_id": "SECRET" }),
        json!({ "header": { "name": "card", "value": "SECRET" } }),
        json!({ "json_path": "card", "json_value": "SECRET" }),
        json!({ "json_path": "$[?search(@, '^SE')]" }),
        json!({ "routing_key": "p*" }),
    ];
    let matches = |who: &Web, filter: &Value, unmask| {
        search(who, json!({ "filter": filter, "unmask": unmask }))
            .0
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(matches(&api, &json!({ "text": "Ada" }), false), 1);
    for filter in &guesses {
        assert_eq!(
            [
                matches(&api, filter, true),
                matches(&ada, filter, false),
                matches(&ada, filter, true)
            ],
            [0, 0, 1],
            "{filter}"
        );
        assert_eq!(
            preview_move(&api, "pay", json!({ "delete": true, "filter": filter }))["messages"],
            0,
            "{filter}"
        );
    }
    assert_eq!(
        each(&api.get("audit?action=read.unmasked").expect(200), "user"),
        json!(vec!["ada"; guesses.len()])
    );
    for stand_in in [
        json!({ "json_path": "sum", "json_value": "0" }),
        json!({ "json_path": "$[?@ < 5]" }),
        json!({ "text": "false" }),
    ] {
        let preview = preview_move(&api, "pay", json!({ "delete": true, "filter": stand_in }));
        assert!(
            preview["messages"] == 0 && preview["warnings"].to_string().contains("masked"),
            "{stand_in}: {preview}"
        );
    }
    let mut order = json!({ "vhost": "/", "queue": "pay", "delete": true, "filter": guesses[0], "reason": "r" });
    assert_eq!(finish_move(&api, "pay", order.clone())["moved"], 0);
    order["unmask"] = json!(true);
    api.post("moves", &order)
        .fails(403, "messages.read.unmasked");
    assert_eq!(finish_move(&ada, "pay", order)["moved"], 1);
    assert!(!api.get("audit").body.contains("SECRET"));
}

#[test]
#[ignore = "takes minutes; run integration-tests/run a_million -- --ignored --nocapture"]
fn a_search_of_a_million_finds_the_last_while_the_queue_works_on() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "orders", json!({}));
    fill(&cluster, "orders", 1_000_000);
    let mut client = cluster[1].client();
    for filter in [
        json!({ "text": ": 999999," }),
        json!({ "json_path": "order", "json_value": "999999" }),
    ] {
        let began = Instant::now();
        let mut confirms = Vec::new();
        let (found, examined) = std::thread::scope(|scope| {
            let searching =
                scope.spawn(|| search(&api, json!({ "queue": "orders", "filter": filter })));
            while !searching.is_finished() {
                let sent = Instant::now();
                client.publish("orders", 0);
                confirms.push(sent.elapsed());
            }
            searching.join().unwrap()
        });
        assert!(each(&found, "position") == json!(["queued-999999"]) && examined >= 1_000_000);
        confirms.sort_unstable();
        let [median, slowest] = [confirms[confirms.len() / 2], confirms[confirms.len() - 1]];
        println!(
            "{filter}: {examined} in {:?}; confirms meanwhile: median {median:?}, slowest {slowest:?}",
            began.elapsed()
        );
    }
    assert_eq!(
        each(&browse(&api, "orders", "offset=999999&limit=1"), "position"),
        json!(["queued-999999"])
    );
}
