//! The files in `deploy/`, read by the real tools. Only hosts, ports, paths and the pace are changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_integration_tests::amqp::{Amqp, Wait, plain};
use postern_integration_tests::{
    Client, Cluster, Direction, Finished, Node, Process, Proxy, Signal, Web, free_ports, postern,
    run, scratch_folder, wait_until,
};
use serde_json::{Value, json};
use tempfile::TempDir;

const PASSWORD: &str = "a-password";
const COMPOSE_SECRETS: [&str; 4] = [
    "ADMIN_PASSWORD",
    "CLUSTER_SECRET",
    "DATABASE_PASSWORD",
    "GRAFANA_PASSWORD",
];
const HAPROXY_HOST: &str = "127.0.0.1";
const RUNBOOK: &str = "docs/guides/runbook.md";

fn deployed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../deploy")
        .join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(deployed(name)).unwrap()
}

#[track_caller]
fn swap(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from} is not in {text}");
    text.replace(from, to)
}

fn host_of(id: usize) -> String {
    format!("127.0.0.{}", id + 1)
}

/// As in a deployment, every host has the same ports, on an address of its own.
struct Site {
    ports: BTreeMap<u16, u16>,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let usual = [5672, 5678, 7800, 8405, 9090, 15672, 15692, 25672];
        Self {
            ports: usual.map(|port| (port, free_ports(1))).into(),
            folder: scratch_folder(),
        }
    }

    fn address(&self, host: &str, usual_port: u16) -> String {
        format!("{host}:{}", self.ports[&usual_port])
    }

    fn web(&self, usual_port: u16) -> Web {
        Web::at(format!("http://{}", self.address(HAPROXY_HOST, usual_port)))
            .as_user("admin", PASSWORD)
    }

    fn client(&self) -> Client {
        Client::log_in(&self.address(HAPROXY_HOST, 5678), "/", "admin", PASSWORD).unwrap()
    }

    /// `text` as the machine `host` would have it here.
    fn adapt(&self, text: &str, host: &str) -> String {
        let text = text
            .replace("0.0.0.0", host)
            .replace("haproxy:", &format!("{HAPROXY_HOST}:"));
        let text = (1..=3).fold(text, |text, id| {
            text.replace(&format!("postern-{id}"), &host_of(id))
        });
        let runs = text
            .as_bytes()
            .chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
        runs.map(|run| str::from_utf8(run).unwrap())
            .map(|run| {
                run.parse()
                    .ok()
                    .and_then(|port| self.ports.get(&port))
                    .map_or(run.into(), u16::to_string)
            })
            .collect()
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn spawn(&self, program: &str, arguments: &[&str]) -> Process {
        let log = self.folder.path().join(program).with_extension("log");
        Process::spawn(
            Command::new(program)
                .args(arguments)
                .current_dir(&self.folder),
            &log,
            Signal::KILL,
        )
    }

    fn start_haproxy(&self) -> Process {
        let file = self.write(
            "haproxy.cfg",
            &self.adapt(&read("haproxy.cfg"), HAPROXY_HOST),
        );
        self.spawn("haproxy", &["-db", "-f", &file])
    }

    fn start_prometheus(&self) -> Prometheus {
        // No test can wait for a message to be 15 minutes old, nor fill a gigabyte.
        let lowered = [
            ("> 900", "> 1"),
            ("> 3600", "> 5"),
            ("> 1e9", "> 2e7"),
            ("> 0.9", "> 0.3"),
            ("> 60\n", "> 1\n"),
        ];
        let lower = |rules: String, (usual, low)| swap(&rules, usual, low);
        self.write(
            "alerts.yml",
            &lowered
                .into_iter()
                .fold(read("prometheus/alerts.yml"), lower),
        );
        let settings = swap(&read("prometheus/prometheus.yml"), "15s", "1s");
        let file = self.write("prometheus.yml", &self.adapt(&settings, HAPROXY_HOST));
        let address = self.address(HAPROXY_HOST, 9090);
        let arguments = [
            "--config.file",
            &file,
            "--storage.tsdb.path=series",
            "--web.listen-address",
            &address,
        ];
        let api = Web::at(format!("http://{address}/api/v1"));
        let prometheus = Prometheus {
            _process: self.spawn("prometheus", &arguments),
            api,
        };
        wait_until("Prometheus is up", || {
            prometheus
                .api
                .try_call("GET", "query?query=1", "")
                .is_some_and(|answer| answer.status == 200)
        });
        prometheus
    }
}

struct Prometheus {
    api: Web,
    _process: Process,
}

impl Prometheus {
    #[track_caller]
    fn values(&self, query: &str) -> Vec<f64> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = self.api.get(&format!("query?query={escaped}")).expect(200);
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        items(&answer["data"]["result"]).map(value).collect()
    }

    #[track_caller]
    fn wait_for(&self, query: &str, value: f64) {
        wait_until(&format!("{query} is {value}"), || {
            self.values(query) == [value]
        });
    }

    fn rules(&self, group: &str) -> Vec<Value> {
        let answer = self.api.get("rules").expect(200);
        let groups = items(&answer["data"]["groups"])
            .filter(|found| text(&found["name"]).starts_with(group));
        groups
            .flat_map(|group| items(&group["rules"]).cloned())
            .collect()
    }

    /// Waits until just these alerts of the group are pending or firing, and returns them.
    #[track_caller]
    fn wait_for_alerts<'a>(&self, group: &str, expected: &[&'a str]) -> Vec<&'a str> {
        wait_until(&format!("the alerts of {group} are {expected:?}"), || {
            self.rules(group)
                .iter()
                .filter(|rule| rule["type"] == "alerting")
                .all(|rule| {
                    rule["health"] == "ok"
                        && (rule["state"] != "inactive") == expected.contains(&text(&rule["name"]))
                })
        });
        expected.to_vec()
    }

    /// A misspelt name is no error to Prometheus, and an `or` or `unless` would hide it.
    #[track_caller]
    fn assert_has_every_series_in(&self, query: &str) {
        let words =
            query.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_:".contains(letter));
        for name in words.filter(|word| word.contains("postern_")) {
            wait_until(&format!("{name} is exported"), || {
                !self.values(name).is_empty()
            });
        }
    }
}

#[track_caller]
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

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

/// With every secret but `left_out`.
fn compose_config(left_out: &str) -> Finished {
    let mut command = Command::new("docker-compose");
    command
        .args(["--env-file", "/dev/null", "--file"])
        .arg(deployed("compose.yaml"));
    command
        .envs(COMPOSE_SECRETS.map(|name| (name, PASSWORD)))
        .env_remove(left_out)
        .env_remove("LISTEN_ON");
    run(command.args(["config", "--format", "json"]), b"")
}

fn compose_services() -> Value {
    compose_config("none").output().parse::<Value>().unwrap()["services"].take()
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
    let (_haproxy, prometheus) = (site.start_haproxy(), site.start_prometheus());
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

#[test]
fn promtool_passes_a_test_of_every_alert() {
    let promtool = |arguments: [&str; 2], file| {
        run(
            Command::new("promtool")
                .args(arguments)
                .arg(deployed("prometheus").join(file)),
            b"",
        )
        .output()
    };
    promtool(["check", "config"], "prometheus.yml");
    promtool(["test", "rules"], "alerts.test.yml");
    // A case that expects an alert is written as a block, and one that expects none on one line.
    let named = |file, key: &str| {
        BTreeSet::from_iter(
            read(file)
                .lines()
                .filter_map(|line| Some(line.trim().strip_prefix(key)?.to_owned())),
        )
    };
    let alerts = named("prometheus/alerts.yml", "- alert: ");
    assert!(!alerts.is_empty());
    assert_eq!(named("prometheus/alerts.test.yml", "- alertname: "), alerts);
}

#[test]
fn every_alert_links_to_its_own_section_of_the_runbook() {
    let rules = read("prometheus/alerts.yml");
    let mut alerts = BTreeSet::new();
    for rule in rules.split("- alert: ").skip(1) {
        let name = rule.lines().next().unwrap();
        let link = format!("runbook_url: {RUNBOOK}#{}\n", name.to_lowercase());
        assert!(rule.contains(&link), "{name} lacks {link}");
        alerts.insert(name);
    }
    assert!(!alerts.is_empty());
    let runbook = read(&format!("../{RUNBOOK}"));
    let sections = runbook.lines().filter_map(|line| line.strip_prefix("### "));
    assert_eq!(BTreeSet::from_iter(sections), alerts);
}

/// The words of a shell command, in which only single quotes may enclose spaces.
fn words_of(command: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, piece) in command.split('\'').enumerate() {
        if index % 2 == 1 {
            words.push(piece);
        } else {
            words.extend(piece.split_whitespace());
        }
    }
    words
}

#[test]
fn the_commands_and_flags_that_the_runbook_and_the_alerts_name_exist() {
    let pages = read(&format!("../{RUNBOOK}")) + &read("prometheus/alerts.yml");
    // Each stands on a line of its own, or between backticks.
    let commands: BTreeSet<&str> = pages
        .split(['\n', '`'])
        .filter_map(|piece| piece.trim().strip_prefix("postern "))
        .map(|command| command.split(" #").next().unwrap())
        .collect();
    assert!(commands.len() > 20);
    for command in commands {
        // Help is printed only if every word before it was understood.
        let help = run(postern(&words_of(command)).arg("--help"), b"");
        assert!(help.status.success(), "postern {command}: {}", help.stderr);
    }
}

#[test]
fn compose_gives_up_on_a_removed_node() {
    let services = compose_services();
    for id in 1..=3 {
        let policy = text(&services[format!("postern-{id}")]["restart"]);
        assert!(policy.starts_with("on-failure:"), "{policy}");
    }
}

#[test]
fn compose_has_no_default_secret_and_publishes_only_on_loopback() {
    for secret in COMPOSE_SECRETS {
        let refused = compose_config(secret);
        assert!(
            !refused.status.success() && refused.stderr.contains(secret),
            "{secret}: {}",
            refused.stderr
        );
    }
    let services = compose_services();
    let all = |key| {
        services
            .as_object()
            .unwrap()
            .values()
            .filter_map(move |service| service.get(key))
            .flat_map(items)
    };
    assert_eq!(
        all("ports")
            .map(|port| text(&port["host_ip"]))
            .collect::<BTreeSet<_>>(),
        ["127.0.0.1"].into()
    );
    // Docker would make a folder in place of a missing file.
    let mounted: Vec<_> = all("volumes")
        .filter(|volume| volume["type"] == "bind")
        .collect();
    assert!(!mounted.is_empty());
    mounted
        .iter()
        .for_each(|volume| assert!(Path::new(text(&volume["source"])).exists(), "{volume}"));
}

/// The systemd unit's command, on `sample` and with the three secrets that the sample names.
fn unit_command(node: &mut Node, site: &Site, sample: &str, host: &str) -> Command {
    let sample = swap(sample, "node_id = 1", &format!("node_id = {}", node.id));
    let sample = swap(
        &site.adapt(&sample, host),
        "/var/lib/postern",
        node.data_dir().to_str().unwrap(),
    );
    let file = site.write(&format!("postern-{}.toml", node.id), &sample);
    let unit = swap(&read("postern.service"), "/etc/postern/postern.toml", &file);
    let arguments = unit
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/postern "))
        .unwrap();
    let mut command = postern(&Vec::from_iter(arguments.split(' ')));
    command.env("POSTERN_DATABASE_URL", &node.settings["database_url"]);
    command
        .env("POSTERN_CLUSTER_SECRET", PASSWORD)
        .env("POSTERN_ADMIN_PASSWORD", PASSWORD);
    // Only for the harness, which probes there.
    node.set("metrics_addr", &site.address(&host_of(node.id), 15692));
    command
}

fn start_from_sample(cluster: &mut Cluster, site: &Site, sample: &str) {
    for node in &mut cluster.nodes {
        let mut command = unit_command(node, site, sample, &host_of(node.id));
        node.spawn_with(&mut command);
    }
    cluster.nodes.iter_mut().for_each(Node::wait_until_ready);
}

#[test]
fn the_sample_settings_need_their_secrets_and_run_with_and_without_their_options() {
    let (site, mut cluster, sample) = (Site::new(), Cluster::new(3), read("postern.toml"));
    // With its port taken, a node that got past its settings would end too, and never listen beyond loopback.
    let taken = TcpListener::bind(site.address(&host_of(1), 5678)).unwrap();
    for key in ["database_url", "cluster_secret", "admin_password"] {
        let mut command = unit_command(&mut cluster[1], &site, &sample, "0.0.0.0");
        run(
            command.env_remove(format!("POSTERN_{}", key.to_uppercase())),
            b"",
        )
        .fails_with(key);
    }
    drop(taken);

    let _haproxy = site.start_haproxy();
    start_from_sample(&mut cluster, &site, &sample);
    let mut client =
        Client::log_in(&site.address(&host_of(2), 5678), "/", "admin", PASSWORD).unwrap();
    client.declare("q");
    client.publish("q", "kept");
    cluster.nodes.iter_mut().for_each(Node::stop);

    let hosts = Vec::from_iter((1..=3).map(host_of).chain([HAPROXY_HOST.into()]));
    let issued = rcgen::generate_simple_self_signed(hosts).unwrap();
    site.write("node.key", &issued.signing_key.serialize_pem());
    let [authority, _] = ["ca.crt", "node.crt"].map(|name| site.write(name, &issued.cert.pem()));
    // An option has no space after its `#`.
    let options = sample.lines().map(|line| match line.strip_prefix('#') {
        Some(option) if option.starts_with(char::is_alphabetic) => option,
        _ => line,
    });
    let with_options = swap(
        &Vec::from_iter(options).join("\n"),
        "/etc/postern",
        site.folder.path().to_str().unwrap(),
    );
    start_from_sample(&mut cluster, &site, &with_options);
    let address = format!("tls://{}", site.address(HAPROXY_HOST, 5678));
    let mut consume = postern(&[
        "consume",
        "--queue",
        "q",
        "--count",
        "1",
        "--address",
        &address,
    ]);
    consume.args([
        "--user",
        "admin",
        "--password",
        PASSWORD,
        "--tls-ca-file",
        &authority,
    ]);
    wait_until("the message comes through HAProxy over TLS", || {
        run(&mut consume, b"").stdout == b"kept\n"
    });
}
