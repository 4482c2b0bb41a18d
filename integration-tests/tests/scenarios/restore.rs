//! `postern restore` and point-in-time recovery, in a database that an application shares.

use postern_integration_tests::{Client, Cluster, Node, Postgres, postern, run, wait_until};
use serde_json::json;

#[test]
fn a_restore_keeps_the_applications_objects_and_neither_repeats_nor_loses_work_done_in_sql() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", ["worked on".to_owned(), "large".repeat(5000)]);
    client
        .publish_with("q", "delayed", json!({ "delayMs": 3_600_000 }))
        .unwrap();
    cluster.postgres.sql(
        "CREATE VIEW backlog AS SELECT queue, messages FROM postern.queue_summaries;
         CREATE FUNCTION notify(body text) RETURNS uuid RETURN postern.publish('', 'q', to_jsonb(body));
         CREATE ROLE analyst; GRANT SELECT ON postern.queue_summaries TO analyst;
         SELECT postern.publish('amq.topic', 'lost', 'm')",
    );
    wait_until("it has failed", || {
        cluster.postgres.rows_in("failed_publishes") == 1
    });
    let dump = run(
        Postgres::program("pg_dump").args(["--schema=postern", &cluster.postgres.url()]),
        b"",
    )
    .output();

    client.declare("later");
    client.ok("CONSUME", json!({ "queueName": "q", "receipts": true }));
    let receipt = client.delivery()["headers"]["x-receipt"].take();
    cluster.postgres.sql(&format!(
        "SELECT postern.ack('{}'), postern.publish('', 'q', to_jsonb(repeat('result', 5000))), postern.publish('', 'later', 'm')",
        receipt.as_str().unwrap()
    ));
    client.take_acked();
    cluster.wait_for_queue("later", "messages_ready", 1);

    let (url, scratch) = (
        cluster.postgres.url(),
        format!("{}?dbname=scratch", cluster.postgres.url()),
    );
    let restore = |from: &str| {
        run(
            &mut postern(&["restore", "--yes", "--from", from, "--database-url", &url]),
            b"",
        )
        .stderr
    };
    cluster.postgres.sql("CREATE DATABASE scratch");
    assert!(restore(&scratch).contains("no Postern cluster"));
    run(
        Postgres::program("psql").args(["-v", "ON_ERROR_STOP=1", &scratch]),
        dump.as_bytes(),
    )
    .output();
    assert!(restore(&scratch).contains("stop every node"));
    cluster[1].stop();
    assert!(restore(&url).contains("name one database"));
    cluster.postgres.sql("SELECT notify('published meanwhile')");
    let told = restore(&scratch);
    assert!(
        told.contains("Queues: 1. Messages: 3. Later messages that are kept: 2."),
        "{told}"
    );

    cluster[1].wipe();
    cluster[1].start();
    wait_until("the outbox and the acks are done", || {
        cluster.postgres.rows_in("acks")
            + cluster.postgres.rows_in("inbox")
            + cluster.postgres.rows_in("handoffs")
            == 0
    });
    assert_eq!(cluster.postgres.sql("TABLE backlog; SELECT has_table_privilege('analyst', 'postern.queue_summaries', 'SELECT')"), "q|3\nt");
    assert_eq!(
        cluster[1].client().drain("q"),
        [
            "large".repeat(5000),
            "result".repeat(5000),
            "published meanwhile".to_owned()
        ]
    );
    assert_eq!(
        [
            cluster.postgres.rows_in("delayed"),
            cluster.postgres.rows_in("failed_publishes")
        ],
        [1, 2]
    );
}

/// A copy of the server that was made before the work, and has replayed the log up to a restore point just after it.
fn recovered_to_just_after(primary: &Postgres, work: impl FnOnce()) -> Postgres {
    let mut copy = Postgres::empty();
    copy.follow(primary);
    copy.restart_with("recovery_target_name = 'moment'\nrecovery_target_action = 'promote'\n");
    work();
    primary.sql("SELECT pg_create_restore_point('moment'), pg_switch_wal()");
    wait_until("the copy is promoted", || {
        copy.try_sql("SELECT pg_is_in_recovery()").stdout == b"f\n"
    });
    copy
}

/// Enters the next order in the ledger and asks for its invoice, in the transaction that acknowledges it.
fn book_next_order(worker: &mut Client, postgres: &Postgres) {
    let order = worker.delivery();
    let (body, receipt) = (&order["body"], &order["headers"]["x-receipt"]);
    postgres.sql(&format!(
        "INSERT INTO ledger SELECT {body}
         FROM postern.ack('{}'), postern.publish('', 'invoices', to_jsonb({body}))",
        receipt.as_str().unwrap()
    ));
}

#[test]
fn a_server_that_is_recovered_to_an_earlier_moment_has_each_piece_of_work_done_once() {
    let mut cluster = Cluster::start(3);
    let take_orders = json!({ "queueName": "orders", "receipts": true, "prefetch": 1 });
    let mut worker = cluster[2].client();
    let recovered = recovered_to_just_after(&cluster.postgres, || {
        cluster.postgres.sql("CREATE TABLE ledger (number int)");
        worker.declare("orders");
        worker.declare("invoices");
        worker.publish_all("orders", [1, 2]);
        worker.ok("CONSUME", take_orders.clone());
        book_next_order(&mut worker, &cluster.postgres);
    });
    book_next_order(&mut worker, &cluster.postgres);
    worker.declare("later");
    worker.publish("orders", 3);

    cluster.nodes.iter_mut().for_each(Node::stop);
    cluster.set("database_url", &recovered.url());
    cluster.postgres = recovered;
    cluster.nodes.iter().for_each(Node::wipe);
    cluster.start_all();

    let mut worker = cluster[3].client();
    worker.ok("CONSUME", take_orders);
    book_next_order(&mut worker, &cluster.postgres);
    cluster.wait_for_queue("invoices", "messages_ready", 2);
    wait_until("no order is left", || {
        let left = "SELECT messages FROM postern.queue_summaries WHERE queue = 'orders'";
        cluster.postgres.number(left) == 0
    });
    assert_eq!(cluster.postgres.sql("TABLE ledger ORDER BY 1"), "1\n2");
    assert_eq!(cluster[1].client().drain("invoices"), [1, 2]);
    cluster[1].api().get("queues/%2f/later").expect(404);
}

#[test]
fn a_purge_is_undone_from_a_copy_that_is_recovered_to_the_moment_before_it() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    let copy = recovered_to_just_after(&cluster.postgres, || {
        client.declare("q");
        client.publish_all("q", ["purged", "purged too"]);
    });
    cluster[1].api().delete("queues/%2f/q/contents").expect(204);
    client.publish("q", "later");
    cluster.postgres.sql("CREATE TABLE later AS SELECT 1");

    cluster[1].stop();
    let mut restore = postern(&["restore", "--yes", "--from", &copy.url()]);
    run(
        restore.args(["--database-url", &cluster.postgres.url()]),
        b"",
    )
    .output();
    cluster[1].wipe();
    cluster[1].start();

    cluster.wait_for_queue("q", "messages_ready", 3);
    assert_eq!(
        cluster[1].client().drain("q"),
        ["purged", "purged too", "later"]
    );
    assert_eq!(cluster.postgres.number("TABLE later"), 1);
}
