use postern_integration_tests::{Cluster, Web, each, wait_until};
use serde_json::{Value, json};

use super::{add_user, bind, browse, declare, end_of, get, publish, publish_to, ready, start_move};

const BODY: &str = r#"{"card":"4242424242421234","total":9}"#;
const MASKED: &str = r#"{"card":"••••1234","total":9}"#;

fn put_rule(api: &Web, mut rule: Value) {
    rule["fields"] = json!([{ "in": "json", "name": "card", "method": "last4" }, { "in": "header", "name": "token" }]);
    api.put("masking-rules/%2F/cards", rule).expect(201);
}

#[test]
fn a_rule_masks_what_is_shown_and_each_unmasked_read_is_audited() {
    let cluster = Cluster::start(3);
    let (api, ada) = (cluster[1].api(), add_user(&cluster[2].api(), "ada"));
    declare(&api, "pay", json!({}));
    put_rule(&api, json!({ "queues": ["pa*"] }));
    publish_to(
        &api,
        "amq.default",
        "pay",
        BODY,
        json!({ "headers": { "token": "t0ps3cret" } }),
    );
    publish(&api, "pay", &["card=4242"]);
    ada.get("queues/%2F/pay/messages")
        .fails(403, "messages.read");
    api.post(
        "grants",
        json!({ "user": "ada", "right": "messages.read", "vhost": "/" }),
    )
    .expect(201);
    api.post(
        "grants",
        json!({ "user": "ada", "right": "messages.read.unmasked", "pattern": "^other$" }),
    )
    .expect(201);

    let shown = browse(&ada, "pay", "");
    assert_eq!(
        (
            each(&shown, "payload"),
            &shown[0]["properties"]["headers"]["token"]
        ),
        (json!([MASKED, "••••"]), &json!("••••"))
    );
    let fields = json!([{ "in": "json", "name": "$.card", "method": "last4", "rule": "cards" }, { "in": "header", "name": "token", "method": "redact", "rule": "cards" }]);
    assert_eq!(
        shown[0]["masking"],
        json!({ "unmasked": false, "rules": ["cards"], "fields": fields, "body_hidden": null })
    );
    assert!(
        shown[1]["masking"]["body_hidden"]
            .as_str()
            .unwrap()
            .contains("not valid JSON")
    );
    let cut = ada
        .post(
            "queues/%2F/pay/get",
            json!({ "ackmode": "ack_requeue_true", "truncate": 12 }),
        )
        .expect(200);
    assert_eq!(cut[0]["payload"], r#"{"card":"•"#);
    assert_eq!(api.get("audit?action=read.").expect(200), json!([]));

    api.post(
        "grants",
        json!({ "user": "ada", "right": "messages.read.unmasked", "pattern": "^pay$" }),
    )
    .expect(201);
    let shown = browse(&ada, "pay", "reason=ticket%2077");
    assert_eq!(
        (&shown[0]["payload"], &shown[0]["masking"]["unmasked"]),
        (&json!(BODY), &json!(true))
    );
    let trail = api.get("audit?action=read.").expect(200);
    let record =
        json!(["user", "action", "object", "detail", "reason"].map(|field| each(&trail, field)));
    assert_eq!(
        record,
        json!([
            ["ada"],
            ["read.unmasked"],
            ["pay"],
            ["browse: 2 covered by cards"],
            ["ticket 77"]
        ])
    );
    assert_eq!(
        cluster[3].web().get("consume/pay").expect(200)["payload_text"],
        BODY
    );

    for (rule, words) in [
        (
            json!({ "queues": ["q"], "fields": [] }),
            "at least one field",
        ),
        (
            json!({ "queues": ["q"], "fields": [{ "in": "json", "name": "$[" }] }),
            "JSONPath",
        ),
        (
            json!({ "queues": ["q"], "fields": [{ "in": "property", "name": "colour" }] }),
            "app_id",
        ),
        (
            json!({ "exchange": "", "fields": [{ "in": "header", "name": "h" }] }),
            "default exchange",
        ),
    ] {
        api.put("masking-rules/%2F/bad", rule).fails(400, words);
    }
}

#[test]
fn a_rule_on_an_exchange_covers_what_is_bound_now_and_follows_dead_letters() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(
        &api,
        "work",
        json!({ "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "dead" }),
    );
    for queue in ["dead", "others-dead", "open"] {
        declare(&api, queue, json!({}));
        bind(&api, "amq.direct", queue, queue);
    }
    ["work", "others-dead"]
        .iter()
        .for_each(|queue| publish(&api, queue, &[BODY]));
    put_rule(&api, json!({ "exchange": "amq.topic" }));
    assert_eq!(ready(&api, "work"), json!([BODY]));
    api.post("bindings/%2F/e/amq.topic/e/amq.fanout", "")
        .expect(201);
    bind(&api, "amq.fanout", "work", "");

    assert_eq!(
        each(&get(&api, "work", 1, "reject_requeue_false"), "payload"),
        json!([MASKED])
    );
    wait_until("the dead letter is masked", || {
        ready(&api, "dead") == json!([MASKED])
    });
    assert_eq!(ready(&api, "others-dead"), json!([BODY]));
    assert_eq!(
        api.get("queues/%2F/dead").expect(200)["masking_rules"],
        json!(["cards"])
    );

    // Only the message's history now shows where it came from.
    api.delete("bindings/%2F/e/amq.direct/q/dead/dead")
        .expect(204);
    assert_eq!(ready(&api, "dead"), json!([MASKED]));
    let stopped = end_of(
        &api,
        &start_move(&api, "dead", json!({ "to_queue": "open" })),
    );
    assert!(
        stopped["moved"] == 0
            && stopped["stopped_because"]
                .as_str()
                .unwrap()
                .contains("\"cards\""),
        "{stopped}"
    );
    let ada = add_user(&api, "ada");
    api.post(
        "grants",
        json!({ "user": "ada", "right": "messages.read.unmasked" }),
    )
    .expect(201);
    assert_eq!(
        end_of(
            &ada,
            &start_move(&ada, "dead", json!({ "to_queue": "open" }))
        )["moved"],
        1
    );
}
