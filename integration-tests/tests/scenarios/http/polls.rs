use std::io::Write;
use std::net::TcpStream;
use std::thread;

use postern_integration_tests::{Cluster, Node, each, wait_until};
use serde_json::json;

use super::{peek, publish, take};

fn wait_for_polls(cluster: &Cluster, count: u64) {
    cluster.wait_for_queue("t", "consumers", count);
}

/// Polls the topic `t`, and does not wait for the answer.
fn begin_poll(node: &Node, query: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&node.settings["http_addr"]).unwrap();
    write!(
        socket,
        "GET /consume/t?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    )
    .unwrap();
    socket
}

#[test]
fn waiting_polls_cost_no_query_and_each_message_wakes_one() {
    let cluster = Cluster::start(3);
    cluster[1].web().get("consume/t?timeout=10ms").expect(204);
    thread::scope(|scope| {
        let polls = [1, 2, 3]
            .map(|node| cluster[node].web())
            .map(|web| scope.spawn(move || take(&web, "t")));
        wait_for_polls(&cluster, 3);
        // Any query for a poll would now wait, and be seen to.
        let mut lock = cluster.postgres.session();
        lock.execute("BEGIN; LOCK postern.messages, postern.delayed, postern.queue_states");
        cluster[2].web().get("consume/t?timeout=1s").expect(204);
        assert_eq!(
            cluster
                .postgres
                .number("SELECT count(*) FROM pg_locks WHERE NOT granted"),
            0
        );
        lock.execute("COMMIT");

        ["a", "b", "c", "d"]
            .iter()
            .for_each(|payload| publish(&cluster[2].web(), "t", payload));
        let mut taken = polls.map(|poll| poll.join().unwrap()["payload_text"].to_string());
        taken.sort();
        assert_eq!(taken, [r#""a""#, r#""b""#, r#""c""#]);
    });
    wait_for_polls(&cluster, 0);
    assert_eq!(peek(&cluster[1].web(), "t"), json!(["d"]));
}

#[test]
fn a_broadcast_reaches_every_waiting_poll_and_is_not_stored() {
    let cluster = Cluster::start(3);
    thread::scope(|scope| {
        let polls = [1, 2, 3]
            .map(|node| cluster[node].web())
            .map(|web| scope.spawn(move || take(&web, "t")));
        wait_for_polls(&cluster, 3);
        publish(&cluster[3].web(), "t?broadcast=true", "news");
        for message in polls.map(|poll| poll.join().unwrap()) {
            assert_eq!(
                (&message["payload_text"], &message["broadcast"]),
                (&json!("news"), &json!(true))
            );
        }
    });
    cluster[1].web().get("consume/t").expect(204);
}

#[test]
fn a_crowd_that_polls_a_missing_topic_declares_it_once() {
    const CROWD: u64 = 200;
    let cluster = Cluster::start(1);
    let log_length = || cluster[1].metrics().get("postern_raft_applied_index");
    let length_before = log_length();
    // The first declaration stays unanswered until the whole crowd has come.
    let mut lock = cluster.postgres.session();
    lock.execute("BEGIN; LOCK postern.catalog");
    let poll = |_| begin_poll(&cluster[1], "timeout=5m");
    let _polls = Vec::from_iter((0..CROWD).map(poll));
    wait_until("the crowd has come", || {
        cluster[1].metrics().get("postern_connections") == CROWD
    });
    lock.execute("COMMIT");

    wait_for_polls(&cluster, CROWD);
    // The log has entries of the cluster's own too.
    assert!(log_length() - length_before < CROWD / 10);
}

#[test]
fn a_poll_whose_client_has_gone_takes_nothing() {
    let cluster = Cluster::start(3);
    cluster[1].web().get("consume/t").expect(204);
    let socket = begin_poll(&cluster[2], "timeout=1h&auto_ack=true");
    wait_for_polls(&cluster, 1);
    drop(socket);
    wait_for_polls(&cluster, 0);
    publish(&cluster[3].web(), "t", "kept");
    assert_eq!(take(&cluster[3].web(), "t")["retry_count"], 0);
    wait_until("no connection is counted", || {
        cluster.metrics().sum("postern_connections", "http") == Some(0.0)
    });
}

#[test]
fn a_poll_waits_on_through_its_owners_death_and_ends_when_its_own_node_stops() {
    let mut cluster = Cluster::start(3);
    cluster[1].web().get("consume/t").expect(204);
    let web = cluster[2].web();
    let poll = thread::spawn(move || (take(&web, "t"), web.get("consume/t?timeout=1h").status));
    wait_for_polls(&cluster, 1);
    cluster[1].kill();
    publish(&cluster[3].web(), "t", "after");
    cluster[1].start();
    cluster.wait_for_queue("t", "messages_unacked", 1);
    wait_for_polls(&cluster, 1);
    cluster[2].stop();
    let (message, last_status) = poll.join().unwrap();
    assert_eq!(
        (&message["payload_text"], last_status),
        (&json!("after"), 204)
    );
}

#[test]
fn a_batch_is_filled_from_a_backlog_in_order_and_leaves_an_auto_delete_queue_alone() {
    let cluster = Cluster::start(1);
    let (mut client, web) = (cluster[1].client(), cluster[1].web());
    client.ok("QUEUE_DECLARE", json!({ "name": "t", "autoDelete": true }));
    web.get("consume/t?timeout=20ms").expect(204);
    client.publish_all("t", 0..1500);
    for numbers in [0..1000, 1000..1500] {
        let expected: Vec<_> = numbers.map(|number| number.to_string()).collect();
        assert_eq!(
            each(&web.get("consume/t?limit=1000").expect(200), "payload_text"),
            json!(expected)
        );
    }
    cluster.wait_for_queue("t", "messages_unacked", 1500);
}
