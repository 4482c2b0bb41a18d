//! What operators are shown of the stored things, to compare with what the release showed.

use postern_integration_tests::{Node, Postgres, wait_for};
use serde_json::{Value, json};

const DEFINED: [&str; 9] = [
    "vhosts",
    "users",
    "permissions",
    "exchanges",
    "queues",
    "bindings",
    "policies",
    "masking_rules",
    "grants",
];

pub fn by_the_api(node: &Node) -> Value {
    let api = node.api();
    let mut shown = json!({});
    let definitions = api.get("definitions").expect(200);
    for kind in DEFINED {
        assert!(
            definitions[kind][0].is_object(),
            "the definitions have no {kind}"
        );
        shown[kind] = definitions[kind].clone();
    }
    for path in [
        "keys",
        "queues/%2F/ready/messages",
        "queues/%2F/from-amqp/messages",
        "queues/%2F/dead/messages?state=dead",
        "queues/%2F/stream/stream?start=first",
    ] {
        shown[path] = api.get(path).expect(200);
    }
    shown["moves"] = wait_for("each move's source has answered", || {
        let moves = api.get("moves").expect(200);
        let are_known = moves
            .as_array()
            .unwrap()
            .iter()
            .all(|known| !known["moved"].is_null());
        are_known.then_some(moves)
    });
    shown
}

/// Without the queues that a start changes, and with the deadlines as they were before the shift.
pub fn by_the_views(postgres: &Postgres, shift_seconds: i64) -> Value {
    let rows = |query: &str| -> Value {
        let text = postgres.sql(&format!(
            "SET timezone = 'UTC'; SELECT json_agg(found) FROM ({query}) found"
        ));
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("no rows from {query}"))
    };
    let messages = format!(
        "SELECT vhost, queue, state, position, message_id, exchange, routing_key, published_at, appended_at,
                due_at - interval '{shift_seconds} s' AS due_at,
                expires_at - interval '{shift_seconds} s' AS expires_at,
                priority, failures, dead_reason, size, headers, encode(sha256(body), 'hex') AS body_sha256
         FROM postern.message_contents WHERE queue NOT LIKE 'unfinished%'
         ORDER BY vhost, queue, state, priority, position, due_at"
    );
    let summaries =
        "SELECT * FROM postern.queue_summaries WHERE queue NOT LIKE 'unfinished%' ORDER BY 1, 2";
    json!({
        "message_contents": rows(&messages),
        "queue_summaries": rows(summaries),
        "failed_publish_contents": rows("SELECT * FROM postern.failed_publish_contents ORDER BY id"),
        "audit_trail": rows("SELECT * FROM postern.audit_trail ORDER BY id"),
    })
}

/// An object may have gained fields; all else must be equal.
pub fn assert_kept(recorded: &Value, found: &Value, place: &str) {
    match (recorded, found) {
        (Value::Object(fields), Value::Object(found)) => {
            for (name, value) in fields {
                let found = found
                    .get(name)
                    .unwrap_or_else(|| panic!("{place} has lost {name}"));
                assert_kept(value, found, &format!("{place}.{name}"));
            }
        }
        (Value::Array(items), Value::Array(found)) if items.len() == found.len() => {
            for (index, (item, found)) in items.iter().zip(found).enumerate() {
                assert_kept(item, found, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(found, recorded, "{place} is not what the release showed"),
    }
}
