//! Consuming from a wildcard topic, and with a filter.

use std::thread;

use postern_integration_tests::{Cluster, each};
use serde_json::json;

use super::{peek, publish, settle, take};

#[test]
fn a_wildcard_takes_from_each_topic_that_matches_even_one_that_is_made_later() {
    let cluster = Cluster::start(3);
    let web = cluster[1].web();
    web.post("api/groups", json!({ "topic": "shop.eu", "group": "g" }))
        .expect(201);
    cluster[1]
        .client()
        .declare_with("shop.log", json!({ "x-queue-type": "stream" }));
    for topic in ["shop.eu", "shop.us", "shop.eu.dlq", "shop.log", "shopping"] {
        publish(&cluster[2].web(), topic, topic);
    }
    let mut taken = [(); 2].map(|()| take(&web, "shop.*"));
    taken.sort_by_key(|message| message["topic"].to_string());
    assert_eq!(each(&json!(taken), "topic"), json!(["shop.eu", "shop.us"]));
    web.get("consume/shop.*").expect(204);
    web.get("consume/shop.*?timeout=50ms").expect(204);
    settle(&web, "ack", &taken[0], "").expect(200);

    thread::scope(|scope| {
        let waiting = scope.spawn(|| take(&web, "shop.*"));
        publish(&cluster[3].web(), "shop.new?delay=200ms", "new");
        assert_eq!(waiting.join().unwrap()["topic"], "shop.new");
    });
    settle(&web, "nack", &taken[1], "?delay=200ms").expect(200);
    assert_eq!(take(&web, "shop.*")["id"], taken[1]["id"]);
    assert_eq!(take(&web, "*.dlq")["topic"], "shop.eu.dlq");
}

#[test]
fn a_filter_discards_only_its_groups_copies() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    let filtered = |more: &str| {
        web.get(&format!(
            "consume/t?group=g&filter_key=status&filter_val=paid&{more}"
        ))
    };
    filtered("").expect(204);
    let (open, paid) = (r#"{"status":"open"}"#, r#"{"status":"paid"}"#);
    let large = json!({ "status": "paid", "rest": "x".repeat(1 << 20) }).to_string();
    for payload in [open, "no JSON", paid, open, &large, open] {
        publish(&web, "t", payload);
    }
    assert_eq!(filtered("auto_ack=true").expect(200)["payload_text"], paid);
    assert!(
        each(
            &filtered("limit=10&auto_ack=true").expect(200),
            "payload_text"
        ) == json!([large])
    );
    filtered("timeout=50ms").expect(204);
    cluster.wait_for_queue("t::g", "dropped_total", 4);
    cluster.wait_for_queue("t::g", "acked_total", 2);
    assert_eq!(peek(&web, "t").as_array().unwrap().len(), 6);
}
