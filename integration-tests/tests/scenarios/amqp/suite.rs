//! Runs the scenarios in `integration-tests/amqp`, which use the clients that people use with RabbitMQ.

use std::process::Command;

use postern_integration_tests::{Cluster, run};

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/amqp");
const PYTHON: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../target/amqp-clients/venv/bin/python"
);

fn play(arguments: &[&str]) {
    // Local mode's guest is no user in the catalog, and so cannot be granted a vhost.
    let cluster = Cluster::start_with(3, &[("admin_password", "guest")]);
    run(&mut Command::new(format!("{SUITE}/install")), b"").output();
    let addresses =
        |key: &str| Vec::from_iter(cluster.nodes.iter().map(|node| &*node.settings[key])).join(",");
    let mut python = Command::new(PYTHON);
    python
        .args(arguments)
        .current_dir(SUITE)
        .env("AMQP_BROKER", "postern");
    python
        .env("AMQP_NODES", addresses("amqp_addr"))
        .env("MQTT_NODES", addresses("mqtt_addr"))
        .env("MQTT_WEB_NODES", addresses("mqtt_addr"))
        .env("NATIVE_NODES", addresses("native_addr"))
        .env("HTTP_NODES", addresses("http_addr"))
        .env("STOMP_NODES", addresses("stomp_addr"))
        .env("STOMP_WEB_NODES", addresses("stomp_addr"))
        .env("AMQP_MANAGEMENT", cluster[1].management_url());
    let finished = run(&mut python, b"");
    println!(
        "{}{}",
        finished.stderr,
        String::from_utf8_lossy(&finished.stdout)
    );
    assert!(finished.status.success());
}

#[test]
fn rabbitmqs_clients_work_unchanged() {
    play(&["-m", "pytest", "--quiet", "--maxfail=5"]);
}

#[test]
#[ignore = "installs and starts RabbitMQ; run integration-tests/amqp/compare"]
fn rabbitmq_differs_only_as_declared() {
    play(&["comparison.py"]);
}

#[test]
fn the_manual_explains_every_declared_difference() {
    let declared = include_str!("../../../amqp/differences.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let manual = include_str!("../../../../docs/compatibility.md");
    let mut declared: Vec<_> = declared.filter_map(|line| line.split(':').next()).collect();
    let mut listed: Vec<_> = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"))
        .map(|(name, _)| name)
        .collect();
    declared.sort_unstable();
    listed.sort_unstable();
    assert_eq!(declared, listed);
}
