//! This node's health and its view of the cluster, in TinyMQ's shapes.

use std::sync::Arc;

use postern_catalog::NodeState;
use schemars::JsonSchema;
use serde::Serialize;

use super::caller::Caller;
use crate::admin::{ClusterStats, Readiness};
use crate::frontends::web::{Answer, ApiError, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/healthz", health)
            .summary("Check that this node can accept a publish")
            .answers::<Health>(200, "It can")
            .or(503, "It cannot"),
        Route::get("/api/cluster/status", cluster)
            .summary("Get this node's view of the cluster")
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

    ok(Health {
        status: "ok",
        version: env!("CARGO_PKG_VERSION"),
        uptime_seconds: stats.started.elapsed().as_secs(),
    })
}

async fn cluster(_: Caller, stats: Arc<ClusterStats>) -> Answer {
    let raft = stats.cluster.raft_status();
    let catalog = stats.cluster.catalog();
    let nodes = catalog.nodes();
    let address = |id| nodes.get(&id).and_then(|node| node.http_address.clone());
    let others = nodes.iter().filter(|(id, _)| **id != stats.cluster.node());
    let peers = others.map(|(&id, other)| Peer {
        id,
        address: address(id).unwrap_or_default(),
        alive: other.state == NodeState::Up,
    });
    ok(ClusterStatus {
        clustering_enabled: nodes.len() > 1,
        role: raft.role.name(),
        term: raft.term,
        leader_http: raft.leader.and_then(address).unwrap_or_default(),
        peers: peers.collect(),
    })
}
