//! Every kind of object in the catalog. There are two sets, each with a vhost and a user of its name, since
//! Raft's snapshot and its log have different formats.

use postern_integration_tests::{Client, Node, Web, each};
use serde_json::{Value, json};

use super::end_of_move;
use super::recording::LONG_MILLIS;

pub const IN_SNAPSHOT: &str = "in-snapshot";
pub const IN_LOG: &str = "in-log";
const PASSWORD: &str = "a recorded password";

/// Returns the API keys that the broker generated.
pub fn fill(node: &Node, name: &str) -> Value {
    let api = node.api();
    api.put(&format!("vhosts/{name}"), "").expect(201);
    add_queues(node, name);
    add_routes(&api, name);
    add_user_and_rules(&api, name);
    add_a_stopped_move(&api, name);
    add_and_remove_one_of_each(&api, name);

    let web = node.web().as_user("guest", "guest");
    web.post(
        "api/topics",
        json!({ "name": name, "policy": "drop-oldest", "retain": "24h" }),
    )
    .expect(201);
    web.post("api/groups", json!({ "topic": name, "group": "group" }))
        .expect(201);

    let add_key = |key: Value| api.post("keys", key).expect(201);
    add_key(json!({ "user": name, "name": "registered", "key": format!("key-{name}") }));
    let generated = add_key(json!({ "user": name, "name": "generated" }));
    let revoked = add_key(json!({ "user": name, "name": "revoked" }));
    api.delete(&format!("keys/{}", revoked["id"].as_str().unwrap()))
        .expect(204);
    json!({ "generated": generated["key"], "revoked": revoked["key"] })
}

fn add_queues(node: &Node, vhost: &str) {
    let tuned = json!({
        "x-message-ttl": 60_000, "x-expires": LONG_MILLIS, "x-max-length": 7, "x-max-length-bytes": 7000,
        "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "shop", "x-dead-letter-routing-key": "dead",
        "x-max-priority": 4, "x-delivery-limit": 3, "x-single-active-consumer": true, "x-consumer-timeout": 90_000,
        "x-delayed-retry-min": 100, "x-delayed-retry-max": 900, "x-delayed-retry-multiplier": 3,
        "x-message-deduplication": true, "x-cache-ttl": 5000,
    });
    for (queue, arguments) in [
        ("orders", json!({ "x-queue-type": "quorum" })),
        ("tagged", json!({})),
        ("rest", json!({})),
        ("stuck", json!({})),
        ("tuned", tuned),
        (
            "log",
            json!({ "x-queue-type": "stream", "x-max-age": "7D", "x-max-length-bytes": 9000 }),
        ),
    ] {
        node.api()
            .put(
                &format!("queues/{vhost}/{queue}"),
                json!({ "arguments": arguments }),
            )
            .expect(201);
    }
    let mut client = Client::log_in(node.address(), vhost, "guest", "guest").unwrap();
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "naïve 队列", "maxDeliveryCount": 2, "deadLetterQueue": "rest" }),
    );
}

fn add_routes(api: &Web, vhost: &str) {
    for (exchange, options) in [
        (
            "shop",
            json!({ "type": "topic", "arguments": { "alternate-exchange": "rest" } }),
        ),
        ("rest", json!({ "type": "fanout" })),
        ("by-header", json!({ "type": "headers", "internal": true })),
        ("unbound", json!({ "type": "direct", "auto_delete": true })),
        (
            "spread",
            json!({ "type": "x-consistent-hash", "arguments": { "hash-header": "customer" } }),
        ),
        (
            "later",
            json!({ "type": "x-delayed-message", "arguments": { "x-delayed-type": "direct" } }),
        ),
    ] {
        api.put(&format!("exchanges/{vhost}/{exchange}"), options)
            .expect(201);
    }
    for (ends, binding) in [
        ("shop/q/orders", json!({ "routing_key": "order.*" })),
        ("shop/e/by-header", json!({ "routing_key": "tag.#" })),
        (
            "by-header/q/tagged",
            json!({ "arguments": { "x-match": "all", "colour": "red", "size": 7 } }),
        ),
        ("rest/q/rest", json!({})),
        ("spread/q/tuned", json!({ "routing_key": "3" })),
    ] {
        api.post(&format!("bindings/{vhost}/e/{ends}"), binding)
            .expect(201);
    }
}

fn add_user_and_rules(api: &Web, name: &str) {
    api.put(
        &format!("users/{name}"),
        json!({ "password": PASSWORD, "tags": "management" }),
    )
    .expect(201);
    let permissions = json!({ "configure": "^own", "write": "^shop$", "read": "^orders$" });
    api.put(&format!("permissions/{name}/{name}"), permissions)
        .expect(201);
    let for_http = json!({ "configure": "", "write": ".*", "read": format!("^{name}") });
    api.put(&format!("permissions/%2F/{name}"), for_http)
        .expect(201);

    let definition = json!({ "max-length": 1, "overflow": "reject-publish" });
    let policy = json!({ "pattern": "^rest$", "apply-to": "queues", "priority": 3, "definition": definition });
    api.put(&format!("policies/{name}/short"), policy)
        .expect(201);

    let fields = json!([
        { "in": "json", "name": "card", "method": "last4" },
        { "in": "header", "name": "token" },
        { "in": "property", "name": "app_id" },
    ]);
    let rule = json!({ "queues": ["ord*"], "exchange": "by-header", "fields": fields });
    api.put(&format!("masking-rules/{name}/cards"), rule)
        .expect(201);
    for (right, pattern) in [
        ("messages.read", "^orders$"),
        ("messages.read.unmasked", "^tagged$"),
    ] {
        api.post(
            "grants",
            json!({ "user": name, "right": right, "vhost": name, "pattern": pattern }),
        )
        .expect(201);
    }
}

fn add_a_stopped_move(api: &Web, vhost: &str) {
    publish(
        api,
        vhost,
        "amq.default",
        json!({ "routing_key": "stuck", "payload": "has nowhere to go" }),
    );
    let order = json!({ "vhost": vhost, "name": "stuck", "queue": "stuck", "to_exchange": "unbound", "reason": "a try" });
    api.post("moves", order).expect(201);
    assert_eq!(end_of_move(api, vhost, "stuck")["state"], "stopped");
}

/// None of these may come back.
fn add_and_remove_one_of_each(api: &Web, vhost: &str) {
    let rule = json!({ "queues": ["gone"], "fields": [{ "in": "header", "name": "gone" }] });
    let objects = [
        ("vhosts/gone".to_owned(), json!({})),
        ("users/gone".to_owned(), json!({ "password": PASSWORD })),
        (
            format!("permissions/{vhost}/gone"),
            json!({ "configure": "", "write": "", "read": "" }),
        ),
        (format!("queues/{vhost}/gone"), json!({})),
        (
            format!("exchanges/{vhost}/gone"),
            json!({ "type": "direct" }),
        ),
        (
            format!("policies/{vhost}/gone"),
            json!({ "pattern": "^gone$", "definition": { "max-length": 1 } }),
        ),
        (format!("masking-rules/{vhost}/gone"), rule),
    ];
    for (path, object) in &objects {
        api.put(path, object).expect(201);
    }
    for (path, _) in objects.iter().rev() {
        api.with("X-Reason", "not needed").delete(path).expect(204);
    }
    let binding = json!({ "source": "shop", "destination": "stuck", "destination_type": "queue", "routing_key": "gone" });
    api.post(
        &format!("definitions/{vhost}"),
        json!({ "bindings": [binding] }),
    )
    .expect(200);
    api.delete(&format!("bindings/{vhost}/e/shop/q/stuck/gone"))
        .expect(204);
}

/// That the objects have their effect. `shown` compares their fields.
pub fn check(node: &Node, name: &str, keys: &Value) {
    let user = node.api().as_user(name, PASSWORD);
    let send = |key: &str| {
        let properties = json!({ "headers": { "colour": "red", "size": 7 } });
        let payload = r#"{"card":"4242424242421234"}"#;
        publish(
            &user,
            name,
            "shop",
            json!({ "routing_key": key, "payload": payload, "properties": properties }),
        )
    };
    assert_eq!(send("order.placed")["stored_in"], json!(["orders"]));
    assert_eq!(send("tag.new")["stored_in"], json!(["tagged"]));
    assert_eq!(send("gone")["stored_in"], json!(["rest"]));
    assert_eq!(
        send("gone")["refused_by"],
        json!(["rest"]),
        "the policy allows one message"
    );

    let payloads = |queue| {
        each(
            &user
                .get(&format!("queues/{name}/{queue}/messages"))
                .expect(200)["messages"],
            "payload",
        )
    };
    assert_eq!(payloads("orders"), json!([r#"{"card":"••••1234"}"#]));
    assert_eq!(
        payloads("tagged"),
        json!([r#"{"card":"4242424242421234"}"#])
    );
    user.get(&format!("queues/{name}/rest/messages"))
        .fails(403, "messages.read");
    user.put(&format!("queues/{name}/own"), "").expect(201);
    user.put(&format!("queues/{name}/other"), "")
        .fails(403, "configure");

    let with_key = |key: &str| node.web().with("Authorization", &format!("Bearer {key}"));
    with_key(keys["revoked"].as_str().unwrap())
        .post(&format!("publish/{name}"), "refused")
        .expect(401);
    with_key(keys["generated"].as_str().unwrap())
        .post(&format!("publish/{name}"), "for both")
        .expect(202);
    for topic in [name, &format!("{name}::group")] {
        let taken = with_key(&format!("key-{name}"))
            .get(&format!("consume/{topic}?timeout=50s&auto_ack=true"));
        assert_eq!(taken.expect(200)["payload_text"], "for both");
    }
}

#[track_caller]
fn publish(api: &Web, vhost: &str, exchange: &str, message: Value) -> Value {
    api.post(&format!("exchanges/{vhost}/{exchange}/publish"), message)
        .expect(200)
}
