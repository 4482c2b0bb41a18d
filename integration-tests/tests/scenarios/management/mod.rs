//! The management API, and the commands that call it.

mod access;
mod audit;
mod browse;
mod cli;
mod conditions;
mod consequences;
mod definitions;
mod every_route;
mod masking;
mod moves;
mod objects;
mod problems;
mod read;
mod replay;
mod route_table;
mod search;
mod sessions;
mod start_up;
mod tools;
mod topology_commands;

use postern_integration_tests::{Web, each, wait_for};
use serde_json::{Value, json};

/// With the management tag, every permission in `/`, and its name as its password.
fn add_user(api: &Web, name: &str) -> Web {
    api.put(
        &format!("users/{name}"),
        json!({ "password": name, "tags": "management" }),
    )
    .expect(201);
    api.put(
        &format!("permissions/%2F/{name}"),
        json!({ "configure": ".*", "write": ".*", "read": ".*" }),
    )
    .expect(201);
    api.as_user(name, name)
}

#[track_caller]
fn declare(api: &Web, queue: &str, arguments: Value) {
    api.put(
        &format!("queues/%2F/{queue}"),
        json!({ "arguments": arguments }),
    )
    .expect(201);
}

#[track_caller]
fn bind(api: &Web, exchange: &str, queue: &str, key: &str) {
    api.post(
        &format!("bindings/%2F/e/{exchange}/q/{queue}"),
        json!({ "routing_key": key }),
    )
    .expect(201);
}

/// Returns the report.
#[track_caller]
fn publish_to(api: &Web, exchange: &str, key: &str, payload: &str, properties: Value) -> Value {
    let message = json!({ "routing_key": key, "payload": payload, "properties": properties });
    api.post(&format!("exchanges/%2F/{exchange}/publish"), message)
        .expect(200)
}

#[track_caller]
fn publish(api: &Web, queue: &str, payloads: &[&str]) {
    for payload in payloads {
        assert_eq!(
            publish_to(api, "amq.default", queue, payload, json!({}))["outcome"],
            "confirmed"
        );
    }
}

#[track_caller]
fn browse(api: &Web, queue: &str, query: &str) -> Value {
    api.get(&format!("queues/%2F/{queue}/messages?{query}"))
        .expect(200)["messages"]
        .take()
}

#[track_caller]
fn ready(api: &Web, queue: &str) -> Value {
    each(&browse(api, queue, "limit=500"), "payload")
}

#[track_caller]
fn get(api: &Web, queue: &str, count: u32, ackmode: &str) -> Value {
    api.post(
        &format!("queues/%2F/{queue}/get"),
        json!({ "count": count, "ackmode": ackmode }),
    )
    .expect(200)
}

#[track_caller]
fn grant(api: &Web, user: &str, right: &str) {
    api.post("grants", json!({ "user": user, "right": right }))
        .expect(201);
}

#[track_caller]
fn preview_move(api: &Web, queue: &str, mut order: Value) -> Value {
    (order["vhost"], order["queue"]) = (json!("/"), json!(queue));
    api.post("moves?dry_run=true", order).expect(200)
}

/// Returns how it ended.
#[track_caller]
fn finish_move(api: &Web, queue: &str, order: Value) -> Value {
    end_of(api, &start_move(api, queue, order))
}

/// These fields of each item.
fn rows(list: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| {
        Value::from_iter(
            fields
                .iter()
                .map(|field| item.pointer(&format!("/{field}")).cloned()),
        )
    };
    list.as_array().unwrap().iter().map(row).collect()
}

/// Returns its path.
#[track_caller]
fn start_move(api: &Web, queue: &str, mut order: Value) -> String {
    (order["vhost"], order["queue"], order["reason"]) = (json!("/"), json!(queue), json!("a test"));
    format!(
        "moves/%2F/{}",
        api.post("moves", order).expect(201)["name"]
            .as_str()
            .unwrap()
    )
}

#[track_caller]
fn end_of(api: &Web, path: &str) -> Value {
    wait_for("the move has ended", || {
        Some(api.get(path).expect(200)).filter(|known| known["state"] != "running")
    })
}
