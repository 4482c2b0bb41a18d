//! RabbitMQ's own tools. They take minutes to install, so these run only on request.

use std::process::Command;

use postern_integration_tests::{Client, Cluster, each, run};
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
    assert_eq!(
        each(&report["skipped"], "kind"),
        json!(["topic_permissions", "vhosts", "users", "queues"])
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
