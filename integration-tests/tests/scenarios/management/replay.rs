use postern_integration_tests::{Cluster, Web, each, run, wait_for, wait_until};
use serde_json::{Value, json};

use super::{
    bind, browse, declare, end_of, finish_move, get, preview_move, publish, publish_to, ready,
    rows, start_move,
};

fn keeping_its_dead() -> Value {
    json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 })
}

fn addressed(api: &Web, queue: &str) -> Value {
    rows(
        &browse(api, queue, ""),
        &["payload", "exchange", "routing_key"],
    )
}

#[test]
fn each_dead_letter_goes_back_to_where_it_died_with_its_first_address_and_nowhere_else() {
    let cluster = Cluster::start(3);
    let api = cluster[3].api();
    declare(&cluster[2].api(), "dead", json!({}));
    bind(&api, "amq.direct", "dead", "failed");
    for (queue, key) in [
        ("emails", "email.*"),
        ("invoices", "invoice.*"),
        ("gone", "gone"),
        ("ledger", "invoice.*"),
    ] {
        declare(
            &cluster[1].api(),
            queue,
            json!({ "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "failed" }),
        );
        bind(&api, "amq.topic", queue, key);
    }
    let forged = json!({ "headers": { "x-death": [{ "queue": "ledger", "reason": "rejected" }], "x-last-death-queue": "ledger", "x-last-death-reason": "rejected" } });
    publish_to(&api, "amq.default", "dead", "never died", forged);
    let deaths = [
        ("gone", "gone"),
        ("emails", "email.new"),
        ("invoices", "invoice.paid"),
        ("invoices", "invoice.sent"),
    ];
    for (count, (queue, key)) in (2..).zip(deaths) {
        publish_to(&api, "amq.topic", key, key, json!({}));
        get(&api, queue, 1, "reject_requeue_false");
        cluster.wait_for_queue("dead", "messages_ready", count);
    }
    get(&api, "ledger", 2, "ack_requeue_false");
    api.delete("queues/%2F/gone").expect(204);
    assert_eq!(
        browse(&api, "dead", "")[2]["death"],
        json!({ "queue": "emails", "reason": "rejected", "exchange": "amq.topic", "routing_key": "email.new" })
    );
    let groups = api
        .post("search/%2F", json!({ "queue": "dead", "limit": 0 }))
        .expect(200)["groups"]
        .take();
    assert_eq!(
        rows(&groups, &["died_in", "count"]),
        json!([[null, 1], ["emails", 1], ["gone", 1], ["invoices", 2]])
    );
    let preview = preview_move(&api, "dead", json!({ "to_origin": true }));
    assert_eq!(
        rows(&preview["destinations"], &["queue", "messages"]),
        json!([["emails", 1], ["invoices", 2]])
    );

    let replay = |more: &[&str]| {
        run(
            &mut cluster[2].command(&[&["replay", "dead", "--yes"], more].concat()),
            b"",
        )
    };
    assert!(
        replay(&["--died-in", "emails"])
            .stderr
            .contains("Replayed 1 matching message.")
    );
    assert_eq!(
        (addressed(&api, "emails"), ready(&api, "invoices")),
        (json!([["email.new", "amq.topic", "email.new"]]), json!([]))
    );
    replay(&[]).fails_with("Replayed 2 of 4 messages, and stopped: no origin is known, or its queue is gone, for 2 messages");
    let invoices = json!([
        ["invoice.paid", "amq.topic", "invoice.paid"],
        ["invoice.sent", "amq.topic", "invoice.sent"]
    ]);
    assert_eq!(addressed(&api, "invoices"), invoices);
    assert_eq!(
        (ready(&api, "ledger"), ready(&api, "dead")),
        (json!([]), json!(["never died", "gone"]))
    );

    // It can go round again.
    get(&api, "invoices", 2, "reject_requeue_false");
    cluster.wait_for_queue("dead", "messages_ready", 4);
    let chosen = browse(&api, "dead", "")[3]["position"].take();
    assert_eq!(
        finish_move(
            &api,
            "dead",
            json!({ "to_origin": true, "positions": [chosen] })
        )["summary"],
        "Replayed 1 of 1 message."
    );
    assert_eq!(addressed(&api, "invoices"), json!([invoices[1]]));
}

#[test]
fn a_topics_dead_letters_and_those_that_are_kept_as_dead_are_replayed_moved_or_deleted_by_selection()
 {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    cluster[1]
        .web()
        .post("api/topics", json!({ "name": "topic" }))
        .expect(201);
    let forged = json!([{ "queue": "topic", "reason": "rejected", "exchange": "forged", "routing-keys": ["forged"] }]);
    publish_to(
        &api,
        "amq.default",
        "topic",
        "1",
        json!({ "headers": { "x-death": forged } }),
    );
    (0..3).for_each(|_| _ = get(&api, "topic", 1, "ack_requeue_true"));
    cluster.wait_for_queue("topic.dlq", "messages_ready", 1);
    assert_eq!(
        browse(&api, "topic.dlq", "")[0]["death"]["reason"],
        "delivery_limit"
    );
    finish_move(&api, "topic.dlq", json!({ "to_origin": true }));
    assert_eq!(
        rows(
            &browse(&api, "topic", ""),
            &["payload", "failures", "routing_key"]
        ),
        json!([["1", 0, "topic"]])
    );

    declare(&api, "q", keeping_its_dead());
    declare(&api, "parking", json!({}));
    let large = "L".repeat(100_000);
    publish(&api, "q", &["a1", "b1", "a2", "b2", "c", &large]);
    get(&api, "q", 6, "ack_requeue_true");
    publish(&api, "q", &["a3"]);
    let dead = |field| each(&browse(&api, "q", "state=dead"), field);
    let positions = dead("position");
    let moved = |order: Value| finish_move(&api, "q", order)["moved"].take();
    assert_eq!(
        moved(json!({ "from": "dead", "to_origin": true, "filter": { "text": "a2" } })),
        1
    );
    assert_eq!(
        moved(
            json!({ "from": "dead", "to_queue": "parking", "positions": [positions[1], positions[2], positions[5]] })
        ),
        2
    );
    assert_eq!(
        moved(json!({ "from": "dead", "delete": true, "filter": { "text": "b" } })),
        1
    );
    assert_eq!(
        (dead("payload"), ready(&api, "q"), ready(&api, "parking")),
        (
            json!(["a1", "c"]),
            json!(["a3", "a2"]),
            json!(["b1", large])
        )
    );
    let discard = ["discard", "q", "--text", "a3", "--yes", "--reason", "test"];
    assert!(
        run(&mut cluster[1].command(&discard), b"")
            .stderr
            .contains("Deleted 1 matching message.")
    );
    let replayed = run(&mut cluster[1].command(&["replay", "q", "--yes"]), b"");
    assert!(
        replayed.status.success() && replayed.stderr.contains("Replayed 2 of 2"),
        "{}",
        replayed.stderr
    );
    assert_eq!(
        rows(&browse(&api, "q", ""), &["payload", "failures"]),
        json!([["a2", 0], ["a1", 0], ["c", 0]])
    );
    assert_eq!(api.get("queues/%2F/q").expect(200)["messages_dead"], 0);
    let mixed = json!({ "vhost": "/", "queue": "q", "delete": true, "reason": "r", "positions": [positions[0]] });
    api.post("moves", mixed).fails(400, "positions");
}

#[test]
fn dead_messages_are_each_replayed_once_though_their_owner_and_the_leader_die() {
    const COUNT: u64 = 20_000;
    let mut cluster = Cluster::start(3);
    declare(&cluster[2].api(), "q", keeping_its_dead());
    cluster[2].client().publish_all("q", 0..COUNT);
    wait_until("all are dead", || {
        get(&cluster[2].api(), "q", 10_000, "ack_requeue_true") == json!([])
    });
    let path = start_move(
        &cluster[1].api(),
        "q",
        json!({ "from": "dead", "to_origin": true }),
    );
    let dead = |cluster: &Cluster| {
        cluster
            .postgres
            .number("SELECT count(*) FROM postern.messages WHERE dead_reason IS NOT NULL")
    };
    let mut left = COUNT;
    for victim in [|cluster: &Cluster| cluster.owner_of("q"), Cluster::leader] {
        let victim = victim(&cluster);
        wait_until("the replay goes on", || dead(&cluster) < left);
        cluster[victim].kill();
        left = dead(&cluster);
        cluster[victim].start();
        if left == 0 {
            break;
        }
    }
    let ended = wait_for("the end shows", || {
        Some(end_of(&cluster[1].api(), &path)).filter(|ended| !ended["moved"].is_null())
    });
    assert_eq!(
        (&ended["state"], &ended["moved"]),
        (&json!("done"), &json!(COUNT))
    );
    let tally =
        "SELECT state, count(*), count(DISTINCT body) FROM postern.message_contents GROUP BY 1";
    assert_eq!(
        cluster.postgres.sql(tally).trim(),
        format!("queued|{COUNT}|{COUNT}")
    );
}
