//! Schedules, and cancelling a delayed message.

use std::time::Duration;

use postern_integration_tests::{Client, Cluster, each, run, wait_until};
use serde_json::{Value, json};

/// Since midnight.
fn millis_of(time: &Value) -> i64 {
    let part =
        |range: std::ops::Range<usize>| time.as_str().unwrap()[range].parse::<i64>().unwrap();
    (((part(11..13) * 60) + part(14..16)) * 60 + part(17..19)) * 1000 + part(20..23)
}

fn gap(earlier: &Value, later: &Value) -> Duration {
    Duration::from_millis((millis_of(later) - millis_of(earlier)).rem_euclid(86_400_000) as u64)
}

fn next_tick(client: &mut Client) -> Value {
    client.take_acked()["headers"]["x-scheduled-at"].take()
}

#[test]
fn each_tick_is_published_once_through_a_change_of_leader_and_a_crash_of_the_database() {
    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let [other, _] = cluster.others(leader);
    let mut client = cluster[other].client();
    client.declare("q");
    let schedule = json!({
        "name": "job", "cron": "* * * * * *", "timeZone": "Asia/Kathmandu", "grace": "10m", "routingKey": "q",
        "payload": "[1]", "properties": { "type": "tick", "headers": { "own": 1 } },
    });
    let first = client.ok("SCHEDULE_PUT", schedule)["schedule"]["nextRun"].take();
    client.consume("q", 1);
    let delivery = client.take_acked();
    assert_eq!(
        json!([
            delivery["body"],
            delivery["properties"]["type"],
            delivery["headers"]
        ]),
        json!([[1], "tick", { "own": 1, "x-schedule": "job", "x-scheduled-at": first }])
    );
    let mut ticks = vec![first];
    cluster[leader].kill();
    ticks.extend([(); 2].map(|()| next_tick(&mut client)));
    cluster.postgres.crash();
    cluster.postgres.resume();
    ticks.extend([(); 4].map(|()| next_tick(&mut client)));
    assert!(
        ticks
            .windows(2)
            .all(|pair| gap(&pair[0], &pair[1]).as_millis() == 1000),
        "{ticks:?}"
    );

    let listed = client.ok("SCHEDULE_LIST", json!({}))["schedules"][0].take();
    assert_eq!(
        gap(&listed["lastRun"]["scheduledAt"], &listed["nextRun"]).as_millis(),
        1000
    );
    assert_eq!(
        client.ok("SCHEDULE_DELETE", json!({ "name": "job" }))["deleted"],
        true
    );
    wait_until("its run is forgotten", || {
        cluster.postgres.rows_in("schedule_runs") == 0
    });
}

#[test]
fn ticks_that_an_outage_has_missed_are_skipped_or_caught_up_once() {
    let mut cluster = Cluster::start(1);
    for missed in ["skip", "catch_up_once"] {
        cluster[1].client().declare(missed);
        let schedule = json!({ "interval": "1h", "missed": missed, "routing_key": missed });
        cluster[1]
            .web()
            .put(&format!("api/schedules/{missed}"), schedule)
            .expect(201);
    }
    cluster[1].stop();
    // A new cluster starts from the catalog's copy, in which both schedules are now five and a half hours older.
    for id in cluster
        .postgres
        .sql("SELECT id FROM postern.catalog WHERE position('catches_up' IN record) > 0")
        .lines()
    {
        cluster.postgres.sql(&format!(
            "UPDATE postern.catalog SET record = overlay(record PLACING int8send(postern.number_at(record, at - 1, 8) - 19800000000) FROM at)
             FROM (SELECT position('since' IN record) + 6 AS at FROM postern.catalog WHERE id = {id}) place WHERE id = {id}"
        ));
    }
    cluster[1].wipe();
    cluster[1].start();
    let mut client = cluster[1].client();
    client.consume("catch_up_once", 5);
    let caught_up = client.take_acked();
    assert_eq!(
        gap(
            &caught_up["headers"]["x-scheduled-at"],
            &caught_up["createdAt"]
        )
        .as_secs()
            / 600,
        3
    );

    let listed = cluster[1].web().get("api/schedules").expect(200);
    assert_eq!(each(&listed, "name"), json!(["catch_up_once", "skip"]));
    assert_eq!(
        json!([listed[0]["last_run"]["message_id"], listed[1]["last_run"]]),
        json!([caught_up["messageId"], null])
    );
    assert!(
        listed.as_array().unwrap().iter().all(|each| gap(
            &caught_up["createdAt"],
            &each["next_run"]
        )
        .as_secs()
            / 600
            == 2)
    );
    assert!(!client.has_event() && client.drain("skip").is_empty());
}

#[test]
fn schedules_are_checked_listed_and_part_of_the_definitions() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    for (mut schedule, words) in [
        (json!({}), "either cron or interval"),
        (
            json!({ "cron": "* * * * *", "interval": "1m" }),
            "either cron or interval",
        ),
        (
            json!({ "cron": "61 * * * *" }),
            "cron must be an expression",
        ),
        (json!({ "cron": "0 0 30 2 *" }), "no time that exists"),
        (
            json!({ "cron": "@daily", "time_zone": "Mars/Olympus" }),
            "no time zone \"Mars/Olympus\"",
        ),
        (
            json!({ "cron": "@daily", "zone": "Asia/Tokyo" }),
            "unknown field `zone`",
        ),
        (json!({ "interval": "10ms" }), "from 1s"),
        (json!({ "interval": "5M" }), "lower case"),
        (
            json!({ "interval": "1m", "time_zone": "UTC" }),
            "only with cron",
        ),
        (
            json!({ "interval": "1m", "properties": { "contentType": "a/b" } }),
            "no property \"contentType\"",
        ),
        (
            json!({ "interval": "1m", "payload": "x".repeat(20_000) }),
            "at most 16 KiB",
        ),
    ] {
        schedule["routing_key"] = json!("q");
        api.put("schedules/%2F/wrong", schedule).fails(400, words);
    }
    api.put(
        "schedules/%2F/wrong",
        json!({ "interval": "1m", "exchange": "missing" }),
    )
    .fails(404, "no exchange");

    let set = [
        "schedules",
        "set",
        "report",
        "é",
        "--cron",
        "30 2 * * 1-5",
        "--time-zone",
        "Europe/Berlin",
        "--queue",
        "q",
        "--header",
        "a=b",
    ];
    let told = run(&mut cluster[1].command(&set), b"").stderr;
    assert!(
        told.contains("Its next run is at 2") && told.contains("There is no queue \"q\""),
        "{told}"
    );
    let hourly = json!({ "interval": "1h", "exchange": "amq.topic", "payload": "/w==", "payload_encoding": "base64" });
    assert_eq!(
        api.put("schedules/%2F/hourly?dry_run=true", &hourly)
            .expect(200)["next_runs"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    api.put("schedules/%2F/hourly", &hourly).expect(201);
    api.with("If-None-Match", "*")
        .put("schedules/%2F/hourly", &hourly)
        .fails(412, "exists already");
    let listed = api.get("schedules?details=true").expect(200);
    api.put("schedules/%2F/hourly", &listed[0]).expect(204);

    let exported = api.get("definitions").expect(200);
    assert_eq!(
        api.post("definitions", &exported).expect(200)["imported"]["schedules"],
        2
    );
    assert_eq!(
        api.get("schedules?details=true").expect(200),
        listed,
        "an import moves no tick"
    );
    for name in ["hourly", "report"] {
        run(&mut cluster[1].command(&["schedules", "delete", name]), b"").output();
    }
    assert_eq!(
        run(&mut cluster[1].command(&["schedules", "list"]), b"").output(),
        ""
    );
    api.post("definitions", &exported).expect(200);
    assert_eq!(
        api.get("definitions").expect(200)["schedules"],
        exported["schedules"]
    );

    api.put(
        "users/limited",
        json!({ "password": "limited", "tags": "" }),
    )
    .expect(201);
    api.put(
        "permissions/%2F/limited",
        json!({ "configure": "^own", "write": "^amq.topic$", "read": "" }),
    )
    .expect(201);
    let limited = cluster[1].web().as_user("limited", "limited");
    limited
        .put("api/schedules/other", &hourly)
        .fails(403, "configure");
    limited
        .put(
            "api/schedules/own",
            json!({ "interval": "1h", "routing_key": "q" }),
        )
        .fails(403, "write");
    limited.put("api/schedules/own", &hourly).expect(201);
    assert_eq!(
        each(&limited.get("api/schedules").expect(200), "name"),
        json!(["own"])
    );
}

#[test]
fn a_delayed_message_is_cancelled_by_its_id_in_every_protocol() {
    let cluster = Cluster::start(1);
    let (mut client, web, postgres) = (cluster[1].client(), cluster[1].web(), &cluster.postgres);
    client.declare("q");
    client.declare_with("stream", json!({ "x-queue-type": "stream" }));
    client.declare_fanout("both", &["q", "stream"]);
    assert_eq!(
        client
            .publish_with("q", "now", json!({}))
            .unwrap()
            .get("messageId"),
        None
    );
    let native = client.ok(
        "PUBLISH",
        json!({ "exchangeName": "both", "message": 1, "delayMs": 3_600_000 }),
    );
    let text = |id: &Value| id.as_str().unwrap().to_owned();
    let over_http = text(&web.post("publish/q?delay=1h", "m").expect(202)["id"]);
    let message = json!({ "routing_key": "q", "payload": "m", "properties": { "headers": { "x-delay": 3_600_000 } } });
    let by_operator = text(
        &cluster[1]
            .api()
            .post("exchanges/%2F/amq.default/publish", message)
            .expect(200)["id"],
    );
    let from_sql = postgres.sql("SELECT postern.publish('', 'q', 'm', delay => '1 hour')");
    cluster.wait_for_queue("q", "messages_delayed", 4);

    cluster[1].api().put("vhosts/other", "").expect(201);
    cluster[1]
        .api()
        .delete(&format!("delayed/other/{over_http}"))
        .fails(404, "not waiting");
    assert_eq!(
        [(); 2].map(|()| client.ok("CANCEL_DELAYED", native.clone())["cancelled"].take()),
        [true, false]
    );
    assert_eq!(
        [(); 2].map(|()| web.delete(&format!("api/delayed/{over_http}")).status),
        [200, 404]
    );
    run(&mut cluster[1].command(&["cancel", &by_operator]), b"").output();
    let cancel = format!("SELECT postern.cancel('{from_sql}')");
    assert_eq!(
        postgres.sql(&format!("BEGIN; {cancel}; ROLLBACK; {cancel}; {cancel}")),
        "t\nt\nf"
    );
    assert_eq!(
        postgres.sql("SELECT postern.cancel(postern.publish('', 'q', 'm', delay => '1 hour'))"),
        "t"
    );
    wait_until("all are gone", || postgres.rows_in("cancellations") == 0);
    for queue in ["q", "stream"] {
        cluster.wait_for_queue(queue, "messages_delayed", 0);
    }
    assert_eq!(client.drain("q"), ["now"]);
}

#[test]
fn a_cancellation_holds_while_no_node_runs_and_cannot_commit_too_late() {
    let mut cluster = Cluster::start(1);
    cluster[1].client().declare("q");
    cluster[1].stop();
    let publish = |body| {
        cluster.postgres.sql(&format!(
            "SELECT postern.publish('', 'q', to_jsonb('{body}'::text), delay => '3 seconds')"
        ))
    };
    let mut slow = cluster.postgres.session();
    assert_eq!(
        cluster.postgres.sql(&format!(
            "SELECT postern.cancel('{}')",
            publish("cancelled")
        )),
        "t"
    );
    assert_eq!(
        slow.execute(&format!(
            "BEGIN; SELECT postern.cancel('{}')",
            publish("too late")
        )),
        "t"
    );
    wait_until("both are due", || {
        cluster
            .postgres
            .sql("SELECT max(published_at) < now() - interval '3 s' FROM postern.pending_publishes")
            == "t"
    });
    slow.execute("DO $$ BEGIN SET CONSTRAINTS ALL IMMEDIATE; ASSERT false; EXCEPTION WHEN serialization_failure THEN END $$; ROLLBACK");

    cluster[1].start();
    let mut client = cluster[1].client();
    client.consume("q", 5);
    assert_eq!(client.take_acked()["body"], "too late");
    wait_until("nothing is left", || {
        cluster.postgres.rows_in("cancellations") + cluster.postgres.rows_in("delayed") == 0
    });
    assert!(!client.has_event());
}
