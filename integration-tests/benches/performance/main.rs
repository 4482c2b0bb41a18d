//! The figures in `docs/performance.md`. Fails if a target is missed; needs the machine to itself.
//!
//! Arguments pick parts by name. The long suites run only when named, whole or as `suite/part`.

mod brokers;
mod ceiling;
mod chart;
mod clients;
mod comparison;
mod costs;
mod failover;
mod fairness;
mod features;
mod growth;
mod http;
mod limits;
mod mqtt;
mod order;
mod protocols;
mod receipts;
mod saturation;
mod throughput;
mod upgrade;
mod usage;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;

use postern_integration_tests::{Node, run};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use usage::peak_megabytes;

const MOST_MEGABYTES: f64 = 100.0;

/// Each returns whether it met its targets.
type Part = (&'static str, fn() -> bool);

const PARTS: [Part; 15] = [
    ("table", throughput::against_a_table),
    ("loads", throughput::other_loads),
    ("clients", clients::short_lived),
    ("delays", features::delays),
    ("streams", features::stream_seeks),
    ("sql", features::sql_latency),
    ("receipts", receipts::against_a_table),
    ("order", order::against_a_plain_queue),
    ("keys", order::large_backlogs),
    ("bystander", features::bystander),
    ("polls", http::waiting_polls),
    ("http", http::rates),
    ("protocols", protocols::against_amqp_0_9_1),
    ("limits", limits::all),
    ("fairness", fairness::all),
];

type Suite = (&'static str, fn(&Choice) -> bool);

const SUITES: [Suite; 6] = [
    ("failover", failover::all),
    ("saturation", saturation::run),
    ("rabbitmq", comparison::run),
    ("growth", growth::run),
    ("mqtt", mqtt::run),
    ("upgrade", upgrade::all),
];

struct Choice {
    names: Vec<String>,
    /// Those that have picked nothing so far.
    unused: RefCell<BTreeSet<String>>,
}

impl Choice {
    fn names(&self, name: &str) -> bool {
        self.unused.borrow_mut().remove(name);
        self.names.iter().any(|named| named == name)
    }

    fn has(&self, suite: &str, part: &str) -> bool {
        self.names(suite) | self.names(&format!("{suite}/{part}"))
    }
}

fn main() {
    let names: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let choice = Choice {
        unused: RefCell::new(names.iter().cloned().collect()),
        names,
    };
    let parts = PARTS
        .into_iter()
        .filter(|(part, _)| choice.names.is_empty() || choice.names(part));
    let suites = SUITES
        .into_iter()
        .filter(|(suite, _)| choice.names.iter().any(|name| name.starts_with(suite)));
    let mut missed: Vec<_> = parts
        .filter(|(_, measure)| !measure())
        .map(|(part, _)| part)
        .collect();
    missed.extend(
        suites
            .filter(|(_, measure)| !measure(&choice))
            .map(|(suite, _)| suite),
    );
    assert!(
        choice.unused.borrow().is_empty(),
        "docs/performance.md lists the parts; not {:?}",
        choice.unused.borrow()
    );
    assert!(missed.is_empty(), "these missed a target: {missed:?}");
}

fn bench(node: &Node, options: &str) -> Value {
    report_of(&mut node.command(&["bench"]), options)
}

/// `postern bench` fails if a message is lost.
fn report_of(bench: &mut Command, options: &str) -> Value {
    serde_json::from_str(&run(bench.arg("--json").args(options.split_whitespace()), b"").output())
        .unwrap()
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
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

/// The median of the second side's rate over the first's. They take turns to go first.
fn median_ratio(rounds: usize, names: [&str; 2], mut rate_of: impl FnMut(usize) -> f64) -> f64 {
    let ratio_in = |round: usize| {
        let mut rates = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            rates[side] = rate_of(side);
        }
        println!(
            "{} {:.0}/s, {} {:.0}/s",
            names[0], rates[0], names[1], rates[1]
        );
        rates[1] / rates[0]
    };
    let median = quantile((0..rounds).map(ratio_in).collect(), 0.5);
    println!("median ratio {median:.2}");
    median
}

fn allow_many_sockets() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
}
