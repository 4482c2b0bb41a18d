//! The tools of RabbitMQ's operators. They take minutes to install, so these run only on request.

use std::process::Command;

use postern_integration_tests::{Client, Cluster, each, run, scratch_folder};
use serde_json::{Value, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn rabbitmqadmin() -> String {
    let tools = format!("{ROOT}/integration-tests/.tools");
    let install = [
        "install",
        "rabbitmqadmin",
        "--version",
        "2.35.0",
        "--locked",
        "--debug",
        "--root",
        &tools,
    ];
    run(Command::new(env!("CARGO")).args(install), b"").output();
    format!("{tools}/bin/rabbitmqadmin")
}

#[test]
#[ignore = "builds rabbitmqadmin; run integration-tests/run management::tools -- --ignored"]
fn rabbitmqadmin_lists_declares_publishes_gets_and_exports() {
    let (program, cluster) = (rabbitmqadmin(), Cluster::start(3));
    let admin = |words: &str| {
        let connection = [
            "--base-uri",
            &cluster[2].management_url(),
            "--non-interactive",
        ];
        run(
            Command::new(&program)
                .args(connection)
                .args(words.split(' ')),
            b"",
        )
        .output()
    };
    for change in [
        "vhosts declare --name shop",
        "users declare --name ada --password a-long-password --tags monitoring",
        "--vhost shop permissions declare --username ada --configure .* --read .* --write .*",
        "queues declare --name orders --type quorum --durable true",
        "streams declare --name log --expiration 7D",
        "exchanges declare --name events --type topic",
        "bindings declare --source events --destination-type queue --destination orders --routing-key eu.#",
        r#"policies declare --name short --pattern ^orders --apply-to queues --definition {"max-length":9}"#,
        "publish message --exchange events --routing-key eu.fr --payload hello",
        "health_check local_alarms",
    ] {
        admin(change);
    }
    let mut ada = Client::log_in(cluster[3].address(), "shop", "ada", "a-long-password").unwrap();
    ada.declare("hers");
    ada.consume("hers", 1);
    for (question, answer) in [
        ("get messages --queue orders", "hello"),
        ("show overview", "Postern"),
        ("list nodes", "postern@3"),
        ("list vhosts", "shop"),
        ("list users", "ada"),
        ("list permissions", "ada"),
        ("list queues", "orders"),
        ("list exchanges", "events"),
        ("list bindings", "eu.#"),
        ("list policies", "short"),
        ("list connections", "native"),
        ("list channels", "(1)"),
        ("list consumers", "hers"),
        ("definitions export --stdout", "eu.#"),
    ] {
        assert!(admin(question).contains(answer), "{question}");
    }
    admin(
        "bindings delete --source events --destination-type queue --destination orders --routing-key eu.#",
    );
    admin("queues purge --name orders");
    admin("queues delete --name orders");
    assert!(!admin("list bindings").contains("orders"));
}

#[test]
#[ignore = "installs and starts RabbitMQ; run integration-tests/run management::tools -- --ignored"]
fn an_export_of_a_real_rabbitmq_imports() {
    let script = r#"call() { curl -sSf -u guest:guest -H content-type:application/json "$@"; }
        call "$AMQP_MANAGEMENT/api/definitions" --data-binary @- >&2
        call -X PUT "$AMQP_MANAGEMENT/api/users/bob" -d '{"password":"hashed there","tags":"management"}' >&2
        call "$AMQP_MANAGEMENT/api/definitions""#;
    // What needs a plugin is left out.
    let mut seed: Value = include_str!("definitions.json").parse().unwrap();
    (seed["parameters"], seed["policies"][0]["definition"]) =
        (json!([]), json!({ "max-length": 1000 }));
    ["exchanges", "bindings"]
        .iter()
        .for_each(|section| seed[section].as_array_mut().unwrap().truncate(1));
    let mut rabbitmq = Command::new(format!("{ROOT}/target/amqp-clients/venv/bin/python"));
    rabbitmq.args([
        &format!("{ROOT}/integration-tests/amqp/rabbitmq.py"),
        "--",
        "sh",
        "-ec",
        script,
    ]);
    let export = run(&mut rabbitmq, seed.to_string().as_bytes()).output();

    let cluster = Cluster::start(1);
    let report = cluster[1].api().post("definitions", &export).expect(200);
    println!("{report:#}");
    // The first has the password that anyone knows, and the second an argument with no effect.
    assert_eq!(
        each(&report["warnings"], "name"),
        json!(["guest", "orders in shop"])
    );
    cluster[1]
        .api()
        .as_user("bob", "hashed there")
        .get("overview")
        .expect(200);
    let mut ada = Client::log_in(cluster[1].address(), "shop", "ada", "pw").unwrap();
    assert_eq!(
        ada.ok(
            "PUBLISH",
            json!({ "exchangeName": "events", "routingKey": "eu.fr", "message": 1 })
        )["routedQueues"],
        1
    );
}

const PLAYBOOK: &str = r"
- hosts: localhost
  gather_facts: false
  vars:
    login: &login { login_host: 127.0.0.1, login_port: PORT, login_user: guest, login_password: guest }
  tasks:
    - community.rabbitmq.rabbitmq_vhost: { <<: *login, name: shop }
    - community.rabbitmq.rabbitmq_user:
        <<: *login
        user: ada
        password: pw
        tags: management
        permissions: [{ vhost: shop, configure_priv: '^(?!amq)', write_priv: '.*', read_priv: '.*' }]
        topic_permissions: [{ vhost: shop, exchange: orders, write_priv: '^order', read_priv: '.*' }]
    - community.rabbitmq.rabbitmq_policy: { <<: *login, vhost: shop, name: short, pattern: '^jobs', tags: { max-length: 9 } }
    - community.rabbitmq.rabbitmq_exchange: { <<: *login, vhost: shop, name: orders, type: topic }
    - community.rabbitmq.rabbitmq_queue: { <<: *login, vhost: shop, name: jobs, message_ttl: 60000, dead_letter_exchange: orders }
    - community.rabbitmq.rabbitmq_binding: { <<: *login, vhost: shop, name: orders, destination: jobs, type: queue, routing_key: 'order.#' }
";

#[test]
#[ignore = "installs Ansible; run integration-tests/run management::tools -- --ignored"]
fn ansible_builds_a_topology_and_then_finds_nothing_to_change() {
    let tools = format!("{ROOT}/integration-tests/.tools/ansible");
    run(Command::new("python3").args(["-m", "venv", &tools]), b"").output();
    let install = [
        "install",
        "--quiet",
        "--no-compile",
        "ansible==12.2.0",
        "requests",
    ];
    run(Command::new(format!("{tools}/bin/pip")).args(install), b"").output();
    let (cluster, folder) = (
        Cluster::start_with(1, &[("admin_password", "guest")]),
        scratch_folder(),
    );
    let (url, playbook) = (
        cluster[1].management_url(),
        folder.path().join("playbook.yml"),
    );
    std::fs::write(
        &playbook,
        PLAYBOOK.replace("PORT", url.rsplit(':').next().unwrap()),
    )
    .unwrap();
    for changes in ["changed=6", "changed=0"] {
        let mut ansible = Command::new(format!("{tools}/bin/ansible-playbook"));
        let finished = run(
            ansible
                .arg(&playbook)
                .env("ANSIBLE_HOME", folder.path())
                .env("LC_ALL", "C.UTF-8"),
            b"",
        );
        let output = String::from_utf8_lossy(&finished.stdout);
        assert!(
            finished.status.success() && output.contains(changes),
            "{output}{}",
            finished.stderr
        );
    }
}
