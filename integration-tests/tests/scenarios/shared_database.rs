//! A database that someone else runs: its roles, its settings and its replication are not Postern's to change.

use postern_integration_tests::{Cluster, Signal, http, run, wait_until};

use crate::database::{stall_inserts, wait_for_waiter};

#[test]
fn a_node_that_starts_before_its_database_waits_unready() {
    let mut cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    cluster[1].client().publish("q", "m");
    cluster[1].stop();
    cluster.postgres.stop();
    cluster[1].spawn();
    wait_until("the node says why it waits", || {
        cluster[1]
            .process()
            .log()
            .contains("waiting for the database")
    });
    assert_eq!(
        [cluster[1].probe("healthz"), cluster[1].probe("readyz")],
        [Some(200), Some(503)]
    );
    cluster.postgres.resume();
    cluster[1].wait_until_ready();
    assert_eq!(cluster[1].client().drain("q"), ["m"]);
}

#[test]
fn a_publication_of_all_tables_stops_a_first_start_and_warns_a_later_one() {
    let mut cluster = Cluster::new(1);
    cluster
        .postgres
        .sql("CREATE PUBLICATION everything FOR ALL TABLES");
    let refusal = run(&mut cluster[1].command(&["serve"]), b"");
    assert!(
        refusal.stderr.contains("allow_all_tables_publication"),
        "{}",
        refusal.stderr
    );
    refusal.fails_with("the publication everything is FOR ALL TABLES");
    assert_eq!(
        cluster.postgres.sql("SELECT to_regnamespace('postern')"),
        ""
    );

    cluster.set("allow_all_tables_publication", "true");
    cluster.start_all();
    cluster[1].stop();
    cluster.set("allow_all_tables_publication", "false");
    cluster.start_all();
    assert_eq!(
        cluster[1]
            .process()
            .log()
            .matches("a publication FOR ALL TABLES")
            .count(),
        2
    );
    cluster[1].client().declare("q");
    cluster[1].client().publish("q", "m");
    assert_eq!(cluster[1].client().drain("q"), ["m"]);
}

#[test]
fn commits_are_never_weaker_than_the_database_asks() {
    let mut cluster = Cluster::new(1);
    cluster
        .postgres
        .sql("ALTER DATABASE postgres SET synchronous_commit = remote_apply");
    cluster.start_all();
    cluster.postgres.sql(
        "CREATE TABLE levels (id serial, level text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
           $$BEGIN INSERT INTO levels (level) VALUES (current_setting('synchronous_commit')); RETURN NEW; END$$;
         CREATE TRIGGER note BEFORE INSERT ON postern.messages FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let mut client = cluster[1].client();
    client.declare("q");
    let mut level = || {
        client.publish("q", "m");
        cluster
            .postgres
            .sql("SELECT level FROM levels ORDER BY id DESC LIMIT 1")
    };
    assert_eq!(level(), "remote_apply");
    cluster
        .postgres
        .sql("ALTER DATABASE postgres SET synchronous_commit = off");
    wait_until("commits are as strong as Postern needs", || level() == "on");
    cluster.postgres.sql(
        "ALTER DATABASE postgres RESET synchronous_commit;
         ALTER SYSTEM SET synchronous_commit = remote_apply; SELECT pg_reload_conf()",
    );
    wait_until("commits follow the server", || level() == "remote_apply");
    assert_eq!(cluster.metrics().get("postern_queue_reloads_total"), 0);
}

#[test]
fn a_server_that_would_log_bodies_gets_a_warning_whose_remedy_works() {
    const REMEDY: &str = "ALTER ROLE postern SET log_parameter_max_length = 0";
    let mut cluster = Cluster::new(1);
    cluster
        .postgres
        .sql("ALTER DATABASE postgres SET log_min_duration_statement = '1h'");
    cluster.start_all();
    let log = cluster[1].process().log();
    assert!(
        log.contains("log_min_duration_statement") && log.contains(REMEDY),
        "{log}"
    );
    cluster[1].stop();
    cluster.postgres.sql(REMEDY);
    cluster.start_all();
    assert_eq!(cluster[1].process().log().matches(REMEDY).count(), 1);
}

#[test]
fn a_takeover_ends_its_blocker_whatever_role_and_name_the_sessions_have() {
    let mut cluster = Cluster::new(3);
    cluster.postgres.sql(
        "CREATE ROLE schema_owner; CREATE ROLE login LOGIN NOINHERIT IN ROLE schema_owner;
         GRANT CREATE ON DATABASE postgres TO schema_owner; ALTER ROLE login SET ROLE schema_owner",
    );
    let url = cluster.postgres.url().replace("postern@", "login@");
    cluster.set("database_url", &url);
    [1, 2].into_iter().for_each(|id| {
        cluster[id].set("database_url", &format!("{url}?application_name=node-{id}"))
    });
    cluster.start_all();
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
fn a_node_is_not_ready_while_it_cannot_load_its_queue_and_ends_no_other_session_for_it() {
    let mut cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    cluster[1].stop();
    let mut operator = cluster.postgres.session();
    operator
        .execute("SET application_name = 'postern'; BEGIN; SELECT FROM postern.queues FOR SHARE");
    cluster[1].spawn();
    wait_for_waiter(&cluster.postgres, "transactionid");
    let readiness = format!("http://{}/readyz", cluster[1].settings["metrics_addr"]);
    wait_until("the node says what it lacks", || {
        http("GET", &readiness, &[], "")
            .is_some_and(|answer| answer.status == 503 && answer.body.contains("cannot be loaded"))
    });
    operator.execute("COMMIT");
    cluster[1].wait_until_ready();
    cluster[1].client().publish("q", "m");
}

#[test]
fn a_node_is_not_ready_while_it_cannot_read_its_queue() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..3);
    cluster[1].stop();
    cluster
        .postgres
        .sql("UPDATE postern.messages SET properties = '\\xff'::bytea || properties");
    cluster[1].spawn();
    wait_until("the node says why", || {
        cluster[1]
            .process()
            .log()
            .contains("a stored row cannot be read")
    });
    assert_eq!(cluster[1].probe("readyz"), Some(503));
    cluster
        .postgres
        .sql("UPDATE postern.messages SET properties = substr(properties, 2)");
    cluster[1].wait_until_ready();
    assert_eq!(cluster[1].client().drain("q"), [0, 1, 2]);
}
