//! `postern migrate`, from another Postern and, on request, from a real RabbitMQ.

mod source;

use std::collections::BTreeSet;
use std::process::Command;

use lapin::BasicProperties;
use lapin::message::Delivery;
use postern_integration_tests::amqp::{Wait, headers, plain, text, with_headers};
use postern_integration_tests::{Cluster, Process, Proxy, Signal, run, scratch_folder, wait_until};
use serde_json::{Value, json};
use source::Source;

macro_rules! from_both {
    ($($scenario:ident),*) => {
        mod from_postern {$(
            #[test]
            fn $scenario() {
                super::$scenario(super::Source::postern());
            }
        )*}

        mod from_rabbitmq {$(
            #[test]
            #[ignore = "installs and starts RabbitMQ; run integration-tests/amqp/compare"]
            fn $scenario() {
                super::$scenario(super::Source::rabbitmq());
            }
        )*}
    };
}

from_both!(
    messages_arrive_as_they_were,
    nothing_is_lost_when_either_side_or_the_command_is_killed,
    live_traffic_is_followed_until_the_cut_over
);

fn migrate(source: &Source, cluster: &Cluster, flags: &[&str]) -> Command {
    let from = source
        .api
        .url
        .trim_end_matches("/api")
        .replace("://", "://guest:guest@");
    cluster[1].command(
        &[
            &[
                "migrate",
                "--from",
                &from,
                "--url",
                &cluster[1].management_url(),
                "--json",
            ],
            flags,
        ]
        .concat(),
    )
}

/// For each queue: how many were carried, and how many are here.
fn counts(output: &str) -> Value {
    let rows: Vec<Value> = serde_json::from_str(output).unwrap();
    rows.iter()
        .map(|row| {
            (
                row["queue"].as_str().unwrap(),
                json!([row["carried"], row["messages"]]),
            )
        })
        .collect()
}

fn depth(cluster: &Cluster, queue: &str) -> u64 {
    cluster
        .metrics()
        .of_queue(queue, "messages_ready")
        .unwrap_or(0)
}

fn outline(delivery: &Delivery) -> String {
    format!(
        "{} by {} with {}",
        text(delivery),
        delivery.exchange,
        delivery.routing_key
    )
}

fn messages_arrive_as_they_were(source: Source) {
    let queue = |name, auto_delete, arguments| json!({ "vhost": "/", "name": name, "durable": true, "auto_delete": auto_delete, "arguments": arguments });
    let exchange = |name| json!({ "vhost": "/", "name": name, "type": "topic", "durable": true, "auto_delete": false, "arguments": {} });
    let binding = |source, queue| json!({ "vhost": "/", "source": source, "destination": queue, "destination_type": "queue", "routing_key": "order.#", "arguments": {} });
    let definitions = json!({
        "users": [{ "name": "guest", "password": "guest", "tags": "administrator,impersonator" }, { "name": "ada", "password": "pw", "tags": "" }],
        "exchanges": [exchange("shop"), exchange("failed")],
        "queues": [
            queue("orders", false, json!({ "x-queue-type": "quorum", "x-dead-letter-exchange": "failed" })),
            queue("retries", false, json!({ "x-dead-letter-exchange": "shop" })),
            queue("log", false, json!({ "x-queue-type": "stream" })),
            queue("fleeting", true, json!({ "x-max-priority": 5 })),
        ],
        "bindings": [binding("shop", "orders"), binding("failed", "retries"), binding("shop", "log")],
    });
    assert!(source.api.post("definitions", definitions).status < 300);
    let amqp = source.amqp();
    let rich = with_headers(json!({ "tenant": 7, "x-delay": -5 }))
        .with_user_id("ada".into())
        .with_correlation_id("c".into())
        .with_timestamp(99);
    let publish = |key, body: &str, properties: BasicProperties| {
        amqp.send("shop", key, body, properties).wait()
    };
    publish("order.failed", "0", plain());
    amqp.get("orders")
        .unwrap()
        .reject(Default::default())
        .wait();
    amqp.wait_for_ready("retries", 1);
    publish("order.new", "1", rich.clone());
    publish("order.large", &"2".repeat(300_000), plain());
    amqp.publish("fleeting", "low", plain().with_priority(1));
    amqp.publish("fleeting", "high", plain().with_priority(4));

    let cluster = Cluster::start_with(1, &[("admin_password", "guest")]);
    let rehearsal = run(&mut migrate(&source, &cluster, &["--dry-run"]), b"");
    assert!(
        rehearsal.stderr.contains("Queues to carry: 4")
            && rehearsal.output().contains("it runs this command")
    );
    run(&mut migrate(&source, &cluster, &[]), b"").fails_with("add --yes");
    assert_eq!(cluster[1].api().get("queues").expect(200), json!([]));

    let carry = || counts(&run(&mut migrate(&source, &cluster, &["--yes"]), b"").output());
    assert_eq!(
        carry(),
        json!({ "orders": [2, 2], "retries": [1, 1], "log": [3, 3], "fleeting": [2, 2] })
    );
    publish("order.late", "3", plain());
    assert_eq!(
        carry(),
        json!({ "orders": [1, 3], "retries": [0, 1], "log": [1, 4], "fleeting": [0, 2] })
    );
    amqp.wait_for_ready("fleeting", 0);

    let here = cluster[1].amqp();
    assert_eq!(here.drain("fleeting"), ["high", "low"]);
    let mut log = here.consume("log", 10, json!({ "x-stream-offset": "first" }));
    assert_eq!(
        [(); 4].map(|()| log.take_acked().routing_key.to_string()),
        ["order.failed", "order.new", "order.large", "order.late"]
    );
    let first = here.get("orders").unwrap();
    assert_eq!(
        (outline(&first), &first.properties, first.redelivered),
        ("1 by shop with order.new".into(), &rich, false)
    );
    assert_eq!(here.drain("orders"), ["2".repeat(300_000), "3".into()]);

    // Each death is routed by the message's own key, and adds to the history that it came with.
    here.get("retries")
        .unwrap()
        .reject(Default::default())
        .wait();
    here.wait_for_ready("orders", 1);
    here.get("orders")
        .unwrap()
        .reject(Default::default())
        .wait();
    here.wait_for_ready("retries", 1);
    let dead = here.get("retries").unwrap();
    assert_eq!(outline(&dead), "0 by failed with order.failed");
    let deaths = headers(&dead)["x-death"].clone();
    assert_eq!(
        [0, 1].map(|index| json!([deaths[index]["queue"], deaths[index]["count"]])),
        [json!(["orders", 2]), json!(["retries", 1])]
    );
}

fn nothing_is_lost_when_either_side_or_the_command_is_killed(mut source: Source) {
    const COUNT: u64 = 12_000;
    const TYPES: [&str; 3] = ["classic", "quorum", "stream"];
    let amqp = source.amqp();
    for kind in TYPES {
        amqp.declare(kind, json!({ "x-queue-type": kind }));
        amqp.publish_all(kind, 0..COUNT, plain().with_delivery_mode(2));
    }
    drop(amqp);
    let (mut cluster, folder) = (Cluster::start(1), scratch_folder());
    let stored = |cluster: &Cluster| {
        cluster
            .postgres
            .number("SELECT count(*) FROM postern.messages")
    };
    let start = |source: &Source, cluster: &Cluster, name| {
        Process::spawn(
            &mut migrate(source, cluster, &["--yes", "--patience", "3m"]),
            &folder.path().join(name),
            Signal::KILL,
        )
    };
    // Each fault strikes while a batch is read at the source and not committed here.
    let interrupt = |cluster: &Cluster| {
        let before = stored(cluster);
        wait_until("more is carried", || stored(cluster) > before);
        let mut session = cluster.postgres.session();
        session.execute("BEGIN; LOCK postern.messages IN SHARE MODE");
        wait_until("a commit waits", || {
            cluster
                .postgres
                .number("SELECT count(*) FROM pg_locks WHERE NOT granted")
                > 0
        });
        session
    };

    let mut first = start(&source, &cluster, "first");
    let held = interrupt(&cluster);
    first.signal(Signal::KILL);
    first.wait();
    drop(held);
    let mut second = start(&source, &cluster, "second");
    let held = interrupt(&cluster);
    cluster[1].kill();
    source.crash();
    drop(held);
    cluster[1].start();
    assert!(second.wait().success(), "{}", second.log());
    assert!(second.log().contains("Trying again"));

    let here = cluster[1].amqp();
    let all = Vec::from_iter((0..COUNT).map(|number| number.to_string()));
    wait_until("the stream is served", || depth(&cluster, "stream") > 0);
    assert_eq!(
        here.consume("stream", 500, json!({ "x-stream-offset": "first" }))
            .bodies(COUNT as usize),
        all
    );
    assert_eq!(depth(&cluster, "stream"), COUNT);
    for queue in ["classic", "quorum"] {
        let count = here.look_up(queue).wait().message_count();
        let (mut seen, mut firsts) = (
            BTreeSet::new(),
            here.consume(queue, 500, json!({})).bodies(count as usize),
        );
        firsts.retain(|body| seen.insert(body.clone()));
        assert!(
            firsts == all,
            "{queue} has {} of {COUNT}, or has them out of order",
            firsts.len()
        );
        source.amqp().wait_for_ready(queue, 0);
    }
}

fn live_traffic_is_followed_until_the_cut_over(source: Source) {
    let amqp = source.amqp();
    amqp.declare("jobs", json!({}));
    amqp.declare(
        "full",
        json!({ "x-max-length": 2, "x-overflow": "reject-publish" }),
    );
    amqp.publish_all("jobs", 0..3, plain());
    let (cluster, folder) = (Cluster::start(1), scratch_folder());
    let mut command = Process::spawn(
        &mut migrate(&source, &cluster, &["--yes", "--follow"]),
        &folder.path().join("log"),
        Signal::KILL,
    );
    wait_until("it follows", || {
        command.log().contains("Following the source")
    });
    amqp.declare("late", json!({}));
    amqp.publish_all("late", 0..2, plain());
    amqp.publish_all("full", 0..2, plain());
    wait_until("they are here", || {
        ["jobs", "late", "full"].map(|queue| depth(&cluster, queue)) == [3, 2, 2]
    });

    amqp.publish_all("full", 2..3, plain());
    amqp.publish_all("jobs", 3..5, plain());
    command.signal(Signal::INT);
    assert!(!command.wait().success());
    assert!(
        command
            .log()
            .contains("1 of 3 queues may have more at the source"),
        "{}",
        command.log()
    );
    assert_eq!(cluster[1].amqp().drain("jobs"), ["0", "1", "2", "3", "4"]);
    amqp.wait_for_ready("full", 1);
}

#[test]
fn a_queue_is_not_called_complete_while_the_sources_api_is_away() {
    let mut source = Source::postern();
    let amqp = source.amqp();
    amqp.declare("jobs", json!({}));
    let (_, port) = source
        .api
        .url
        .trim_end_matches("/api")
        .rsplit_once(':')
        .unwrap();
    let proxy = Proxy::to(port.parse().unwrap());
    source.api.url = format!("http://127.0.0.1:{}/api", proxy.port);
    let (cluster, folder) = (Cluster::start(1), scratch_folder());
    let mut command = Process::spawn(
        &mut migrate(&source, &cluster, &["--yes", "--follow"]),
        &folder.path().join("log"),
        Signal::KILL,
    );
    wait_until("it follows", || {
        command.log().contains("Following the source")
    });

    drop(proxy);
    wait_until("the API is away", || {
        source.api.try_call("GET", "overview", "").is_none()
    });
    command.signal(Signal::INT);
    assert!(!command.wait().success());
    let log = command.log();
    assert!(
        log.contains("1 of 1 queues may have more at the source"),
        "{log}"
    );
}
