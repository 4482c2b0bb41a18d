use postern_integration_tests::{Cluster, Web};
use serde_json::{Value, json};

use super::{peek, publish, settle, take};

/// As TinyMQ's client does it, and each call twice.
fn ack_and_requeue(web: &Web, message: &Value) {
    settle(web, "ack", message, "").expect(200);
    for _ in 0..2 {
        assert_eq!(
            web.post("requeue", message).expect(202),
            json!({ "status": "requeued" })
        );
        settle(web, "ack", message, "").expect(404);
    }
}

fn requeue_while_leased(web: &Web, message: &Value) {
    (0..2).for_each(|_| _ = web.post("requeue", message).expect(202));
}

fn nack(web: &Web, message: &Value) {
    settle(web, "nack", message, "").expect(200);
}

#[test]
fn the_third_failure_goes_to_the_dead_letter_topic_and_a_redrive_starts_again() {
    let cluster = Cluster::start(3);
    let [first, second, third] = [1, 2, 3].map(|node| cluster[node].web());
    publish(&first.with("X-MQ-Trace", "7"), "t?ttl=1h", "poison");
    let original = first.get("consume/t?peek=true").expect(200);
    for fail in [ack_and_requeue, requeue_while_leased, nack, ack_and_requeue] {
        for count in 0..3 {
            let message = take(&second, "t");
            assert_eq!(
                (&message["retry_count"], &message["id"]),
                (&json!(count), &original["id"])
            );
            assert_eq!(
                (&message["timestamp"], &message["headers"]["X-Mq-Trace"]),
                (&original["timestamp"], &json!("7"))
            );
            fail(&third, &message);
        }
        cluster.wait_for_queue("t.dlq", "messages_ready", 1);
        let dead = second.get("consume/t.dlq?peek=true").expect(200);
        assert_eq!(
            (&dead["topic"], &dead["retry_count"], &dead["payload_text"]),
            (&json!("t.dlq"), &json!(3), &json!("poison"))
        );
        assert_eq!(peek(&first, "t"), json!([]));
        assert_eq!(
            third.post("api/queues/redrive?queue=t", "").expect(200),
            json!({ "status": "success", "redriven_messages": 1 })
        );
        assert_eq!(
            (peek(&first, "t"), peek(&first, "t.dlq")),
            (json!(["poison"]), json!([]))
        );
    }
}

#[test]
fn a_requeue_that_is_repeated_after_its_message_is_done_makes_no_copy() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    for fail in [ack_and_requeue, requeue_while_leased] {
        publish(&web, "t?ttl=1h", "m");
        let message = take(&web, "t");
        fail(&web, &message);
        let again = take(&web, "t");
        assert_eq!(again["expires_at"], message["expires_at"]);
        settle(&web, "ack", &again, "").expect(200);
        web.post("requeue", &message).expect(202);
        assert_eq!(peek(&web, "t"), json!([]));
    }
}

#[test]
fn a_dead_letter_topic_has_no_limit_and_another_protocols_queue_keeps_its_own() {
    let cluster = Cluster::start(1);
    let web = cluster[1].web();
    publish(&web, "t.dlq", "m");
    for count in 0..5 {
        let message = take(&web, "t.dlq");
        assert_eq!(message["retry_count"], count);
        ack_and_requeue(&web, &message);
    }
    cluster[1].client().ok(
        "QUEUE_DECLARE",
        json!({ "name": "native", "maxDeliveryCount": 2 }),
    );
    publish(&web, "native", "m");
    (0..2).for_each(|_| ack_and_requeue(&web, &take(&web, "native")));
    cluster.wait_for_queue("native", "messages_dead", 1);
    web.get("consume/native").expect(204);
}

#[test]
fn a_redrive_stops_at_a_full_topic_and_leaves_the_rest_in_order() {
    let cluster = Cluster::start_with(1, &[("http_topic_capacity", "2")]);
    let web = cluster[1].web();
    web.post("api/queues/redrive?queue=t", "").expect(404);
    web.get("consume/t").expect(204);
    assert_eq!(
        web.post("api/queues/redrive?queue=t", "").expect(200)["redriven_messages"],
        0
    );
    ["a", "b", "c", "d"]
        .iter()
        .for_each(|payload| publish(&web, "t.dlq", payload));
    web.post("api/queues/redrive?queue=t", "")
        .fails(429, "stopped after 2 messages");
    assert_eq!(
        (peek(&web, "t"), peek(&web, "t.dlq")),
        (json!(["a", "b"]), json!(["c", "d"]))
    );
}

#[test]
fn a_message_whose_count_was_reset_is_requeued_again() {
    let mut cluster = Cluster::start(1);
    let web = cluster[1].web();
    publish(&web, "t", "m");
    for round in 0..3 {
        for count in 0..3 {
            let mut message = web
                .get(&format!("consume/t?timeout=50s&auto_ack={}", round == 1))
                .expect(200);
            assert_eq!(message["retry_count"], count);
            message.as_object_mut().unwrap().remove("headers");
            settle(&web, "ack", &message, "");
            web.post("requeue", &message).expect(202);
        }
        cluster.wait_for_queue("t.dlq", "messages_ready", 1);
        web.post("api/queues/redrive?queue=t", "").expect(200);
        if round == 1 {
            cluster[1].kill();
            cluster[1].start();
        }
    }
}
