use postern_integration_tests::{Cluster, each};
use serde_json::json;

use super::{peek, publish, settle, take};

#[test]
fn an_unacked_message_comes_back_as_a_failure_and_a_late_ack_still_counts() {
    let cluster = Cluster::start_with(3, &[("http_ack_timeout", "200ms")]);
    let [first, second, third] = [1, 2, 3].map(|node| cluster[node].web());
    publish(&first, "t", "m");
    let message = take(&second, "t");
    let again = third
        .get("consume/t?timeout=50s&visibility=100ms")
        .expect(200);
    assert_eq!(
        (&again["id"], &again["retry_count"]),
        (&message["id"], &json!(1))
    );
    cluster.wait_for_queue("t", "messages_ready", 1);
    settle(&third, "ack", &message, "").expect(200);
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
    settle(&first, "ack", &message, "").fails(404, "no message");
}

#[test]
fn extend_sets_the_end_of_a_lease_and_nack_can_delay() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    publish(&web, "t", "m");
    let message = web.get("consume/t?visibility=1h").expect(200);
    settle(&web, "extend", &message, "?visibility=1ms").expect(200);
    cluster.wait_for_queue("t", "messages_ready", 1);
    settle(&web, "extend", &message, "?visibility=1h").expect(200);
    web.get("consume/t?timeout=50ms").expect(204);
    for _ in 0..2 {
        assert!([200, 404].contains(&settle(&web, "nack", &message, "?delay=1h").status));
    }
    cluster.wait_for_queue("t", "messages_delayed", 1);
    let waiting = web.get("consume/t?peek=true").expect(200);
    assert!(
        waiting["retry_count"] == 2 && waiting["deliver_at"].is_string(),
        "{waiting}"
    );
}

#[test]
fn what_was_leased_can_be_settled_after_its_owners_death() {
    let mut cluster = Cluster::start(3);
    let (owner, web) = (cluster[1].web(), cluster[2].web());
    ["acked", "nacked", "extended", "left", "unread"]
        .iter()
        .for_each(|payload| publish(&owner, "t", payload));
    let taken = web.get("consume/t?limit=4").expect(200);
    cluster[1].kill();
    settle(&web, "ack", &taken[0], "").expect(200);
    for _ in 0..2 {
        settle(&web, "nack", &taken[1], "?retry_count=0").expect(200);
    }
    settle(&web, "extend", &taken[2], "").expect(200);
    assert_eq!(peek(&web, "t"), json!(["nacked", "left", "unread"]));
    let rest = cluster[3].web().get("consume/t?limit=9").expect(200);
    assert_eq!(
        (each(&rest, "payload_text"), each(&rest, "retry_count")),
        (json!(["nacked", "left", "unread"]), json!([1, 0, 0]))
    );
    settle(&web, "nack", &taken[2], "").expect(200);
    assert_eq!(take(&web, "t")["payload_text"], "extended");
}

#[test]
fn a_peeked_message_can_be_acked() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    ["a", "b", "c"]
        .iter()
        .for_each(|payload| publish(&web, "t", payload));
    settle(
        &web,
        "ack",
        &web.get("consume/t?peek=true&limit=2").expect(200)[1],
        "",
    )
    .expect(200);
    assert_eq!(
        each(&web.get("consume/t?limit=9").expect(200), "payload_text"),
        json!(["a", "c"])
    );
}

#[test]
fn a_lease_outlives_a_clean_stop_of_its_owner() {
    let mut cluster = Cluster::start(3);
    let web = cluster[2].web();
    ["leased", "unread"]
        .iter()
        .for_each(|payload| publish(&cluster[1].web(), "t", payload));
    let message = take(&web, "t");
    cluster[1].stop();
    assert_eq!(
        each(&web.get("consume/t?limit=9").expect(200), "payload_text"),
        json!(["unread"])
    );
    settle(&web, "nack", &message, "").expect(200);
    assert_eq!(take(&web, "t")["retry_count"], 1);
}
