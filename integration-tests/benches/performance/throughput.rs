//! Plain queues.

use postern_integration_tests::{Cluster, Postgres, run};

use crate::{bench, quantile, rate};

const ROUNDS: usize = 3;
const SECONDS: &str = "10";
const LEAST_RATIO: f64 = 40.0;

/// A new table each time, so that no round inherits dead rows.
fn table_rate(postgres: &Postgres) -> f64 {
    postgres.sql(
        "DROP TABLE IF EXISTS jobs;
         CREATE TABLE jobs (id bigserial PRIMARY KEY, claimed boolean NOT NULL DEFAULT false, body bytea NOT NULL);
         CREATE INDEX ON jobs (id) WHERE NOT claimed",
    );
    pgbench_rate(
        postgres,
        &format!("--time={SECONDS}"),
        include_bytes!("one_at_a_time.sql"),
    )
}

/// How often the script runs in a second.
pub fn pgbench_rate(postgres: &Postgres, options: &str, script: &[u8]) -> f64 {
    let mut pgbench = Postgres::program("pgbench");
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--file=-"]);
    let output = run(pgbench.args(options.split(' ')).arg(postgres.url()), script).output();
    output
        .lines()
        .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok())
        .unwrap()
}

pub fn against_a_table() -> bool {
    let cluster = Cluster::start(1);
    println!("PostgreSQL {}", cluster.postgres.sql("SHOW server_version"));
    let ratios = [(); ROUNDS].map(|()| {
        // Neither side pays for the other's dead rows and dirty pages.
        let tidy = || cluster.postgres.sql("VACUUM; CHECKPOINT");
        tidy();
        let table = table_rate(&cluster.postgres);
        tidy();
        let postern = rate(&bench(&cluster[1], &format!("--duration {SECONDS}s")));
        println!(
            "table {table:.0}/s, Postern {postern:.0}/s, ratio {:.1}",
            postern / table
        );
        postern / table
    });
    let median = quantile(ratios.into(), 0.5);
    println!("median ratio {median:.1}");
    median >= LEAST_RATIO
}

pub fn other_loads() -> bool {
    let cluster = Cluster::start(3);
    let forwarded = format!(
        "--publisher-address {} --consumer-address {}",
        cluster[2].address(),
        cluster[3].address()
    );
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
    true
}
