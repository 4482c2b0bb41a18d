//! The series that are built anew for each scrape, so that a queue's series leave with the queue.

use std::sync::Arc;

use postern_cluster::Role;
use postern_cluster::catalog::Queue;
use postern_protocol::Timestamp;
use prometheus::{Gauge, GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};

use super::register;
use crate::node::Node;
use crate::queue::{Levels, QueueStats, Totals};

type Series<Source, Value> = (&'static str, &'static str, fn(&Source) -> Value);

const QUEUE_GAUGES: [Series<Levels, f64>; 7] = [
    ("messages_ready", "Messages waiting for a consumer.", |levels| levels.ready as f64),
    ("messages_unacked", "Messages delivered and not yet settled.", |levels| levels.unacked as f64),
    ("messages_delayed", "Messages held back by a delay.", |levels| levels.delayed as f64),
    ("messages_dead", "Messages kept as dead, which are not delivered.", |levels| levels.dead as f64),
    ("bytes", "Size of the bodies of ready and unacknowledged messages.", |levels| levels.bytes as f64),
    ("consumers", "Consumers on all nodes.", |levels| levels.consumers as f64),
    ("oldest_message_age_seconds", "Age of the first unsettled message, or 0.", |levels| {
        levels.oldest.map_or(0.0, |created| Timestamp::now().since(created).as_secs_f64())
    }),
];

const QUEUE_COUNTERS: [Series<Totals, u64>; 10] = [
    ("moved_total", "Messages handed to other queues by a move.", |totals| totals.moved),
    ("deduplicated_total", "Messages left out because their key had been seen.", |totals| {
        totals.deduplicated
    }),
    ("broadcasts_total", "Broadcasts passed on to the consumers.", |totals| totals.broadcasts),
    ("broadcasts_missed_total", "Times that a consumer could not take a broadcast.", |totals| {
        totals.missed_broadcasts
    }),
    ("refused_total", "Messages turned away because the queue was full.", |totals| totals.refused),
    ("published_total", "Messages committed to the queue.", |totals| totals.published),
    ("delivered_total", "Deliveries, repeated ones included.", |totals| totals.delivered),
    ("acked_total", "Messages removed by an acknowledgement.", |totals| totals.acked),
    ("redelivered_total", "Deliveries flagged as redelivered.", |totals| totals.redelivered),
    ("dead_lettered_total", "Messages dead-lettered or kept as dead.", |totals| totals.dead_lettered),
];

pub fn render(node: &Node) -> Result<String> {
    let registry = Registry::new();
    // Without a lease, another node may already export these queues.
    let queues = if node.cluster.holds_lease() { node.queues.stats() } else { Vec::new() };
    add_queues(&registry, &queues)?;
    add_node(&registry, node, queues.iter().filter(|(_, stats)| !stats.is_serving).count())?;
    TextEncoder::new().encode_to_string(&[node.metrics.registry.gather(), registry.gather()].concat())
}

fn add_queues(registry: &Registry, queues: &[(Arc<Queue>, QueueStats)]) -> Result<()> {
    let options = |name, help| Opts::new(name, help).namespace("postern_queue");
    for (name, help, value) in QUEUE_GAUGES {
        let family = register(registry, GaugeVec::new(options(name, help), &["vhost", "queue"])?)?;
        for (queue, stats) in queues.iter().filter(|(_, stats)| stats.is_serving) {
            family.with_label_values(&[&queue.vhost, &queue.name]).set(value(&stats.levels));
        }
    }
    for (name, help, value) in QUEUE_COUNTERS {
        let family = register(registry, IntCounterVec::new(options(name, help), &["vhost", "queue"])?)?;
        for (queue, stats) in queues {
            family.with_label_values(&[&queue.vhost, &queue.name]).inc_by(value(&stats.totals));
        }
    }
    let dropped = options("dropped_total", "Messages removed without an acknowledgement.");
    let dropped = register(registry, IntCounterVec::new(dropped, &["vhost", "queue", "reason"])?)?;
    for (queue, QueueStats { totals, .. }) in queues {
        let counts = [
            ("discarded", totals.discarded),
            ("expired", totals.expired),
            ("overflow", totals.overflowed),
            ("purged", totals.purged),
            ("retention", totals.outlived),
        ];
        for (reason, count) in counts {
            dropped.with_label_values(&[&queue.vhost, &queue.name, reason]).inc_by(count);
        }
    }
    Ok(())
}

fn add_node(registry: &Registry, node: &Node, loading: usize) -> Result<()> {
    let (raft, health) = (node.cluster.raft_status(), node.store.health());
    let roles = Opts::new("postern_raft_role", "1 for this node's role in Raft, and 0 for the others.");
    let roles = register(registry, GaugeVec::new(roles, &["role"])?)?;
    for role in Role::ALL {
        roles.with_label_values(&[role.name()]).set((role == raft.role).into());
    }
    let gauge = |name, help, value: u64| {
        register(registry, Gauge::new(name, help)?).map(|gauge| gauge.set(value as f64))
    };
    gauge("postern_raft_term", "The current Raft term.", raft.term)?;
    gauge("postern_raft_applied_index", "The last log entry applied to the catalog.", raft.applied_index)?;
    gauge("postern_raft_snapshot_index", "The last log entry in a snapshot.", raft.snapshot_index)?;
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
        node.live_boots().len() as u64,
    )?;
    gauge(
        "postern_cluster_queues_unavailable",
        "Queues that this node knows it cannot reach.",
        unavailable_queues(node, loading) as u64,
    )?;
    gauge("postern_database_up", "1 while the database takes this node's commits.", health.is_up().into())?;
    gauge(
        "postern_database_synchronous_standby",
        "1 if the database's commits wait for a standby.",
        health.has_synchronous_standby().into(),
    )
}

fn unavailable_queues(node: &Node, loading: usize) -> usize {
    let is_cut_off = !node.cluster.holds_lease() || !node.store.health().is_up();
    let catalog = node.cluster.catalog();
    if is_cut_off {
        return catalog.queues().count();
    }
    loading + catalog.queues().filter(|placed| !catalog.is_up(placed.owner)).count()
}
