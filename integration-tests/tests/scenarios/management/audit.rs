use postern_integration_tests::{Cluster, each};
use serde_json::json;

use super::{browse, declare, publish, ready};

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
