//! Work that the kill cut short, and that the next start must finish. Its queues are named `unfinished-…`.

use std::time::Duration;

use postern_integration_tests::amqp::{Amqp, Wait, headers, plain, text};
use postern_integration_tests::{Client, Cluster, Node, Postgres, wait_until};
use serde_json::{Value, json};

use super::end_of_move;
use super::recording::{RaftFolder, SHORT_MILLIS};

const FANNED: [&str; 2] = ["unfinished-fan-out-a", "unfinished-fan-out-b"];

/// The last does not fit in a move's first batch, and so stays in the source.
fn bodies_to_move() -> [String; 3] {
    ["a", "b", "c"].map(|letter| letter.repeat(600_000))
}

/// Returns its id. A clean stop must follow, since only that stores leases.
pub fn lease_a_message(node: &Node) -> Value {
    let web = node.web().as_user("guest", "guest");
    web.post("publish/unfinished-lease", "leased").expect(202);
    web.get("consume/unfinished-lease?timeout=50s&visibility=1h")
        .expect(200)["id"]
        .take()
}

pub fn declare(node: &Node) {
    let mut client = node.client();
    for queue in FANNED {
        client.declare(queue);
    }
    client.declare_fanout("both", &FANNED);
    for name in [
        "delay", "inbox", "source", "target", "acks", "result", "rejected", "expired",
    ] {
        client.declare(&format!("unfinished-{name}"));
    }
    for (queue, target) in [
        ("unfinished-reject", "unfinished-rejected"),
        ("unfinished-ttl", "unfinished-expired"),
    ] {
        client.declare_with(
            queue,
            json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": target }),
        );
    }
}

pub fn begin_and_kill(cluster: &mut Cluster) {
    let (postgres, mut client) = (&cluster.postgres, cluster[1].client());
    client
        .publish_with(
            "unfinished-delay",
            "due by now",
            json!({ "delayMs": SHORT_MILLIS }),
        )
        .unwrap();
    client
        .publish_with(
            "unfinished-ttl",
            "expired by now",
            json!({ "ttlMs": SHORT_MILLIS }),
        )
        .unwrap();
    client.publish_all("unfinished-source", bodies_to_move());
    declare_transient_objects(&mut client);
    let transaction = open_a_transaction(&cluster[1], &mut client);

    hold_up_deletions(postgres);
    client.declare("unfinished-deletion");
    client.publish("unfinished-deletion", "goes with its queue");
    client.ok(
        "QUEUE_DELETE",
        json!({ "queueName": "unfinished-deletion" }),
    );
    client.publish("unfinished-reject", "rejected");
    let amqp = cluster[1].amqp();
    amqp.get("unfinished-reject")
        .unwrap()
        .reject(Default::default())
        .wait();
    wait_for_rows(postgres, "dead_letters", 1);

    // The move comes first: it needs a commit, and there is none after the first handoff is taken.
    let order = json!({
        "vhost": "/", "name": "cut-short", "queue": "unfinished-source", "to_queue": "unfinished-target",
        "reason": "a replay",
    });
    cluster[1].api().post("moves", order).expect(201);
    wait_for_rows(postgres, "handoffs", 2);
    client.send(
        "PUBLISH",
        json!({ "exchangeName": "both", "message": "to both" }),
    );
    wait_for_rows(postgres, "handoffs", 4);
    assert!(
        transaction
            .tx_commit()
            .within(Duration::from_millis(50))
            .is_none()
    );
    wait_for_rows(postgres, "handoffs", 6);
    postgres.sql("SELECT postern.publish('', 'unfinished-inbox', 'routed')");
    wait_for_rows(postgres, "handoffs", 7);

    cluster[1].kill();
    // Otherwise the statements that are held up would go on, and commit.
    cluster.postgres.crash();
    cluster.postgres.resume();
    let postgres = &cluster.postgres;
    postgres.sql("DROP FUNCTION hold_up CASCADE");
    postgres
        .sql(r#"SELECT postern.publish('', 'unfinished-inbox', 'not routed', '{"from": "SQL"}')"#);
    assert_eq!(
        ["dead_letters", "handoffs", "inbox"].map(|table| postgres.rows_in(table)),
        [1, 7, 1]
    );
    assert!(postgres.rows_in("body_parts") > 0);
}

fn declare_transient_objects(client: &mut Client) {
    client.ok(
        "EXCHANGE_DECLARE",
        json!({ "name": "transient", "type": "direct", "durable": false }),
    );
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "unfinished-transient", "durable": false }),
    );
    client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "unfinished-exclusive", "exclusive": true }),
    );
    client.publish("unfinished-transient", "goes with its queue");
}

/// It acknowledges one message, leaves another, and publishes a third.
fn open_a_transaction(node: &Node, client: &mut Client) -> Amqp {
    client.publish_all("unfinished-acks", ["acknowledged", "left"]);
    let amqp = node.amqp();
    amqp.tx_select().wait();
    amqp.get("unfinished-acks")
        .unwrap()
        .ack(Default::default())
        .wait();
    drop(amqp.send("", "unfinished-result", "the result", plain()));
    amqp
}

fn hold_up_deletions(postgres: &Postgres) {
    postgres.sql(
        "CREATE FUNCTION hold_up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN OLD; END';
         CREATE TRIGGER hold_up BEFORE DELETE ON postern.queues FOR EACH ROW EXECUTE FUNCTION hold_up();
         CREATE TRIGGER hold_up BEFORE DELETE ON postern.handoffs FOR EACH ROW EXECUTE FUNCTION hold_up();
         CREATE TRIGGER hold_up BEFORE DELETE ON postern.dead_letters FOR EACH ROW EXECUTE FUNCTION hold_up()",
    );
}

#[track_caller]
fn wait_for_rows(postgres: &Postgres, table: &str, count: u64) {
    wait_until(&format!("{table} has {count} rows"), || {
        postgres.rows_in(table) == count
    });
}

/// Takes the messages.
pub fn check(cluster: &Cluster, leased_id: &Value, raft_folder: RaftFolder) {
    let mut client = cluster[1].client();
    let mut expect = |queue: &str, body: &str| {
        cluster.wait_for_queue(queue, "messages_ready", 1);
        assert_eq!(client.drain(queue), [body], "in {queue}");
    };
    expect(FANNED[0], "to both");
    expect(FANNED[1], "to both");
    expect("unfinished-delay", "due by now");
    expect("unfinished-acks", "left");

    let amqp = cluster[1].amqp();
    amqp.wait_for_ready("unfinished-result", 1);
    assert_eq!(amqp.drain("unfinished-result"), ["the result"]);
    check_dead_letter(&amqp, "unfinished-reject", "rejected", "rejected");
    check_dead_letter(&amqp, "unfinished-ttl", "expired", "expired by now");
    check_inbox(&amqp);
    check_move(&cluster[1]);
    check_removals(&cluster[1], raft_folder);

    // This holds whether or not the lease has ended by now.
    let web = cluster[1].web().as_user("guest", "guest");
    web.post(
        &format!("ack/unfinished-lease/{}", leased_id.as_str().unwrap()),
        "",
    )
    .expect(200);
}

fn check_dead_letter(amqp: &Amqp, source: &str, reason: &str, body: &str) {
    let target = format!("unfinished-{reason}");
    amqp.wait_for_ready(&target, 1);
    let letter = amqp.get(&target).unwrap();
    assert_eq!(text(&letter), json!(body).to_string());
    let death = &headers(&letter)["x-death"][0];
    assert_eq!(
        json!([death["queue"], death["reason"], death["count"]]),
        json!([source, reason, 1])
    );
    letter.ack(Default::default()).wait();
}

fn check_inbox(amqp: &Amqp) {
    let mut deliveries = amqp.consume("unfinished-inbox", 2, json!({}));
    let (routed, not_routed) = (deliveries.take_acked(), deliveries.take_acked());
    assert_eq!([text(&routed), text(&not_routed)], ["routed", "not routed"]);
    assert_eq!(headers(&not_routed), json!({ "from": "SQL" }));
    assert_eq!(
        not_routed.properties.content_type(),
        &Some("text/plain".into())
    );
    // An answer shows that the acks have arrived.
    assert!(amqp.get("unfinished-inbox").is_none());
}

fn check_move(node: &Node) {
    let ended = end_of_move(&node.api(), "%2F", "cut-short");
    assert_eq!(
        json!([ended["state"], ended["moved"], ended["reason"]]),
        json!(["done", 3, "a replay"])
    );
    // Handoffs are numbered by the clock, so the last may come first where that is behind the recorder's.
    let mut arrived = node.client().drain("unfinished-target");
    arrived.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    assert!(arrived == bodies_to_move(), "other bodies have arrived");
}

fn check_removals(node: &Node, raft_folder: RaftFolder) {
    let api = node.api();
    for queue in [
        "unfinished-deletion",
        "unfinished-transient",
        "unfinished-exclusive",
    ] {
        api.get(&format!("queues/%2F/{queue}")).expect(404);
    }
    wait_until("their two messages are removed", || {
        node.metrics().get("postern_deleted_queue_messages_total") == 2
    });
    // A transient exchange lasts as long as the Raft log does, so this also shows that the log was read.
    let status = if raft_folder == RaftFolder::Recorded {
        204
    } else {
        404
    };
    api.delete("exchanges/%2F/transient").expect(status);
}
