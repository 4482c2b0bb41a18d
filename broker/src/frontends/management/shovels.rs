//! Moves, as RabbitMQ's tools know them: shovels that delete themselves after the queue's first length.

use actix_web::HttpResponse;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::{Caller, InVhost, Manager, Named};
use super::moves::{self, NewMove, Shown};
use super::{node_name, ok};
use crate::admin::MessageTools;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    const PARAMETER: &str = "/api/parameters/shovel/{vhost}/{name}";
    const STATUS: &str = "/api/shovels/vhost/{vhost}/{name}";
    vec![
        Route::get("/api/shovels", "List the moves as shovels", list).like_rabbitmq(),
        Route::get(
            "/api/shovels/{vhost}",
            "List a vhost's moves as shovels",
            list,
        )
        .like_rabbitmq(),
        Route::get(STATUS, "One move as a shovel", get).like_rabbitmq(),
        Route::delete(STATUS, "Cancel it", moves::cancel).removes(),
        Route::get(PARAMETER, "One move as a shovel's parameter", get).like_rabbitmq(),
        Route::put(PARAMETER, "Start a one-shot shovel, which is a move", put)
            .or(201, "It has begun"),
        Route::delete(PARAMETER, "Cancel it", moves::cancel).removes(),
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
}

fn vhost_in(field: &str, uri: &str) -> Result<String, ApiError> {
    let path = uri
        .trim()
        .strip_prefix("amqp://")
        .filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let path = path.ok_or_else(|| {
        ApiError::BadRequest(format!(
            "{field} must name this cluster, as amqp:// or amqp:///vhost"
        ))
    })?;
    Ok(path
        .strip_prefix('/')
        .filter(|vhost| !vhost.is_empty())
        .map_or("/".into(), |vhost| {
            percent_decode_str(vhost).decode_utf8_lossy().into()
        }))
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
    value
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, field| !field.is_null()));
    json!({
        "vhost": shown.vhost, "name": shown.name, "type": "dynamic", "component": "shovel", "value": value,
        "node": node_name(caller.cluster.raft_status().leader.unwrap_or_default()),
        "state": if shown.stopped_because.is_some() { "terminated" } else { "running" }, "reason": shown.stopped_because,
        "src_uri": source, "src_queue": shown.queue, "dest_uri": destination, "dest_queue": shown.to_queue,
        "dest_exchange": shown.to_exchange, "forwarded": shown.moved,
        "remaining": shown.moved.map(|moved| shown.total.saturating_sub(moved)),
    })
}

async fn list(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(place): Path<InVhost>,
) -> Answer {
    ok(moves::listed(&caller, &tools, place)
        .await?
        .iter()
        .map(|shown| in_json(&caller, shown))
        .collect::<Value>())
}

async fn get(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(Named { vhost, name }): Path<Named>,
) -> Answer {
    let found = moves::listed(&caller, &tools, InVhost { vhost: Some(vhost) })
        .await?
        .into_iter()
        .find(|shown| shown.name == name);
    ok(in_json(
        &caller,
        &found.ok_or_else(|| ApiError::no_such("shovel", &name))?,
    ))
}

async fn put(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(Named { vhost, name }): Path<Named>,
    Json(Parameter { value }): Json<Parameter>,
) -> Answer {
    caller.check_sees(&vhost)?;
    if value.src_delete_after != Some("queue-length".into()) {
        return Err(ApiError::bad(
            "only one-shot shovels are offered: src-delete-after must be \"queue-length\"",
        ));
    } else if vhost_in("src-uri", &value.src_uri)? != vhost {
        return Err(ApiError::bad("src-uri must name the vhost in the path"));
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
    };
    moves::start(caller, tools, new)
        .await
        .map(|_| HttpResponse::Created().finish())
}
