use std::sync::Arc;

use actix_web::HttpResponse;
use postern_catalog::NodeState;
use schemars::JsonSchema;
use serde::Serialize;

use super::caller::Caller;
use crate::admin::{ClusterStats, Readiness};
use crate::frontends::web::{Answer, ApiError, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/healthz", "Whether this node can take a publish", health)
            .answers::<Health>(200, "It can")
            .or(503, "It cannot"),
        Route::get(
            "/api/cluster/status",
            "This node's view of the cluster",
            cluster,
        )
        .answers::<ClusterStatus>(200, "The view"),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
    uptime_seconds: u64,
}

#[derive(Serialize, JsonSchema)]
struct ClusterStatus {
    clustering_enabled: bool,
    role: &'static str,
    term: u64,
    /// Empty during an election. Any node takes any request.
    leader_http: String,
    peers: Vec<Peer>,
}

#[derive(Serialize, JsonSchema)]
struct Peer {
    id: u64,
    /// For HTTP messaging.
    address: String,
    alive: bool,
}

async fn health(readiness: Arc<Readiness>, stats: Arc<ClusterStats>) -> Answer {
    if let Some(obstacle) = readiness.obstacle_to_serving() {
        return Err(ApiError::Unavailable(obstacle.into()));
    }
    let (version, uptime_seconds) = (env!("CARGO_PKG_VERSION"), stats.started.elapsed().as_secs());
    Ok(HttpResponse::Ok().json(Health {
        status: "ok",
        version,
        uptime_seconds,
    }))
}

async fn cluster(_: Caller, stats: Arc<ClusterStats>) -> Answer {
    let (raft, catalog) = (stats.cluster.raft_status(), stats.cluster.catalog());
    let address = |id| {
        catalog
            .nodes()
            .get(&id)
            .and_then(|member| member.http_address.clone())
            .unwrap_or_default()
    };
    let others = catalog
        .nodes()
        .iter()
        .filter(|(id, _)| **id != stats.cluster.node());
    let peers = others.map(|(&id, other)| Peer {
        id,
        address: address(id),
        alive: other.state == NodeState::Up,
    });
    Ok(HttpResponse::Ok().json(ClusterStatus {
        clustering_enabled: catalog.nodes().len() > 1,
        role: raft.role.name(),
        term: raft.term,
        leader_http: raft.leader.map(address).unwrap_or_default(),
        peers: peers.collect(),
    }))
}
