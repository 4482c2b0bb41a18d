//! Policies on live queues.

use postern_integration_tests::{Cluster, Node, run, wait_until};
use serde_json::{Value, json};

fn set_policy(node: &Node, name: &str, priority: i64, definition: Value) {
    let (priority, definition) = (priority.to_string(), definition.to_string());
    run(
        &mut node.command(&[
            "policies",
            "set",
            name,
            "^work",
            &definition,
            "--priority",
            &priority,
        ]),
        b"",
    )
    .output();
}

#[test]
fn a_policy_changes_a_live_queue_and_holds_after_the_death_of_its_owner() {
    let mut cluster = Cluster::start(3);
    cluster[1].client().declare("work");
    let mut client = cluster[2].client();
    client.declare("dead");
    client.publish_all("work", 0..5);
    let dead_letters = |key: &str, value: u64| {
        json!({
            "dead-letter-exchange": "", "dead-letter-routing-key": "dead", key: value
        })
    };

    set_policy(&cluster[3], "short", 0, dead_letters("max-length", 2));
    cluster.wait_for_queue("dead", "messages_ready", 3);
    cluster[1].kill();
    client.publish("work", 5);
    set_policy(&cluster[3], "brief", 1, dead_letters("message-ttl", 1));
    client.publish("work", "expires");
    client.consume("dead", 10);
    assert_eq!(
        json!([(); 5].map(|()| client.take_acked()["body"].take())),
        json!([0, 1, 2, 3, "expires"])
    );

    for name in ["brief", "short"] {
        run(&mut cluster[2].command(&["policies", "delete", name]), b"").output();
    }
    client.publish_all("work", [6, 7]);
    assert_eq!(client.drain("work"), [4, 5, 6, 7]);
}

#[test]
fn policies_limit_deliveries_expire_queues_give_alternates_and_come_back_from_the_database() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    ["work", "work.idle", "spare"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    client.declare_fanout("work.in", &[]);
    client.declare_fanout("fallback", &["spare"]);
    let stray = json!({ "exchangeName": "work.in", "message": 1 });
    assert_eq!(client.ok("PUBLISH", stray.clone())["routedQueues"], 0);
    client.publish("work", "m");
    client.consume("work", 1);
    let held = client.delivery();

    let definition = json!({ "alternate-exchange": "fallback", "delivery-limit": 0, "expires": 100, "ha-mode": "all" });
    set_policy(&cluster[1], "p", -1, definition.clone());
    assert_eq!(client.nack(&held, true)["deadLettered"], true);
    assert_eq!(client.ok("PUBLISH", stray)["routedQueues"], 1);
    wait_until("the idle queue is gone", || {
        cluster
            .metrics()
            .of_queue("work.idle", "consumers")
            .is_none()
    });
    assert_eq!(cluster.metrics().of_queue("work", "consumers"), Some(1));

    cluster[1].kill();
    cluster[1].wipe();
    cluster[1].start();
    let shown: Value =
        serde_json::from_str(&cluster[1].api().call("GET", "policies/%2F/p", "").body).unwrap();
    assert_eq!(
        shown,
        json!({
            "vhost": "/", "name": "p", "pattern": "^work", "apply-to": "all", "priority": -1, "definition": definition
        })
    );
    assert_eq!(
        run(&mut cluster[1].command(&["policies", "list"]), b"").output(),
        format!("/\tp\t^work\tall\t-1\t{definition}\n")
    );
}

#[test]
fn an_invalid_policy_is_refused_with_its_cause() {
    let cluster = Cluster::start(1);
    for (key, value, cause) in [
        ("pattern", json!("("), "pattern is not valid"),
        ("apply-to", json!("topics"), "classic_queues"),
        ("definition", json!({}), "at least one key"),
        ("definition", json!({ "max-lenght": 1 }), "it can set"),
        ("definition", json!({ "max-priority": 1 }), "cannot set"),
        (
            "definition",
            json!({ "message-ttl": "soon" }),
            "message-ttl must be an integer from 0 to",
        ),
    ] {
        let body = json!({ "pattern": "", "definition": { "max-length": 1 }, key: value });
        let response = cluster[1]
            .api()
            .call("PUT", "policies/%2F/p", body.to_string());
        assert!(
            response.status == 400 && response.body.contains(cause),
            "{}",
            response.body
        );
    }
    assert_eq!(cluster[1].api().call("GET", "policies", "").body, "[]");
    assert_eq!(
        cluster[1].api().call("DELETE", "policies/%2F/p", "").status,
        404
    );
}
