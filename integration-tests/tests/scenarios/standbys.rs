//! A primary with a synchronous standby: switchovers, stalls, and commits that never reach the standby.

use std::cell::Cell;

use postern_integration_tests::{Cluster, Postgres, wait_until};
use serde_json::{Value, json};

use crate::database::wait_for_waiter;

const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postern'";

/// Returns the running cluster, whose `database_url` lists both servers, and the standby.
fn replicated(size: usize, database_timeout: &str) -> (Cluster, Postgres) {
    let (mut cluster, mut standby) = (Cluster::new(size), Postgres::empty());
    standby.follow(&cluster.postgres);
    cluster.postgres.sql(
        "ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf(); CHECKPOINT",
    );
    wait_until("the standby is synchronous", || {
        cluster.postgres.has_synchronous_standby()
    });
    let hosts = [cluster.postgres.port, standby.port].map(|port| format!("127.0.0.1:{port}"));
    cluster.set(
        "database_url",
        &format!("postgres://postern@{}/postgres", hosts.join(",")),
    );
    cluster.set("database_timeout", database_timeout);
    cluster.start_all();
    (cluster, standby)
}

fn fail_over_to_stopped(cluster: &mut Cluster, standby: &mut Postgres) {
    cluster.postgres.crash();
    standby.resume();
    standby.sql("SELECT pg_promote()");
}

/// The old primary stays up, and answers reads with what it had.
fn switch_over(make_read_only: &str) {
    let (cluster, standby) = replicated(3, "10s");
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", "before");
    assert_eq!(cluster[2].client().drain("q"), ["before"]);

    cluster.postgres.sql(make_read_only);
    standby.sql(
        "SELECT pg_promote(); SET default_transaction_read_only = off; ALTER DATABASE postgres RESET ALL",
    );
    client.publish_all("q", 0..101);
    assert_eq!(
        json!(cluster[2].client().drain("q")),
        json!(Vec::from_iter(0..101))
    );

    client.declare("later");
    standby.sql("SELECT postern.publish('', 'later', 'from SQL')");
    cluster.wait_for_queue("later", "messages_ready", 1);
    assert_eq!(
        cluster.metrics().sum("postern_queue_recounts_total", ""),
        Some(0.0)
    );
    assert!(
        cluster
            .nodes
            .iter()
            .all(|node| node.probe("healthz") == Some(200))
    );
}

#[test]
fn a_switchover_strands_nothing() {
    switch_over("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
}

#[test]
fn a_switchover_strands_nothing_though_old_sessions_could_still_write() {
    switch_over(
        "SET synchronous_commit = local; ALTER DATABASE postgres SET default_transaction_read_only = on",
    );
}

#[test]
fn a_cancelled_wait_for_the_standby_confirms_nothing() {
    let (mut cluster, mut standby) = replicated(1, "60s");
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", "replicated");
    standby.stop();
    let publish = client.begin_publish("q", "waiting");
    wait_until("the commit has been cancelled", || {
        cluster.postgres.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%group commit%'");
        cluster.postgres.rows_in("messages") == 2
    });
    wait_until("the node has acted", || {
        client.is_answered(publish) || cluster.metrics().get("postern_queue_reloads_total") > 0
    });
    assert!(!client.is_answered(publish));

    fail_over_to_stopped(&mut cluster, &mut standby);
    client.response(publish).unwrap();
    assert_eq!(client.drain("q"), ["replicated", "waiting"]);
}

#[test]
fn a_catalog_position_that_never_reached_the_standby_stops_no_node() {
    let (mut cluster, mut standby) = replicated(3, "1s");
    let leader = cluster.leader();
    let survivors: [usize; 2] = cluster.others(leader);
    let mut client = cluster[survivors[0]].client();
    client.declare("before");
    standby.stop();
    let declare = client.send("QUEUE_DECLARE", json!({ "name": "during" }));
    // By then the first attempt has been visible for longer than the other nodes take to look.
    wait_until("the leader has tried four times", || {
        cluster[leader]
            .process()
            .log()
            .matches("cannot copy the catalog")
            .count()
            >= 4
    });
    assert_eq!(cluster.postgres.rows_in("queue_summaries"), 2);

    cluster[leader].kill();
    fail_over_to_stopped(&mut cluster, &mut standby);
    client.response(declare).unwrap();
    client.publish("during", "m");
    assert_eq!(cluster[survivors[1]].client().drain("during"), ["m"]);
    cluster[leader].start();
}

#[test]
fn a_stalled_standby_makes_the_node_unready_and_costs_no_more_sessions() {
    let (cluster, mut standby) = replicated(1, "500ms");
    let mut client = cluster[1].client();
    ["a", "b"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    client.declare_fanout("both", &["a", "b"]);
    standby.stop();
    wait_until("even an idle node is not ready", || {
        cluster[1].probe("readyz") == Some(503)
    });

    let mut others = [(); 2].map(|()| cluster[1].client());
    let publish = client.begin_publish("a", "plain");
    let fan_out = others[0].send(
        "PUBLISH",
        json!({ "exchangeName": "both", "routingKey": "", "message": "copy" }),
    );
    others[1].send("QUEUE_DECLARE", json!({ "name": "c" }));
    wait_for_waiter(&cluster.postgres, "SyncRep");
    let (mut seen, most) = (std::collections::BTreeSet::new(), Cell::new(0));
    wait_until("many sessions have been given up", || {
        let pids = cluster.postgres.sql(&SESSIONS.replace("count(*)", "pid"));
        most.set(most.get().max(pids.lines().count()));
        seen.extend(pids.lines().map(str::to_owned));
        seen.len() > 25
    });
    assert!(most.get() <= 6, "{} sessions at once", most.get());
    assert!(!client.is_answered(publish) && !others[0].is_answered(fan_out));

    standby.resume();
    client.response(publish).unwrap();
    others[0].response(fan_out).unwrap();
    assert!(client.drain("b").contains(&Value::from("copy")));
}
