use postern_integration_tests::{Cluster, Web, each, wait_until};
use serde_json::{Value, json};

use super::{
    add_user, bind, browse, declare, finish_move, get, grant, publish, publish_to, ready, rows,
};

const BODY: &str = r#"{"card":"4242424242421234","total":9}"#;
const MASKED: &str = r#"{"card":"••••1234","total":9}"#;

fn fields() -> Value {
    json!([{ "in": "json", "name": "card", "method": "last4" }, { "in": "header", "name": "token" }])
}

fn put_rule(api: &Web, mut rule: Value) {
    rule["fields"] = fields();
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
fn a_rule_on_an_exchange_covers_what_is_or_was_bound_and_follows_dead_letters() {
    let mut cluster = Cluster::start(1);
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

    // No way leads there any more.
    api.delete("bindings/%2F/e/amq.fanout/q/work/~").expect(204);
    publish(&api, "work", &[BODY]);
    assert_eq!(ready(&api, "work"), json!([MASKED]));
    api.delete("queues/%2F/work").expect(204);
    assert_eq!(ready(&api, "dead"), json!([MASKED]));
    let coverage = api.get("masking-rules?details=true").expect(200)[0]["coverage"].take();
    assert_eq!(
        coverage,
        json!({ "queue_count": 1, "queues": ["dead"], "former_queues": ["dead"], "warnings": [] })
    );

    // An edit keeps that, and so does a cluster that is founded again from the database.
    api.put(
        "masking-rules/%2F/cards",
        json!({ "queues": ["opne"], "exchange": "amq.topik", "fields": fields() }),
    )
    .expect(204);
    cluster[1].kill();
    cluster[1].wipe();
    cluster[1].start();
    assert_eq!(ready(&api, "dead"), json!([MASKED]));
    assert_eq!(
        api.get("masking-rules?details=true").expect(200)[0]["coverage"]["warnings"],
        json!([
            r#"No queue matches "opne" now."#,
            r#"There is no exchange "amq.topik" in vhost "/"."#
        ])
    );
    api.delete("masking-rules/%2F/cards").expect(204);
    put_rule(&api, json!({ "queues": ["open"] }));
    assert_eq!(ready(&api, "dead"), json!([BODY]));
}

#[test]
fn a_covered_message_stays_masked_wherever_it_is_moved_until_its_rule_is_removed() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "pay", json!({}));
    declare(
        &api,
        "parking",
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed" }),
    );
    declare(&api, "failed", json!({}));
    api.put("vhosts/far", "").expect(201);
    api.put("queues/far/there", "").expect(201);
    publish(&api, "pay", &[BODY]);
    publish(&api, "parking", &[BODY]);
    put_rule(&api, json!({ "queues": ["pay"] }));
    let ada = add_user(&api, "ada");
    api.put(
        "permissions/far/ada",
        json!({ "configure": "", "write": ".*", "read": "" }),
    )
    .expect(201);
    grant(&api, "ada", "messages.read.unmasked");

    assert_eq!(
        finish_move(&ada, "pay", json!({ "to_queue": "parking" }))["moved"],
        1
    );
    assert_eq!(ready(&api, "parking"), json!([BODY, MASKED]));
    assert_eq!(
        each(&browse(&ada, "parking", "unmask=false"), "payload"),
        json!([BODY, MASKED])
    );
    assert_eq!(api.get("audit?action=read.").expect(200), json!([]));
    assert_eq!(ready(&ada, "parking"), json!([BODY, BODY]));
    assert_eq!(
        each(&api.get("audit?action=read.").expect(200), "object"),
        json!(["parking"])
    );

    get(&api, "parking", 2, "reject_requeue_false");
    wait_until("both are dead letters", || {
        ready(&api, "failed") == json!([BODY, MASKED])
    });
    let stopped = finish_move(&api, "failed", json!({ "to_origin": true }));
    assert!(
        stopped["moved"] == 1
            && stopped["summary"]
                .as_str()
                .unwrap()
                .contains("rule \"cards\""),
        "{stopped}"
    );
    finish_move(
        &ada,
        "failed",
        json!({ "to_vhost": "far", "to_queue": "there" }),
    );
    let there = || {
        rows(
            &api.get("queues/far/there/messages").expect(200)["messages"],
            &["payload", "death"],
        )
    };
    assert_eq!(there(), json!([[MASKED, null]]));
    api.delete("masking-rules/%2F/cards").expect(204);
    assert_eq!(there(), json!([[BODY, null]]));
}

#[test]
fn a_routing_key_is_masked_wherever_it_is_repeated_and_a_rule_can_be_tried_first() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(
        &api,
        "work",
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
    );
    declare(&api, "dead", json!({}));
    bind(&api, "amq.fanout", "work", "");
    publish_to(
        &api,
        "amq.fanout",
        "secret.1234",
        BODY,
        json!({ "headers": { "CC": ["secret.5678"] } }),
    );
    let rule = json!({ "queues": ["work"], "fields": [{ "in": "routing_key", "method": "last4" }, { "in": "json", "name": "crad" }] });
    let trial = api.post("masking-rules/%2F/keys/trial", &rule).expect(200);
    assert_eq!(
        rows(
            &json!([trial]),
            &[
                "coverage/queues",
                "sample_from",
                "sample/routing_key",
                "warnings"
            ]
        ),
        json!([[
            ["dead", "work"],
            "work",
            "••••1234",
            ["The sample has nothing at $.crad."]
        ]])
    );
    assert_eq!(api.get("masking-rules").expect(200), json!([]));

    api.put("masking-rules/%2F/keys", rule).expect(201);
    let taken = get(&api, "work", 1, "reject_requeue_false");
    cluster.wait_for_queue("dead", "messages_ready", 1);
    let dead = browse(&api, "dead", "");
    assert_eq!(dead[0]["death"]["routing_key"], "••••1234");
    assert!(
        !format!("{taken}{dead}").contains("secret"),
        "{taken}{dead}"
    );
    assert_eq!(
        each(&dead[0]["masking"]["fields"], "in"),
        json!(["routing_key"])
    );

    // A path's filter cannot test what a saved rule hides.
    put_rule(&api, json!({ "queues": ["dead"] }));
    let guess = json!({ "queues": ["dead"], "fields": [{ "in": "json", "name": "$[?@ == '4242424242421234']" }] });
    assert_eq!(
        api.post("masking-rules/%2F/cards/trial", guess).expect(200)["sample"]["masking"]["fields"],
        json!([])
    );
}

#[test]
fn a_dead_letter_takes_its_rules_to_a_queue_that_nothing_leads_to() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "work", json!({ "x-dead-letter-exchange": "" }));
    declare(&api, "failed", json!({}));
    api.post("bindings/%2F/e/amq.fanout/e/amq.topic", "")
        .expect(201);
    bind(&api, "amq.topic", "work", "#");
    let kill_one = |exchange, count| {
        publish_to(&api, exchange, "failed", BODY, json!({}));
        get(&api, "work", 1, "reject_requeue_false");
        cluster.wait_for_queue("failed", "messages_ready", count);
    };
    kill_one("amq.topic", 1);
    put_rule(&api, json!({ "exchange": "amq.topic" }));
    kill_one("amq.fanout", 2);
    publish(&api, "failed", &[BODY]);
    api.delete("queues/%2F/work").expect(204);
    assert_eq!(ready(&api, "failed"), json!([MASKED, MASKED, BODY]));
}
