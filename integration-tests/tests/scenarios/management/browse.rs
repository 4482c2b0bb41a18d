use postern_integration_tests::{Cluster, each};
use serde_json::{Value, json};

use super::{browse, declare, publish, publish_to, ready};

#[test]
fn browsing_pages_through_every_state_and_changes_nothing() {
    let cluster = Cluster::start(3);
    let (mut client, api) = (cluster[2].client(), cluster[1].api());
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "q", "maxDeliveryCount": 2, "arguments": { "x-max-priority": 5 } }),
    );
    client.publish_all("q", 0..6);
    client.consume("q", 1);
    for _ in 0..2 {
        let delivery = client.delivery();
        client.nack(&delivery, true);
    }
    let held = client.delivery();
    client
        .publish_with("q", 6, json!({ "priority": 3 }))
        .unwrap();
    client
        .publish_with("q", 7, json!({ "delayMs": 3_600_000 }))
        .unwrap();

    let paged = |state: &str| {
        let (mut payloads, mut after) = (Vec::new(), json!(""));
        while let Some(cursor) = after.as_str() {
            let mut page = api
                .get(&format!(
                    "queues/%2F/q/messages?state={state}&limit=2&after={cursor}"
                ))
                .expect(200);
            payloads.extend(
                each(&page["messages"], "payload")
                    .as_array()
                    .unwrap()
                    .clone(),
            );
            after = page["next"].take();
        }
        Value::from(payloads)
    };
    let states = ["ready", "in_flight", "delayed", "dead"].map(paged);
    assert_eq!(
        json!(states),
        json!([["6", "2", "3", "4", "5"], ["1"], ["7"], ["0"]])
    );
    assert_eq!(
        browse(&api, "q", "state=dead")[0]["dead_reason"],
        "delivery_limit"
    );
    assert_eq!(cluster.metrics().of_queue("q", "delivered_total"), Some(3));
    client.ack(&held);
    for body in [6, 2, 3, 4, 5] {
        let delivery = client.take_acked();
        assert_eq!(
            (
                &delivery["body"],
                &delivery["redelivered"],
                &delivery["deliveryCount"]
            ),
            (&json!(body), &json!(false), &json!(1))
        );
    }
}

#[test]
fn one_message_is_deleted_or_made_ready_once() {
    let mut cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "q", json!({ "x-delivery-limit": 0 }));
    publish(&api, "q", &["dead", "revived", "kept", "deleted"]);
    super::get(&api, "q", 2, "ack_requeue_true");
    for payload in ["delayed", "hastened"] {
        publish_to(
            &api,
            "amq.default",
            "q",
            payload,
            json!({ "headers": { "x-delay": 3_600_000 } }),
        );
    }
    let at = |state: &str, index: usize| {
        format!(
            "queues/%2F/q/messages/{}",
            browse(&api, "q", &format!("state={state}"))[index]["position"]
                .as_str()
                .unwrap()
        )
    };
    api.post(&format!("{}/ready", at("ready", 0)), "")
        .fails(400, "dead or a delayed");
    for (method, path) in [
        ("DELETE", at("ready", 1)),
        ("DELETE", at("dead", 0)),
        ("DELETE", at("delayed", 0)),
        ("POST", at("dead", 1) + "/ready"),
        ("POST", at("delayed", 1) + "/ready"),
    ] {
        assert_eq!(
            [(); 2].map(|()| api.call(method, &path, "").status),
            [204, 404],
            "{path}"
        );
    }
    cluster[1].kill();
    cluster[1].start();
    assert_eq!(ready(&api, "q"), json!(["kept", "revived", "hastened"]));
    let queue = api.get("queues/%2F/q").expect(200);
    assert_eq!(
        json!(["messages_ready", "messages_delayed", "messages_dead"].map(|field| &queue[field])),
        json!([3, 0, 0])
    );
    assert_eq!(
        cluster.postgres.rows_in("messages") + cluster.postgres.rows_in("delayed"),
        3
    );
}
