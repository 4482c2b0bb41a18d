//! Publishing from SQL, and the views.

use postern_integration_tests::amqp::{Wait, headers, plain, text};
use postern_integration_tests::{Client, Cluster, Signal, framed, wait_until};
use serde_json::json;

use crate::database::{stall_inserts_into, wait_for_waiter};

#[test]
fn a_message_follows_its_transaction_and_a_slow_one_is_not_skipped() {
    let cluster = Cluster::start(3);
    let mut client = cluster[cluster.others::<2>(cluster.leader())[0]].client();
    client.declare("q");
    client.consume("q", 10);
    let mut slow = cluster.postgres.session();
    slow.execute(
        "BEGIN; SELECT postern.publish('', 'q', '1'::jsonb), postern.publish('', 'q', '2'::jsonb)",
    );
    cluster.postgres.sql(
        "BEGIN; SELECT postern.publish('', 'q', '\"rolled back\"'::jsonb); ROLLBACK;
         SELECT postern.publish('', 'q', '\"quick\"'::jsonb)",
    );
    assert_eq!(client.take_acked()["body"], "quick");
    slow.execute("COMMIT");
    assert_eq!([(); 2].map(|()| client.take_acked()["body"].take()), [1, 2]);
    assert_eq!(
        ["inbox", "handoffs", "messages"].map(|table| cluster.postgres.rows_in(table)),
        [0; 3]
    );
}

#[test]
fn each_is_routed_once_and_in_order_though_leaders_and_owners_fail() {
    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let [survivor, _] = cluster.others(leader);
    cluster[leader].client().declare("near");
    cluster[survivor].client().declare("far");
    cluster[survivor]
        .client()
        .declare_fanout("both", &["near", "far"]);
    let stall = stall_inserts_into(&cluster, "handoffs", "NEW.number = 3000");
    cluster.postgres.sql(
        "SELECT count(postern.publish('both', '', to_jsonb(n))) FROM generate_series(1, 7000) n",
    );
    wait_for_waiter(&cluster.postgres, "advisory");
    // Its session keeps the rows locked until the next leader ends it.
    cluster[leader].process().signal(Signal::STOP);
    let stalled =
        "SELECT string_agg(pid::text, ',') FROM pg_stat_activity WHERE wait_event = 'advisory'";
    let first = cluster.postgres.sql(stalled);
    wait_until("the next leader has come as far", || {
        ![String::new(), first.clone()].contains(&cluster.postgres.sql(stalled))
    });
    drop(stall);
    cluster[leader].kill();

    wait_until("all are stored", || {
        cluster.postgres.rows_in("inbox") + cluster.postgres.rows_in("handoffs") == 0
    });
    for queue in ["near", "far"] {
        assert!(
            cluster[survivor]
                .client()
                .drain(queue)
                .into_iter()
                .eq((1..=7000).map(|number| json!(number)))
        );
    }
}

#[test]
fn bodies_headers_vhosts_and_delays_arrive_as_given() {
    let cluster = Cluster::start(1);
    let amqp = cluster[1].amqp();
    amqp.declare("q", json!({ "x-message-deduplication": true }));
    amqp.exchange_declare(
        "transient".into(),
        lapin::ExchangeKind::Fanout,
        Default::default(),
        Default::default(),
    )
    .wait();
    amqp.bind("q", "transient", "");
    let mut deliveries = amqp.consume("q", 10, json!({}));
    let id = cluster.postgres.sql(
        r#"SELECT postern.publish('transient', 'k', 'é late', delay => '1 second');
           SELECT postern.publish('', 'q', '{"a": 1}'::jsonb, '{"x-deduplication-header": 7}')
           FROM generate_series(1, 2);
           SELECT postern.publish('', 'q', '\x00ff'::bytea, vhost => '/')"#,
    );
    let [json, bytes, late] = [(); 3].map(|()| deliveries.take());
    assert_eq!(
        (text(&json), headers(&json)),
        (r#"{"a": 1}"#.into(), json!({ "x-deduplication-header": 7 }))
    );
    assert_eq!(
        (&bytes.data[..], text(&late), late.routing_key.as_str()),
        (&[0, 255][..], "é late".into(), "k")
    );
    let types = [&json, &bytes, &late].map(|each| {
        each.properties
            .content_type()
            .as_ref()
            .map(|name| name.as_str())
    });
    assert_eq!(types, [Some("application/json"), None, Some("text/plain")]);
    assert_eq!(
        late.properties.message_id().as_ref().map(|id| id.as_str()),
        id.lines().next()
    );

    assert_eq!(cluster[1].api().call("PUT", "vhosts/other", "").status, 201);
    let mut elsewhere = Client::with_options(cluster[1].address(), json!({ "vhost": "other" }));
    elsewhere.declare("q");
    elsewhere.consume("q", 1);
    cluster
        .postgres
        .sql("SELECT postern.publish('', 'q', '[1]'::jsonb, vhost => 'other')");
    assert_eq!(elsewhere.delivery()["body"], json!([1]));
}

#[test]
fn a_mistake_raises_an_error_and_what_reaches_no_queue_is_kept() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare_with(
        "full",
        json!({ "x-max-length": 0, "x-overflow": "reject-publish" }),
    );
    client.declare_fanout("deleted", &[]);
    client.ok("EXCHANGE_DELETE", json!({ "exchangeName": "deleted" }));
    let internal = lapin::options::ExchangeDeclareOptions {
        internal: true,
        ..Default::default()
    };
    cluster[1]
        .amqp()
        .exchange_declare(
            "inner".into(),
            lapin::ExchangeKind::Fanout,
            internal,
            Default::default(),
        )
        .wait();
    for (arguments, cause) in [
        ("'deleted', '', 'm'", "there is no exchange 'deleted'"),
        ("'full', '', 'm'", "there is no exchange 'full'"),
        ("'', '', 'm', vhost => 'nowhere'", "in vhost 'nowhere'"),
        ("'inner', '', 'm'", "is internal"),
        ("'', repeat('k', 256), 'm'", "routing_key must be"),
        ("'', 'q', NULL::text", "body must not be null"),
        ("'', 'q', 'm', '[]'", "headers must be a JSON object"),
        (
            "'', 'q', 'm', jsonb_build_object('a', (repeat('[', 40) || repeat(']', 40))::jsonb)",
            "nested at most",
        ),
        (
            "'', 'q', 'm', delay => '-1 second'",
            "from 0 to 31622400000",
        ),
        ("'', 'q', 'm', '{\"x-delay\": \"soon\"}'", "x-delay"),
        (
            "'', 'q', 'm', '{\"big\": [-1e400]}'",
            "from -1e308 to 1e308",
        ),
        (
            "'', 'q', 'm', '{\"x-deduplication-header\": 1.5}'",
            "x-deduplication-header must be",
        ),
        ("'', 'q', 'm', '{\"x-broadcast\": 2}'", "true or false"),
        (
            "'', 'q', 'm', '{\"x-broadcast\": true, \"x-delay\": 5.0}'",
            "cannot be delayed",
        ),
    ] {
        let error = cluster
            .postgres
            .try_sql(&format!("SELECT postern.publish({arguments})"))
            .stderr;
        assert!(error.contains(cause), "{arguments}: {error}");
    }

    cluster.postgres.sql(
        r#"BEGIN;
           SELECT postern.publish('amq.topic', 'lost', 'a', '{"h": 1}'), postern.publish('', 'full', 'b'),
                  postern.publish('', 'full', 'c');
           UPDATE postern.inbox SET headers = '{"x-broadcast": 2}' WHERE body = 'c';
           COMMIT"#,
    );
    wait_until("all three have failed", || {
        cluster.postgres.rows_in("failed_publishes") == 3
    });
    let kept = "SELECT reason, queue, exchange, routing_key, headers, encode(body, 'escape')
                FROM postern.failed_publish_contents ORDER BY body";
    let expected = [
        r#"unroutable||amq.topic|lost|{"h": 1}|a"#,
        "refused|full||full||b",
        r#"invalid arg 'x-broadcast': it must be true or false|||full|{"x-broadcast": 2}|c"#,
    ];
    assert_eq!(cluster.postgres.sql(kept), expected.join("\n"));
    cluster
        .postgres
        .sql("DELETE FROM postern.failed_publishes WHERE reason <> 'refused'");
    assert_eq!(cluster.postgres.rows_in("undelivered"), 1);
}

#[test]
fn publishing_metadata_and_contents_each_need_their_own_grant() {
    let cluster = Cluster::start(1);
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("q", json!({ "x-max-priority": 5 }));
    amqp.bind("q", "amq.fanout", "");
    assert!(
        amqp.send("amq.fanout", "kéy", "secret", plain().with_priority(3))
            .wait()
            .is_ack()
    );
    cluster
        .postgres
        .sql("CREATE ROLE app; GRANT USAGE ON SCHEMA postern TO app");
    let as_app = |statement: &str| {
        cluster
            .postgres
            .try_sql(&format!("SET ROLE app; {statement}"))
    };
    let assert_denied = |statement: &str| {
        assert!(
            as_app(statement).stderr.contains("permission denied"),
            "{statement}"
        )
    };
    let (publish, contents) = (
        "SELECT postern.publish('', 'q', 'later', delay => '1 hour')",
        "TABLE postern.message_contents",
    );

    assert_denied(publish);
    cluster
        .postgres
        .sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA postern TO app");
    as_app(publish).output();
    let relations = "SELECT relname FROM pg_class WHERE relnamespace = 'postern'::regnamespace AND relkind IN ('r', 'v')";
    cluster
        .postgres
        .sql(relations)
        .lines()
        .for_each(|name| assert_denied(&format!("TABLE postern.{name}")));

    cluster.wait_for_queue("q", "messages_delayed", 1);
    cluster
        .postgres
        .sql("GRANT SELECT ON postern.queue_summaries, postern.message_metadata TO app");
    wait_until("the view shows it", || {
        as_app("TABLE postern.queue_summaries").output() == "/|q|classic|t|1|6|1|0\n"
    });
    let metadata =
        "SELECT queue, state, exchange, routing_key, priority, size, due_at - published_at,
                           now() - published_at BETWEEN '0' AND '5 minutes'
                    FROM postern.message_metadata ORDER BY published_at";
    assert_eq!(
        as_app(metadata).output(),
        "q|queued|amq.fanout|kéy|3|6||t\nq|delayed||q||5|01:00:00|t\n"
    );
    assert_denied(contents);
    cluster
        .postgres
        .sql("GRANT SELECT ON postern.message_contents TO app");
    assert_eq!(
        as_app(
            "SELECT encode(body, 'escape') FROM postern.message_contents WHERE state = 'queued'"
        )
        .output(),
        "secret\n"
    );
}

#[test]
fn the_manuals_examples_run_and_each_of_its_grants_allows_just_what_it_says() {
    let cluster = Cluster::start(1);
    let roles = ["app", "worker", "operator", "analyst", "support"];
    for role in roles {
        cluster.postgres.sql(&format!("CREATE ROLE {role}"));
    }
    for block in include_str!("../../../docs/sql.md").split("```sql").skip(1) {
        cluster.postgres.sql(block.split_once("```").unwrap().0);
    }
    wait_until("both of its messages have failed", || {
        cluster.postgres.rows_in("failed_publishes") == 2
    });
    for (allowed, statement) in [
        ("app", "SELECT postern.publish('', 'q', 'text')"),
        ("app", "SELECT postern.publish('', 'q', '1'::jsonb)"),
        ("app", "SELECT postern.publish('', 'q', 'bytes'::bytea)"),
        (
            "app",
            "SELECT postern.publish('', 'q', ROW(1), type => 't')",
        ),
        ("app", "SELECT postern.publish_many('', 'q', ARRAY[1])"),
        ("app", "SELECT postern.cancel(gen_random_uuid())"),
        ("worker", "SELECT postern.ack('')"),
        (
            "operator",
            "SELECT postern.replay_failed(id) FROM postern.failed_publishes",
        ),
        ("operator", "DELETE FROM postern.failed_publishes"),
        ("analyst", "TABLE postern.message_metadata"),
        ("support", "TABLE postern.message_contents"),
    ] {
        let is_allowed = |role: &&str| {
            let ran = cluster
                .postgres
                .try_sql(&format!("SET ROLE {role}; {statement}"));
            !ran.stderr.contains("permission denied")
        };
        let found = Vec::from_iter(roles.into_iter().filter(is_allowed));
        assert_eq!(found, [allowed], "{statement}");
    }
}

#[test]
fn messages_that_are_overdue_on_arrival_still_go_by_their_times() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    cluster.postgres.sql(
        "BEGIN; SELECT postern.publish('', 'q', to_jsonb(n), delay => '1 ms') FROM generate_series(1, 2) n;
         UPDATE postern.inbox SET published_at = 1000 - id; COMMIT",
    );
    client.consume("q", 2);
    assert_eq!([(); 2].map(|()| client.take_acked()["body"].take()), [2, 1]);
}

#[test]
fn a_large_fan_out_gets_more_time_than_the_deadline() {
    let cluster = Cluster::start_with(1, &[("database_timeout", "3s")]);
    let amqp = cluster[1].amqp().confirming();
    amqp.declare(
        "expiring",
        json!({ "x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout" }),
    );
    for queue in ["a", "b", "c", "d"] {
        amqp.declare(queue, json!({}));
        amqp.bind(queue, "amq.fanout", "");
    }
    cluster.postgres.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3.2); RETURN NEW; END';
         CREATE TRIGGER slow BEFORE INSERT ON postern.body_parts FOR EACH ROW WHEN (NEW.part = 0) EXECUTE FUNCTION slow();
         SELECT postern.publish('amq.fanout', '', repeat('x', 13000000))",
    );
    amqp.publish("expiring", vec![0; 13_000_000], plain());
    assert!(
        amqp.send("amq.fanout", "", vec![0; 13_000_000], plain())
            .wait()
            .is_ack()
    );
    amqp.wait_for_ready("d", 3);
}

#[test]
fn headers_that_jsonb_cannot_hold_break_no_view() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    let payload =
        json!({ "exchangeName": "", "routingKey": "q", "message": 1, "headers": { "a": "tiny" } });
    client.write(&framed(
        Client::envelope(99, "PUBLISH", payload)
            .to_string()
            .replace("\"tiny\"", "1e-20000")
            .as_bytes(),
    ));
    client.response(99).unwrap();
    assert_eq!(
        cluster
            .postgres
            .sql("SELECT headers IS NULL FROM postern.message_contents"),
        "t"
    );
}
