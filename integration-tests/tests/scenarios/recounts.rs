//! What a queue does when the database is not as it expects: other rows than it counts, or too slow for a commit.

use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

#[test]
fn a_queue_whose_rows_are_missing_reports_it_and_goes_by_the_rows() {
    let mut cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish_all("q", 0..10);
    cluster
        .postgres
        .sql("DELETE FROM postern.messages WHERE seq >= 3");
    client.consume("q", 10);
    wait_until("the queue has counted again", || {
        cluster.metrics().get("postern_queue_recounts_total") == 1
    });
    assert_eq!(
        cluster
            .postgres
            .number("SELECT messages FROM postern.queue_summaries"),
        3
    );
    assert!(cluster[1].process().log().contains("counted=10 found=3"));
    drop(client);
    cluster.wait_for_queue("q", "messages_ready", 3);
    assert_eq!(cluster[1].client().drain("q"), [0, 1, 2]);
}

#[test]
fn rows_that_a_cursor_has_passed_are_found_again() {
    // In MessagePack: a cursor past all three rows, and in the first release's form one past two of them.
    for positions in ["9691930303c001009090c3", "9591930203c001009090"] {
        let mut cluster = Cluster::start(1);
        let mut client = cluster[1].client();
        client.declare("q");
        client.publish_all("q", 0..3);
        client
            .publish_with("q", "late", json!({ "delayMs": 3_600_000 }))
            .unwrap();
        cluster[1].stop();
        cluster.postgres.sql(&format!(
            "UPDATE postern.queue_states SET positions = '\\x{positions}'"
        ));
        cluster[1].start();
        wait_until("the queue has counted again", || {
            cluster.metrics().get("postern_queue_recounts_total") == 1
        });
        assert_eq!(cluster[1].client().drain("q"), [0, 1, 2]);
        cluster.wait_for_queue("q", "messages_delayed", 1);
    }
}

#[test]
fn a_mass_expiry_that_is_too_slow_for_one_statement_finishes_and_holds_up_no_other_queue() {
    const COUNT: u64 = 60;
    let mut cluster = Cluster::start_with(1, &[("database_timeout", "2s")]);
    let mut client = cluster[1].client();
    ["dead", "other"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    let arguments = json!({ "x-message-ttl": 3_600_000, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
    client.declare_with("q", arguments);
    client.publish_all("q", (0..COUNT).map(|_| "x".repeat(512 << 10)));
    cluster[1].stop();
    // A slow disk, on which all of them together take three times the deadline.
    cluster.postgres.sql(
        "UPDATE postern.messages SET expires_at = 1;
         CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NEW; END';
         CREATE TRIGGER slow BEFORE INSERT ON postern.dead_letters FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    cluster[1].start();
    cluster[1].client().publish("other", "m");
    assert!(
        cluster
            .postgres
            .number("SELECT messages FROM postern.queue_summaries WHERE queue = 'q'")
            > 0
    );
    cluster.wait_for_queue("dead", "messages_ready", COUNT);
}

#[test]
fn a_commit_that_meets_its_deadline_is_not_simply_tried_again() {
    let cluster = Cluster::start_with(1, &[("database_timeout", "1s")]);
    let mut client = cluster[1].client();
    client.declare("q");
    cluster.postgres.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN IF (SELECT count(*) FROM gone) > 50 THEN PERFORM pg_sleep(60); END IF; RETURN NULL; END';
         CREATE TRIGGER slow AFTER DELETE ON postern.messages REFERENCING OLD TABLE AS gone
         FOR EACH STATEMENT EXECUTE FUNCTION slow()",
    );
    client.publish_all("q", 0..100);
    assert_eq!(cluster[1].api().delete("queues/%2F/q/contents").status, 204);
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
    assert!((1..15).contains(&cluster.metrics().get("postern_queue_reloads_total")));
}
