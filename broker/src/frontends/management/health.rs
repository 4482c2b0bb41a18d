//! RabbitMQ's health checks, each answered by what means the same here.

use std::sync::Arc;

use actix_web::HttpResponse;
use serde_json::{Value, json};

use super::answer::node_name;
use super::caller::Manager;
use super::overview;
use crate::admin::{ClusterStats, Readiness};
use crate::engine::Question;
use crate::frontends::web::{Answer, Path, Route, ok};

pub fn routes() -> Vec<Route> {
    let routes = [
        Route::get("/api/health/checks/alarms", all_serve)
            .like_rabbitmq("Whether every node that is up can take a publish"),
        Route::get("/api/health/checks/local-alarms", serves)
            .like_rabbitmq("Whether this node can take a publish"),
        Route::get("/api/health/checks/is-in-service", serves)
            .like_rabbitmq("Whether this node can take a publish"),
        Route::get("/api/health/checks/ready-to-serve-clients", serves)
            .like_rabbitmq("Whether this node can take a publish"),
        Route::get("/api/health/checks/virtual-hosts", queues_are_served)
            .like_rabbitmq("Whether every queue is served"),
        Route::get("/api/health/checks/node-is-quorum-critical", is_dispensable)
            .like_rabbitmq("Whether a majority would outlast this node"),
        Route::get(
            "/api/health/checks/below-node-connection-limit",
            is_below_limit,
        )
        .like_rabbitmq("Whether this node can take another client"),
        Route::get("/api/health/checks/port-listener/{port}", listens_on)
            .like_rabbitmq("Whether this node listens on a port"),
        Route::get("/api/health/checks/protocol-listener/{protocol}", speaks)
            .like_rabbitmq("Whether this node serves a protocol"),
        Route::get("/api/aliveness-test/{vhost}", is_alive)
            .like_rabbitmq("Whether the vhost is there, and this node can take a publish"),
    ];
    let may_fail =
        |route: Route| route.answers::<Value>(503, "The check has failed, and `reason` says why");
    routes.map(may_fail).into()
}

fn verdict(failure: Option<impl Into<String>>) -> Answer {
    let Some(reason) = failure else {
        return ok(json!({ "status": "ok" }));
    };
    Ok(HttpResponse::ServiceUnavailable()
        .json(json!({ "status": "failed", "reason": reason.into(), "alarms": [] })))
}

async fn serves(_: Manager, readiness: Arc<Readiness>) -> Answer {
    verdict(readiness.obstacle_to_serving())
}

async fn is_alive(caller: Manager, readiness: Arc<Readiness>, Path(vhost): Path<String>) -> Answer {
    caller.check_sees(&vhost)?;
    verdict(readiness.obstacle_to_serving())
}

async fn all_serve(_: Manager, stats: Arc<ClusterStats>) -> Answer {
    let reports = stats.ask_all(Question::Summary).await;
    let mut summaries = reports.iter().map(|report| &report.summary);
    let failing = summaries.find(|summary| !summary.has_lease || !summary.is_database_up);
    let name = failing.map(|summary| node_name(summary.node));
    verdict(name.map(|name| format!("{name} lacks its database or a majority")))
}

async fn queues_are_served(caller: Manager, stats: Arc<ClusterStats>) -> Answer {
    let declared = caller.cluster.catalog().queues().count();
    let reports = stats.ask_all(Question::Summary).await;
    let served: usize = reports.iter().map(|report| report.summary.queues).sum();
    verdict((served < declared).then(|| format!("{} queues are not served now", declared - served)))
}

async fn is_dispensable(caller: Manager) -> Answer {
    let up = caller.cluster.live_runs().len();
    let members = caller.cluster.raft_members().len();
    let left = up.saturating_sub(1);
    let is_critical = members > 1 && 2 * left <= members;
    verdict(is_critical.then(|| format!("without this node, only {left} of {members} would be up")))
}

async fn is_below_limit(_: Manager, readiness: Arc<Readiness>) -> Answer {
    verdict(readiness.is_full().then_some("max_connections is reached"))
}

async fn listens_on(_: Manager, stats: Arc<ClusterStats>, Path(port): Path<u16>) -> Answer {
    has_listener(&stats, "port", json!(port)).await
}

async fn speaks(_: Manager, stats: Arc<ClusterStats>, Path(protocol): Path<String>) -> Answer {
    let protocol = protocol.to_ascii_lowercase().replace("amqp091", "amqp");
    has_listener(&stats, "protocol", json!(protocol)).await
}

async fn has_listener(stats: &ClusterStats, field: &str, wanted: Value) -> Answer {
    let own = stats.ask(stats.cluster.node(), Question::Summary).await;
    let has = own.is_some_and(|report| {
        overview::listeners(&report.summary).any(|listener| listener[field] == wanted)
    });
    verdict((!has).then(|| format!("no listener has the {field} {wanted}")))
}
