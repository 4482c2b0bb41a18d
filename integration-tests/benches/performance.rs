//! The figures in `docs/performance.md`. Fails if a target is missed; needs the machine to itself.

use std::process::Stdio;
use std::time::Instant;

use futures_util::future::try_join_all;
use lapin::options::QueueDeclareOptions;
use postern_integration_tests::amqp::{Amqp, Wait};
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
    measure_short_lived_clients();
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
    let amqp = format!("--amqp {}", cluster[1].amqp_address());
    for (load, options) in [
        ("on the owner", ""),
        ("JSON frames", "--encoding json"),
        ("AMQP", &amqp),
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

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _kept = work();
    started.elapsed().as_secs_f64()
}

/// Each burst meets a node that has not seen the password yet.
fn measure_short_lived_clients() {
    let cluster = Cluster::start_with(3, &[("admin_password", "guest")]);
    let [one, burst] = [(1, 1), (2, 500)].map(|(node, count)| {
        let log_in = |_| Amqp::log_in(cluster[node].amqp_address(), "guest", "guest");
        seconds(|| try_join_all((0..count).map(log_in)).wait())
    });
    println!(
        "AMQP logins: one {:.0} ms, 500 at once {:.0} ms, ratio {:.0}",
        one * 1e3,
        burst * 1e3,
        burst / one
    );
    let client = cluster[3].amqp();
    let reply_queue = |_| {
        let queue =
            client.queue_declare("".into(), QueueDeclareOptions::exclusive(), Default::default()).wait();
        client.try_consume(queue.name().as_str(), Default::default(), serde_json::json!({})).wait();
        client.queue_delete(queue.name().clone(), Default::default()).wait();
    };
    println!("a reply queue: {:.1} ms", seconds(|| (0..500).for_each(reply_queue)) * 1e3 / 500.0);
}
