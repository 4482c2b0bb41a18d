//! Databases whose encoding is not UTF-8.

use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

fn cluster_in(encoding: &str) -> Cluster {
    let mut cluster = Cluster::new(1);
    cluster.postgres.sql(&format!(
        "CREATE DATABASE legacy ENCODING '{encoding}' TEMPLATE template0"
    ));
    cluster.set(
        "database_url",
        &cluster.postgres.url().replace("/postgres", "/legacy"),
    );
    cluster.start_all();
    cluster
}

#[track_caller]
fn sql(cluster: &Cluster, statements: &str) -> String {
    cluster.postgres.sql(&format!(
        "\\c legacy\nSET client_encoding = 'UTF8';\n{statements}"
    ))
}

#[test]
fn text_with_no_form_in_utf8_is_kept_as_failed_and_blocks_no_other_publish() {
    for (encoding, byte) in [("SQL_ASCII", "e9"), ("WIN1252", "81")] {
        let mut cluster = cluster_in(encoding);
        cluster[1].client().declare("q");
        sql(
            &cluster,
            &format!(
                "SELECT postern.publish('', 'q', 'garbled', jsonb_build_object('name', convert_from('\\x{byte}', '{encoding}')));
                 SELECT postern.publish('', 'q', 'sound', jsonb_build_object('name', 'é'))"
            ),
        );
        let mut client = cluster[1].client();
        client.consume("q", 1);
        assert_eq!(client.delivery()["headers"], json!({ "name": "é" }));
        let failed = sql(
            &cluster,
            "SELECT reason, encode(body, 'escape') FROM postern.failed_publish_contents",
        );
        assert!(
            failed.contains("headers") && failed.ends_with("UTF-8|garbled"),
            "{failed}"
        );
        assert!(
            cluster[1]
                .process()
                .log()
                .contains("postern.failed_publishes")
        );
    }
}

#[test]
fn a_row_that_the_database_rejects_as_a_handoff_blocks_no_other_publish() {
    let cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    cluster.postgres.sql(
        "ALTER TABLE postern.handoffs ADD CHECK (body <> 'poison');
         SELECT postern.publish('', 'q', body) FROM unnest(ARRAY['1', 'poison', '2']) AS body",
    );
    cluster.wait_for_queue("q", "messages_ready", 2);
    assert_eq!(
        cluster
            .postgres
            .sql("SELECT encode(body, 'escape') FROM postern.failed_publish_contents"),
        "poison"
    );
}

#[test]
fn a_name_that_the_encoding_cannot_hold_breaks_no_view() {
    let cluster = cluster_in("LATIN1");
    let mut client = cluster[1].client();
    for queue in ["订单", "café"] {
        client.declare(queue);
        client.publish(queue, "m");
    }
    let escaped = r"\350\256\242\345\215\225";
    for view in ["queue_summaries", "message_metadata", "message_contents"] {
        let names = sql(
            &cluster,
            &format!("SELECT queue FROM postern.{view} ORDER BY 1"),
        );
        assert_eq!(names, format!("{escaped}\ncafé"));
    }
    cluster[1]
        .api()
        .delete("queues/%2F/%E8%AE%A2%E5%8D%95")
        .expect(204);
    wait_until("the deletion is in the audit trail", || {
        sql(&cluster, "SELECT object FROM postern.audit_trail").contains(escaped)
    });
    assert_eq!(client.drain("café"), ["m"]);
}
