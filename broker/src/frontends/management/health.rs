//! RabbitMQ's health checks, each answered by what means the same here.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use parking_lot::Mutex;
use postern_catalog::Pattern;
use postern_protocol::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::node_name;
use super::caller::{InVhost, Manager};
use super::overview;
use crate::admin::{ClusterStats, Readiness};
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Path, Route, ok};

pub fn routes() -> Vec<Route> {
    let routes = [
        Route::get("/api/health/checks/alarms", all_serve).like_rabbitmq(
            "Check that every running node can reach the database and a cluster majority",
        ),
        Route::get("/api/health/checks/local-alarms", serves)
            .like_rabbitmq("Check that this node is ready to serve clients"),
        Route::get("/api/health/checks/is-in-service", serves)
            .like_rabbitmq("Check that this node is ready to serve clients"),
        Route::get("/api/health/checks/ready-to-serve-clients", serves)
            .like_rabbitmq("Check that this node is ready to serve clients"),
        Route::get("/api/health/checks/virtual-hosts", queues_are_served)
            .like_rabbitmq("Check that every queue in the cluster is available"),
        Route::get("/api/health/checks/node-is-quorum-critical", is_dispensable).like_rabbitmq(
            "Check that a majority of the nodes would still be up without this node",
        ),
        Route::get(
            "/api/health/checks/below-node-connection-limit",
            is_below_limit,
        )
        .like_rabbitmq("Check that this node is below its connection limit"),
        Route::get("/api/health/checks/port-listener/{port}", listens_on)
            .like_rabbitmq("Check that this node listens on a port"),
        Route::get("/api/health/checks/protocol-listener/{protocol}", speaks)
            .like_rabbitmq("Check that this node has a listener for a protocol"),
        Route::get("/api/health/checks/metadata-store/initialized", serves)
            .like_rabbitmq("Check that this node is ready to serve clients"),
        Route::get(
            "/api/health/checks/metadata-store/initialized/with-data",
            serves,
        )
        .like_rabbitmq("Check that this node is ready to serve clients"),
        Route::get("/api/healthchecks/node", serves)
            .like_rabbitmq("Check that this node is ready to serve clients"),
        Route::get(
            "/api/health/checks/reached-target-cluster-size",
            has_all_members,
        )
        .like_rabbitmq("Check that every node of the cluster is up"),
        Route::get(
            "/api/health/checks/certificate-expiration/{within}/{unit}",
            certificate_lasts,
        )
        .like_rabbitmq(
            "Check that this node's TLS certificate does not expire within the given period",
        ),
        Route::get("/api/aliveness-test/{vhost}", is_alive)
            .like_rabbitmq("Check that a vhost exists and this node is ready to serve clients"),
    ];
    let may_fail =
        |route: Route| route.answers::<Value>(503, "The check has failed, and `reason` says why");
    let of_queues = [
        "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts",
        "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}",
        "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}",
        "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}",
    ];
    let of_queues = of_queues.map(|path| {
        Route::get(path, these_queues_are_served).like_rabbitmq(
            "Check that all queues, or those selected by vhost or pattern, are available",
        )
    });
    routes.into_iter().chain(of_queues).map(may_fail).collect()
}

/// When the node's certificate expires, if it has one.
#[derive(Default)]
pub struct CertificateExpiry(pub Mutex<Option<Timestamp>>);

#[derive(Deserialize)]
struct Matching {
    pattern: Option<String>,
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
    verdict(
        name.map(|name| format!("{name} cannot reach the database or a majority of the cluster")),
    )
}

async fn queues_are_served(caller: Manager, stats: Arc<ClusterStats>) -> Answer {
    let declared = caller.cluster.catalog().queues().count();
    let reports = stats.ask_all(Question::Summary).await;
    let served: usize = reports.iter().map(|report| report.summary.queues).sum();
    verdict((served < declared).then(|| format!("{} queues are not served now", declared - served)))
}

async fn these_queues_are_served(
    caller: Manager,
    stats: Arc<ClusterStats>,
    place: InVhost,
    Path(Matching { pattern }): Path<Matching>,
) -> Answer {
    let pattern = Pattern::try_from(pattern.unwrap_or_default()).map_err(ApiError::bad)?;
    let vhosts = caller.vhosts(place)?;
    let reports = stats.ask_all(Question::Queues).await;
    let served: HashSet<_> = reports
        .iter()
        .flat_map(|report| &report.queues)
        .map(|(id, _)| id)
        .collect();
    let catalog = caller.cluster.catalog();
    let queues = vhosts
        .iter()
        .filter_map(|name| catalog.vhosts().get(name))
        .flat_map(|vhost| &vhost.queues);
    let unserved = queues
        .filter(|(name, id)| !served.contains(id) && pattern.matches(name))
        .count();
    verdict((unserved > 0).then(|| format!("{unserved} queues are not served now")))
}

async fn has_all_members(caller: Manager) -> Answer {
    let (up, members) = (
        caller.cluster.live_runs().len(),
        caller.cluster.raft_members().len(),
    );
    verdict((up < members).then(|| format!("only {up} of {members} members are up")))
}

async fn certificate_lasts(
    caller: Manager,
    expiry: Arc<CertificateExpiry>,
    Path((count, unit)): Path<(u16, String)>,
) -> Answer {
    let units = [("days", 1), ("weeks", 7), ("months", 30), ("years", 365)];
    let days = units
        .into_iter()
        .find(|(name, _)| *name == unit)
        .map(|(_, days)| days * u64::from(count));
    let days =
        days.ok_or_else(|| ApiError::bad("the unit must be days, weeks, months or years"))?;
    let end = caller
        .sessions
        .clock
        .now()
        .plus(Duration::from_secs(days * 86_400));
    let too_soon = expiry.0.lock().filter(|time| *time < end);
    verdict(too_soon.map(|time| format!("the certificate expires at {time}")))
}

async fn is_dispensable(caller: Manager) -> Answer {
    let up = caller.cluster.live_runs().len();
    let members = caller.cluster.raft_members().len();
    let left = up.saturating_sub(1);
    let is_critical = members > 1 && 2 * left <= members;
    verdict(is_critical.then(|| format!("without this node, only {left} of {members} members would be up, which is not a majority")))
}

async fn is_below_limit(_: Manager, readiness: Arc<Readiness>) -> Answer {
    verdict(readiness.is_full().then_some("max_connections is reached"))
}

async fn listens_on(_: Manager, stats: Arc<ClusterStats>, Path(port): Path<u16>) -> Answer {
    has_listeners(&stats, "port", vec![json!(port)]).await
}

async fn speaks(_: Manager, stats: Arc<ClusterStats>, Path(protocols): Path<String>) -> Answer {
    let protocols = protocols.to_ascii_lowercase().replace("amqp091", "amqp");
    has_listeners(
        &stats,
        "protocol",
        protocols.split(',').map(Value::from).collect(),
    )
    .await
}

async fn has_listeners(stats: &ClusterStats, field: &str, wanted: Vec<Value>) -> Answer {
    let own = stats.ask(stats.cluster.node(), Question::Summary).await;
    let listeners: Vec<_> = own
        .iter()
        .flat_map(|report| overview::listeners(&report.summary))
        .collect();
    let present: Vec<_> = listeners.iter().map(|listener| &listener[field]).collect();
    let Some(missing) = wanted.iter().find(|wanted| !present.contains(wanted)) else {
        return ok(match field {
            "port" => json!({ "status": "ok", "port": wanted.first() }),
            _ => json!({ "status": "ok", "protocols": wanted }),
        });
    };
    let reason = format!("no listener has the {field} {missing}");
    Ok(HttpResponse::ServiceUnavailable().json(json!({ "status": "failed", "reason": reason, "missing": missing, format!("{field}s"): present })))
}
