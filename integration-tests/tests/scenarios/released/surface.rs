//! What users' programs and scripts rely on, as one fact to a line. Lines may be added, and none may go.

use std::collections::BTreeSet;
use std::fs;

use postern_integration_tests::{Cluster, Node, Postgres, Web};
use serde_json::json;

use super::program::Program;
use super::{help, releases};

pub const FILE: &str = "surface.txt";

/// The manual offers none of these. They serve the views, and may change with the tables.
const INTERNAL_SQL: &str =
    "('whole_messages', 'as_text', 'as_time', 'number_at', 'part_of', 'id_of', 'json_headers_of')";

#[test]
fn each_releases_routes_metrics_settings_flags_functions_and_columns_remain() {
    let today = of(&Program::todays());
    for release in releases() {
        let recorded = fs::read_to_string(release.join(FILE)).unwrap();
        for kind in [
            "route", "metric", "setting", "command", "function", "column",
        ] {
            assert!(
                recorded.lines().any(|line| line.starts_with(kind)),
                "no {kind} is recorded"
            );
        }
        let lost: Vec<_> = recorded
            .lines()
            .filter(|line| !today.contains(*line))
            .collect();
        assert!(
            lost.is_empty(),
            "{} had these:\n{}",
            release.display(),
            lost.join("\n")
        );
    }
}

pub fn of(program: &Program) -> BTreeSet<String> {
    let mut cluster = Cluster::new(1);
    program.start(&mut cluster[1]);
    let (node, postgres) = (&cluster[1], &cluster.postgres);
    let parts = [
        documented_routes("messaging", &node.web()),
        documented_routes("management", &node.api()),
        undocumented_routes(node),
        metrics(&cluster),
        help::facts(program, &[]),
        functions(postgres),
        columns(postgres),
    ];
    parts.into_iter().flatten().collect()
}

fn documented_routes(site: &str, web: &Web) -> Vec<String> {
    let document = web.get("openapi.json").expect(200);
    let mut facts = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        // No client sees what a path's variables are called.
        let parts: Vec<_> = path
            .split('/')
            .map(|part| if part.starts_with('{') { "{}" } else { part })
            .collect();
        for (method, operation) in operations.as_object().unwrap() {
            let route = format!("route {site} {} {}", method.to_uppercase(), parts.join("/"));
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                let (place, name) = (
                    parameter["in"].as_str().unwrap(),
                    parameter["name"].as_str().unwrap(),
                );
                if place != "path" {
                    facts.push(format!("{route} {place} {name}"));
                }
            }
            facts.push(route);
        }
    }
    facts
}

fn undocumented_routes(node: &Node) -> Vec<String> {
    let routes = [
        ("probes", "metrics_addr", "metrics"),
        ("probes", "metrics_addr", "healthz"),
        ("probes", "metrics_addr", "readyz"),
        ("management", "management_addr", ""),
    ];
    let ask = |(site, address, path): (&str, &str, &str)| {
        let status = Web::at(format!("http://{}", node.settings[address]))
            .get(path)
            .status;
        format!("route {site} GET /{path} answers {status}")
    };
    routes.map(ask).into()
}

fn metrics(cluster: &Cluster) -> Vec<String> {
    // Some series exist only with a queue, a stream, or a connection of their protocol.
    let (mut client, _amqp) = (cluster[1].client(), cluster[1].amqp());
    client.declare("q");
    client.declare_with("s", json!({ "x-queue-type": "stream" }));
    cluster.wait_for_queue("q", "info", 1);
    cluster.wait_for_queue("s", "info", 1);

    let mut facts = Vec::new();
    for line in cluster.metrics().0.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            facts.push(format!("metric {name_and_type}"));
        } else if let Some((name, rest)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            for label in rest.split_once('}').unwrap().0.split(',') {
                let (key, _) = label.split_once('=').unwrap();
                let has_fixed_values = !["queue", "vhost", "le"].contains(&key);
                facts.push(format!(
                    "metric {name} label {}",
                    if has_fixed_values { label } else { key }
                ));
            }
        }
    }
    facts
}

/// A function is known by the arguments that it requires, so that it may gain optional ones.
fn functions(postgres: &Postgres) -> Vec<String> {
    let rows = postgres.sql(&format!(
        "SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid) FROM pg_proc
         WHERE pronamespace = 'postern'::regnamespace AND proname NOT IN {INTERNAL_SQL}"
    ));
    let mut facts = Vec::new();
    for row in rows.lines() {
        let [name, arguments, result] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let (optional, required): (Vec<_>, Vec<_>) = arguments
            .split(", ")
            .partition(|argument| argument.contains(" DEFAULT "));
        let function = format!("function {name}({})", required.join(", "));
        facts.push(format!("{function} returns {result}"));
        for (position, argument) in (required.len() + 1..).zip(optional) {
            facts.push(format!("{function} argument {position} {argument}"));
        }
    }
    facts
}

fn columns(postgres: &Postgres) -> Vec<String> {
    let rows = postgres.sql(&format!(
        "SELECT format('column %s.%s %s', relname, attname, format_type(atttypid, atttypmod))
         FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
         WHERE relnamespace = 'postern'::regnamespace AND relkind = 'v' AND relname NOT IN {INTERNAL_SQL}"
    ));
    rows.lines().map(str::to_owned).collect()
}
