//! HTTP messaging.

mod endpoint;
mod keys;
mod leases;
mod polls;
mod requests;
mod retries;
mod topics;
mod watchers;
mod watching;
mod webhooks;
mod wildcards;

use postern_integration_tests::{Response, Web, each};
use serde_json::Value;

#[track_caller]
fn publish(web: &Web, topic_and_query: &str, payload: &str) {
    web.post(&format!("publish/{topic_and_query}"), payload)
        .expect(202);
}

/// Waits for it.
#[track_caller]
fn take(web: &Web, topic: &str) -> Value {
    web.get(&format!("consume/{topic}?timeout=50s")).expect(200)
}

#[track_caller]
fn settle(web: &Web, verb: &str, message: &Value, query: &str) -> Response {
    let (topic, id) = (
        message["topic"].as_str().unwrap(),
        message["id"].as_str().unwrap(),
    );
    web.post(&format!("{verb}/{topic}/{id}{query}"), "")
}

/// The payloads that wait.
#[track_caller]
fn peek(web: &Web, topic: &str) -> Value {
    each(
        &web.get(&format!("api/queues/peek?queue={topic}&limit=1000"))
            .expect(200),
        "payload_text",
    )
}
