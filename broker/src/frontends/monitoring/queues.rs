//! The series of queues, written straight as text. As the `prometheus` crate's objects they take 27 kB a queue.

use std::fmt::{self, Write};
use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::Timestamp;
use postern_queue::{Levels, Totals};

use crate::engine::QueueStats;

/// Each queue's labels and figures.
type Rows<'a> = [(String, &'a Queue, &'a QueueStats)];

pub fn write(out: &mut String, queues: &[(Arc<Queue>, QueueStats)], now: Timestamp) -> fmt::Result {
    if queues.is_empty() {
        return Ok(());
    }
    let mut rows = Vec::new();
    for (queue, stats) in queues {
        let name = escape(&queue.name);
        let vhost = escape(&queue.vhost);
        let labels = format!(r#"queue="{name}",vhost="{vhost}""#);
        rows.push((labels, &**queue, stats));
    }
    write_gauges(out, &rows, now)?;
    write_counters(out, &rows)
}

fn write_gauges(out: &mut String, rows: &Rows<'_>, now: Timestamp) -> fmt::Result {
    let served = || rows.iter().filter(|(.., stats)| stats.is_serving);
    let help = "Always 1, with a type label that is queue or stream.";
    begin_family(out, "info", "gauge", help)?;
    for (labels, queue, _) in served() {
        let is_stream = queue.options.is_stream();
        let kind = if is_stream { "stream" } else { "queue" };
        writeln!(out, r#"postern_queue_info{{{labels},type="{kind}"}} 1"#)?;
    }
    let mut gauge = |name, help, value: &dyn Fn(&Levels) -> f64| {
        begin_family(out, name, "gauge", help)?;
        served().try_for_each(|(labels, _, stats)| {
            let value = value(&stats.levels);
            writeln!(out, "postern_queue_{name}{{{labels}}} {value}")
        })
    };
    let help = "Messages waiting for a consumer, or retained by a stream.";
    gauge("messages_ready", help, &|levels| levels.ready as f64)?;
    let help = "Messages delivered and not yet acknowledged.";
    gauge("messages_unacked", help, &|levels| levels.unacked as f64)?;
    let help = "Messages waiting for a delay to end, or for their next retry.";
    gauge("messages_delayed", help, &|levels| levels.delayed as f64)?;
    let help = "Messages that reached the delivery limit and are kept, but no longer delivered.";
    gauge("messages_dead", help, &|levels| levels.dead as f64)?;
    let help = "Size of the bodies of ready and unacknowledged messages.";
    gauge("bytes", help, &|levels| levels.bytes as f64)?;
    let help = "The queue's consumers on all nodes, including waiting HTTP long polls.";
    gauge("consumers", help, &|levels| levels.consumers as f64)?;
    let help = "Age of the first ready or unacknowledged message, or 0 if there is none.";
    let age = |levels: &Levels| now.since(levels.oldest.unwrap_or(now)).as_secs_f64();
    gauge("oldest_message_age_seconds", help, &age)
}

fn write_counters(out: &mut String, rows: &Rows<'_>) -> fmt::Result {
    let mut counter = |name, help, value: fn(&Totals) -> u64| {
        begin_family(out, name, "counter", help)?;
        rows.iter().try_for_each(|(labels, _, stats)| {
            let value = value(&stats.totals);
            writeln!(out, "postern_queue_{name}{{{labels}}} {value}")
        })
    };
    let help = "Messages sent to other queues by a move operation or an HTTP redrive.";
    counter("moved_total", help, |totals| totals.moved)?;
    let help = "Messages not stored because their deduplication key had been seen before.";
    counter("deduplicated_total", help, |totals| totals.deduplicated)?;
    let help = "Broadcast messages passed on to the queue's consumers without being stored.";
    counter("broadcasts_total", help, |totals| totals.broadcasts)?;
    let help =
        "Broadcasts missed by a consumer that was too far behind or had too small a frame size.";
    counter("broadcasts_missed_total", help, |totals| {
        totals.missed_broadcasts
    })?;
    let help = "Messages rejected because the queue was full.";
    counter("refused_total", help, |totals| totals.refused)?;
    let help = "Messages stored in the queue, including dead letters from other queues.";
    counter("published_total", help, |totals| totals.published)?;
    let help = "Deliveries from the queue, including redeliveries.";
    counter("delivered_total", help, |totals| totals.delivered)?;
    let help = "Messages removed by an acknowledgement.";
    counter("acked_total", help, |totals| totals.acked)?;
    let help = "Deliveries flagged as redelivered.";
    counter("redelivered_total", help, |totals| totals.redelivered)?;
    let help = "Messages dead-lettered, or kept in the queue as dead at the delivery limit.";
    counter("dead_lettered_total", help, |totals| totals.dead_lettered)?;
    let help = "Messages removed without being acknowledged or dead-lettered.";
    begin_family(out, "dropped_total", "counter", help)?;
    for (labels, _, QueueStats { totals, .. }) in rows {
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

pub fn escape(label: &str) -> String {
    label
        .replace('\\', r"\\")
        .replace('"', r#"\""#)
        .replace('\n', r"\n")
}
