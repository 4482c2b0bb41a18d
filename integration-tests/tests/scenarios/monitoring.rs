//! What Prometheus sees.

use std::process::Command;

use postern_integration_tests::amqp::plain;
use postern_integration_tests::{Cluster, Metrics, Node, Web, run, wait_until};
use serde_json::json;

#[test]
fn a_file_crosses_three_nodes_whole_and_the_metrics_add_up() {
    let cluster = Cluster::start(3);
    let file = include_str!("../../../Cargo.lock");
    let lines = file.lines().count() as u64;
    cluster[1].client().declare("q");
    run(
        &mut cluster[2].command(&["publish", "--queue", "q"]),
        file.as_bytes(),
    )
    .output();
    cluster.wait_for_queue("q", "messages_ready", lines);
    let bytes = file
        .lines()
        .map(|line| json!(line).to_string().len() as u64)
        .sum();
    cluster.wait_for_queue("q", "bytes", bytes);
    let age = || {
        cluster
            .metrics()
            .sum("postern_queue_oldest_message_age_seconds", "")
    };
    wait_until("the oldest message has an age", || age() > Some(0.0));

    let consumed = run(
        &mut cluster[3].command(&["consume", "--queue", "q", "--idle-timeout", "2s"]),
        b"",
    )
    .output();
    assert!(consumed == file);
    for series in ["published_total", "delivered_total", "acked_total"] {
        cluster.wait_for_queue("q", series, lines);
    }
    for series in [
        "messages_ready",
        "messages_unacked",
        "bytes",
        "consumers",
        "redelivered_total",
        "dropped_total",
    ] {
        cluster.wait_for_queue("q", series, 0);
    }
    let metrics = cluster.metrics();
    for series in [
        "confirm_latency_seconds_count",
        "delivery_latency_seconds_count",
        "commit_batch_messages_sum",
    ] {
        assert_eq!(metrics.get(&format!("postern_{series}")), lines, "{series}");
    }
    assert_eq!(age(), Some(0.0));
    assert_eq!(metrics.sum("postern_raft_role", "leader"), Some(1.0));
    assert_eq!(
        metrics.0.matches("postern_queue_acked_total{").count(),
        1,
        "only the owner exports a queue"
    );
}

#[test]
fn promtool_accepts_a_scrape_and_the_manual_lists_every_series() {
    let cluster = Cluster::start_with(1, &[("outbound_hosts", "127.0.0.1")]);
    cluster[1]
        .web()
        .post("webhook/unused", json!({ "url": cluster[1].web().url }))
        .expect(201);
    wait_until("the webhook runs", || {
        cluster
            .metrics()
            .sum("postern_webhook_failures", "")
            .is_some()
    });
    let mut client = cluster[1].client();
    let awkward = "a \"quoted\\\" {name},\nof two lines";
    client.declare(awkward);
    client.publish(awkward, 1);
    client.declare_with("log", json!({ "x-queue-type": "stream" }));
    wait_until("a stream is told apart", || {
        cluster.metrics().sum("postern_queue_info", "\"stream\"") == Some(1.0)
    });
    cluster[1]
        .api()
        .post(
            "exchanges/%2F/amq.direct/publish",
            json!({ "payload": "unroutable" }),
        )
        .expect(200);
    let scrape = cluster.metrics().0;
    assert!(scrape.contains(r#"queue="a \"quoted\\\" {name},\nof two lines""#));
    let checked = run(
        Command::new("promtool").args(["check", "metrics"]),
        scrape.as_bytes(),
    );
    assert_eq!(
        (checked.stderr.clone(), checked.output()),
        Default::default()
    );

    let mut exported: Vec<_> = scrape
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    let manual = include_str!("../../../docs/metrics.md");
    let mut listed: Vec<_> = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(['`', '{']).next())
        .collect();
    listed.retain(|name| name.starts_with("postern_"));
    exported.sort_unstable();
    listed.sort_unstable();
    assert_eq!(exported, listed);
}

#[test]
fn unroutable_publishes_and_on_request_rabbitmqs_series_are_exported() {
    let mut cluster = Cluster::start(1);
    let scrape = |node: &Node, path: &str| {
        Web::at(format!("http://{}", node.settings["metrics_addr"])).get(path)
    };
    assert!(!cluster.metrics().0.contains("rabbitmq_"));
    assert_eq!(scrape(&cluster[1], "metrics/per-object").status, 404);
    cluster.set("rabbitmq_metrics", "true");
    cluster[1].stop();
    cluster[1].start();

    let (amqp, api) = (cluster[1].amqp().confirming(), cluster[1].api());
    for queue in ["q", "gone"] {
        amqp.declare(queue, json!({}));
        amqp.publish_all(queue, 0..3, plain());
    }
    let _unacknowledged = amqp.get("q").unwrap();
    api.delete("queues/%2F/gone").expect(204);
    api.post(
        "exchanges/%2F/amq.topic/publish",
        json!({ "payload": "lost" }),
    )
    .expect(200);
    wait_until("the deleted queue's series are gone", || {
        cluster.metrics().get("rabbitmq_queues") == 1
    });
    let metrics = Metrics(scrape(&cluster[1], "metrics/per-object").body);
    for (series, labels, value) in [
        (
            "postern_unroutable_publishes_total",
            r#"outcome="dropped""#,
            1.0,
        ),
        (
            "postern_exchange_unroutable_total",
            r#"exchange="amq.topic""#,
            1.0,
        ),
        ("rabbitmq_global_messages_unroutable_dropped_total", "", 1.0),
        ("rabbitmq_global_messages_routed_total", "", 6.0),
        ("rabbitmq_queue_messages", r#"vhost="/",queue="q""#, 3.0),
        ("rabbitmq_queue_messages_ready", "", 2.0),
        ("rabbitmq_queue_messages_unacked", "", 1.0),
        (
            "rabbitmq_identity_info",
            r#"rabbitmq_endpoint="per-object""#,
            1.0,
        ),
        ("rabbitmq_connections", "", 1.0),
        ("rabbitmq_channels", "", 1.0),
    ] {
        assert_eq!(metrics.sum(series, labels), Some(value), "{series}");
    }
    let detailed = |vhost| {
        Metrics(
            scrape(
                &cluster[1],
                &format!("metrics/detailed?family=queue_coarse_metrics&vhost={vhost}"),
            )
            .body,
        )
    };
    assert_eq!(
        ["%2F", "other"].map(|vhost| detailed(vhost).sum("rabbitmq_detailed_queue_messages", "")),
        [Some(3.0), None]
    );
}
