//! Moves, as RabbitMQ's tools know them: shovels that delete themselves after the queue's first length.

use std::sync::Arc;

use actix_web::HttpResponse;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::node_name;
use super::caller::{Caller, InVhost, Manager, Named};
use super::moves::{self, NewMove, Shown};
use crate::admin::MessageTools;
use crate::frontends::web::{Answer, ApiError, Json, Route, ok};

pub fn routes() -> Vec<Route> {
    const PARAMETER: &str = "/api/parameters/shovel/{vhost}/{name}";
    const STATUS: &str = "/api/shovels/vhost/{vhost}/{name}";
    vec![
        Route::get("/api/shovels", list).like_rabbitmq("List the message moves as shovels"),
        Route::get("/api/shovels/{vhost}", list)
            .like_rabbitmq("List a vhost's message moves as shovels"),
        Route::get("/api/parameters/shovel", list)
            .like_rabbitmq("List the message moves as shovel parameters"),
        Route::get("/api/parameters/shovel/{vhost}", list)
            .like_rabbitmq("List a vhost's message moves as shovel parameters"),
        Route::get(STATUS, get).like_rabbitmq("Get one message move as a shovel"),
        Route::delete(STATUS, moves::remove)
            .removes("Delete a shovel, which cancels its message move"),
        Route::get(PARAMETER, get).like_rabbitmq("Get one message move as a shovel parameter"),
        Route::put(PARAMETER, put)
            .summary("Start a one-shot shovel, which runs as a message move")
            .or(201, "It has begun"),
        Route::delete(PARAMETER, moves::remove)
            .removes("Delete a shovel parameter, which cancels its message move"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Parameter {
    value: Shovel,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Shovel {
    /// `amqp://`, or `amqp:///vhost`.
    src_uri: String,
    src_queue: String,
    /// Must be `queue-length`.
    #[serde(alias = "delete-after")]
    src_delete_after: Option<Value>,
    dest_uri: String,
    dest_queue: Option<String>,
    dest_exchange: Option<String>,
    dest_exchange_key: Option<String>,
    /// Go on even if a full queue then drops or dead-letters its oldest messages.
    #[serde(default)]
    may_drop: bool,
}

fn vhost_in(field: &str, uri: &str) -> Result<String, ApiError> {
    match uri.trim().strip_prefix("amqp://") {
        Some("" | "/") => Ok("/".into()),
        Some(path) if path.starts_with('/') => {
            Ok(percent_decode_str(&path[1..]).decode_utf8_lossy().into())
        }
        _ => Err(ApiError::BadRequest(format!(
            "{field} must name this cluster, as amqp:// or amqp:///vhost"
        ))),
    }
}

/// Has the fields of both a status and a parameter.
fn in_json(caller: &Caller, shown: &Shown) -> Value {
    let [source, destination] = [&shown.vhost, &shown.to_vhost]
        .map(|vhost| format!("amqp:///{}", utf8_percent_encode(vhost, NON_ALPHANUMERIC)));
    let mut value = json!({
        "src-protocol": "amqp091", "src-uri": source, "src-queue": shown.queue, "src-delete-after": "queue-length",
        "dest-protocol": "amqp091", "dest-uri": destination, "dest-queue": shown.to_queue,
        "dest-exchange": shown.to_exchange, "dest-exchange-key": shown.routing_key, "ack-mode": "on-confirm",
    });
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| !field.is_null());
    }
    json!({
        "vhost": shown.vhost, "name": shown.name, "type": "dynamic", "component": "shovel", "value": value,
        "node": node_name(caller.cluster.raft_status().leader.unwrap_or_default()),
        "state": if shown.stopped_because.is_some() { "terminated" } else { "running" }, "reason": shown.stopped_because,
        "src_uri": source, "src_queue": shown.queue, "dest_uri": destination, "dest_queue": shown.to_queue,
        "dest_exchange": shown.to_exchange, "forwarded": shown.moved,
        "remaining": shown.moved.map(|moved| shown.total.saturating_sub(moved)),
    })
}

async fn list(caller: Manager, tools: Arc<MessageTools>, place: InVhost) -> Answer {
    let moves = moves::listed(&caller, &tools, place).await?;
    let shovels = moves.iter().map(|shown| in_json(&caller, shown));
    ok(shovels.collect::<Value>())
}

async fn get(caller: Manager, tools: Arc<MessageTools>, Named { vhost, name }: Named) -> Answer {
    let moves = moves::listed(&caller, &tools, InVhost { vhost: Some(vhost) }).await?;
    let found = moves.iter().find(|shown| shown.name == name);
    let found = found.ok_or_else(|| ApiError::no_such("shovel", &name))?;
    ok(in_json(&caller, found))
}

async fn put(
    caller: Manager,
    tools: Arc<MessageTools>,
    Named { vhost, name }: Named,
    Json(Parameter { value }): Json<Parameter>,
) -> Answer {
    caller.check_sees(&vhost)?;
    if value.src_delete_after != Some("queue-length".into()) {
        return Err(ApiError::bad(
            "only one-shot shovels are offered: src-delete-after must be \"queue-length\"",
        ));
    } else if vhost_in("src-uri", &value.src_uri)? != vhost {
        return Err(ApiError::bad(
            "src-uri must name the same vhost as the request's path",
        ));
    }
    let given = Some(caller.auditor.reason.clone()).filter(|reason| !reason.trim().is_empty());
    let new = NewMove {
        vhost,
        queue: value.src_queue,
        to_vhost: Some(vhost_in("dest-uri", &value.dest_uri)?),
        to_queue: value.dest_queue,
        to_exchange: value.dest_exchange,
        routing_key: value.dest_exchange_key,
        reason: given.unwrap_or_else(|| format!("shovel {name:?}")),
        name: Some(name),
        may_drop: value.may_drop,
        ..NewMove::default()
    };
    moves::start(caller.0, tools, new).await?;
    Ok(HttpResponse::Created().finish())
}
