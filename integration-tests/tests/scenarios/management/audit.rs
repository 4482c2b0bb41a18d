use lapin::options::QueueDeleteOptions;
use postern_integration_tests::amqp::Wait;
use postern_integration_tests::{Cluster, each, run, wait_until};
use serde_json::json;

use super::{browse, declare, publish, ready, rows};

#[test]
fn an_action_happens_only_once_it_is_recorded() {
    let cluster = Cluster::start(1);
    let (api, web) = (cluster[1].api(), cluster[1].web());
    ["q", "other", "q.dlq"]
        .iter()
        .for_each(|queue| declare(&api, queue, json!({})));
    publish(&api, "q", &["first body", "second body", "third body"]);
    api.put("users/ada", json!({ "password": "her password" }))
        .expect(201);
    let position = browse(&api, "q", "")[2]["position"]
        .as_str()
        .unwrap()
        .to_owned();
    let actions = [
        (
            "read.destructive",
            &api,
            "POST queues/%2F/q/get",
            r#"{"ackmode":"ack_requeue_false"}"#,
        ),
        (
            "message.delete",
            &api,
            &*format!("DELETE queues/%2F/q/messages/{position}"),
            "",
        ),
        (
            "move.start",
            &api,
            "POST moves",
            r#"{"vhost":"/","queue":"other","to_queue":"q","reason":"why <not>"}"#,
        ),
        ("move.start", &web, "POST api/queues/redrive?queue=q", ""),
        ("queue.purge", &api, "DELETE queues/%2F/q/contents", ""),
        ("queue.purge", &web, "DELETE api/queues/purge?queue=q", ""),
        ("queue.delete", &api, "DELETE queues/%2F/q", ""),
        (
            "queue.delete",
            &web,
            "DELETE api/queues/delete?queue=q.dlq",
            "",
        ),
        (
            "user.put",
            &api,
            "PUT users/ada",
            r#"{"password":"her next password"}"#,
        ),
        (
            "permission.put",
            &api,
            "PUT permissions/%2F/ada",
            r#"{"configure":"","write":"","read":""}"#,
        ),
        (
            "grant.put",
            &api,
            "POST grants",
            r#"{"user":"ada","right":"messages.read"}"#,
        ),
        ("key.put", &api, "POST keys", r#"{"user":"ada","name":"k"}"#),
        (
            "rule.put",
            &api,
            "PUT masking-rules/%2F/r",
            r#"{"queues":["none"],"fields":[{"in":"header","name":"h"}]}"#,
        ),
        (
            "definitions.import",
            &api,
            "POST definitions",
            r#"{"vhosts":[{"name":"v"}]}"#,
        ),
        ("user.delete", &api, "DELETE users/ada", ""),
    ];
    let calls = actions.map(|(_, web, request, body)| {
        let (method, path) = request.split_once(' ').unwrap();
        move || web.with("X-Reason", "why <not>").call(method, path, body)
    });
    let before = api.get("definitions").expect(200);
    cluster.postgres.sql(
        "ALTER TABLE postern.audit ADD CONSTRAINT closed CHECK (action = 'definitions.export') NOT VALID",
    );
    calls
        .iter()
        .for_each(|call| call().fails(503, "nothing was done"));
    assert_eq!(
        (
            api.get("definitions").expect(200),
            api.get("moves").expect(200)
        ),
        (before, json!([]))
    );
    assert_eq!(
        ready(&api, "q"),
        json!(["first body", "second body", "third body"])
    );

    cluster
        .postgres
        .sql("ALTER TABLE postern.audit DROP CONSTRAINT closed");
    calls.iter().for_each(|call| assert!(call().status < 300));
    api.delete("users/absent").expect(404);
    let trail = api
        .get(&format!("audit?user=guest&limit={}", actions.len()))
        .expect(200);
    assert_eq!(
        each(&trail, "action"),
        json!(Vec::from_iter(actions.iter().rev().map(|action| action.0)))
    );
    assert_eq!(
        each(&trail, "reason"),
        json!(vec!["why <not>"; actions.len()])
    );
    let older = api
        .get(&format!(
            "audit?limit=1&before={}",
            trail[0]["id"].as_str().unwrap()
        ))
        .expect(200);
    assert_eq!(older[0], trail[1]);
    let stored = cluster.postgres.sql("SELECT * FROM postern.audit_trail");
    assert!(
        stored.contains("why <not>") && !stored.contains(" body") && !stored.contains("her "),
        "{stored}"
    );
}

#[test]
fn purges_and_deletions_over_every_protocol_are_found_with_their_outcomes_and_counts() {
    let cluster = Cluster::start(1);
    let (api, amqp, mut native) = (cluster[1].api(), cluster[1].amqp(), cluster[1].client());
    for queue in ["Größe-A", "b", "c"] {
        amqp.declare(queue, json!({}));
        native.publish_all(queue, 0..3);
    }
    native.declare_fanout("x", &["b"]);
    api.delete("queues/%2F/c?if-empty=true&reason=Tidying%20up")
        .fails(400, "not empty");
    amqp.queue_purge("Größe-A".into(), Default::default())
        .wait();
    let between = api.get("audit?limit=1").expect(200)[0]["time"].take();
    cluster[1]
        .web()
        .delete("api/queues/purge?queue=c")
        .expect(200);
    native.ok("EXCHANGE_DELETE", json!({ "exchangeName": "x" }));
    native.ok("QUEUE_DELETE", json!({ "queueName": "b" }));
    amqp.queue_delete("c".into(), QueueDeleteOptions::default())
        .wait();
    amqp.queue_delete("absent".into(), QueueDeleteOptions::default())
        .wait();

    let found = |query: &str| {
        rows(
            &api.get(&format!("audit?{query}")).expect(200),
            &["action", "object", "detail", "outcome", "count"],
        )
    };
    let all = json!([
        ["queue.delete", "c", "over AMQP", "done", 0],
        ["queue.delete", "b", "over the native protocol", "done", 3],
        [
            "exchange.delete",
            "x",
            "over the native protocol",
            "done",
            null
        ],
        ["queue.purge", "c", "over HTTP messaging", "done", 3],
        ["queue.purge", "Größe-A", "over AMQP", "done", 3],
        ["queue.delete", "c", "if empty", "refused", null],
    ]);
    assert_eq!(found(""), all);
    let between = between.as_str().unwrap();
    for (query, expected) in [
        (
            "object=gr%C3%B6%C3%9Fe-a&action=queue.purge".to_owned(),
            &[4][..],
        ),
        ("object=303".to_owned(), &[]),
        ("object=%25".to_owned(), &[]),
        ("reason=tidy".to_owned(), &[5]),
        ("outcome=refused".to_owned(), &[5]),
        ("search=NATIVE".to_owned(), &[1, 2]),
        ("vhost=other".to_owned(), &[]),
        (format!("until={between}"), &[5]),
        (format!("since={between}&action=queue.p"), &[3, 4]),
    ] {
        assert_eq!(
            found(&query),
            json!(Vec::from_iter(expected.iter().map(|index| &all[index]))),
            "{query}"
        );
    }
    api.get("audit?since=yesterday").fails(400, "since");
    let printed = run(
        &mut cluster[1].command(&["audit", "--outcome", "refused", "--json"]),
        b"",
    )
    .output();
    assert!(
        printed.contains("is not empty") && !printed.contains("purge"),
        "{printed}"
    );
}

#[test]
fn only_the_records_within_the_retention_are_kept() {
    let mut cluster = Cluster::start(1);
    let api = cluster[1].api();
    api.put("vhosts/recent", "").expect(201);
    cluster.postgres.sql(
        "INSERT INTO postern.audit (at, action, actor, vhost, object, detail, reason)
         SELECT (extract(epoch FROM now() - interval '91 days') * 1e6)::int8, 'old', '', '', '', '', '' FROM generate_series(1, 5000)",
    );
    assert_eq!(
        api.get("audit?limit=1").expect(200)[0]["outcome"],
        "unknown"
    );
    cluster[1].stop();
    cluster[1].set("audit_retention", "90d");
    cluster[1].start();
    wait_until("the old ones are gone", || {
        cluster.postgres.rows_in("audit") == 1
    });
    assert_eq!(
        each(&api.get("audit").expect(200), "object"),
        json!(["recent"])
    );
}
