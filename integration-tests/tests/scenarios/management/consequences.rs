use postern_integration_tests::{Cluster, Web, each, wait_until};
use serde_json::{Value, json};

use super::{
    bind, browse, declare, end_of, finish_move, get, preview_move, publish, publish_to, ready,
    rows, start_move,
};

/// Returns the outcome, having checked that it is the one that was foreseen.
#[track_caller]
fn read_one(api: &Web, queue: &str, ackmode: &str) -> Value {
    let forecast = api
        .get(&format!("queues/%2F/{queue}/get?ackmode={ackmode}"))
        .expect(200);
    let mut taken = get(api, queue, 1, ackmode);
    assert_eq!(
        rows(&forecast["effects"], &["outcome", "text", "is_harmless"]),
        rows(&taken, &["outcome", "outcome_text", "is_harmless"])
    );
    taken[0]["outcome"].take()
}

#[test]
fn a_read_says_what_will_become_of_a_message_and_then_what_did() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    cluster[1].web().post("publish/topic", "1").expect(202);
    assert_eq!(
        [(); 3].map(|()| read_one(&api, "topic", "ack_requeue_true")),
        ["returned", "returned", "dead_lettered"]
    );
    cluster.wait_for_queue("topic.dlq", "messages_ready", 1);

    let once = |exchange: Option<&str>| {
        let mut arguments = json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 });
        exchange.inspect(|name| arguments["x-dead-letter-exchange"] = json!(name));
        arguments
    };
    for (queue, arguments, ackmode, outcome, left) in [
        (
            "backs-off",
            json!({ "x-delayed-retry-min": 3_600_000 }),
            "ack_requeue_true",
            "delayed",
            [0, 1, 0],
        ),
        (
            "loses",
            once(Some("absent")),
            "ack_requeue_true",
            "dropped",
            [0, 0, 0],
        ),
        (
            "circles",
            once(Some("")),
            "ack_requeue_true",
            "dropped",
            [0, 0, 0],
        ),
        (
            "keeps",
            once(None),
            "reject_requeue_true",
            "kept_as_dead",
            [0, 0, 1],
        ),
        (
            "plain",
            json!({}),
            "reject_requeue_false",
            "deleted",
            [0, 0, 0],
        ),
    ] {
        declare(&api, queue, arguments);
        publish(&api, queue, &["m"]);
        assert_eq!(read_one(&api, queue, ackmode), outcome, "{queue}");
        wait_until("nothing is on its way", || {
            cluster.postgres.rows_in("dead_letters") + cluster.postgres.rows_in("handoffs") == 0
        });
        let count = |state| {
            browse(&api, queue, &format!("state={state}"))
                .as_array()
                .unwrap()
                .len()
        };
        assert_eq!(["ready", "delayed", "dead"].map(count), left, "{queue}");
    }
}

#[test]
fn a_move_stops_before_a_full_queue_drops_anything_unless_it_is_told_to_go_on() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "from", json!({}));
    declare(&api, "small", json!({ "x-max-length": 10 }));
    declare(&api, "narrow", json!({ "x-max-length-bytes": 5 }));
    cluster[1].client().publish_all("from", 10..52);
    publish(&api, "small", &["old"; 5]);
    assert_eq!(
        finish_move(&api, "from", json!({ "to_queue": "narrow" }))["moved"],
        2
    );

    let preview = preview_move(&api, "from", json!({ "to_queue": "small" }));
    assert_eq!(
        rows(
            &json!([preview]),
            &["messages", "would_drop", "is_complete"]
        ),
        json!([[5, true, true]])
    );
    let stopped = finish_move(&api, "from", json!({ "to_queue": "small" }));
    assert_eq!(
        stopped["summary"],
        r#"Moved 5 of 40 messages, and stopped: queue "small" is full, and would drop its oldest messages for the next."#
    );
    assert_eq!(
        (
            &ready(&api, "small")[0],
            cluster.postgres.rows_in("messages")
        ),
        (&json!("old"), 47)
    );

    let order = json!({ "to_queue": "small", "may_drop": true });
    assert!(
        preview_move(&api, "from", order.clone())["warnings"][0]
            .as_str()
            .unwrap()
            .contains("room for 35 messages")
    );
    let done = finish_move(&api, "from", order);
    assert_eq!(
        rows(&json!([done]), &["state", "moved", "displacing"]),
        json!([["done", 35, 35]])
    );
    let late = api
        .post(
            &format!("moves/%2F/{}/cancel", done["name"].as_str().unwrap()),
            "",
        )
        .expect(200);
    assert_eq!(late, done);
    wait_until("the trail has each outcome", || {
        rows(
            &api.get("audit?action=move.").expect(200),
            &["outcome", "count"],
        ) == json!([["done", 35], ["stopped", 5], ["stopped", 2]])
    });
}

#[test]
fn a_queue_that_fills_while_messages_are_on_their_way_hands_them_back_instead_of_dropping_its_own()
{
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "from", json!({}));
    declare(&api, "to", json!({}));
    publish(&api, "from", &["a", "b", "c"]);
    publish(&api, "to", &["own"]);
    let mut lock = cluster.postgres.session();
    lock.execute("BEGIN; LOCK postern.handoffs IN SHARE MODE");
    let path = start_move(&api, "from", json!({ "to_queue": "to" }));
    wait_until("the commit waits", || {
        cluster
            .postgres
            .number("SELECT count(*) FROM pg_locks WHERE NOT granted")
            > 0
    });
    api.put(
        "policies/%2F/full",
        json!({ "pattern": "^to$", "definition": { "max-length": 2 } }),
    )
    .expect(201);
    lock.execute("COMMIT");
    assert_eq!(
        rows(&json!([end_of(&api, &path)]), &["state", "moved"]),
        json!([["stopped", 1]])
    );
    assert_eq!(
        (ready(&api, "to"), ready(&api, "from")),
        (json!(["own", "a"]), json!(["b", "c"]))
    );
}

#[test]
fn a_publish_names_what_it_left_out_and_where_each_copy_went() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let send = |queue, properties| {
        publish_to(&api, "amq.default", queue, "m", properties)["summary"].take()
    };
    declare(&api, "q", json!({ "x-message-deduplication": true }));
    let message = json!({ "routing_key": "q", "payload": "m", "properties": { "contentType": "text/plain" } });
    api.post("exchanges/%2F/amq.default/publish?strict=true", message)
        .fails(400, "contentType");
    assert_eq!(ready(&api, "q"), json!([]));
    let properties =
        json!({ "colour": "red", "headers": { "x-deduplication-header": "k", "ratio": 2.0 } });
    assert_eq!(
        send("q", properties.clone()),
        r#"Stored in queue "q". Left out the unknown field "colour"."#
    );
    assert!(
        send("q", properties)
            .as_str()
            .unwrap()
            .starts_with(r#"Not stored in queue "q", as a duplicate."#)
    );
    assert!(
        api.get("queues/%2F/q/messages")
            .body
            .contains(r#""ratio":2.0"#)
    );

    declare(&api, "spill", json!({}));
    let arguments = json!({ "x-max-length": 0, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "spill" });
    declare(&api, "full", arguments);
    assert_eq!(
        send("full", json!({})),
        r#"Refused by the full queue "full". Dead-lettered to queue "spill"."#
    );
    cluster.wait_for_queue("spill", "messages_ready", 1);
}

#[test]
fn a_deletion_counts_every_message_and_warns_of_the_dead_letters_that_it_strands() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    api.put("exchanges/%2F/dlx", json!({ "type": "fanout" }))
        .expect(201);
    declare(&api, "failed", json!({}));
    bind(&api, "dlx", "failed", "");
    declare(&api, "work", json!({ "x-dead-letter-exchange": "dlx" }));
    for doomed in ["exchanges/%2F/dlx", "queues/%2F/failed"] {
        let warnings = api.get(&format!("{doomed}/deletion")).expect(200)["warnings"].take();
        assert_eq!(
            warnings,
            json!([
                r#"Without it, the dead letters of queue "work" reach no queue, and are dropped."#
            ])
        );
    }
    assert_eq!(
        api.delete("exchanges/%2F/dlx?report=true").expect(200)["summary"],
        r#"Deleted exchange "dlx" with its 1 binding."#
    );
    assert_eq!(
        each(&api.get("queues/%2F/work").expect(200)["problems"], "code"),
        json!(["dead_letters_dropped"])
    );

    declare(
        &api,
        "q",
        json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 }),
    );
    publish(&api, "q", &["dead"; 3]);
    get(&api, "q", 3, "ack_requeue_true");
    publish_to(
        &api,
        "amq.default",
        "q",
        "later",
        json!({ "headers": { "x-delay": 3_600_000 } }),
    );
    let counts = json!({ "ready": 0, "unacknowledged": 0, "delayed": 1, "dead": 3 });
    assert_eq!(
        api.get("vhosts/%2F/deletion").expect(200)["messages"],
        counts
    );
    publish(&api, "failed", &["a", "b"]);
    assert_eq!(
        api.delete("queues/%2F/failed/contents?report=true")
            .expect(200),
        json!({ "purged": 2 })
    );
    publish(&api, "failed", &["c"]);
    assert_eq!(
        api.delete("queues/%2F/failed?report=true").expect(200)["summary"],
        r#"Deleted queue "failed" with 1 message (1 ready)."#
    );
    assert_eq!(
        api.delete("vhosts/%2F?report=true").expect(200)["summary"],
        r#"Deleted vhost "/" with 2 queues and 4 messages (1 delayed, 3 dead)."#
    );
    assert_eq!(
        rows(&api.get("audit?limit=1").expect(200), &["action", "count"]),
        json!([["vhost.delete", 4]])
    );
}

#[test]
fn an_order_takes_only_what_its_dry_run_saw_and_keeps_its_count() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "q", json!({}));
    publish(&api, "q", &["taken meanwhile", "seen"]);
    let as_of = preview_move(&api, "q", json!({ "delete": true }))["as_of"].take();
    get(&api, "q", 1, "ack_requeue_false");
    publish(&api, "q", &["later"; 17]);
    let path = start_move(&api, "q", json!({ "delete": true, "as_of": as_of }));
    assert_eq!(
        (&end_of(&api, &path)["moved"], ready(&api, "q")),
        (&json!(1), json!(vec!["later"; 17]))
    );
    for position in each(&browse(&api, "q", ""), "position").as_array().unwrap() {
        finish_move(
            &api,
            "q",
            json!({ "delete": true, "positions": [position] }),
        );
    }
    assert_eq!(api.get(&path).expect(200)["moved"], 1);
}

#[test]
fn nothing_that_an_operator_adds_to_a_full_queue_pushes_out_a_message_unannounced() {
    let cluster = Cluster::start(1);
    let (api, web) = (cluster[1].api(), cluster[1].web());
    declare(&api, "q", json!({ "x-max-length": 1 }));
    declare(&api, "q.dlq", json!({}));
    publish(&api, "q.dlq", &["dead letter"]);
    publish_to(
        &api,
        "amq.default",
        "q",
        "later",
        json!({ "headers": { "x-delay": 3_600_000 } }),
    );
    let summary = publish_to(&api, "amq.default", "q", "own", json!({}))["summary"].take();
    assert!(
        summary.as_str().unwrap().contains("pushes out the oldest"),
        "{summary}"
    );
    let position = browse(&api, "q", "state=delayed")[0]["position"].take();
    let make_ready = format!(
        "queues/%2F/q/messages/{}/ready?",
        position.as_str().unwrap()
    );
    for (site, path, status, message) in [
        (&api, &*make_ready, 409, "later"),
        (&web, "api/queues/redrive?queue=q&", 429, "dead letter"),
    ] {
        let before = ready(&api, "q");
        site.post(path, "").fails(status, "would drop");
        assert_eq!(ready(&api, "q"), before);
        assert!(site.post(&format!("{path}may_drop=true"), "").status < 300);
        wait_until("it has taken the other's place", || {
            ready(&api, "q") == json!([message])
        });
    }
}
