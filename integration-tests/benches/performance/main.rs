//! The figures in `docs/performance.md`. Fails if a target is missed; needs the machine to itself.
//!
//! Arguments pick parts by name.

mod clients;
mod failover;
mod features;
mod http;
mod throughput;

use std::time::Instant;

use postern_integration_tests::{Node, run};
use serde_json::Value;

const MOST_MEGABYTES: f64 = 100.0;

/// Each returns whether it met its targets.
type Part = (&'static str, fn() -> bool);

const PARTS: [Part; 10] = [
    ("table", throughput::against_a_table),
    ("backlog", throughput::backlog),
    ("loads", throughput::other_loads),
    ("clients", clients::short_lived),
    ("delays", features::delays),
    ("streams", features::stream_seeks),
    ("sql", features::sql_latency),
    ("polls", http::waiting_polls),
    ("http", http::rates),
    ("failover", failover::owners_death),
];

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(
        names.iter().all(|name| PARTS.iter().any(|(part, _)| part == name)),
        "the parts are {:?}",
        PARTS.map(|part| part.0)
    );
    let wanted =
        PARTS.into_iter().filter(|(part, _)| names.is_empty() || names.iter().any(|name| name == part));
    let missed: Vec<_> = wanted.filter(|(_, measure)| !measure()).map(|(part, _)| part).collect();
    assert!(missed.is_empty(), "these missed a target: {missed:?}");
}

fn bench(node: &Node, options: &str) -> Value {
    let mut command = node.command(&["bench", "--json"]);
    serde_json::from_str(&run(command.args(options.split_whitespace()), b"").output()).unwrap()
}

fn rate(report: &Value) -> f64 {
    report["messages_per_second"].as_f64().unwrap()
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _kept = work();
    started.elapsed().as_secs_f64()
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

/// The node's peak resident size.
fn peak_megabytes(node: &mut Node) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.process().pid()))
        .expect("this needs Linux's /proc");
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
