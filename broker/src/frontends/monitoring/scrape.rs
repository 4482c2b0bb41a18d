//! The series that are built anew for each scrape, so that a queue's series leave with the queue.

use postern_cluster::Role;
use prometheus::{Error, Gauge, GaugeVec, Opts, Registry, Result, TextEncoder};

use super::queues;
use crate::admin::Readiness;
use crate::engine::{Metrics, Queues, register};
use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_seams::Clock;
use std::sync::Arc;

/// The parts of a node that Prometheus and health checks look at.
pub struct Monitored {
    pub cluster: Cluster,
    pub readiness: Arc<Readiness>,
    pub queues: Arc<Queues>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
}

pub fn render(node: &Monitored) -> Result<String> {
    let registry = Registry::new();
    // Without a lease, another node may already export these queues.
    let queues = if node.cluster.holds_lease() {
        node.queues.stats()
    } else {
        Vec::new()
    };
    add_node(
        &registry,
        node,
        queues.iter().filter(|(_, stats)| !stats.is_serving).count(),
    )?;
    let mut text = TextEncoder::new()
        .encode_to_string(&[node.metrics.registry.gather(), registry.gather()].concat())?;
    queues::write(&mut text, &queues, node.clock.now())
        .map_err(|error| Error::Msg(error.to_string()))?;
    Ok(text)
}

fn add_node(registry: &Registry, node: &Monitored, loading: usize) -> Result<()> {
    let (raft, health) = (node.cluster.raft_status(), node.readiness.store.health());
    let roles = Opts::new(
        "postern_raft_role",
        "1 for this node's role in Raft, and 0 for the others.",
    );
    let roles = register(registry, GaugeVec::new(roles, &["role"])?)?;
    for role in Role::ALL {
        roles
            .with_label_values(&[role.name()])
            .set((role == raft.role).into());
    }
    let held = Opts::new(
        "postern_message_memory_bytes",
        "Memory that messages hold or have been promised.",
    );
    let held = register(registry, GaugeVec::new(held, &["part"])?)?;
    for (part, bytes) in node.memory.held() {
        held.with_label_values(&[part]).set(bytes as f64);
    }
    let gauge = |name, help, value: u64| {
        register(registry, Gauge::new(name, help)?).map(|gauge| gauge.set(value as f64))
    };
    gauge(
        "postern_message_memory_limit_bytes",
        "The budget for all parts together.",
        node.memory.limit as u64,
    )?;
    gauge("postern_raft_term", "The current Raft term.", raft.term)?;
    gauge(
        "postern_raft_applied_index",
        "The last log entry applied to the catalog.",
        raft.applied_index,
    )?;
    gauge(
        "postern_raft_snapshot_index",
        "The last log entry in a snapshot.",
        raft.snapshot_index,
    )?;
    gauge(
        "postern_raft_lag_entries",
        "On the leader, entries that the slowest member lacks; elsewhere, entries not yet applied.",
        raft.lag,
    )?;
    gauge(
        "postern_cluster_lease_held",
        "1 while this node may serve clients.",
        node.cluster.holds_lease().into(),
    )?;
    gauge(
        "postern_cluster_nodes_up",
        "Nodes that the catalog holds to be up.",
        node.cluster.live_runs().len() as u64,
    )?;
    gauge(
        "postern_cluster_queues_unavailable",
        "Queues that this node knows it cannot reach.",
        unavailable_queues(node, loading) as u64,
    )?;
    gauge(
        "postern_database_up",
        "1 while the database takes this node's commits.",
        health.is_up().into(),
    )?;
    gauge(
        "postern_database_synchronous_standby",
        "1 if the database's commits wait for a standby.",
        health.has_synchronous_standby().into(),
    )
}

fn unavailable_queues(node: &Monitored, loading: usize) -> usize {
    let is_cut_off = !node.cluster.holds_lease() || !node.readiness.store.health().is_up();
    let catalog = node.cluster.catalog();
    if is_cut_off {
        return catalog.queues().count();
    }
    loading
        + catalog
            .queues()
            .filter(|placed| !catalog.is_up(placed.owner))
            .count()
}
