use postern_integration_tests::{Client, Cluster, each};
use serde_json::{Value, json};

const FILE: &str = include_str!("definitions.json");

#[test]
fn a_file_imports_with_its_passwords_and_what_cannot_be_honoured_is_named() {
    let cluster = Cluster::start(3);
    let api = cluster[2].api();
    let report = api.post("definitions", FILE).expect(200);
    let one_each = json!({ "vhosts": 1, "topic_permissions": 1, "users": 1, "permissions": 1, "policies": 1, "exchanges": 1, "queues": 1, "bindings": 1 });
    let skipped = [
        "lottery in shop",
        "far in shop",
        "lottery to orders in shop",
    ];
    assert_eq!(
        (&report["imported"], each(&report["skipped"], "name")),
        (&one_each, json!(skipped))
    );
    assert_eq!(
        each(&report["warnings"], "name"),
        json!(["short in shop", "orders in shop"])
    );

    assert!(Client::log_in(cluster[3].address(), "shop", "ada", "wrong").is_err());
    let mut ada = Client::log_in(cluster[3].address(), "shop", "ada", "pw").unwrap();
    assert_eq!(
        ada.ok(
            "PUBLISH",
            json!({ "exchangeName": "events", "routingKey": "eu.fr", "message": 1 })
        )["routedQueues"],
        1
    );
    let queue = api.get("queues/shop/orders").expect(200);
    assert_eq!(
        (&queue["type"], &queue["effective_policy_definition"]),
        (&json!("quorum"), &json!({ "max-length": 1000 }))
    );

    let exported = api.get("definitions").expect(200);
    let typed = FILE
        .replace("60000", "\" 60000\"")
        .replace("true", "\"TRUE\"")
        .replace("\"queues\": [", "\"Queues\": [")
        .replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{typed}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(api.call("POST", "definitions", utf16).expect(200), report);
    assert_eq!(api.get("definitions").expect(200), exported);
    let conflict = api
        .post(
            "definitions/shop",
            json!({ "queues": [{ "name": "orders" }] }),
        )
        .expect(200);
    assert!(
        conflict["skipped"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("inequivalent"),
        "{conflict}"
    );
}

#[test]
fn an_invalid_file_changes_nothing() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let before = api.get("definitions").expect(200);
    for (right, wrong, words) in [
        ("\"bindings\": [", "\"bindings\": [[", "line"),
        (
            "60000",
            "-5",
            "queues[0] (orders in shop): invalid arg 'x-message-ttl'",
        ),
        (
            "\"priority\": 3",
            "\"priority\": \"high\"",
            "policies[0] (short in shop): priority must be a whole number",
        ),
        (
            "max-connections",
            "max-sockets",
            "users[0] (ada): \"max-sockets\" is not a known limit",
        ),
        ("\"topic\"", "\"topical\"", "topical"),
        (
            "\"destination\": \"orders\"",
            "\"destination\": \"absent\"",
            "no queue \"absent\"",
        ),
        (
            "\"name\": \"shop\"",
            "\"name\": \"store\"",
            "no vhost \"shop\"",
        ),
        (FILE, "{\"colours\":[]}", "must have one of the lists"),
    ] {
        api.post("definitions", FILE.replace(right, wrong))
            .fails(400, words);
    }
    assert_eq!(api.get("definitions").expect(200), before);
}

#[test]
fn an_export_recreates_what_every_protocol_has_made() {
    let [old, new] = [(); 2].map(|()| Cluster::start(1));
    let (mut client, api) = (old[1].client(), old[1].api());
    client.declare("z-dead");
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "a-work", "maxDeliveryCount": 2, "deadLetterQueue": "z-dead" }),
    );
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "private", "exclusive": true }),
    );
    client.declare_fanout("news", &["a-work", "private"]);
    old[1].web().get("consume/t?group=g").expect(204);
    super::add_user(&api, "ada");
    api.post(
        "grants",
        json!({ "user": "ada", "right": "messages.read", "pattern": "^a" }),
    )
    .expect(201);
    api.put(
        "masking-rules/%2F/r",
        json!({ "exchange": "news", "fields": [{ "in": "json", "name": "a" }] }),
    )
    .expect(201);

    let export = |cluster: &Cluster| {
        let mut file = cluster[1].api().get("definitions").expect(200);
        file["grants"][0]["id"] = Value::Null;
        file
    };
    assert_eq!(
        new[1].api().post("definitions", export(&old)).expect(200)["skipped"],
        json!([])
    );
    assert_eq!(
        (export(&new), each(&export(&new)["queues"], "name")),
        (export(&old), json!(["a-work", "t", "t::g", "z-dead"]))
    );
    new[1]
        .api()
        .as_user("ada", "ada")
        .get("queues/%2F/a-work/messages")
        .expect(200);
    new[1].client().ok(
        "QUEUE_DECLARE",
        json!({ "name": "a-work", "maxDeliveryCount": 2, "deadLetterQueue": "z-dead" }),
    );
    assert_eq!(
        new[1].web().get("api/groups?topic=t").expect(200)["groups"],
        json!(["g"])
    );
}

#[test]
fn an_import_opens_no_stock_login_and_its_changes_to_access_are_audited() {
    let cluster = Cluster::start_with(1, &[("admin_password", "secret")]);
    let api = cluster[1].api().as_user("guest", "secret");
    let mut file = json!({
    "users": [{ "name": "guest", "password": "guest", "tags": ["administrator"] }],
    "grants": [{ "user": "guest", "right": "messages.read.unmasked", "queue": "misspelt" }],
    });
    api.post("definitions", &file)
        .fails(400, "unknown field `queue`");
    file["grants"][0].as_object_mut().unwrap().remove("queue");
    assert_eq!(
        each(
            &api.post("definitions", &file).expect(200)["warnings"],
            "name"
        ),
        json!(["guest"])
    );
    cluster[1].api().get("whoami").expect(401);
    let trail = api.get("audit").body;
    assert!(
        trail.contains("user.put") && trail.contains("messages.read.unmasked on every queue"),
        "{trail}"
    );
}

#[test]
fn whatever_a_client_can_name_is_exported_and_imported() {
    let [source, target] = [(); 2].map(|()| Cluster::start(1));
    let (mut client, wide) = (source[1].client(), "語".repeat(255));
    client.declare(&wide);
    client
        .call("QUEUE_DECLARE", json!({ "name": "amq.mine" }))
        .unwrap_err()
        .assert("QUEUE_DECLARE_FAILED", &["amq."]);
    assert!(
        client
            .call(
                "EXCHANGE_DECLARE",
                json!({ "name": "amq.default", "type": "direct" })
            )
            .is_err()
    );
    source[1]
        .web()
        .post("publish/amq.mine", "m")
        .fails(400, "amq.");
    let mut export = source[1].api().get("definitions").expect(200);
    assert_eq!(
        target[1].api().post("definitions", &export).expect(200)["imported"]["queues"],
        1
    );
    export["bindings"] = json!([{
        "vhost": "/", "source": "amq.direct", "destination": wide, "destination_type": "queue", "routing_key": "k".repeat(256),
    }]);
    target[1]
        .api()
        .post("definitions", &export)
        .fails(400, "255");
}

#[test]
fn a_likely_slip_is_named() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    for (right, wrong, words) in [
        (
            "\"routing_key\": \"eu.#\"",
            "\"routingKey\": \"eu.#\"",
            "field \"routingKey\" has no effect",
        ),
        ("eu.#", "eu.# ", "white space in its routing_key"),
        ("^orders$", "^orders$ ", "white space in its pattern"),
        (
            "x-message-ttl",
            "message-ttl",
            "did you mean \"x-message-ttl\"",
        ),
        (
            "\"arguments\": {}",
            "\"arguments\": { \"X-Match\": \"any\" }",
            "did you mean \"x-match\"",
        ),
        (
            "\"arguments\": {}",
            "\"arguments\": { \"alternate-exchange\": \"a \" }",
            "white space in its alternate",
        ),
    ] {
        let report = api
            .post("definitions", FILE.replace(right, wrong))
            .expect(200);
        let mut reasons = ["skipped", "warnings"]
            .into_iter()
            .flat_map(|list| report[list].as_array().unwrap())
            .map(|each| each["reason"].as_str().unwrap());
        assert!(
            reasons.any(|reason| reason.contains(words)),
            "{words}: {report}"
        );
    }
    for (right, wrong, words) in [
        ("\"ada\"", "“ada”", "straight"),
        ("\"users\"", "// all\n\"users\"", "comments"),
    ] {
        api.post("definitions", FILE.replace(right, wrong))
            .fails(400, words);
    }
}

#[test]
fn an_import_says_what_it_did_and_a_broken_pattern_changes_nothing() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let import = |file: Value| api.post("definitions", file);
    let foreign =
        import(json!({ "queues": [], "topics": [{ "name": "t" }], "settings": { "a": 1 } }))
            .expect(200);
    assert_eq!(foreign["summary"], "Imported nothing. Skipped: 2.");

    let queue =
        json!({ "vhost": "/", "name": "q", "arguments": { "x-dead-letter-exchange": "absent" } });
    for (section, broken) in [
        (
            "policies",
            json!({ "vhost": "/", "name": "p", "pattern": "(", "definition": { "max-length": 1 } }),
        ),
        (
            "permissions",
            json!({ "vhost": "/", "user": "ada", "configure": "(", "write": "", "read": "" }),
        ),
        (
            "grants",
            json!({ "user": "ada", "right": "messages.read", "pattern": "(" }),
        ),
    ] {
        import(json!({ "users": [{ "name": "ada", "password_hash": "" }], "queues": [queue], section: [broken] })).fails(400, section);
        assert_eq!(api.get("queues").expect(200), json!([]));
    }
    let report = import(json!({ "queues": [queue] })).expect(200);
    assert_eq!(
        (&report["summary"], &report["skipped"]),
        (&json!("Imported 1 queue. Warnings: 1."), &json!([]))
    );
    assert_eq!(
        each(&report["warnings"], "reason"),
        json!([r#"it is imported, but its dead-letter exchange "absent" does not exist"#])
    );
}
