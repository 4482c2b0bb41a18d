//! The series that are built anew for each scrape, so that a queue's series leave with the queue.

use std::sync::Arc;

use postern_catalog::Queue;
use postern_cluster::Role;
use prometheus::{Error, Gauge, GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};

use super::{Monitored, queues, rabbitmq};
use crate::engine::{QueueStats, UNROUTABLE_OUTCOMES, register};

/// `endpoint` is what RabbitMQ calls the path that is scraped.
pub fn render(node: &Monitored, endpoint: &str) -> Result<String> {
    let registry = Registry::new();
    let queues = own_queues(node);
    let loading = queues.iter().filter(|(_, stats)| !stats.is_serving).count();
    add_node(&registry, node, loading)?;
    add_unroutable(&registry, node)?;
    let mut text = TextEncoder::new()
        .encode_to_string(&[node.metrics.registry.gather(), registry.gather()].concat())?;
    queues::write(&mut text, &queues, node.clock.now()).map_err(unwritable)?;
    if node.has_rabbitmq_series {
        rabbitmq::write_identity(&mut text, node, endpoint).map_err(unwritable)?;
        rabbitmq::write_node(&mut text, node, &queues).map_err(unwritable)?;
        rabbitmq::write_queues(&mut text, "", &queues).map_err(unwritable)?;
    }
    Ok(text)
}

/// RabbitMQ's `/metrics/detailed`, for these vhosts, or without any for all.
pub fn render_detailed(node: &Monitored, vhosts: &[String]) -> Result<String> {
    let mut queues = own_queues(node);
    queues.retain(|(queue, _)| vhosts.is_empty() || vhosts.contains(&queue.vhost));
    let mut text = String::new();
    rabbitmq::write_identity(&mut text, node, "detailed").map_err(unwritable)?;
    rabbitmq::write_queues(&mut text, "detailed_", &queues).map_err(unwritable)?;
    Ok(text)
}

/// Without a lease, another node may already export them.
fn own_queues(node: &Monitored) -> Vec<(Arc<Queue>, QueueStats)> {
    if node.cluster.holds_lease() {
        node.queues.stats()
    } else {
        Vec::new()
    }
}

fn unwritable(error: std::fmt::Error) -> Error {
    Error::Msg(error.to_string())
}

fn add_unroutable(registry: &Registry, node: &Monitored) -> Result<()> {
    let options = Opts::new(
        "postern_exchange_unroutable_total",
        "Messages that this node's clients published to the exchange and that reached no queue.",
    );
    let family = register(
        registry,
        IntCounterVec::new(options, &["vhost", "exchange", "outcome"])?,
    )?;
    for (vhost, exchange, counts) in node.metrics.unroutable.by_exchange() {
        for (outcome, count) in UNROUTABLE_OUTCOMES.into_iter().zip(counts) {
            family
                .with_label_values(&[&vhost, &exchange, outcome])
                .inc_by(count);
        }
    }
    Ok(())
}

fn add_node(registry: &Registry, node: &Monitored, loading: usize) -> Result<()> {
    let raft = node.cluster.raft_status();
    let help = "1 for this node's current Raft role, and 0 for the other roles.";
    let roles = Opts::new("postern_raft_role", help);
    let roles = register(registry, GaugeVec::new(roles, &["role"])?)?;
    for role in Role::ALL {
        roles
            .with_label_values(&[role.name()])
            .set((role == raft.role).into());
    }
    let help = "Memory used by messages or reserved for them on this node.";
    let held = Opts::new("postern_message_memory_bytes", help);
    let held = register(registry, GaugeVec::new(held, &["part"])?)?;
    for (part, bytes) in node.memory.held() {
        held.with_label_values(&[part]).set(bytes as f64);
    }
    let gauge = |name, help, value: u64| {
        register(registry, Gauge::new(name, help)?).map(|gauge| gauge.set(value as f64))
    };
    gauge(
        "postern_message_memory_limit_bytes",
        "This node's memory budget for messages, from the setting message_memory.",
        node.memory.limit as u64,
    )?;
    let help = "The current Raft term.";
    gauge("postern_raft_term", help, raft.term)?;
    let help = "The index of the last Raft log entry applied to this node's cluster metadata.";
    gauge("postern_raft_applied_index", help, raft.applied_index)?;
    let help = "The index of the last log entry included in a Raft snapshot.";
    gauge("postern_raft_snapshot_index", help, raft.snapshot_index)?;
    let help = "Raft log entries that the slowest member is missing (on the leader), or that are not yet applied (on other nodes).";
    gauge("postern_raft_lag_entries", help, raft.lag)?;
    gauge(
        "postern_cluster_lease_held",
        "1 while this node holds the lease from the cluster's leader that it needs to serve clients.",
        node.cluster.holds_lease().into(),
    )?;
    gauge(
        "postern_cluster_nodes_up",
        "The number of nodes that the cluster records as up.",
        node.cluster.live_runs().len() as u64,
    )?;
    gauge(
        "postern_cluster_queues_unavailable",
        "Queues whose node is down or that this node is still loading, or all queues if this node is cut off from the cluster or the database.",
        unavailable_queues(node, loading) as u64,
    )?;
    gauge(
        "postern_database_up",
        "1 while this node can commit to the database.",
        node.readiness.is_database_up().into(),
    )?;
    if let Some(outbox) = node.readiness.outbox() {
        let help = "Messages from SQL or schedules that are committed and not yet routed.";
        gauge("postern_outbox_pending", help, outbox.pending)?;
        let help = "The age of the oldest message from SQL or a schedule not yet routed, or 0.";
        gauge(
            "postern_outbox_oldest_age_seconds",
            help,
            outbox.oldest_age.as_secs(),
        )?;
        let help = "Failed publishes from SQL or schedules, waiting to be replayed or deleted.";
        gauge("postern_outbox_failed", help, outbox.failed)?;
    }
    if let Some(usage) = node.readiness.database_usage() {
        for (name, help, value) in [
            (
                "postern_database_schema_bytes",
                "The size of the database schema `postern`, including indexes.",
                usage.schema_bytes,
            ),
            (
                "postern_database_oldest_snapshot_age_seconds",
                "How long a transaction or a standby has kept PostgreSQL's vacuum from removing rows.",
                usage.oldest_snapshot.as_secs(),
            ),
            (
                "postern_database_sessions",
                "The database sessions of all Postern nodes together.",
                usage.sessions,
            ),
            (
                "postern_database_server_sessions",
                "The sessions of all clients on the database server.",
                usage.server_sessions,
            ),
            (
                "postern_database_server_sessions_limit",
                "The database server's max_connections setting.",
                usage.server_max_sessions,
            ),
        ] {
            gauge(name, help, value)?;
        }
    }
    gauge(
        "postern_database_synchronous_standby",
        "1 if the database's commits wait for a synchronous standby.",
        node.readiness.has_synchronous_standby().into(),
    )
}

fn unavailable_queues(node: &Monitored, loading: usize) -> usize {
    let is_cut_off = !node.cluster.holds_lease() || !node.readiness.is_database_up();
    let catalog = node.cluster.catalog();
    if is_cut_off {
        return catalog.queues().count();
    }
    let owners = catalog.queues().map(|placed| placed.owner);
    loading + owners.filter(|owner| !catalog.is_up(*owner)).count()
}
