//! The nodes of the Compose file, with HAProxy and Prometheus, through failures that raise every alert.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_integration_tests::amqp::{Amqp, Wait, plain};
use postern_integration_tests::{Client, Cluster, Direction, Node, Proxy, free_ports, wait_until};
use serde_json::{Value, json};

use super::compose::compose_services;
use super::prometheus::Prometheus;
use super::site::{HAPROXY_HOST, Site, host_of};
use super::{PASSWORD, items, read, text};

/// The queries of the panels and of the variables, as Grafana would send them with "All" chosen.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = read("grafana/dashboard.json").parse().unwrap();
    let panels = items(&dashboard["panels"]).filter(|panel| panel["type"] != "row");
    let of_panels = panels
        .flat_map(|panel| items(&panel["targets"]))
        .map(|target| text(&target["expr"]).into());
    let variables =
        items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query");
    let of_variables = variables.map(|variable| {
        let arguments = text(&variable["query"])
            .strip_prefix("label_values(")
            .unwrap()
            .trim_end_matches(')');
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        format!("{series} unless on ({label}) vector(1)")
    });
    let chosen = [
        ("$job", "postern"),
        ("$vhost", ".*"),
        ("$queue", ".*"),
        ("$__rate_interval", "5m"),
    ];
    let fill = |query| {
        chosen.iter().fold(query, |query: String, (name, value)| {
            query.replace(name, value)
        })
    };
    of_panels.chain(of_variables).map(fill).collect()
}

/// Gives the node the image's variables, and then those of its Compose service.
fn configure_as_in_compose(node: &mut Node, site: &Site, services: &Value, database_port: u16) {
    let dockerfile = read("Dockerfile");
    let of_image = dockerfile
        .split_whitespace()
        .filter_map(|word| word.split_once('='));
    let of_service = services[format!("postern-{}", node.id)]["environment"]
        .as_object()
        .unwrap();
    node.settings.clear();
    for (name, value) in of_image.chain(
        of_service
            .iter()
            .map(|(name, value)| (&**name, text(value))),
    ) {
        let Some(key) = name.strip_prefix("POSTERN_") else {
            continue;
        };
        let value = site
            .adapt(value, &host_of(node.id))
            .replace("postgres:5432", &format!("127.0.0.1:{database_port}"))
            .replace("/var/lib/postern", node.data_dir().to_str().unwrap());
        node.set(&key.to_lowercase(), &value);
    }
}

#[test]
fn prometheus_watches_the_compose_cluster_behind_haproxy_through_failures() {
    let (site, services, mut cluster) = (Site::new(), compose_services(), Cluster::new(3));
    let (_haproxy, prometheus) = (site.start_haproxy(), Prometheus::start(&site));
    cluster.postgres.sql("CREATE DATABASE postern");
    let third_nodes_path = Proxy::to(cluster.postgres.port);
    let database_ports = [
        cluster.postgres.port,
        cluster.postgres.port,
        third_nodes_path.port,
    ];
    for (node, port) in cluster.nodes.iter_mut().zip(database_ports) {
        configure_as_in_compose(node, &site, &services, port);
    }
    cluster.set("outbound_hosts", "127.0.0.1");
    cluster.start_all();
    let ready_nodes = "haproxy_backend_active_servers{proxy='ready'}";
    prometheus.wait_for("sum(up)", 4.0);
    prometheus.wait_for(ready_nodes, 3.0);

    let mut clients = [(); 3].map(|()| site.client());
    prometheus.wait_for("count(postern_connections{protocol='native'} == 1)", 3.0);
    let first_nodes_client =
        &mut Client::log_in(cluster[1].address(), "/", "admin", PASSWORD).unwrap();
    // The last is named like one of Celery's delay queues, whose backlog is not watched.
    ["work", "left", "celery_delayed_3"]
        .into_iter()
        .for_each(|queue| first_nodes_client.declare(queue));
    first_nodes_client.ok(
        "QUEUE_DECLARE",
        json!({ "name": "failing", "maxDeliveryCount": 1 }),
    );
    prometheus.wait_for("count(queue:postern_backlog:max)", 3.0);
    every_protocol_crosses_haproxy(&site, &cluster, &mut clients[0]);
    prometheus.wait_for_alerts("postern", &[]);

    clients[0].publish_all("left", 0..1001);
    clients[0].publish("failing", 1);
    clients[0].consume("failing", 1);
    let delivery = clients[0].delivery();
    clients[0].nack(&delivery, true);
    clients[0].declare_with(
        "dropping",
        json!({ "x-message-ttl": 0, "x-dead-letter-exchange": "nowhere" }),
    );
    clients[0].publish("dropping", 1);
    let of_queues = [
        "PosternBacklogGrowing",
        "PosternDeadLetters",
        "PosternDeadLettersDropped",
        "PosternNoConsumers",
        "PosternOldMessages",
    ];
    let mut raised = prometheus.wait_for_alerts("postern", &of_queues);

    cluster.postgres.sql(
        "\\connect postern\nCREATE TABLE postern.ballast AS SELECT generate_series(1, 700000)",
    );
    let mut sessions = [(); 25].map(|()| cluster.postgres.session());
    sessions[0].execute("BEGIN; SELECT txid_current()");
    let of_database = [
        "PosternDatabaseSessionsScarce",
        "PosternOldSnapshot",
        "PosternSchemaBloated",
    ];
    raised.extend(prometheus.wait_for_alerts("postern-database", &of_database));
    drop(sessions);

    let publishing = "\\connect postern\nSELECT postern.publish('amq.topic', 'unbound', 'm')";
    cluster.postgres.sql(publishing);
    prometheus.wait_for_alerts("postern-outbox", &["PosternOutboxFailures"]);
    cluster.postgres.sql(
        "\\connect postern\nCREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
         CREATE TRIGGER refuse BEFORE DELETE ON postern.inbox EXECUTE FUNCTION refuse()",
    );
    cluster.postgres.sql(publishing);
    let of_outbox = ["PosternOutboxFailures", "PosternOutboxStalled"];
    raised.extend(prometheus.wait_for_alerts("postern-outbox", &of_outbox));
    cluster
        .postgres
        .sql("\\connect postern\nDROP FUNCTION refuse CASCADE");

    // A webhook that nothing answers.
    let url = format!("http://127.0.0.1:{}", free_ports(1));
    site.web(7800)
        .post("webhook/hooked", json!({ "url": url, "concurrency": 20 }))
        .expect(201);
    (0..20).for_each(|_| _ = site.web(7800).post("publish/hooked", "m").expect(202));
    raised.extend(prometheus.wait_for_alerts("postern-webhooks", &["PosternWebhookFailing"]));

    let queries = dashboard_queries();
    assert!(queries.len() > 30);
    for query in &queries {
        prometheus.assert_has_every_series_in(query);
        wait_until(&format!("{query} gives a number"), || {
            prometheus
                .values(query)
                .iter()
                .any(|value| value.is_finite())
        });
    }
    let rules = prometheus.rules("postern");
    rules
        .iter()
        .for_each(|rule| prometheus.assert_has_every_series_in(text(&rule["query"])));

    // Without the database, old clients stay, new ones are let in, and both are served in the end.
    cluster.postgres.crash();
    prometheus.wait_for(ready_nodes, 0.0);
    let of_outage = ["PosternDatabaseAway", "PosternQueuesUnavailable"];
    raised.extend(prometheus.wait_for_alerts("postern-cluster", &of_outage));
    assert_eq!(
        site.web(15672).get("api/whoami").expect(200)["name"],
        "admin"
    );
    let mut clients = Vec::from_iter(clients.into_iter().chain([site.client()]));
    let publishes: Vec<_> = clients
        .iter_mut()
        .map(|client| client.begin_publish("left", 1))
        .collect();
    cluster.postgres.resume();
    clients
        .iter_mut()
        .zip(publishes)
        .for_each(|(client, id)| _ = client.response(id).unwrap());
    prometheus.wait_for(ready_nodes, 3.0);

    // A node that runs but is not ready gets no new client.
    third_nodes_path.hold(Direction::Requests);
    prometheus.wait_for(ready_nodes, 2.0);
    raised.extend(prometheus.wait_for_alerts("postern-cluster", &["PosternNodeCutOff"]));
    let on_third_node = || {
        cluster[3]
            .metrics()
            .sum("postern_connections", "native")
            .unwrap()
    };
    let before = on_third_node();
    clients.extend([(); 4].map(|()| site.client()));
    assert_eq!(on_third_node(), before);

    // Nor does one that has only just died, though HAProxy still thinks it ready.
    cluster[2].kill();
    clients.extend([(); 3].map(|()| site.client()));
    cluster[3].kill();
    let of_minority = [
        "PosternNodeDown",
        "PosternNoLeader",
        "PosternQueuesUnavailable",
    ];
    raised.extend(prometheus.wait_for_alerts("postern-cluster", &of_minority));

    let alerts = rules
        .iter()
        .filter(|rule| rule["type"] == "alerting")
        .map(|rule| text(&rule["name"]));
    assert_eq!(BTreeSet::from_iter(raised), alerts.collect());
}

fn every_protocol_crosses_haproxy(site: &Site, cluster: &Cluster, native: &mut Client) {
    let amqp = Amqp::log_in(&site.address(HAPROXY_HOST, 5672), "admin", PASSWORD)
        .wait()
        .confirming();
    amqp.publish("work", "by AMQP", plain());
    assert_eq!(
        site.web(7800)
            .get("consume/work?auto_ack=true&timeout=30s")
            .expect(200)["payload_text"],
        "by AMQP"
    );
    site.web(7800)
        .post("publish/work", "\"by HTTP\"")
        .expect(202);
    assert_eq!(native.drain("work"), ["by HTTP"]);
    assert_eq!(
        site.web(15672).get("api/queues/%2f/work").expect(200)["name"],
        "work"
    );

    // A poll that outlived its client would take a message that nobody receives.
    cluster.wait_for_queue("work", "consumers", 0);
    let mut poller = TcpStream::connect(site.address(HAPROXY_HOST, 7800)).unwrap();
    let login = BASE64_STANDARD.encode(format!("admin:{PASSWORD}"));
    write!(
        poller,
        "GET /consume/work?timeout=1h HTTP/1.1\r\nHost: x\r\nAuthorization: Basic {login}\r\n\r\n"
    )
    .unwrap();
    cluster.wait_for_queue("work", "consumers", 1);
    drop(poller);
    cluster.wait_for_queue("work", "consumers", 0);
}
