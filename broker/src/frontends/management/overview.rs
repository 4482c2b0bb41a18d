//! The cluster at a glance: its totals, its recent past and its nodes.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::CLUSTER_NAME;
use postern_cluster::catalog;
use postern_protocol::RABBITMQ_VERSION;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{no_content, node_name};
use super::caller::{Administrator, InVhost, Manager, Monitor};
use super::connections;
use super::parameters::ParameterSpec;
use super::queues::{figures_in, levels_in_json, stats_with_unroutable};
use crate::admin::{ClusterStats, Entry, Readiness, Report, Sample, Summary};
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/overview", overview)
            .like_rabbitmq("Get the totals for the caller's vhosts, and the database's health"),
        Route::get("/api/cluster-name", cluster_name).like_rabbitmq("Get the cluster's name"),
        Route::put("/api/cluster-name", rename_cluster)
            .summary("Set the cluster's name")
            .or(204, "Done"),
        Route::get("/api/history", history)
            .summary("Get the cluster's recent message counts and rates, sampled every 5 s")
            .answers::<Vec<Sample>>(200, "The oldest first"),
        Route::get("/api/nodes", list_nodes).like_rabbitmq("List the nodes"),
        Route::get("/api/nodes/{name}", get_node).like_rabbitmq("Get one node"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Span {
    /// 600 by default. A node keeps an hour, from its own start.
    seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct NewName {
    name: String,
}

async fn overview(caller: Manager, stats: Arc<ClusterStats>, readiness: Arc<Readiness>) -> Answer {
    let vhosts = caller.vhosts(InVhost { vhost: None })?;
    let (reports, connections) = tokio::join!(
        stats.ask_all(Question::Queues),
        connections::visible(&caller, &stats, None)
    );
    let catalog = stats.cluster.catalog();
    let served: Vec<_> = figures_in(&catalog, &reports)
        .filter(|(vhost, _)| {
            vhosts
                .binary_search_by(|own| own.as_str().cmp(vhost))
                .is_ok()
        })
        .collect();
    let own = || vhosts.iter().filter_map(|name| catalog.vhosts().get(name));
    let total = served.iter().map(|(_, figures)| *figures).sum();
    let queues = own().map(|vhost| vhost.queues.len()).sum::<usize>();

    ok(json!({
        "product_name": "Postern",
        "product_version": env!("CARGO_PKG_VERSION"),
        // Tools choose their requests by this.
        "rabbitmq_version": RABBITMQ_VERSION,
        "management_version": RABBITMQ_VERSION,
        "disable_stats": false,
        "rates_mode": "basic",
        "default_queue_type": "classic",
        "cluster_id": format!("{:016x}", stats.cluster.identity().cluster),
        "cluster_name": stats.cluster.name_in(&catalog),
        "node": node_name(stats.cluster.node()),
        "local_mode": caller.sessions.authenticator.is_local_mode(),
        "database": { "up": readiness.is_database_up(), "synchronous_standby": readiness.has_synchronous_standby() },
        "object_totals": {
            "queues": queues,
            "exchanges": own().map(|vhost| 1 + vhost.exchanges.len()).sum::<usize>(),
            "connections": connections.len(),
            "channels": connections.iter().map(|(_, connection)| connection.client.channels.len()).sum::<usize>(),
            "consumers": served.iter().map(|(_, figures)| figures.levels.consumers).sum::<u64>(),
        },
        "queue_totals": levels_in_json(&total),
        "queues_unavailable": queues.saturating_sub(served.len()),
        "message_stats": stats_with_unroutable(&total, &reports, &vhosts),
        "listeners": reports.iter().flat_map(|report| listeners(&report.summary)).collect::<Value>(),
    }))
}

/// By RabbitMQ's names for the protocols, where it has one.
pub fn listeners(summary: &Summary) -> impl Iterator<Item = Value> {
    summary.listeners.iter().map(|(key, address)| {
        let protocol = match key.as_str() {
            "http_addr" => "http/messaging",
            "management_addr" => "http",
            "metrics_addr" => "http/prometheus",
            "peer_addr" => "clustering",
            other => other.trim_end_matches("_addr"),
        };
        json!({ "node": node_name(summary.node), "protocol": protocol, "ip_address": address.ip(), "port": address.port() })
    })
}

async fn cluster_name(caller: Manager) -> Answer {
    ok(json!({ "name": caller.cluster.name() }))
}

async fn rename_cluster(caller: Administrator, Json(NewName { name }): Json<NewName>) -> Answer {
    let entry = Entry::new("parameter.put", "", CLUSTER_NAME).with(&name);
    caller
        .change(
            entry,
            ParameterSpec { value: name.into() }.global_command(CLUSTER_NAME)?,
        )
        .await?;
    no_content()
}

async fn history(_: Monitor, stats: Arc<ClusterStats>, Query(span): Query<Span>) -> Answer {
    let span = Duration::from_secs(span.seconds.unwrap_or(600).into());
    ok(stats.history.of_cluster(span))
}

async fn list_nodes(_: Monitor, stats: Arc<ClusterStats>) -> Answer {
    ok(nodes(&stats).await)
}

async fn get_node(_: Monitor, stats: Arc<ClusterStats>, Path(name): Path<String>) -> Answer {
    let nodes = nodes(&stats).await;
    let found = nodes.iter().find(|node| node["name"] == name);
    ok(found.ok_or_else(|| ApiError::no_such("node", &name))?)
}

async fn nodes(stats: &ClusterStats) -> Vec<Value> {
    let reports = stats.ask_all(Question::Summary).await;
    let shown = |id, node: &catalog::Node| {
        let mut shown = match reports.iter().find(|report| report.summary.node == id) {
            None => json!({ "running": false }),
            Some(Report { summary, .. }) => json!({
                "running": true, "role": summary.role, "version": summary.version,
                "uptime": summary.uptime.as_millis() as u64, "mem_used": summary.resident_bytes.unwrap_or(0),
                "connections": summary.connections, "queues": summary.queues,
                "database_up": summary.is_database_up, "has_lease": summary.has_lease,
            }),
        };
        shown["name"] = json!(node_name(id));
        shown["state"] = json!(node.state.name());
        shown["being_drained"] = json!(node.is_drained);
        shown
    };
    let catalog = stats.cluster.catalog();
    Vec::from_iter(catalog.nodes().iter().map(|(id, node)| shown(*id, node)))
}
