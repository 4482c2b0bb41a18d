//! What this broker has of RabbitMQ's features, and why it has no route for the others.

use postern_protocol::RABBITMQ_VERSION;
use serde_json::{Value, json};

use super::answer::no_content;
use super::caller::{Administrator, Manager};
use crate::frontends::web::{Answer, ApiError, Path, Route, ok};

/// RabbitMQ's flags for what Postern always has. Tools look for one before they use its feature.
const FEATURE_FLAGS: [(&str, &str); 11] = [
    ("detailed_queues_endpoint", "The route /api/queues/detailed"),
    (
        "drop_unroutable_metric",
        "Unroutable publishes that are dropped are counted",
    ),
    (
        "implicit_default_bindings",
        "Every queue is bound to the default exchange",
    ),
    ("maintenance_mode_status", "A node can be drained"),
    ("quorum_queue", "Queues of the type quorum"),
    (
        "rabbitmq_4.0.0",
        "Clients may treat this broker as RabbitMQ 4.0",
    ),
    (
        "rabbitmq_4.1.0",
        "Clients may treat this broker as RabbitMQ 4.1",
    ),
    (
        "rabbitmq_4.2.0",
        "Clients may treat this broker as RabbitMQ 4.2",
    ),
    ("stream_queue", "Queues of the type stream"),
    ("user_limits", "Limits on a user's connections and channels"),
    (
        "virtual_host_metadata",
        "A vhost has a description and tags",
    ),
];

/// A part of a path, and why there is no such route.
const LEFT_OUT: [(&str, &str); 10] = [
    (
        "/queues/quorum/",
        "a queue has no replicas of its own; PostgreSQL's standbys hold its copies",
    ),
    ("/actions", "a queue has no mirrors to synchronise"),
    ("/start/", "a vhost is never stopped"),
    (
        "/memory",
        "this route reports Erlang's memory use; see postern_message_memory_bytes in /metrics instead",
    ),
    ("/sessions", "Postern does not list AMQP 1.0 sessions"),
    ("/reset", "there is no statistics database to reset"),
    (
        "/auth/hash_password",
        "a password in a URL reaches logs; PUT the user with its password",
    ),
    ("/auth/attempts", "refused logins are in each node's log"),
    (
        "/config/effective",
        "this route reports Erlang's configuration, which Postern does not have",
    ),
    ("/federation", "Postern has no federation"),
];

pub fn routes() -> Vec<Route> {
    let nothing = async |_: Manager| ok(json!([]));
    vec![
        Route::get("/api/feature-flags", list)
            .like_rabbitmq("List the feature flags, which are all enabled"),
        Route::put("/api/feature-flags/{name}/enable", enable)
            .summary("Check that a feature flag is enabled")
            .or(204, "It is"),
        Route::get("/api/deprecated-features", nothing)
            .like_rabbitmq("List the deprecated features, of which there are none"),
        Route::get("/api/deprecated-features/used", nothing)
            .like_rabbitmq("List the deprecated features in use, of which there are none"),
        Route::get("/api/extensions", nothing)
            .like_rabbitmq("List the console's plugins, of which there are none"),
        Route::get("/api/version", async |_: Manager| ok(RABBITMQ_VERSION))
            .like_rabbitmq("Get the RabbitMQ version that this API follows"),
    ]
}

pub fn explain_missing(path: &str) -> String {
    let reason = LEFT_OUT.iter().find(|(part, _)| path.contains(part));
    format!(
        "there is no such route; {}",
        reason.map_or("/api/openapi.json lists them", |(_, reason)| reason)
    )
}

async fn list(_: Manager) -> Answer {
    let shown = |(name, description)| json!({ "name": name, "desc": description, "doc_url": "", "state": "enabled", "stability": "required", "provided_by": "postern" });
    ok(Value::from_iter(FEATURE_FLAGS.map(shown)))
}

async fn enable(_: Administrator, Path(name): Path<String>) -> Answer {
    match FEATURE_FLAGS.iter().any(|(known, _)| *known == name) {
        true => no_content(),
        false => Err(ApiError::bad(format!(
            "the feature flag {name:?} is unsupported"
        ))),
    }
}
