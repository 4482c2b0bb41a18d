//! No pause or restart deletes a queue that is in use, and an exclusive queue ends only with its connection.

use postern_integration_tests::amqp::{plain, text};
use postern_integration_tests::{Cluster, Signal, wait_for, wait_until};
use serde_json::json;

use crate::lifetimes::exists;

/// Returns the node that has taken the queue over.
fn pause_owner(cluster: &mut Cluster, owner: usize, queue: &str) -> usize {
    cluster[owner].process().signal(Signal::STOP);
    let others: [usize; 2] = cluster.others(owner);
    wait_for("the queue has moved", || {
        others.into_iter().find(|id| {
            cluster[*id]
                .metrics()
                .of_queue(queue, "consumers")
                .is_some()
        })
    })
}

/// Afterwards the node has acted on all that reached it while it was paused.
fn resume(cluster: &mut Cluster, node: usize) {
    cluster[node].process().signal(Signal::CONT);
    cluster[node].wait_until_ready();
    wait_until("the node is up again", || {
        cluster[node].metrics().get("postern_cluster_nodes_up") == 3
    });
    cluster[node].client().declare("proposed after the pause");
}

#[test]
fn a_deposed_owner_does_not_delete_the_queue_that_its_consumer_has_left_for_another_node() {
    let mut cluster = Cluster::start(3);
    let mut first = cluster[3].client();
    first.ok("QUEUE_DECLARE", json!({ "name": "q", "autoDelete": true }));
    first.consume("q", 1);
    pause_owner(&mut cluster, 3, "q");
    drop(first);
    let mut second = cluster[1].client();
    second.consume("q", 1);
    cluster[2].client().publish_all("q", 0..20);

    resume(&mut cluster, 3);
    assert!(exists(&mut cluster[3].client(), "q"));
    (0..20).for_each(|number| assert_eq!(second.take_acked()["body"], number));
}

#[test]
fn an_auto_delete_queue_waits_for_a_consumer_whose_node_is_paused_though_the_others_leave() {
    let mut cluster = Cluster::start(3);
    let (mut leaving, mut paused) = (cluster[1].client(), cluster[3].client());
    leaving.ok("QUEUE_DECLARE", json!({ "name": "q", "autoDelete": true }));
    let tag = leaving.consume("q", 1);
    paused.consume("q", 1);
    cluster[3].process().signal(Signal::STOP);
    wait_until("the owner has lost a consumer", || {
        cluster[1].metrics().of_queue("q", "consumers") == Some(1)
    });
    leaving.ok("CANCEL", json!({ "consumerTag": tag }));
    leaving.publish("q", "m");
    cluster[3].process().signal(Signal::CONT);
    assert_eq!(paused.delivery()["body"], "m");
}

#[test]
fn an_exclusive_queue_survives_the_restart_of_a_node_that_only_hosts_it() {
    let mut cluster = Cluster::start(3);
    let mut client = cluster[3].client();
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "replies", "exclusive": true, "durable": false }),
    );
    client.consume("replies", 1);
    let host = pause_owner(&mut cluster, 3, "replies");
    resume(&mut cluster, 3);

    // With the others paused, nobody takes the host for dead before it is back.
    let others: [usize; 2] = cluster.others(host);
    others
        .into_iter()
        .for_each(|id| cluster[id].process().signal(Signal::STOP));
    cluster[host].kill();
    cluster[host].spawn();
    wait_until("the host runs", || cluster[host].probe("healthz").is_some());
    others
        .into_iter()
        .for_each(|id| cluster[id].process().signal(Signal::CONT));
    cluster[host].wait_until_ready();
    cluster[host].client().publish("replies", "m");
    assert_eq!(client.delivery()["body"], "m");
}

#[test]
fn a_pause_that_costs_a_node_its_exclusive_queues_closes_their_connections() {
    let mut cluster = Cluster::start(3);
    let (mut holder, mut watcher) = (cluster[3].client(), cluster[1].client());
    holder.ok(
        "QUEUE_DECLARE",
        json!({ "name": "replies", "exclusive": true }),
    );
    cluster[3].process().signal(Signal::STOP);
    wait_until("the queue is gone", || !exists(&mut watcher, "replies"));
    cluster[3].process().signal(Signal::CONT);
    assert!(
        holder.event("ERROR")["message"]
            .as_str()
            .unwrap()
            .contains("out of touch")
    );
    assert_eq!(holder.read_frame(), None);
}

#[test]
fn a_queue_does_not_expire_while_a_get_waits_for_the_database() {
    let cluster = Cluster::start(1);
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("q", json!({ "x-expires": 3000 }));
    amqp.publish("q", "m", plain());
    let mut operator = cluster.postgres.session();
    operator.execute("BEGIN; LOCK postern.messages");
    std::thread::scope(|scope| {
        let getting = scope.spawn(|| amqp.get("q").map(|delivery| text(&delivery)));
        let waited = "SELECT count(*) FROM pg_stat_activity
                      WHERE wait_event = 'relation' AND query_start < now() - interval '4 seconds'";
        wait_until("the get has waited past the expiry", || {
            cluster.postgres.number(waited) > 0
        });
        operator.execute("COMMIT");
        assert_eq!(getting.join().unwrap().as_deref(), Some("m"));
    });
}
