//! Users, vhosts and permissions.

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_integration_tests::amqp::{Amqp, Wait, plain};
use postern_integration_tests::{Client, Cluster, Finished, Node, http, run, wait_until};
use serde_json::{Value, json};

const ADMINISTRATOR: [(&str, &str); 2] = [
    ("admin_user", "root"),
    ("admin_password", "root's own secret"),
];

fn administer(node: &Node, arguments: &str, input: &str) -> Finished {
    let mut command = node.command(&arguments.split(' ').collect::<Vec<_>>());
    run(
        command
            .env("POSTERN_USER", ADMINISTRATOR[0].1)
            .env("POSTERN_PASSWORD", ADMINISTRATOR[1].1),
        input.as_bytes(),
    )
}

fn refusal(node: &Node, vhost: &str, user: &str, password: &str) -> Option<String> {
    Client::log_in(node.address(), vhost, user, password)
        .err()
        .map(|refusal| refusal.code)
}

#[test]
fn permissions_set_on_one_node_bind_a_user_on_another() {
    let cluster = Cluster::start_with(3, &ADMINISTRATOR);
    let admin = |arguments| administer(&cluster[1], arguments, "ada's secret\n").output();
    admin("vhosts add shop/eu");
    admin("users add ada --tags monitoring");
    assert_eq!(
        refusal(&cluster[2], "shop/eu", "ada", "ada's secret").unwrap(),
        "ERR_ACCESS_REFUSED"
    );
    admin("users grant ada --vhost shop/eu --configure ^ada- --write ^ada- --read=-in$");
    assert_eq!(admin("vhosts list"), "/\nshop/eu\n");
    assert_eq!(
        admin("users list"),
        "ada\tmonitoring\nroot\tadministrator\n"
    );
    assert!(admin("users permissions").contains("ada\tshop/eu\t^ada-\t^ada-\t-in$\n"));

    let mut ada = Client::log_in(cluster[2].address(), "shop/eu", "ada", "ada's secret").unwrap();
    ["ada-in", "ada-out"]
        .into_iter()
        .for_each(|queue| ada.declare(queue));
    ada.declare_fanout("ada-news-in", &["ada-in"]);
    ada.ok(
        "PUBLISH",
        json!({ "exchangeName": "ada-news-in", "message": "m" }),
    );
    for (command, payload) in [
        ("QUEUE_DECLARE", json!({ "name": "other" })),
        (
            "QUEUE_DECLARE",
            json!({ "name": "ada-spy-in", "deadLetterQueue": "other" }),
        ),
        ("QUEUE_DELETE", json!({ "queueName": "other" })),
        (
            "EXCHANGE_DECLARE",
            json!({ "name": "other", "type": "direct" }),
        ),
        ("EXCHANGE_DELETE", json!({ "exchangeName": "other" })),
        (
            "BIND",
            json!({ "exchangeName": "ada-out", "queueName": "ada-in" }),
        ),
        (
            "UNBIND",
            json!({ "exchangeName": "ada-news-in", "queueName": "other" }),
        ),
        (
            "PUBLISH",
            json!({ "exchangeName": "", "routingKey": "ada-in", "message": 1 }),
        ),
        ("CONSUME", json!({ "queueName": "ada-out" })),
    ] {
        assert_eq!(
            ada.refused(command, payload.clone()),
            "ACCESS_REFUSED",
            "{command} {payload}"
        );
    }
    ada.consume("ada-in", 1);
    let held = ada.delivery();
    assert_eq!(held["body"], "m");
    let mut root = Client::log_in(cluster[3].address(), "/", "root", ADMINISTRATOR[1].1).unwrap();
    assert_eq!(
        root.refused("CONSUME", json!({ "queueName": "ada-in" })),
        "QUEUE_NOT_FOUND"
    );

    admin("users revoke ada --vhost shop/eu");
    assert_eq!(
        ada.refused("QUEUE_DECLARE", json!({ "name": "ada-in" })),
        "ACCESS_REFUSED"
    );
    assert!(
        ada.event("CONSUMER_CANCELLED")["reason"]
            .as_str()
            .unwrap()
            .contains("permission")
    );
    cluster.wait_for_queue("ada-in", "consumers", 0);
    let tag = &held["deliveryTag"];
    assert_eq!(
        ada.refused("NACK", json!({ "deliveryTag": tag, "requeue": false })),
        "ACCESS_REFUSED"
    );
    ada.ok("NACK", json!({ "deliveryTag": tag, "requeue": true }));
    cluster.wait_for_queue("ada-in", "messages_ready", 1);
    administer(&cluster[1], "vhosts delete shop/eu", "").fails_with("--yes");
    admin("vhosts delete shop/eu --yes");
    wait_until("its queues' rows are gone", || {
        cluster.postgres.rows_in("queues") == 0
    });
    admin("users set-tags ada a b");
    assert!(admin("users list").starts_with("ada\ta,b\n"));
    admin("users grant ada");
    let amqp = Amqp::log_in(cluster[2].amqp_address(), "ada", "ada's%20secret").wait();
    amqp.tx_select().wait();
    amqp.send("", "q", "m", plain());
    amqp.declare("q", json!({}));
    admin("users grant ada --write ^$");
    assert_eq!(amqp.tx_commit().refusal().0, 403);
    let mut ada = Client::log_in(cluster[2].address(), "/", "ada", "ada's secret").unwrap();
    admin("users delete ada");
    assert!(
        ada.event("ERROR")["message"]
            .as_str()
            .unwrap()
            .contains("deleted")
    );
    assert_eq!(
        refusal(&cluster[3], "/", "ada", "ada's secret").unwrap(),
        "ERR_AUTH_FAILED"
    );
}

#[test]
fn a_password_ends_local_mode_and_a_lost_one_is_reset_from_the_data_dir() {
    let mut cluster = Cluster::start_with(1, &[("log_level", "trace")]);
    cluster[1].client().declare("q");
    cluster[1].client().publish("q", "a confidential body");
    cluster[1].stop();
    ADMINISTRATOR
        .iter()
        .for_each(|(key, value)| cluster.set(key, value));
    cluster[1].start();
    assert_eq!(
        refusal(&cluster[1], "/", "guest", "guest").unwrap(),
        "ERR_AUTH_FAILED"
    );
    assert_eq!(refusal(&cluster[1], "/", "root", ADMINISTRATOR[1].1), None);

    let data_dir = cluster[1].data_dir();
    let mut reset = cluster[1].command(&[
        "users",
        "set-password",
        "root",
        "--data-dir",
        data_dir.to_str().unwrap(),
    ]);
    run(&mut reset, b"the second secret\r\n").output();
    cluster[1].stop();
    cluster[1].start();
    assert_eq!(
        refusal(&cluster[1], "/", "root", ADMINISTRATOR[1].1).unwrap(),
        "ERR_AUTH_FAILED"
    );
    assert_eq!(refusal(&cluster[1], "/", "root", "the second secret"), None);
    let written = cluster[1].process().log()
        + &cluster
            .postgres
            .sql("SELECT encode(record, 'escape') FROM postern.catalog");
    for secret in [
        ADMINISTRATOR[1].1,
        "the second secret",
        "a confidential body",
    ] {
        assert!(!written.contains(secret), "{secret}");
    }
}

#[test]
fn the_management_api_answers_each_request_with_its_status() {
    let cluster = Cluster::start(1);
    let call = |login: &str, request: &str, body: &str| {
        let ((method, path), basic) = (
            request.split_once(' ').unwrap(),
            format!("Basic {}", BASE64_STANDARD.encode(login)),
        );
        let url = format!("{}/api/{path}", cluster[1].management_url());
        let response = http(method, &url, &[("authorization", &basic)], body).unwrap();
        (
            response.status,
            serde_json::from_str::<Value>(&response.body).unwrap_or_default(),
        )
    };
    let everything = r#"{"configure":".*","write":".*","read":".*"}"#;
    for (request, body, status) in [
        ("PUT users/ada", r#"{"tags":"a"}"#, 400),
        ("PUT users/ada", r#"{"password":""}"#, 400),
        ("PUT users/ada", r#"{"password":"p","tags":7}"#, 400),
        ("PUT users/ada", "{", 400),
        ("PUT users/a%00", r#"{"password":"p"}"#, 400),
        ("PUT users/ada", "\u{feff}{\"password\":\"p\"}", 201),
        ("PUT users/ada", r#"{"tags":"a, b"}"#, 204),
        ("PUT vhosts/v", "", 201),
        ("PUT vhosts/v", "", 204),
        (
            "PUT permissions/%2F/ada",
            r#"{"configure":"(","write":"","read":""}"#,
            400,
        ),
        ("PUT permissions/%2F/nobody", everything, 400),
        ("PUT permissions/%2F/ada", everything, 201),
        ("GET permissions/%2F/ada", "", 200),
        ("GET permissions/v/ada", "", 404),
        ("DELETE vhosts/v", "", 204),
        ("DELETE vhosts/v", "", 404),
        ("GET nothing", "", 404),
    ] {
        let (actual, answer) = call("guest:guest", request, body);
        assert_eq!(
            (actual, answer["reason"].is_string()),
            (status, status >= 400),
            "{request} {body}: {answer}"
        );
    }
    let ada = json!({ "name": "ada", "tags": ["a", "b"] });
    assert_eq!(
        call("guest:guest", "GET users?columns=name,tags", ""),
        (200, json!([ada]))
    );
    let shown = call("guest:guest", "GET users/ada", "").1;
    assert_eq!(shown["password_hash"], "(hidden)");
    assert_eq!(
        call("guest:guest", "PUT users/ada", &shown.to_string()).0,
        204
    );
    assert_eq!(call("ada:p", "GET whoami", ""), (200, ada));
    for request in [
        "GET users",
        "PUT users/ada",
        "DELETE vhosts/%2F",
        "PUT permissions/%2F/ada",
    ] {
        assert_eq!(
            [
                call("ada:p", request, "").0,
                call("ada:wrong", request, "").0
            ],
            [403, 401],
            "{request}"
        );
    }
    let whoami = |headers| {
        http(
            "GET",
            &format!("{}/api/whoami", cluster[1].management_url()),
            headers,
            "",
        )
        .unwrap()
        .status
    };
    assert_eq!(whoami(&[("authorization", "Bearer guess")]), 401);
    assert_eq!(
        whoami(&[
            ("authorization", "Basic Z3Vlc3Q6Z3Vlc3Q="),
            ("host", "rebound.example")
        ]),
        403
    );
}
