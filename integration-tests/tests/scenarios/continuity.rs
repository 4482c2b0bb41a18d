//! What a client keeps when a queue's owner changes and its own node lives on.

use postern_integration_tests::amqp::{Wait, plain, text};
use postern_integration_tests::{Client, Cluster, Publisher, Signal, Target, wait_until};
use serde_json::{Value, json};

/// Each makes some owner load the queue `q`, which is on node 3, from its rows again.
const UPSETS: [fn(&mut Cluster); 5] = [
    |cluster| cluster[3].kill(),
    |cluster| cluster[3].stop(),
    |cluster| cluster[3].process().signal(Signal::STOP),
    |cluster| {
        _ = cluster
            .postgres
            .sql("UPDATE postern.queues SET fence = fence + 1")
    },
    |cluster| {
        cluster.postgres.crash();
        cluster.postgres.resume();
    },
];

fn cluster_with_queue(arguments: Value) -> Cluster {
    let cluster = Cluster::start(3);
    cluster[3].client().declare_with("q", arguments);
    assert_eq!(cluster.owner_of("q"), 3);
    cluster
}

fn next(client: &mut Client) -> (Value, Value) {
    let delivery = client.delivery();
    (
        json!([delivery["body"], delivery["deliveryCount"]]),
        delivery,
    )
}

#[test]
fn a_backlog_that_no_consumer_has_seen_has_no_duplicate_and_no_flag() {
    for upset in UPSETS {
        let mut cluster = cluster_with_queue(json!({}));
        let publisher = Publisher::start(cluster[1].client(), &[Target::Queue("q")]);
        publisher.wait_for_progress();
        upset(&mut cluster);
        publisher.wait_for_progress();
        let (confirmed, _) = publisher.stop();
        assert_eq!(cluster.postgres.rows_in("messages"), confirmed);
        let mut consumer = cluster[2].client();
        consumer.consume("q", 50_000);
        for number in 0..confirmed {
            let delivery = consumer.delivery();
            assert_eq!(
                json!([delivery["body"], delivery["redelivered"]]),
                json!([number, false])
            );
        }
    }
}

#[test]
fn only_a_window_past_what_a_dead_nodes_consumer_held_is_flagged() {
    let mut cluster = cluster_with_queue(json!({}));
    cluster[1].client().publish_all("q", 0..1000);
    let mut lost = cluster[3].client();
    lost.consume("q", 10);
    (0..10).for_each(|_| _ = lost.delivery());
    cluster[3].kill();
    let mut consumer = cluster[2].client();
    consumer.consume("q", 1000);
    let flags = Vec::from_iter((0..1000).map(|_| consumer.delivery()["redelivered"] == true));
    let flagged = flags.iter().take_while(|flag| **flag).count();
    assert!((10..=10 + 64).contains(&flagged), "{flagged}");
    assert!(!flags[flagged..].contains(&true));
}

#[test]
fn a_consumer_keeps_what_it_holds_and_its_acks_and_nacks_count() {
    for upset in UPSETS {
        let mut cluster = cluster_with_queue(json!({}));
        let mut client = cluster[1].client();
        client.publish_all("q", ["acked", "requeued", "held", "fourth"]);
        client.consume("q", 3);
        let [acked, requeued, held] = [(); 3].map(|()| client.delivery());
        upset(&mut cluster);

        let mut other = cluster[2].client();
        other.publish("q", "fifth");
        let tag = other.consume("q", 2);
        for body in ["fourth", "fifth"] {
            assert_eq!(other.take_acked()["body"], body);
        }
        other.ok("CANCEL", json!({ "consumerTag": tag }));
        client.publish("q", "sixth");
        assert!(!client.has_event(), "the consumer is past its prefetch");

        client.nack(&requeued, true);
        let (seen, again) = next(&mut client);
        assert_eq!(seen, json!(["requeued", 2]));
        client.ack(&acked);
        let (seen, sixth) = next(&mut client);
        assert_eq!(seen, json!(["sixth", 1]));
        [again, held, sixth]
            .iter()
            .for_each(|each| client.ack(each));
        assert_eq!(cluster.postgres.rows_in("messages"), 0);
    }
}

#[test]
fn what_a_cancelled_consumer_or_a_get_holds_can_be_rejected_after_a_failover() {
    let mut cluster = cluster_with_queue(
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
    );
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("dead", json!({}));
    amqp.publish_all("q", ["got", "consumed"], plain());
    let got = amqp.get("q").unwrap();
    let mut deliveries = amqp.consume("q", 1, json!({}));
    let consumed = deliveries.take();
    amqp.basic_cancel(deliveries.0.tag(), Default::default())
        .wait();
    cluster[3].kill();

    let other = cluster[2].amqp().confirming();
    other.publish("q", "fresh", plain());
    assert_eq!(text(&other.consume("q", 5, json!({})).take()), "fresh");
    [got, consumed]
        .iter()
        .for_each(|each| _ = each.reject(Default::default()).wait());
    assert_eq!(
        amqp.consume("dead", 5, json!({})).bodies(2),
        ["got", "consumed"]
    );
}

#[test]
fn settling_a_broadcast_does_not_let_go_of_a_stored_message() {
    let mut cluster = cluster_with_queue(json!({}));
    let mut client = cluster[1].client();
    client.publish("q", "held");
    client.consume("q", 5);
    client.delivery();
    client
        .publish_with("q", "passing", json!({ "broadcast": true }))
        .unwrap();
    client.take_acked();
    cluster[3].kill();
    client.publish("q", "next");
    assert_eq!(client.delivery()["body"], "next");
}

#[test]
fn a_message_that_was_hidden_before_any_delivery_holds_up_nothing() {
    let cluster = Cluster::start(1);
    let (mut client, web) = (cluster[1].client(), cluster[1].web());
    for (queue, count) in [("short", 1), ("long", 500)] {
        client.declare(queue);
        client.publish_all(queue, 0..count);
        let peeked = web
            .get(&format!("consume/{queue}?peek=true&limit=500"))
            .expect(200);
        let id = peeked[count - 1]["id"].as_str().unwrap();
        web.post(&format!("extend/{queue}/{id}?visibility=1ms"), "")
            .expect(200);

        let amqp = cluster[1].amqp();
        amqp.wait_for_ready(queue, count as u32);
        let first = amqp.get(queue).unwrap();
        assert_eq!(text(&first), (count - 1).to_string());
    }
}

#[test]
fn the_single_active_consumer_stays_active_though_another_comes_back_first() {
    let mut cluster = cluster_with_queue(json!({ "x-single-active-consumer": true }));
    // The queue goes to the standby's node or to the other: one of the two consumers is nearer either way.
    for [near, far] in [[1, 2], [2, 1]] {
        let (mut active, mut standby) = (cluster[far].client(), cluster[near].client());
        let tag = active.consume("q", 10);
        standby.consume("q", 10);
        cluster
            .postgres
            .sql("UPDATE postern.queues SET fence = fence + 1");
        if far == 2 {
            cluster[3].kill();
        }
        standby.publish_all("q", 0..5);
        (0..5).for_each(|number| assert_eq!(active.take_acked()["body"], number));
        assert!(!standby.has_event());
        active.ok("CANCEL", json!({ "consumerTag": tag }));
        active.publish("q", "next");
        assert_eq!(standby.take_acked()["body"], "next");
        drop((active, standby));
        wait_until("both have left", || {
            cluster[1].amqp().look_up("q").wait().consumer_count() == 0
        });
    }
}
