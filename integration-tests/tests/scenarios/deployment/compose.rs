//! `compose.yaml`, as Docker Compose reads it.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use postern_integration_tests::{Finished, run};
use serde_json::Value;

use super::{PASSWORD, deployed, items, text};

const COMPOSE_SECRETS: [&str; 4] = [
    "ADMIN_PASSWORD",
    "CLUSTER_SECRET",
    "DATABASE_PASSWORD",
    "GRAFANA_PASSWORD",
];

/// With every secret but `left_out`.
fn compose_config(left_out: &str) -> Finished {
    let mut command = Command::new("docker-compose");
    command
        .args(["--env-file", "/dev/null", "--file"])
        .arg(deployed("compose.yaml"));
    command
        .envs(COMPOSE_SECRETS.map(|name| (name, PASSWORD)))
        .env_remove(left_out)
        .env_remove("LISTEN_ON");
    run(command.args(["config", "--format", "json"]), b"")
}

pub fn compose_services() -> Value {
    compose_config("none").output().parse::<Value>().unwrap()["services"].take()
}

#[test]
fn compose_gives_up_on_a_removed_node() {
    let services = compose_services();
    for id in 1..=3 {
        let policy = text(&services[format!("postern-{id}")]["restart"]);
        assert!(policy.starts_with("on-failure:"), "{policy}");
    }
}

#[test]
fn compose_has_no_default_secret_and_publishes_only_on_loopback() {
    for secret in COMPOSE_SECRETS {
        let refused = compose_config(secret);
        assert!(
            !refused.status.success() && refused.stderr.contains(secret),
            "{secret}: {}",
            refused.stderr
        );
    }
    let services = compose_services();
    let all = |key| {
        services
            .as_object()
            .unwrap()
            .values()
            .filter_map(move |service| service.get(key))
            .flat_map(items)
    };
    assert_eq!(
        all("ports")
            .map(|port| text(&port["host_ip"]))
            .collect::<BTreeSet<_>>(),
        ["127.0.0.1"].into()
    );
    // Docker would make a folder in place of a missing file.
    let mounted: Vec<_> = all("volumes")
        .filter(|volume| volume["type"] == "bind")
        .collect();
    assert!(!mounted.is_empty());
    mounted
        .iter()
        .for_each(|volume| assert!(Path::new(text(&volume["source"])).exists(), "{volume}"));
}
