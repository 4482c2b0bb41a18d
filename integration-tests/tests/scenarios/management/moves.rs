use postern_integration_tests::{Cluster, Signal, each, run, wait_for, wait_until};
use serde_json::json;

use super::{bind, browse, declare, end_of, get, publish, publish_to, ready, start_move};

#[test]
fn dead_letters_are_replayed_by_their_own_keys_until_one_is_unroutable() {
    let cluster = Cluster::start(3);
    let api = cluster[3].api();
    declare(
        &cluster[1].api(),
        "work",
        json!({ "x-dead-letter-exchange": "amq.fanout" }),
    );
    declare(&cluster[2].api(), "dead", json!({}));
    bind(&api, "amq.fanout", "dead", "");
    for key in ["eu", "us", "eu"] {
        bind(&api, "amq.topic", "work", key);
        publish_to(&api, "amq.topic", key, key, json!({}));
    }
    get(&api, "work", 3, "reject_requeue_false");
    cluster.wait_for_queue("dead", "messages_ready", 3);
    api.delete("bindings/%2F/e/amq.topic/q/work/us").expect(204);

    let path = start_move(&api, "dead", json!({ "to_exchange": "amq.topic" }));
    let stopped = end_of(&api, &path);
    assert!(
        stopped["moved"] == 1
            && stopped["stopped_because"]
                .as_str()
                .unwrap()
                .contains("unroutable"),
        "{stopped}"
    );
    assert_eq!(
        (ready(&api, "work"), ready(&api, "dead")),
        (json!(["eu"]), json!(["us", "eu"]))
    );
    assert_eq!(
        each(&api.get("shovels").expect(200), "state"),
        json!(["terminated"])
    );
    api.delete(&path).expect(204);

    let done = end_of(
        &api,
        &start_move(
            &api,
            "dead",
            json!({ "to_exchange": "amq.topic", "routing_key": "eu" }),
        ),
    );
    assert_eq!(
        (&done["state"], &done["moved"], &done["total"]),
        (&json!("done"), &json!(2), &json!(2))
    );
    assert_eq!(
        each(&browse(&api, "work", ""), "routing_key"),
        json!(["eu", "eu", "eu"])
    );
    assert_eq!(
        (
            api.get("moves").expect(200),
            cluster.metrics().of_queue("dead", "moved_total")
        ),
        (json!([]), Some(3))
    );
}

#[test]
fn a_one_shot_shovel_takes_only_what_was_ready_even_to_another_vhost_or_back_to_its_source() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "q", json!({ "x-max-priority": 1 }));
    publish(&api, "q", &["in flight", "low"]);
    cluster[1].web().get("consume/q").expect(200);
    publish_to(&api, "amq.default", "q", "high", json!({ "priority": 1 }));
    assert_eq!(
        end_of(&api, &start_move(&api, "q", json!({ "to_exchange": "" })))["moved"],
        2
    );

    api.put("vhosts/other", "").expect(201);
    api.put("queues/other/there", "").expect(201);
    let mut shovel = json!({ "value": { "src-uri": "amqp:///%2F", "src-queue": "q", "dest-uri": "amqp:///other", "dest-queue": "there" } });
    api.put("parameters/shovel/%2F/s", &shovel)
        .fails(400, "one-shot");
    shovel["value"]["src-delete-after"] = json!("queue-length");
    api.put(
        "parameters/shovel/%2F/s",
        shovel
            .to_string()
            .replace("///other", "//u:secret@far/other"),
    )
    .fails(400, "this cluster");
    api.put("parameters/shovel/%2F/s", &shovel).expect(201);
    wait_until("it has disappeared", || {
        api.get("parameters/shovel/%2F/s").status == 404
    });
    assert_eq!(
        each(
            &api.get("queues/other/there/messages").expect(200)["messages"],
            "payload"
        ),
        json!(["high", "low"])
    );
    assert_eq!(
        each(&browse(&api, "q", "state=in_flight"), "payload"),
        json!(["in flight"])
    );

    for (order, status, words) in [
        (json!({ "to_queue": "q", "reason": "r" }), 400, "itself"),
        (
            json!({ "to_queue": "absent", "reason": "r" }),
            404,
            "no queue",
        ),
        (
            json!({ "to_exchange": "absent", "reason": "r" }),
            404,
            "no exchange",
        ),
        (
            json!({ "to_exchange": "amq.topic", "reason": " " }),
            400,
            "reason",
        ),
        (json!({ "reason": "r" }), 400, "either"),
    ] {
        api.post(
            "moves",
            order
                .to_string()
                .replace('{', r#"{"vhost":"/","queue":"q","#),
        )
        .fails(status, words);
    }
}

#[test]
fn a_message_that_is_refused_on_its_way_returns_as_it_was() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    declare(&api, "from", json!({}));
    declare(&api, "to", json!({}));
    publish(&api, "from", &["a", "b", "c"]);
    // The source's commit waits here, after the mover has been told that there is room.
    let mut lock = cluster.postgres.session();
    lock.execute("BEGIN; LOCK postern.handoffs IN SHARE MODE");
    let path = start_move(
        &api,
        "from",
        json!({ "to_exchange": "amq.default", "routing_key": "to" }),
    );
    wait_until("the commit waits", || {
        cluster
            .postgres
            .number("SELECT count(*) FROM pg_locks WHERE NOT granted")
            > 0
    });
    api.put(
        "policies/%2F/full",
        json!({ "pattern": "^to$", "definition": { "max-length": 1, "overflow": "reject-publish" } }),
    )
    .expect(201);
    lock.execute("COMMIT");

    let stopped = end_of(&api, &path);
    assert!(
        stopped["moved"] == 1
            && stopped["stopped_because"]
                .as_str()
                .unwrap()
                .contains("\"to\" is full"),
        "{stopped}"
    );
    assert_eq!(
        (ready(&api, "to"), ready(&api, "from")),
        (json!(["a"]), json!(["b", "c"]))
    );
    assert_eq!(
        each(&browse(&api, "from", ""), "routing_key"),
        json!(["from", "from"])
    );
}

#[test]
fn a_cancelled_move_leaves_each_message_in_one_queue() {
    let mut cluster = Cluster::start(3);
    let [api, owner] = [cluster.leader(), cluster.others::<2>(cluster.leader())[0]];
    let api = cluster[api].api();
    declare(&api, "from", json!({}));
    declare(&cluster[owner].api(), "to", json!({}));
    cluster[1].client().publish_all("from", 0..5000);
    cluster[owner].process().signal(Signal::STOP);
    let path = start_move(&api, "from", json!({ "to_queue": "to" }));
    api.delete(&path).expect(204);
    cluster[owner].process().signal(Signal::CONT);
    let ended = end_of(&api, &path);
    assert!(
        ended["state"] == "cancelled" && ended["moved"].as_u64() < Some(5000),
        "{ended}"
    );
    wait_until("nothing is on its way", || {
        cluster.postgres.rows_in("handoffs") == 0
    });
    assert_eq!(
        cluster
            .postgres
            .number("SELECT count(DISTINCT body) FROM postern.messages"),
        5000
    );
    assert_eq!(cluster.postgres.rows_in("messages"), 5000);
}

/// Kills the source's owner, the destination's, and the leader, each while messages are moving.
fn move_through_deaths(count: u64) {
    let mut cluster = Cluster::start(3);
    cluster[2].client().declare("to");
    cluster[1].client().declare("from");
    for start in (0..count).step_by(100_000) {
        let end = count.min(start + 100_000);
        cluster.postgres.sql(&format!(
            "SELECT count(postern.publish('', 'from', n::text)) FROM generate_series({start}, {end} - 1) n"
        ));
        cluster.wait_for_queue("from", "messages_ready", end);
    }
    let path = start_move(&cluster[3].api(), "from", json!({ "to_queue": "to" }));
    let arrived = |cluster: &Cluster| {
        cluster
            .postgres
            .number("SELECT messages FROM postern.queue_summaries WHERE queue = 'to'")
    };
    for step in 1..=20 {
        wait_until("the move goes on", || {
            arrived(&cluster) >= count * step / 20
        });
        let victim = match step {
            1 => cluster.owner_of("from"),
            4 => cluster.owner_of("to"),
            8 => cluster.leader(),
            _ => continue,
        };
        cluster[victim].kill();
        assert!(arrived(&cluster) < count, "the move ended before the kill");
        cluster[victim].start();
    }
    let ended = wait_for("the end shows", || {
        Some(end_of(&cluster[1].api(), &path)).filter(|ended| !ended["moved"].is_null())
    });
    assert_eq!(
        (&ended["state"], &ended["moved"]),
        (&json!("done"), &json!(count))
    );
    let tally =
        "SELECT queue, count(*), count(DISTINCT body) FROM postern.message_contents GROUP BY 1";
    assert_eq!(
        cluster.postgres.sql(tally).trim(),
        format!("to|{count}|{count}")
    );
    assert_eq!(cluster.postgres.rows_in("handoffs"), 0);
    let listed = run(
        &mut cluster[1].command(&["browse", "to", "--limit", "1"]),
        b"",
    )
    .output();
    assert!(listed.ends_with("\t0\n"), "{listed}");
}

#[test]
fn a_move_survives_the_deaths_of_both_owners_with_each_message_moved_once() {
    move_through_deaths(100_000);
}

#[test]
#[ignore = "takes minutes; run integration-tests/run a_million -- --ignored"]
fn a_move_of_a_million_survives_them_too() {
    move_through_deaths(1_000_000);
}
