//! Raft, leases, and the catalog's copy in the database.

use std::io::Read;

use postern_integration_tests::{
    Client, Cluster, Node, Postgres, Publisher, Seen, Signal, Target, framed, run, wait_until,
};
use serde_json::json;

use crate::lifetimes::exists;

#[test]
fn what_one_node_answers_holds_on_all_at_once() {
    let cluster = Cluster::start(3);
    let mut clients = [1, 2, 3].map(|id| cluster[id].client());
    clients[0].declare_fanout("e", &[]);
    let routed = |client: &mut Client| {
        client.ok("PUBLISH", json!({ "exchangeName": "e", "message": 0 }))["routedQueues"].take()
    };
    for round in 0..15 {
        let [first, second, third] = &mut clients;
        let queue = format!("q{round}");
        first.declare(&queue);
        second.ok("BIND", json!({ "exchangeName": "e", "queueName": queue }));
        assert_eq!(routed(third), 1);
        first.ok("QUEUE_DELETE", json!({ "queueName": queue }));
        assert_eq!(routed(second), 0);
        clients.rotate_left(1);
    }
}

#[test]
fn a_node_that_slept_through_a_binding_acts_on_it_when_it_wakes() {
    let mut cluster = Cluster::start(3);
    let (mut client, mut sleeper) = (cluster[1].client(), cluster[3].client());
    client.declare("q");
    client.declare_fanout("e", &[]);
    cluster[3].process().signal(Signal::STOP);
    client.declare_fanout("e", &["q"]);
    let publish = sleeper.send("PUBLISH", json!({ "exchangeName": "e", "message": 1 }));
    cluster[3].process().signal(Signal::CONT);
    assert_eq!(sleeper.response(publish).unwrap()["routedQueues"], 1);
}

#[test]
fn an_isolated_leader_holds_commands_and_later_closes_its_connections() {
    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let mut client = cluster[leader].client();
    client.declare("q");
    let others: [usize; 2] = cluster.others(leader);
    others
        .into_iter()
        .for_each(|id| cluster[id].process().signal(Signal::STOP));
    wait_until("its lease has run out", || {
        cluster[leader].probe("readyz") == Some(503)
    });
    assert_eq!(
        cluster[leader]
            .metrics()
            .get("postern_cluster_queues_unavailable"),
        1
    );
    client.begin_publish("q", "held");
    let farewell = client.read_frame().unwrap();
    assert!(
        farewell["payload"]["message"]
            .as_str()
            .unwrap()
            .contains("majority"),
        "{farewell}"
    );
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
    others
        .into_iter()
        .for_each(|id| cluster[id].process().signal(Signal::CONT));
    cluster[leader].wait_until_ready();
    cluster[leader].client().publish("q", "served");
}

#[test]
fn each_node_in_turn_loses_its_log_and_rejoins_from_a_snapshot() {
    let mut cluster = Cluster::start_with(3, &[("raft_snapshot_interval", "10")]);
    let mut client = cluster[1].client();
    (0..60).for_each(|number| client.declare(&format!("q{number}")));
    client.publish("q0", "m");
    wait_until("a snapshot is made", || {
        cluster[1].metrics().get("postern_raft_snapshot_index") >= 50
    });
    for id in [3, 1, 2] {
        cluster[id].kill();
        cluster[id].wipe();
        cluster[id].start();
        assert!(exists(&mut cluster[id].client(), "q59"));
        assert!(cluster[id].metrics().get("postern_raft_snapshot_index") >= 50);
    }
    cluster.kill_all();
    cluster.start_all();
    assert_eq!(cluster[2].client().drain("q0"), ["m"]);
    assert_eq!(
        cluster
            .postgres
            .number("SELECT generation FROM postern.cluster"),
        1
    );
}

#[test]
fn a_dump_brings_everything_durable_back_and_old_nodes_refuse_it() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "transient", "durable": false }),
    );
    client.declare_fanout("e", &["q", "transient"]);
    client.ok(
        "PUBLISH",
        json!({ "exchangeName": "e", "message": "saved" }),
    );
    run(
        &mut cluster[1].command(&["users", "add", "ada"]),
        b"secret\n",
    )
    .output();
    run(&mut cluster[1].command(&["users", "grant", "ada"]), b"").output();
    let dump = run(
        Postgres::program("pg_dump").args(["--schema=postern", &cluster.postgres.url()]),
        b"",
    )
    .output();
    client.declare("later");
    cluster[1].stop();

    let restored = Postgres::start();
    restored.sql(&dump);
    cluster.set("database_url", &restored.url());
    run(&mut cluster[1].command(&["serve"]), b"").fails_with("restored from a backup");
    cluster[1].wipe();
    cluster[1].start();
    let mut ada = Client::log_in(cluster[1].address(), "/", "ada", "secret").unwrap();
    assert_eq!(
        ada.ok("PUBLISH", json!({ "exchangeName": "e", "message": "new" }))["routedQueues"],
        1
    );
    assert_eq!(ada.drain("q"), ["saved", "new"]);
    assert!(!exists(&mut ada, "later") && !exists(&mut ada, "transient"));
    wait_until("the transient queue's rows are gone", || {
        restored.rows_in("messages") == 0
    });
}

#[test]
fn a_dump_under_load_holds_all_that_was_confirmed_before_it_and_no_partial_fan_out() {
    let mut cluster = Cluster::start(3);
    let queues = ["a", "b", "c"];
    (1..)
        .zip(queues)
        .for_each(|(id, queue)| cluster[id].client().declare(queue));
    cluster[1].client().declare_fanout("e", &queues);
    let publisher = Publisher::start(cluster[2].client(), &[Target::Exchange("e", 3)]);
    publisher.wait_for_progress();
    let confirmed = publisher.confirmed();
    let dump = run(
        Postgres::program("pg_dump").args(["--schema=postern", &cluster.postgres.url()]),
        b"",
    )
    .output();
    publisher.wait_for_progress();
    cluster.kill_all();

    let restored = Postgres::start();
    restored.sql(&dump);
    cluster.set("database_url", &restored.url());
    cluster.nodes.iter().for_each(Node::wipe);
    cluster.start_all();
    wait_until("the owners have fetched what was on its way", || {
        restored.rows_in("handoffs") == 0
    });
    let seen = queues.map(|queue| Seen::draining(&mut cluster[1].client(), queue));
    seen[0].assert_complete(confirmed);
    assert!(
        seen.iter()
            .all(|each| each.numbers == seen[0].numbers && each.repeats == 0)
    );
}

#[test]
fn a_second_cluster_cannot_take_a_database_that_is_in_use() {
    let mut cluster = Cluster::start(1);
    let mut rival = Node::new(1);
    rival.set("database_url", &cluster.postgres.url());
    run(&mut rival.command(&["serve"]), b"")
        .fails_with("a running cluster already uses this database");
    cluster[1].stop();
    rival.start();
    run(&mut cluster[1].command(&["serve"]), b"").fails_with("the database holds cluster");
}

#[test]
fn a_peer_without_the_secret_gets_nowhere() {
    let mut cluster = Cluster::start(3);
    let stranger = Client::open(&cluster[1].settings["peer_addr"]);
    stranger.write(&framed(&[7; 200]));
    let mut reply = Vec::new();
    _ = stranger.stream().read_to_end(&mut reply);
    assert!(reply.len() <= 72, "only a challenge may come back");

    cluster[3].kill();
    cluster[3].set("cluster_secret", "not what the other two nodes were given");
    cluster[3].spawn();
    wait_until("it says what is wrong", || {
        cluster[3].process().log().contains("cluster_secret")
    });
    assert_eq!(cluster[3].probe("readyz"), Some(503));
    cluster[1].client().declare("q");
}
