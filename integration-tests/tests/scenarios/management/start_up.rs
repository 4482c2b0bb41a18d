//! Definitions that a node imports at its start, and what outlasts the loss of every node's files.

use std::fs;

use postern_integration_tests::{Client, Cluster, scratch_folder};
use serde_json::json;

#[test]
fn every_node_imports_a_folder_before_it_serves_and_the_database_keeps_it_all() {
    let folder = scratch_folder();
    let policy = json!([
        ["pattern", ""],
        ["definition", [["max-length", 5]]],
        ["apply-to", "queues"]
    ]);
    let access = json!({
        "vhosts": [{ "name": "shop", "metadata": { "description": "sells", "default_queue_type": "quorum" }, "limits": [["max-connections", 9]] }],
        "users": [{ "name": "ada", "password": "pw", "limits": { "max-channels": 4 } }],
        "permissions": [{ "vhost": "shop", "user": "ada", "configure": "^(?!amq)", "write": ".*", "read": ".*" }],
        "topic_permissions": [{ "vhost": "shop", "user": "ada", "exchange": "amq.topic", "write": "^{username}$", "read": "" }],
        "global_parameters": [{ "name": "cluster_name", "value": "billing" }],
        "parameters": [{ "component": "operator_policy", "vhost": "shop", "name": "cap", "value": policy }, { "component": "federation", "vhost": "shop", "name": "far", "value": {} }],
    });
    let queues = json!({ "queues": [{ "vhost": "shop", "name": "orders" }] });
    for (name, text) in [
        ("1.json", access.to_string()),
        ("2.json", format!("\u{feff}{queues}")),
        ("notes.txt", "x".into()),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut cluster =
        Cluster::start_with(3, &[("load_definitions", folder.path().to_str().unwrap())]);
    Client::log_in(cluster[2].address(), "shop", "ada", "pw").unwrap();
    let api = cluster[3].api();
    let queue = api
        .get("queues/shop/orders?columns=type,effective_policy_definition")
        .expect(200);
    assert_eq!(
        queue,
        json!({ "type": "quorum", "effective_policy_definition": { "max-length": 5 } })
    );
    assert!(
        cluster[1]
            .process()
            .log()
            .contains("Postern has no federation parameters")
    );

    let before = api.get("definitions").expect(200);
    let counts = ["parameters", "global_parameters", "topic_permissions"]
        .map(|section| before[section].as_array().unwrap().len());
    assert_eq!(counts, [2, 1, 1]);
    cluster.kill_all();
    cluster.nodes.iter().for_each(|node| node.wipe());
    cluster.set("load_definitions", "");
    cluster.start_all();
    assert_eq!(api.get("definitions").expect(200), before);
}

#[test]
fn a_file_that_cannot_be_imported_stops_the_start_with_its_cause() {
    let (folder, mut cluster) = (scratch_folder(), Cluster::new(1));
    let file = folder.path().join("definitions.json");
    cluster.set("load_definitions", file.to_str().unwrap());
    for (contents, cause) in [
        (None, "No such file"),
        (Some("{"), "the file cannot be read as JSON"),
        (
            Some(r#"{"queues":[{"name":"q"}]}"#),
            "queues[0] (q): missing field `vhost`",
        ),
    ] {
        contents
            .into_iter()
            .for_each(|text| fs::write(&file, text).unwrap());
        cluster[1].spawn();
        assert!(!cluster[1].process().wait().success());
        let log = cluster[1].process().log();
        assert!(
            log.contains("cannot use load_definitions") && log.contains(cause),
            "{log}"
        );
    }
}
