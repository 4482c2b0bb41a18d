//! The series that RabbitMQ's own queue alerts and dashboards read, under RabbitMQ's names.

use std::fmt::{self, Write};
use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::RABBITMQ_VERSION;
use postern_queue::{Levels, Totals};

use super::Monitored;
use super::queues::escape;
use crate::engine::{QueueStats, UNROUTABLE_OUTCOMES};

type Queues = [(Arc<Queue>, QueueStats)];
/// A name, its help, and how it is read.
type Series<T> = (&'static str, &'static str, fn(&T) -> u64);

const OF_QUEUES: [Series<Levels>; 5] = [
    ("messages", "Ready and unacknowledged messages.", |levels| {
        levels.ready + levels.unacked
    }),
    (
        "messages_ready",
        "Messages waiting for a consumer.",
        |levels| levels.ready,
    ),
    (
        "messages_unacked",
        "Messages delivered and not yet acknowledged.",
        |levels| levels.unacked,
    ),
    (
        "messages_bytes",
        "Size of the bodies of ready and unacknowledged messages.",
        |levels| levels.bytes,
    ),
    (
        "consumers",
        "The queue's consumers on all nodes.",
        |levels| levels.consumers,
    ),
];

const OF_NODE: [Series<Totals>; 4] = [
    (
        "routed",
        "Messages committed to this node's queues.",
        |totals| totals.published,
    ),
    (
        "delivered",
        "Deliveries from this node's queues.",
        |totals| totals.delivered,
    ),
    (
        "redelivered",
        "Deliveries from this node's queues that were flagged as redelivered.",
        |totals| totals.redelivered,
    ),
    (
        "acknowledged",
        "Messages removed from this node's queues by an acknowledgement.",
        |totals| totals.acked,
    ),
];

/// What dashboards join every other series with, to find a node's cluster.
pub fn write_identity(out: &mut String, node: &Monitored, endpoint: &str) -> fmt::Result {
    let (id, cluster) = (node.cluster.node(), escape(&node.cluster.name()));
    begin_family(
        out,
        "identity_info",
        "Always 1, with labels that name the node and its cluster.",
    )?;
    writeln!(
        out,
        r#"rabbitmq_identity_info{{rabbitmq_node="postern@{id}",rabbitmq_cluster="{cluster}",rabbitmq_endpoint="{endpoint}"}} 1"#
    )?;
    begin_family(
        out,
        "build_info",
        "Always 1, with labels that give Postern's version and the RabbitMQ version it follows.",
    )?;
    let version = env!("CARGO_PKG_VERSION");
    writeln!(
        out,
        r#"rabbitmq_build_info{{rabbitmq_version="{RABBITMQ_VERSION}",product_name="Postern",product_version="{version}"}} 1"#
    )
}

/// `prefix` follows `rabbitmq_` in each name.
pub fn write_queues(out: &mut String, prefix: &str, queues: &Queues) -> fmt::Result {
    let served = queues.iter().filter(|(_, stats)| stats.is_serving);
    let labelled = served.map(|(queue, stats)| {
        (
            format!(
                r#"vhost="{}",queue="{}""#,
                escape(&queue.vhost),
                escape(&queue.name)
            ),
            queue,
            stats,
        )
    });
    let rows: Vec<_> = labelled.collect();
    begin_family(
        out,
        &format!("{prefix}queue_info"),
        "Always 1, with a label that gives the queue's type.",
    )?;
    for (labels, queue, _) in &rows {
        let kind = queue.options.parsed_arguments().kind.name();
        writeln!(
            out,
            r#"rabbitmq_{prefix}queue_info{{{labels},queue_type="rabbit_{kind}_queue",membership="leader"}} 1"#
        )?;
    }
    for (name, help, read) in OF_QUEUES {
        begin_family(out, &format!("{prefix}queue_{name}"), help)?;
        for (labels, _, stats) in &rows {
            writeln!(
                out,
                "rabbitmq_{prefix}queue_{name}{{{labels}}} {}",
                read(&stats.levels)
            )?;
        }
    }
    Ok(())
}

pub fn write_node(out: &mut String, node: &Monitored, queues: &Queues) -> fmt::Result {
    let mut write = |name: &str, help, value: u64| {
        begin_family(out, name, help).and_then(|()| writeln!(out, "rabbitmq_{name} {value}"))
    };
    let consumers = queues.iter().map(|(_, stats)| stats.levels.consumers).sum();
    write("queues", "Queues that this node owns.", queues.len() as u64)?;
    write("consumers", "Consumers of this node's queues.", consumers)?;
    write(
        "global_consumers",
        "Consumers of this node's queues.",
        consumers,
    )?;
    write(
        "connections",
        "Open AMQP, MQTT, STOMP and native connections on this node.",
        node.readiness.connections.count() as u64,
    )?;
    write("channels", "Open AMQP channels.", node.seats.channels())?;
    write(
        "global_messages_confirmed_total",
        "Publishes that this node has completed, whether or not the publisher asked for confirms.",
        node.metrics.confirm_latency.get_sample_count(),
    )?;
    for (outcome, count) in UNROUTABLE_OUTCOMES
        .into_iter()
        .zip(node.metrics.unroutable.of_node())
    {
        // The alerts have the older name.
        for level in ["global", "channel"] {
            write(
                &format!("{level}_messages_unroutable_{outcome}_total"),
                "Publishes that reached no queue.",
                count,
            )?;
        }
    }
    let totals = node.queues.totals();
    OF_NODE.into_iter().try_for_each(|(name, help, read)| {
        write(
            &format!("global_messages_{name}_total"),
            help,
            read(&totals),
        )
    })
}

fn begin_family(out: &mut String, name: &str, help: &str) -> fmt::Result {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    writeln!(
        out,
        "# HELP rabbitmq_{name} {help}\n# TYPE rabbitmq_{name} {kind}"
    )
}
