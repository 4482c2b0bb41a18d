//! Prefetch, turns, settling, limits and dead letters.

use postern_integration_tests::{Client, Cluster, framed, wait_until};
use serde_json::{Value, json};

/// Body, delivery count and whether it is flagged.
fn summary(delivery: &Value) -> Value {
    json!([
        delivery["body"],
        delivery["deliveryCount"],
        delivery["redelivered"]
    ])
}

fn effect(nacked: &Value) -> Value {
    assert_eq!(
        (&nacked["rejected"], &nacked["sourceQueue"]),
        (&json!(true), &json!("q"))
    );
    json!([
        nacked["requeued"],
        nacked["deadLettered"],
        nacked["destinationQueue"]
    ])
}

#[test]
fn consumers_on_all_nodes_take_turns_within_their_prefetch() {
    let cluster = Cluster::start(3);
    let mut publisher = cluster[1].client();
    publisher.declare("q");
    let mut consumers = [1, 2, 3].map(|id| cluster[id].client());
    consumers
        .iter_mut()
        .for_each(|consumer| _ = consumer.consume("q", 2));
    publisher.publish_all("q", 0..8);
    let held = consumers
        .each_mut()
        .map(|consumer| [consumer.delivery(), consumer.delivery()]);
    assert_eq!(
        held.each_ref()
            .map(|pair| pair.each_ref().map(|each| each["body"].clone())),
        [[0, 3], [1, 4], [2, 5]]
    );
    cluster.wait_for_queue("q", "messages_ready", 2);

    assert_eq!(
        consumers[0].refused("ACK", json!({ "deliveryTag": held[1][0]["deliveryTag"] })),
        "INVALID_DELIVERY_TAG"
    );
    let tag = json!({ "deliveryTag": held[1][0]["deliveryTag"] });
    assert_eq!(
        consumers[1].ok("ACK", tag.clone()),
        json!({ "deliveryTag": tag["deliveryTag"], "acknowledged": true })
    );
    assert_eq!(consumers[1].delivery()["body"], 6);
    assert_eq!(consumers[1].refused("ACK", tag), "INVALID_DELIVERY_TAG");
    assert!(consumers.iter_mut().all(|consumer| !consumer.has_event()));
}

#[test]
fn a_second_consume_is_the_first_and_a_cancelled_one_can_still_settle() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..2);
    let consuming = client.ok("CONSUME", json!({ "queueName": "q" }));
    let tag = &consuming["consumerTag"];
    assert_eq!(
        consuming,
        json!({ "consumerTag": tag, "queueName": "q", "prefetchCount": 1 })
    );
    assert_eq!(client.ok("CONSUME", json!({ "queueName": "q" })), consuming);
    let delivery = client.delivery();
    let cancelled = client.ok("CANCEL", json!({ "consumerTag": tag }));
    assert_eq!(
        cancelled,
        json!({ "consumerTag": tag, "queueName": "q", "cancelled": true })
    );
    assert_eq!(
        client.refused("CANCEL", json!({ "consumerTag": tag })),
        "CONSUMER_NOT_FOUND"
    );
    client.ack(&delivery);
    assert!(!client.has_event());
    assert_eq!(client.drain("q"), [1]);
}

#[test]
fn a_nack_requeues_in_place_until_the_limit_and_the_dead_stay_dead() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "q", "maxDeliveryCount": 2 }),
    );
    client.publish_all("q", ["doomed", "discarded", "failed once"]);
    client.consume("q", 1);
    let mut reject = |requeue| {
        let delivery = client.delivery();
        json!([summary(&delivery), effect(&client.nack(&delivery, requeue))])
    };
    assert_eq!(
        reject(true),
        json!([["doomed", 1, false], [true, false, "q"]])
    );
    assert_eq!(
        reject(true),
        json!([["doomed", 2, true], [false, true, null]])
    );
    assert_eq!(
        reject(false),
        json!([["discarded", 1, false], [false, false, null]])
    );
    assert_eq!(
        reject(true),
        json!([["failed once", 1, false], [true, false, "q"]])
    );
    cluster.wait_for_queue("q", "dropped_total", 1);

    cluster[1].kill();
    cluster[1].start();
    cluster.wait_for_queue("q", "messages_dead", 1);
    let mut client = cluster[1].client();
    client.consume("q", 5);
    assert_eq!(summary(&client.delivery()), json!(["failed once", 2, true]));
    assert!(!client.has_event());
    assert_eq!(cluster.postgres.rows_in("messages"), 2);
}

#[test]
fn a_dead_letter_moves_to_another_owner_with_its_history() {
    let cluster = Cluster::start(3);
    cluster[2].client().declare("dead");
    let mut client = cluster[1].client();
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "q", "maxDeliveryCount": 1, "deadLetterQueue": "dead" }),
    );
    client.ok(
        "PUBLISH",
        json!({ "exchangeName": "", "routingKey": "q", "message": "m", "headers": { "own": 1 } }),
    );
    client.consume("q", 1);
    let first = client.delivery();
    assert_eq!(
        effect(&client.nack(&first, true)),
        json!([false, true, "dead"])
    );

    let mut undertaker = cluster[3].client();
    undertaker.consume("dead", 1);
    let moved = undertaker.delivery();
    assert_eq!(
        (summary(&moved), &moved["messageId"]),
        (json!(["m", 1, false]), &first["messageId"])
    );
    let time = moved["headers"]["x-death"][0]["time"].as_str().unwrap();
    let death = json!({ "queue": "q", "reason": "max-delivery-count", "count": 1, "time": time });
    let headers = json!({ "own": 1, "x-death": [death], "x-first-death-queue": "q", "x-last-death-queue": "q",
        "x-last-death-reason": "max-delivery-count" });
    assert_eq!(moved["headers"], headers);
    cluster.wait_for_queue("q", "dead_lettered_total", 1);
    assert_eq!(
        [
            cluster.postgres.rows_in("messages"),
            cluster.postgres.rows_in("handoffs")
        ],
        [1, 0]
    );
}

#[test]
fn a_disconnect_and_a_missed_ack_each_act_as_a_nack() {
    let cluster = Cluster::start_with(3, &[("native_ack_timeout", "500ms")]);
    cluster[1].client().declare("q");
    cluster[1].client().publish("q", "m");
    let mut quitter = cluster[2].client();
    quitter.consume("q", 1);
    assert_eq!(summary(&quitter.delivery()), json!(["m", 1, false]));
    drop(quitter);

    let mut sleeper = cluster[3].client();
    sleeper.consume("q", 1);
    let missed = sleeper.delivery();
    assert_eq!(summary(&missed), json!(["m", 2, true]));
    assert_eq!(summary(&sleeper.delivery()), json!(["m", 3, true]));
    assert_eq!(
        sleeper.refused("ACK", json!({ "deliveryTag": missed["deliveryTag"] })),
        "INVALID_DELIVERY_TAG"
    );
}

#[test]
fn an_ack_sent_just_before_a_disconnect_counts() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..100);
    client.consume("q", 100);
    let ack = |id| {
        Client::envelope(
            id,
            "ACK",
            json!({ "deliveryTag": client.delivery()["deliveryTag"] }),
        )
    };
    let acks: Vec<_> = (0..100)
        .map(ack)
        .flat_map(|ack| framed(ack.to_string().as_bytes()))
        .collect();
    // In one write: a kernel discards what it has not yet sent when its closed socket gets an answer.
    client.write(&acks);
    drop(client);
    wait_until("the rows are gone", || {
        cluster.postgres.rows_in("messages") == 0
    });
}

#[test]
fn a_message_too_large_for_every_consumer_does_not_stall_the_queue() {
    let cluster = Cluster::start(1);
    let mut roomy = Client::with_options(cluster[1].address(), json!({ "maxFrameSize": 8 << 20 }));
    let large = "x".repeat(3 << 20);
    roomy.declare("dead");
    roomy.ok(
        "QUEUE_DECLARE",
        json!({ "name": "q", "deadLetterQueue": "dead" }),
    );
    roomy.publish_all("q", [large.as_str(), "small"]);
    assert_eq!(cluster[1].client().drain("q"), ["small"]);
    roomy.consume("dead", 1);
    let moved = roomy.delivery();
    assert!(moved["body"] == large);
    assert_eq!(moved["headers"]["x-last-death-reason"], "too-large");
}

#[test]
fn a_message_too_large_for_a_cycle_of_dead_letter_queues_comes_to_rest() {
    let cluster = Cluster::start(1);
    let mut narrow =
        Client::with_options(cluster[1].address(), json!({ "maxFrameSize": 16 << 10 }));
    narrow.declare("b");
    narrow.ok(
        "QUEUE_DECLARE",
        json!({ "name": "a", "deadLetterQueue": "b" }),
    );
    narrow.ok("QUEUE_DELETE", json!({ "queueName": "b" }));
    narrow.ok(
        "QUEUE_DECLARE",
        json!({ "name": "b", "deadLetterQueue": "a" }),
    );
    ["a", "b"]
        .into_iter()
        .for_each(|queue| _ = narrow.consume(queue, 1));
    cluster[1].client().publish("a", "x".repeat(20_000));
    cluster.wait_for_queue("b", "messages_dead", 1);
}

#[test]
fn the_largest_message_that_is_taken_can_be_delivered_as_a_dead_letter() {
    let cluster = Cluster::start(1);
    let mut client =
        Client::with_options(cluster[1].address(), json!({ "maxFrameSize": 16 << 10 }));
    let queue = "q".repeat(255);
    client.declare("dead");
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": queue, "maxDeliveryCount": 1, "deadLetterQueue": "dead" }),
    );
    let publish = |size: &usize| {
        let id = client.begin_publish(&queue, "x".repeat(*size));
        client.response(id).is_ok()
    };
    let largest = (0..15_000).rev().step_by(20).find(publish).unwrap();
    client.consume("dead", 1);
    client.consume(&queue, 1);
    let delivery = client.delivery();
    client.nack(&delivery, true);
    assert_eq!(client.delivery()["body"].as_str().unwrap().len(), largest);
}
