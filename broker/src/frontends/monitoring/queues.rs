//! The series of queues, written straight as text. As the `prometheus` crate's objects they take 27 kB a queue.

use std::fmt::{self, Write};
use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::Timestamp;

use crate::engine::QueueStats;
use postern_queue::{Levels, Totals};

type Series<Source, Value> = (&'static str, &'static str, fn(&Source) -> Value);

const GAUGES: [Series<Levels, f64>; 6] = [
    (
        "messages_ready",
        "Messages waiting for a consumer.",
        |levels| levels.ready as f64,
    ),
    (
        "messages_unacked",
        "Messages delivered and not yet settled.",
        |levels| levels.unacked as f64,
    ),
    (
        "messages_delayed",
        "Messages held back by a delay.",
        |levels| levels.delayed as f64,
    ),
    (
        "messages_dead",
        "Messages kept as dead, which are not delivered.",
        |levels| levels.dead as f64,
    ),
    (
        "bytes",
        "Size of the bodies of ready and unacknowledged messages.",
        |levels| levels.bytes as f64,
    ),
    ("consumers", "Consumers on all nodes.", |levels| {
        levels.consumers as f64
    }),
];

const COUNTERS: [Series<Totals, u64>; 10] = [
    (
        "moved_total",
        "Messages handed to other queues by a move.",
        |totals| totals.moved,
    ),
    (
        "deduplicated_total",
        "Messages left out because their key had been seen.",
        |totals| totals.deduplicated,
    ),
    (
        "broadcasts_total",
        "Broadcasts passed on to the consumers.",
        |totals| totals.broadcasts,
    ),
    (
        "broadcasts_missed_total",
        "Times that a consumer could not take a broadcast.",
        |totals| totals.missed_broadcasts,
    ),
    (
        "refused_total",
        "Messages turned away because the queue was full.",
        |totals| totals.refused,
    ),
    (
        "published_total",
        "Messages committed to the queue.",
        |totals| totals.published,
    ),
    (
        "delivered_total",
        "Deliveries, repeated ones included.",
        |totals| totals.delivered,
    ),
    (
        "acked_total",
        "Messages removed by an acknowledgement.",
        |totals| totals.acked,
    ),
    (
        "redelivered_total",
        "Deliveries flagged as redelivered.",
        |totals| totals.redelivered,
    ),
    (
        "dead_lettered_total",
        "Messages dead-lettered or kept as dead.",
        |totals| totals.dead_lettered,
    ),
];

pub fn write(out: &mut String, queues: &[(Arc<Queue>, QueueStats)], now: Timestamp) -> fmt::Result {
    if queues.is_empty() {
        return Ok(());
    }
    let labels = |queue: &Queue| {
        format!(
            r#"queue="{}",vhost="{}""#,
            escape(&queue.name),
            escape(&queue.vhost)
        )
    };
    let all: Vec<_> = queues
        .iter()
        .map(|(queue, stats)| (labels(queue), queue, stats))
        .collect();
    let served = || all.iter().filter(|(.., stats)| stats.is_serving);
    begin_family(
        out,
        "info",
        "gauge",
        "Always 1; its type is queue or stream.",
    )?;
    for (labels, queue, _) in served() {
        let kind = if queue.options.is_stream() {
            "stream"
        } else {
            "queue"
        };
        writeln!(out, r#"postern_queue_info{{{labels},type="{kind}"}} 1"#)?;
    }
    for (name, help, value) in GAUGES {
        begin_family(out, name, "gauge", help)?;
        for (labels, _, stats) in served() {
            writeln!(
                out,
                "postern_queue_{name}{{{labels}}} {}",
                value(&stats.levels)
            )?;
        }
    }
    let name = "oldest_message_age_seconds";
    begin_family(
        out,
        name,
        "gauge",
        "Age of the first unsettled message, or 0.",
    )?;
    for (labels, _, stats) in served() {
        let age = now.since(stats.levels.oldest.unwrap_or(now)).as_secs_f64();
        writeln!(out, "postern_queue_{name}{{{labels}}} {age}")?;
    }
    for (name, help, value) in COUNTERS {
        begin_family(out, name, "counter", help)?;
        for (labels, _, stats) in &all {
            writeln!(
                out,
                "postern_queue_{name}{{{labels}}} {}",
                value(&stats.totals)
            )?;
        }
    }
    begin_family(
        out,
        "dropped_total",
        "counter",
        "Messages removed without an acknowledgement.",
    )?;
    for (labels, _, QueueStats { totals, .. }) in &all {
        for (reason, count) in [
            ("discarded", totals.discarded),
            ("expired", totals.expired),
            ("overflow", totals.overflowed),
            ("purged", totals.purged),
            ("retention", totals.outlived),
        ] {
            writeln!(
                out,
                r#"postern_queue_dropped_total{{{labels},reason="{reason}"}} {count}"#
            )?;
        }
    }
    Ok(())
}

fn begin_family(out: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(
        out,
        "# HELP postern_queue_{name} {help}\n# TYPE postern_queue_{name} {kind}"
    )
}

fn escape(label: &str) -> String {
    label
        .replace('\\', r"\\")
        .replace('"', r#"\""#)
        .replace('\n', r"\n")
}
