//! The node's budget for messages. Resident memory is measured in the benchmark.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use lapin::options::BasicConsumeOptions;
use postern_integration_tests::amqp::{Wait, plain, with_headers};
use postern_integration_tests::{Client, Cluster, Node, wait_until};
use serde_json::json;

/// More than the kernel takes for a client that does not read.
const LARGE_BYTES: usize = 5 << 20;
/// Their messages together are more than the budget.
const STALLED: usize = 14;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// It has memory for one large message on its way out, and a stalled client is not closed within a test.
fn small_cluster(size: usize) -> Cluster {
    let settings = [
        ("message_memory", "64MiB"),
        ("incoming_memory", "8MiB"),
        ("write_timeout", "10m"),
        ("native_ack_timeout", "10m"),
    ];
    Cluster::start_with(size, &settings)
}

/// No two stretches of it are alike, so that a frame that is resumed at the wrong place shows.
fn large_body(bytes: usize) -> String {
    (0..bytes / 64)
        .map(|number| format!("{number:064}"))
        .collect()
}

fn large_frames(node: &Node) -> Client {
    Client::with_options(node.address(), json!({ "maxFrameSize": 16 << 20 }))
}

fn held(node: &Node, part: &str) -> usize {
    node.metrics()
        .sum("postern_message_memory_bytes", part)
        .unwrap() as usize
}

/// Does `work` while checking that no node holds more than its limit.
fn within_budget(cluster: &Cluster, work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let working = scope.spawn(work);
        // Each step of the work has a deadline of its own.
        while !working.is_finished() {
            for metrics in cluster.nodes.iter().map(Node::metrics) {
                let limit = metrics.get("postern_message_memory_limit_bytes");
                assert!(limit == 64 << 20 && metrics.get("postern_message_memory_bytes") <= limit);
            }
            thread::sleep(SAMPLE_INTERVAL);
        }
    });
}

/// Declares queues behind the exchange `all`.
fn fan_out(client: &mut Client, count: usize) -> Vec<String> {
    let queues: Vec<_> = (0..count).map(|number| format!("q{number}")).collect();
    queues.iter().for_each(|queue| client.declare(queue));
    client.declare_fanout(
        "all",
        &queues.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    queues
}

fn publish_to_all(client: &mut Client, body: &str) {
    client.ok(
        "PUBLISH",
        json!({ "exchangeName": "all", "routingKey": "", "message": body }),
    );
}

/// Whether the node has begun to write to it.
fn has_input(stream: &TcpStream) -> bool {
    stream.peek(&mut [0]).unwrap() == 1
}

fn stalled_consumers_hold_up_nobody_and_lose_nothing(cluster: &Cluster, consumers_node: &Node) {
    let (mut publisher, body) = (large_frames(&cluster[1]), large_body(LARGE_BYTES));
    let queues = fan_out(&mut publisher, STALLED);
    let subscribe = |queue: &str| {
        let mut client = large_frames(consumers_node);
        client.consume(queue, 10);
        client
    };
    let mut stalled: Vec<_> = queues.iter().map(|queue| subscribe(queue)).collect();
    publisher.declare("healthy");
    let mut healthy = subscribe("healthy");
    within_budget(cluster, || {
        publish_to_all(&mut publisher, &body);
        publish_to_all(&mut publisher, "after");
        wait_until("a stalled consumer holds memory", || {
            held(consumers_node, "outgoing") >= LARGE_BYTES
        });
        for body in ["small", &body, &body] {
            publisher.publish("healthy", body);
            assert!(healthy.take_acked()["body"] == body);
        }
        assert!(stalled.iter().all(|client| has_input(client.stream())));
        assert!(held(consumers_node, "outgoing") < 3 * LARGE_BYTES);
        for client in &mut stalled {
            let first = client.take_acked();
            assert!(
                first["body"] == body
                    && first["deliveryCount"] == 1
                    && first["redelivered"] == false
            );
            assert_eq!(client.take_acked()["body"], "after");
        }
    });
    wait_until("the memory is free", || {
        held(consumers_node, "outgoing") == 0
    });
}

#[test]
fn stalled_consumers_give_their_memory_back() {
    let cluster = small_cluster(1);
    stalled_consumers_hold_up_nobody_and_lose_nothing(&cluster, &cluster[1]);
}

#[test]
fn stalled_consumers_on_another_node_give_their_memory_back() {
    let cluster = small_cluster(3);
    stalled_consumers_hold_up_nobody_and_lose_nothing(&cluster, &cluster[2]);
}

#[test]
fn stalled_polls_give_their_memory_back_and_one_that_is_dropped_costs_no_attempt() {
    let cluster = small_cluster(1);
    let (mut client, body) = (large_frames(&cluster[1]), large_body(LARGE_BYTES));
    client.declare("q");
    client.publish_all("q", [body.as_str(); 4]);
    let poll = || {
        let mut stream = TcpStream::connect(&cluster[1].settings["http_addr"]).unwrap();
        stream
            .write_all(
                b"GET /consume/q?auto_ack=true HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
            )
            .unwrap();
        assert!(has_input(&stream));
        stream
    };
    let payload_text = json!(body).to_string();
    within_budget(&cluster, || {
        let [mut first, _dropped, _also_dropped] = [poll(), poll(), poll()];
        assert!(
            cluster[1].web().get("consume/q?auto_ack=true").expect(200)["payload_text"]
                == payload_text
        );
        let mut answer = String::new();
        first.read_to_string(&mut answer).unwrap();
        // Each chunk follows a line with its length.
        let chunks: String = answer
            .split_once("\r\n\r\n")
            .unwrap()
            .1
            .split("\r\n")
            .skip(1)
            .step_by(2)
            .collect();
        let message: serde_json::Value = serde_json::from_str(&chunks).unwrap();
        assert!(message["payload_text"] == payload_text);
    });
    cluster.wait_for_queue("q", "messages_ready", 2);
    client.consume("q", 1);
    assert_eq!(client.take_acked()["deliveryCount"], 1);
}

#[test]
fn a_large_publish_from_sql_reaches_many_queues_within_the_budget() {
    const QUEUES: usize = 80;
    let cluster = small_cluster(1);
    let queues = fan_out(&mut cluster[1].client(), QUEUES);
    within_budget(&cluster, || {
        cluster
            .postgres
            .sql("SELECT postern.publish('all', '', convert_to(repeat('x', 1 << 20), 'UTF8'))");
        wait_until("every queue has it", || {
            cluster.metrics().get("postern_queue_messages_ready") == QUEUES as u64
        });
    });
    assert_eq!(
        cluster[1].amqp().get(&queues[0]).unwrap().data,
        vec![b'x'; 1 << 20]
    );
    wait_until("the memory is free", || held(&cluster[1], "") < 1 << 20);
}

#[test]
fn large_delayed_messages_that_fall_due_together_stay_within_the_budget() {
    const QUEUES: usize = 20;
    let cluster = small_cluster(1);
    let mut client = large_frames(&cluster[1]);
    fan_out(&mut client, QUEUES);
    within_budget(&cluster, || {
        let body = large_body(1 << 20);
        client.ok(
            "PUBLISH",
            json!({ "exchangeName": "all", "routingKey": "", "message": body, "delayMs": 1000 }),
        );
        wait_until("every queue has it", || {
            cluster.metrics().get("postern_queue_messages_ready") == QUEUES as u64
        });
    });
    wait_until("the memory is free", || held(&cluster[1], "transit") == 0);
}

#[test]
fn a_queue_keeps_no_large_message_for_a_worker_that_is_busy() {
    let cluster = small_cluster(1);
    let (mut publisher, body) = (large_frames(&cluster[1]), large_body(3 << 20));
    let queues = fan_out(&mut publisher, 4);
    (0..2).for_each(|_| publish_to_all(&mut publisher, &body));
    let begin_work = |queue: &String| {
        let mut worker = large_frames(&cluster[1]);
        worker.consume(queue, 1);
        (worker.delivery(), worker)
    };
    let workers: Vec<_> = queues.iter().map(begin_work).collect();
    wait_until("no message is held", || held(&cluster[1], "") < body.len());
    for (first, mut worker) in workers {
        worker.ack(&first);
        assert!(first["body"] == body && worker.take_acked()["body"] == body);
    }
}

#[test]
fn a_large_message_that_turns_out_not_to_fit_goes_to_another_consumer_untouched() {
    let cluster = small_cluster(1);
    let (mut native, amqp) = (cluster[1].client(), cluster[1].amqp().confirming());
    native.declare("q");
    // Within a frame of 1 MiB, until it is in base64.
    let body = vec![0xff; 900_000];
    amqp.publish("q", "first", plain());
    amqp.publish("q", &body, plain());
    let mut deliveries = amqp.consume("q", 1, json!({}));
    let first = deliveries.take();
    native.consume("q", 1);
    wait_until("it has been tried", || {
        cluster.metrics().of_queue("q", "delivered_total") == Some(2)
    });
    cluster.wait_for_queue("q", "messages_ready", 1);
    first.ack(Default::default()).wait();
    let second = deliveries.take_acked();
    assert!(second.data == body && !second.redelivered && !native.has_event());
}

#[test]
fn a_large_message_is_acknowledged_automatically_once_it_has_been_sent() {
    let cluster = small_cluster(1);
    let (amqp, body) = (cluster[1].amqp().confirming(), large_body(1 << 20));
    amqp.declare("q", json!({}));
    amqp.publish_all("q", [&body, "small", &body], plain());
    let automatic = BasicConsumeOptions {
        no_ack: true,
        ..Default::default()
    };
    let mut deliveries = amqp.try_consume("q", automatic, json!({})).wait();
    for expected in [&body, "small", &body] {
        assert!(deliveries.take().data == expected.as_bytes());
    }
    wait_until("the rows are gone", || {
        cluster.postgres.rows_in("messages") == 0
    });
}

#[test]
fn a_stalled_client_whose_broadcasts_crowd_out_others_is_closed() {
    let mut cluster = small_cluster(1);
    let (mut stalled, amqp) = (large_frames(&cluster[1]), cluster[1].amqp().confirming());
    ["stalled", "healthy"]
        .into_iter()
        .for_each(|queue| stalled.declare(queue));
    stalled.consume("stalled", 1);
    let mut deliveries = amqp.consume("healthy", 1, json!({}));
    let body = large_body(LARGE_BYTES);
    let broadcast =
        |queue| amqp.publish(queue, &body, with_headers(json!({ "x-broadcast": true })));
    broadcast("stalled");
    assert!(has_input(stalled.stream()));
    wait_until("a broadcast gets through", || {
        broadcast("healthy");
        cluster.metrics().of_queue("healthy", "delivered_total") > Some(0)
    });
    assert!(deliveries.take_acked().data == body.as_bytes());
    assert!(
        cluster[1]
            .process()
            .log()
            .contains("held memory that others needed")
    );
}

/// The later ones start with little credit, which grows as they read.
#[test]
fn consumers_whose_credit_has_grown_are_served_after_a_reload() {
    const CONSUMERS: usize = 60;
    let mut cluster = Cluster::start(1);
    let body = "x".repeat(30_000);
    let mut publisher = cluster[1].client();
    let subscribe = |number: usize| {
        let (mut client, queue) = (cluster[1].client(), format!("q{number}"));
        client.declare(&queue);
        client.consume(&queue, 100);
        (client, queue)
    };
    let mut consumers: Vec<(Client, String)> = (0..CONSUMERS).map(subscribe).collect();
    let mut pass = |count: usize| {
        for (client, queue) in &mut consumers[CONSUMERS - 3..] {
            publisher.publish_all(queue, vec![body.as_str(); count]);
            (0..count).for_each(|_| assert!(client.take_acked()["body"] == body));
        }
    };
    pass(35);
    cluster.postgres.restart_with("");
    pass(10);
}
