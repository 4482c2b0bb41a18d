//! `postern restore`, into a database that an application shares.

use postern_integration_tests::{Cluster, Postgres, postern, run, wait_until};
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
