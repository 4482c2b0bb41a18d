//! The fence, commits of unknown outcome, and what PostgreSQL does when nobody looks.

use postern_integration_tests::{
    Cluster, Consumer, Postgres, Proxy, Publisher, Signal, SqlSession, Target, free_ports, run,
    wait_until,
};
use serde_json::json;

/// Until the session is dropped, a commit that inserts a matching message waits, holding its locks.
pub fn stall_inserts(cluster: &Cluster, condition: &str) -> SqlSession {
    stall_inserts_into(cluster, "messages", condition)
}

pub fn stall_inserts_into(cluster: &Cluster, table: &str, condition: &str) -> SqlSession {
    let mut session = cluster.postgres.session();
    session.execute("SELECT pg_advisory_lock(1)");
    session.execute(&format!(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN IF {condition} THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN NEW; END';
         CREATE TRIGGER stall BEFORE INSERT ON postern.{table} FOR EACH ROW EXECUTE FUNCTION stall()"
    ));
    session
}

#[track_caller]
pub fn wait_for_waiter(postgres: &Postgres, event: &str) {
    let query = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postern' AND wait_event = '{event}'"
    );
    wait_until(&format!("a session waits for {event}"), || {
        postgres.number(&query) > 0
    });
}

/// Sessions report their statistics when they end, at the latest.
fn statistics_after_stop(cluster: &mut Cluster, columns: &str, table: &str) -> u64 {
    cluster[1].stop();
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postern'";
    wait_until("the node's sessions have ended", || {
        cluster.postgres.number(sessions) == 0
    });
    cluster.postgres.number(&format!(
        "SELECT {columns} FROM pg_stat_user_tables WHERE relname = '{table}'"
    ))
}

#[test]
fn nothing_is_confirmed_or_delivered_before_its_commit() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.consume("q", 1);
    let stall = stall_inserts(&cluster, "true");
    let publish = client.begin_publish("q", "m");
    wait_for_waiter(&cluster.postgres, "advisory");
    assert!(!client.is_answered(publish) && !client.has_event());
    let lockable =
        "SELECT count(*) FROM (SELECT FROM postern.queues FOR NO KEY UPDATE SKIP LOCKED) free";
    assert_eq!(
        cluster.postgres.number(lockable),
        0,
        "a write must hold off a raise of its fence"
    );
    drop(stall);
    client.response(publish).unwrap();
    assert_eq!(client.delivery()["body"], "m");
}

#[test]
fn an_ack_is_not_committed_before_the_publish_that_preceded_it() {
    let cluster = Cluster::start(3);
    cluster[1].client().declare("jobs");
    cluster[2].client().declare("results");
    let mut worker = cluster[3].client();
    worker.publish("jobs", "job");
    worker.consume("jobs", 1);
    let job = worker.delivery();
    let stall = stall_inserts(
        &cluster,
        "NEW.queue_id = (SELECT max(id) FROM postern.queues)",
    );
    worker.begin_publish("results", "result");
    let ack = worker.send("ACK", json!({ "deliveryTag": job["deliveryTag"] }));
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[3]
        .client()
        .publish("jobs", "passes the ack on its way");
    assert_eq!(cluster.postgres.rows_in("messages"), 2);
    drop(stall);
    worker.response(ack).unwrap();
}

#[test]
fn a_write_under_an_old_fence_changes_nothing() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", 1);
    // What a claim under a later epoch leaves, of which this owner has not heard.
    cluster
        .postgres
        .sql("UPDATE postern.queues SET fence = fence + 1, epoch = epoch + 1000");
    let publish = client.begin_publish("q", 2);
    wait_until("the owner gives up", || {
        cluster.metrics().get("postern_cluster_queues_unavailable") == 1
    });
    assert!(!client.is_answered(publish));
    assert_eq!(
        [
            cluster.postgres.rows_in("messages"),
            cluster.postgres.rows_in("queue_states")
        ],
        [1, 1]
    );
}

#[test]
fn a_new_owner_sees_the_write_that_its_claim_waited_for() {
    let mut cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    cluster[1].client().publish("q", "m");
    cluster[1].kill();
    // A prepared transaction has no session that the new owner could end.
    cluster.postgres.sql(
        "BEGIN; SELECT FROM postern.queues FOR SHARE;
         INSERT INTO postern.messages (queue_id, seq, properties, body)
         SELECT queue_id, 1, properties, '\"late\"' FROM postern.messages;
         -- In MessagePack, one lane that runs from 0 to 2.
         INSERT INTO postern.queue_states (queue_id, version, fence, messages, bytes, dead, delayed, positions)
         SELECT queue_id, 2, fence, 2, 9, 0, 0, '\\x9391930002c00000' FROM postern.queue_states;
         PREPARE TRANSACTION 'late'",
    );
    cluster[1].start();
    wait_for_waiter(&cluster.postgres, "transactionid");
    cluster.postgres.sql("COMMIT PREPARED 'late'");
    cluster.wait_for_queue("q", "messages_ready", 2);
    assert_eq!(cluster[1].client().drain("q"), ["m", "late"]);
}

#[test]
fn a_new_owner_ends_the_session_of_a_paused_one() {
    let mut cluster = Cluster::start(3);
    cluster[3].client().declare("q");
    let _stall = stall_inserts(&cluster, "NEW.body = ''1''");
    cluster[3].client().begin_publish("q", 1);
    wait_for_waiter(&cluster.postgres, "advisory");
    cluster[3].process().signal(Signal::STOP);
    let mut client = cluster[2].client();
    client.publish("q", 2);
    assert_eq!(client.drain("q"), [2]);
}

#[test]
fn a_busy_queue_has_two_commits_under_way_and_the_second_waits_for_the_first() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.consume("q", 10);
    client.publish("q", "the first commit of an owner is never overlapped");
    client.take_acked();
    let stall = stall_inserts(&cluster, "NEW.seq = 1");
    let first = client.begin_publish("q", "1".repeat(50_000));
    wait_for_waiter(&cluster.postgres, "advisory");
    let publishes = [first, client.begin_publish("q", "2".repeat(50_000))];
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction' AND query LIKE '%group commit%'";
    wait_until("the second has done its work", || {
        cluster.postgres.number(waiting) == 1
    });
    assert!(!client.is_answered(publishes[0]) && !client.has_event());
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
    drop(stall);
    for (publish, digit) in publishes.into_iter().zip(["1", "2"]) {
        client.response(publish).unwrap();
        assert!(client.delivery()["body"] == digit.repeat(50_000));
    }
}

#[test]
fn a_takeover_reads_no_backlog_and_commits_update_no_row() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..5000);
    (0..200).for_each(|number| client.publish("q", number));
    cluster[1].kill();
    cluster[1].start();
    cluster.wait_for_queue("q", "messages_ready", 5200);
    assert!(statistics_after_stop(&mut cluster, "seq_tup_read + idx_tup_fetch", "messages") < 100);
    assert!(cluster.postgres.rows_in("queue_states") <= 64);
    assert!(
        cluster
            .postgres
            .number("SELECT sum(n_tup_upd) FROM pg_stat_user_tables")
            < 50
    );
}

#[test]
fn plans_made_on_an_empty_table_do_not_scan_a_full_one() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    cluster
        .postgres
        .sql("ALTER TABLE postern.messages SET (autovacuum_enabled = off); VACUUM ANALYZE");
    ["q", "backlog"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    (0..10).for_each(|_| assert!(client.drain("q").is_empty()));
    client.publish_all("backlog", 0..5000);
    (0..20).for_each(|_| assert!(client.drain("q").is_empty()));
    let read = "seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'messages')";
    assert!(statistics_after_stop(&mut cluster, read, "messages") < 1000);
}

fn commit_without_an_answer(database_timeout: &str, then: impl Fn(&Proxy)) {
    let mut cluster = Cluster::new(1);
    let proxy = Proxy::to(cluster.postgres.port);
    cluster.set("database_url", &Postgres::url_at(proxy.port));
    cluster.set("database_timeout", database_timeout);
    cluster.start_all();
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", 1);
    proxy.lose_replies();
    let publish = client.begin_publish("q", 2);
    wait_until("the commit has happened", || {
        cluster.postgres.rows_in("messages") >= 2
    });
    then(&proxy);
    client.response(publish).unwrap();
    assert!(
        cluster.postgres.number("SELECT fence FROM postern.queues") > 1,
        "confirmed without a new claim"
    );
    client.publish("q", 3);
    client.consume("q", 10);
    let deliveries = [(); 3]
        .map(|()| client.delivery())
        .map(|each| json!([each["body"], each["redelivered"]]));
    assert_eq!(
        json!(deliveries),
        json!([[1, false], [2, false], [3, false]])
    );
}

#[test]
fn a_commit_whose_connection_is_cut_is_settled_by_a_new_claim() {
    commit_without_an_answer("60s", Proxy::cut);
}

#[test]
fn a_silent_database_connection_meets_its_deadline() {
    commit_without_an_answer("1s", |_| {});
}

#[test]
fn a_wait_for_a_standby_is_never_cancelled_into_a_confirm() {
    let mut cluster = Cluster::new(1);
    cluster
        .postgres
        .sql("ALTER ROLE postern SET synchronous_commit = off");
    cluster.set("database_timeout", "2s");
    cluster.start_all();
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", 1);
    let require = |names| {
        cluster.postgres.sql(&format!(
            "ALTER SYSTEM SET synchronous_standby_names = '{names}'; SELECT pg_reload_conf()"
        ))
    };
    require("absent");
    wait_until("the standby is reported", || {
        cluster
            .metrics()
            .get("postern_database_synchronous_standby")
            == 1
    });
    // Commits wait only once the checkpointer has read the setting too.
    cluster.postgres.sql("CHECKPOINT");
    let publish = client.begin_publish("q", 2);
    wait_for_waiter(&cluster.postgres, "SyncRep");
    wait_until("the deadline has passed", || {
        cluster.metrics().get("postern_queue_reloads_total") > 0
    });
    assert!(!client.is_answered(publish));
    require("");
    client.response(publish).unwrap();
}

#[test]
fn clients_ride_out_a_crash_of_the_database() {
    let mut cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    let consumer = Consumer::start(cluster[1].client(), "q");
    let publisher = Publisher::start(cluster[1].client(), &[Target::Queue("q")]);
    publisher.wait_for_progress();
    cluster.postgres.crash();
    wait_until("the node is not ready", || {
        cluster[1].probe("readyz") == Some(503)
    });
    assert_eq!(cluster[1].probe("healthz"), Some(200));
    let metrics = cluster.metrics();
    assert_eq!(
        ["postern_database_up", "postern_cluster_queues_unavailable"].map(|name| metrics.get(name)),
        [0, 1]
    );
    cluster.postgres.resume();
    publisher.wait_for_progress();
    consumer.wait_for_all(publisher.stop().0);
    cluster[1].wait_until_ready();
}

#[test]
fn the_primary_is_found_among_several_hosts_and_only_its_schema_is_used() {
    let (mut cluster, read_only) = (Cluster::new(1), Postgres::start());
    read_only.sql("ALTER ROLE postern SET default_transaction_read_only = on");
    let hosts = [free_ports(1), read_only.port, cluster.postgres.port]
        .map(|port| format!("127.0.0.1:{port}"));
    cluster.set(
        "database_url",
        &format!("postgres://postern@{}/postgres", hosts.join(",")),
    );
    cluster.start_all();
    assert_eq!(
        cluster
            .postgres
            .sql("SELECT DISTINCT schemaname FROM pg_stat_user_tables"),
        "postern"
    );
    cluster[1].stop();
    cluster.postgres.sql("INSERT INTO postern.migrations SELECT 999, description, now(), true, checksum, 0 FROM postern.migrations LIMIT 1");
    run(&mut cluster[1].command(&["serve"]), b"").fails_with("newer version of Postern");
}

#[test]
fn an_ack_that_waits_for_a_publish_is_committed_though_none_comes() {
    let cluster = Cluster::start(1);
    let (mut publisher, mut consumer) = (cluster[1].client(), cluster[1].client());
    publisher.declare("q");
    consumer.consume("q", 1);
    publisher.publish("q", "first");
    let first = consumer.delivery();

    // Acks begin to wait once their commit has held up a publish.
    let stall = stall_inserts_into(&cluster, "queue_states", "true");
    consumer.send("ACK", json!({ "deliveryTag": first["deliveryTag"] }));
    wait_for_waiter(&cluster.postgres, "advisory");
    let held_up = publisher.begin_publish("q", "second");
    assert!(!publisher.is_answered(held_up));
    drop(stall);
    assert_eq!(consumer.take_acked()["body"], "second");
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
}

#[test]
fn on_another_server_even_an_idle_queue_trusts_the_rows() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    ["busy", "idle"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    client.publish("idle", "replicated");
    client.publish("idle", "not replicated");
    // What a failover to a lagging standby looks like.
    cluster.postgres.sql(
        "DELETE FROM postern.messages WHERE seq = 1; DELETE FROM postern.queue_states WHERE version = 2",
    );
    cluster.postgres.crash();
    cluster.postgres.resume();
    client.publish("busy", "finds the connection lost");
    assert_eq!(client.drain("idle"), ["replicated"]);
    cluster.wait_for_queue("idle", "messages_ready", 0);
}
