//! RabbitMQ's health checks, each answered by what means the same here.

use actix_web::HttpResponse;
use serde_json::{Value, json};

use super::caller::Manager;
use super::{node_name, ok, overview};
use crate::admin::ClusterStats;
use crate::admin::Readiness;
use crate::engine::Question;
use crate::frontends::web::{Answer, Path, Route};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    let routes = [
        Route::get(
            "/api/health/checks/alarms",
            "Whether every node that is up can take a publish",
            all_serve,
        ),
        Route::get(
            "/api/health/checks/local-alarms",
            "Whether this node can take a publish",
            serves,
        ),
        Route::get(
            "/api/health/checks/is-in-service",
            "Whether this node can take a publish",
            serves,
        ),
        Route::get(
            "/api/health/checks/ready-to-serve-clients",
            "Whether this node can take a publish",
            serves,
        ),
        Route::get(
            "/api/health/checks/virtual-hosts",
            "Whether every queue is served",
            queues_are_served,
        ),
        Route::get(
            "/api/health/checks/node-is-quorum-critical",
            "Whether a majority would outlast this node",
            is_dispensable,
        ),
        Route::get(
            "/api/health/checks/below-node-connection-limit",
            "Whether this node has room for a client",
            has_room,
        ),
        Route::get(
            "/api/health/checks/port-listener/{port}",
            "Whether this node listens on a port",
            listens_on,
        ),
        Route::get(
            "/api/health/checks/protocol-listener/{protocol}",
            "Whether this node serves a protocol",
            speaks,
        ),
        Route::get(
            "/api/aliveness-test/{vhost}",
            "Whether the vhost is there, and this node can take a publish",
            is_alive,
        ),
    ];
    routes
        .map(|route| {
            route
                .like_rabbitmq()
                .answers::<Value>(503, "The check has failed, and `reason` says why")
        })
        .into()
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

async fn is_alive(
    Manager(caller): Manager,
    readiness: Arc<Readiness>,
    Path(vhost): Path<String>,
) -> Answer {
    caller.check_sees(&vhost)?;
    verdict(readiness.obstacle_to_serving())
}

async fn all_serve(_: Manager, stats: Arc<ClusterStats>) -> Answer {
    let reports = stats.ask_all(Question::Summary).await;
    let failing = reports
        .iter()
        .map(|report| &report.summary)
        .find(|summary| !summary.has_lease || !summary.is_database_up);
    verdict(failing.map(|summary| {
        format!(
            "{} lacks its database or a majority",
            node_name(summary.node)
        )
    }))
}

async fn queues_are_served(Manager(caller): Manager, stats: Arc<ClusterStats>) -> Answer {
    let declared = caller.cluster.catalog().queues().count();
    let served: usize = stats
        .ask_all(Question::Summary)
        .await
        .iter()
        .map(|report| report.summary.queues)
        .sum();
    verdict((served < declared).then(|| format!("{} queues are not served now", declared - served)))
}

async fn is_dispensable(Manager(caller): Manager) -> Answer {
    let (up, members) = (
        caller.cluster.live_runs().len(),
        caller.cluster.raft_members().len(),
    );
    let left = up.saturating_sub(1);
    verdict(
        (members > 1 && 2 * left <= members)
            .then(|| format!("without this node, only {left} of {members} would be up")),
    )
}

async fn has_room(_: Manager, readiness: Arc<Readiness>) -> Answer {
    verdict(readiness.is_full().then_some("max_connections is reached"))
}

async fn listens_on(_: Manager, stats: Arc<ClusterStats>, Path(port): Path<u16>) -> Answer {
    has_listener(&stats, "port", json!(port)).await
}

async fn speaks(_: Manager, stats: Arc<ClusterStats>, Path(protocol): Path<String>) -> Answer {
    has_listener(
        &stats,
        "protocol",
        json!(protocol.to_ascii_lowercase().replace("amqp091", "amqp")),
    )
    .await
}

async fn has_listener(stats: &ClusterStats, field: &str, wanted: Value) -> Answer {
    let own = stats.ask(stats.cluster.node(), Question::Summary).await;
    let has = own.is_some_and(|report| {
        overview::listeners(&report.summary).any(|listener| listener[field] == wanted)
    });
    verdict((!has).then(|| format!("no listener has the {field} {wanted}")))
}
