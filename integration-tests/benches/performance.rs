//! The figures in `docs/performance.md`. Fails if a target is missed; needs the machine to itself.

use std::process::Stdio;

use postern_integration_tests::{Cluster, Node, Postgres, run};
use serde_json::Value;

const ROUNDS: usize = 3;
const SECONDS: &str = "10";
const LEAST_RATIO: f64 = 40.0;
const BACKLOG: u64 = 2_000_000;
const MOST_MEGABYTES: f64 = 100.0;

fn main() {
    let (ratio, megabytes) = (compare_with_a_table(), measure_a_backlog());
    measure_other_loads();
    assert!(ratio >= LEAST_RATIO, "the ratio is below {LEAST_RATIO}");
    assert!(megabytes < MOST_MEGABYTES, "the node took {MOST_MEGABYTES} MB or more");
}

fn bench(node: &Node, options: &str) -> Value {
    let mut command = node.command(&["bench", "--json"]);
    serde_json::from_str(&run(command.args(options.split_whitespace()), b"").output()).unwrap()
}

fn rate(report: &Value) -> f64 {
    report["messages_per_second"].as_f64().unwrap()
}

/// A new table each time, so that no round inherits dead rows.
fn table_rate(postgres: &Postgres) -> f64 {
    postgres.sql(
        "DROP TABLE IF EXISTS jobs;
         CREATE TABLE jobs (id bigserial PRIMARY KEY, claimed boolean NOT NULL DEFAULT false, body bytea NOT NULL);
         CREATE INDEX ON jobs (id) WHERE NOT claimed",
    );
    let mut pgbench = Postgres::program("pgbench");
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--file=-", "--time", SECONDS, &postgres.url()]);
    let output = run(&mut pgbench, include_bytes!("one_at_a_time.sql")).output();
    output.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).unwrap()
}

/// Returns the median ratio.
fn compare_with_a_table() -> f64 {
    let cluster = Cluster::start(1);
    println!("PostgreSQL {}", cluster.postgres.sql("SHOW server_version"));
    let mut ratios = [(); ROUNDS].map(|()| {
        // Neither side pays for the other's dead rows and dirty pages.
        let tidy = || cluster.postgres.sql("VACUUM; CHECKPOINT");
        tidy();
        let table = table_rate(&cluster.postgres);
        tidy();
        let postern = rate(&bench(&cluster[1], &format!("--duration {SECONDS}s")));
        println!("table {table:.0}/s, Postern {postern:.0}/s, ratio {:.1}", postern / table);
        postern / table
    });
    ratios.sort_by(f64::total_cmp);
    println!("median ratio {:.1}", ratios[ROUNDS / 2]);
    ratios[ROUNDS / 2]
}

/// Returns the node's peak resident size over filling and draining.
fn measure_a_backlog() -> f64 {
    let mut cluster = Cluster::start(1);
    let status = format!("/proc/{}/status", cluster[1].process().pid());
    let peak = || {
        let status = std::fs::read_to_string(&status).expect("this needs Linux's /proc");
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    };
    let filling = rate(&bench(&cluster[1], &format!("--fill backlog --messages {BACKLOG}")));
    cluster.wait_for_queue("backlog", "messages_ready", BACKLOG);
    println!("{BACKLOG} queued at {filling:.0}/s: peak {:.0} MB", peak());
    let mut consume = cluster[1].command(&["consume", "--queue", "backlog", "--idle-timeout", "3s"]);
    assert!(consume.stdout(Stdio::null()).status().unwrap().success());
    cluster.wait_for_queue("backlog", "acked_total", BACKLOG);
    println!("drained: peak {:.0} MB", peak());
    peak()
}

fn measure_other_loads() {
    let cluster = Cluster::start(3);

    let forwarded =
        format!("--publisher-address {} --consumer-address {}", cluster[2].address(), cluster[3].address());
    for (load, options) in [
        ("on the owner", ""),
        ("JSON frames", "--encoding json"),
        ("clients on the other two nodes", &forwarded),
        ("1 KiB", "--size 1024"),
        ("one publish in flight", "--window 1"),
        ("2,000 a second", "--rate 2000"),
    ] {
        cluster.postgres.sql("VACUUM; CHECKPOINT");
        let report = bench(&cluster[1], &format!("--duration {SECONDS}s {options}"));
        let latency = &report["delivery_latency_ms"];
        println!(
            "{load}: {:.0}/s, delivery p50 {} ms, p99 {} ms",
            rate(&report),
            latency["p50"],
            latency["p99"]
        );
    }
}
