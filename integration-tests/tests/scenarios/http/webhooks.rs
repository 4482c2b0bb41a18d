//! Webhooks.

use std::collections::BTreeSet;
use std::net::TcpListener;

use postern_integration_tests::{
    Cluster, Signal, Web, each, run, scratch_folder, wait_for, wait_until,
};
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::{peek, publish};
use crate::tls::issue;

const LOOPBACK: &[(&str, &str)] = &[("outbound_hosts", "127.0.0.1")];

/// Returns its queue.
#[track_caller]
fn register(web: &Web, topic: &str, webhook: Value) -> String {
    let answer = web.post(&format!("webhook/{topic}"), webhook).expect(201);
    assert_eq!(answer["status"], "webhook_registered");
    answer["queue"].as_str().unwrap().to_owned()
}

#[track_caller]
fn shown_once(web: &Web, topic: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("the webhook is shown so", || {
        Some(web.get(&format!("webhook/{topic}")).expect(200)[0].take()).filter(&holds)
    })
}

#[track_caller]
fn error_of(web: &Web, topic: &str) -> String {
    shown_once(web, topic, |shown| shown["last_error"].is_string())["last_error"].to_string()
}

fn retry_quickly(cluster: &Cluster, delivery_limit: i64) {
    let definition = json!({ "delayed-retry-min": 10, "delayed-retry-max": 20, "delivery-limit": delivery_limit });
    cluster[1]
        .api()
        .put(
            "policies/%2F/quick",
            json!({ "pattern": "::webhook-[0-9a-f]+$", "definition": definition }),
        )
        .expect(201);
}

#[test]
fn each_message_is_sent_signed_and_no_secret_is_shown() {
    let (mut cluster, endpoint) = (Cluster::start_with(1, LOOPBACK), Endpoint::start());
    let (web, api) = (cluster[1].web(), cluster[1].api());
    let url = format!(
        "http://me:sesame@127.0.0.1:{}/hook?key=unlogged",
        endpoint.port
    );
    let queue = register(
        &web,
        "a/b",
        json!({ "url": url.replace("sesame", "old"), "secret": "replaced" }),
    );
    assert_eq!(
        register(&web, "a/b", json!({ "url": url, "secret": "Jefe" })),
        queue
    );
    register(&web, "a/b", json!({ "url": url }));
    shown_once(&web, "a/b", |shown| shown["state"] == "untried");

    // The second test case of RFC 4231.
    publish(
        &web.with("X-MQ-Trace", "7")
            .with("Content-Type", "text/plain"),
        "a/b",
        "what do ya want for nothing?",
    );
    let call = endpoint.call(1);
    let id = web.get("consume/a/b?peek=true").expect(200)["id"].take();
    assert_eq!(
        (&*call.path, &*call.body),
        ("/hook?key=unlogged", "what do ya want for nothing?")
    );
    for (name, value) in [
        (
            "x-tinymq-signature",
            "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
        ("authorization", "Basic bWU6c2VzYW1l"),
        ("content-type", "text/plain"),
        ("x-mq-trace", "7"),
        ("x-postern-message-id", id.as_str().unwrap()),
        ("x-postern-topic", "a/b"),
        ("x-postern-attempt", "1"),
    ] {
        assert_eq!(call.headers[name], value);
    }
    let headers = json!({ "headers": { "x-mq-forged": "a\r\nHost: b", "host": "b" } });
    cluster[1].client().publish_with("a/b", 7, headers).unwrap();
    let call = endpoint.call(2);
    assert_eq!(
        [&call.body, &call.headers["content-type"]],
        ["7", "application/json"]
    );
    assert!(call.headers["host"].starts_with("127.") && !call.headers.contains_key("x-mq-forged"));
    cluster
        .postgres
        .sql("SELECT postern.publish('', 'a/b', repeat('large', 1000000))");
    assert!(endpoint.call(3).body == "large".repeat(1_000_000));
    cluster.wait_for_queue(&queue, "acked_total", 3);
    cluster.wait_for_queue("a/b", "messages_ready", 3);

    let listed = url.replace("sesame", "hidden");
    assert_eq!(
        web.get("api/queues/webhooks?queue=a/b").expect(200),
        json!([listed])
    );
    let shown = api.get("webhooks").expect(200);
    assert_eq!(
        [
            &shown[0]["state"],
            &shown[0]["is_signed"],
            &shown[0]["max_attempts"]
        ],
        [&json!("working"), &json!(true), &json!(30)]
    );
    let trail = api.get("audit?action=webhook.put").body;
    assert_eq!(trail.matches("webhook.put").count(), 2);
    let unshown = format!("{trail}{}", cluster[1].process().log());
    assert!(
        !["Jefe", "sesame"]
            .iter()
            .any(|secret| format!("{shown}{unshown}").contains(secret))
            && !unshown.contains("unlogged")
    );

    let definitions = api.get("definitions").expect(200);
    web.delete(&format!("webhook/a/b?url={listed}")).expect(200);
    assert_eq!(api.get("webhooks").expect(200), json!([]));
    publish(&web, "a/b", "while there is none");
    api.post("definitions", definitions).expect(200);
    cluster[1].stop();
    cluster[1].wipe();
    cluster[1].start();
    publish(&web, "a/b", "what do ya want for nothing?");
    assert_eq!(
        endpoint.call(4).headers["x-tinymq-signature"],
        endpoint.call(1).headers["x-tinymq-signature"]
    );
}

#[test]
fn the_commands_manage_them_and_one_takes_the_permission_to_read_its_topic() {
    let (cluster, endpoint) = (Cluster::start_with(1, LOOPBACK), Endpoint::start());
    let url = endpoint.url();
    let postern = |arguments: &[&str], input: &str| {
        run(
            &mut cluster[1].command(&[&["webhooks"], arguments].concat()),
            input.as_bytes(),
        )
    };
    postern(&["add", "t", &url, "--signed"], "").fails_with("needs a secret");
    postern(&["add", "t", &url, "--signed"], "s\n").output();
    publish(&cluster[1].web(), "t", "m");
    assert!(endpoint.call(1).headers.contains_key("x-tinymq-signature"));
    wait_until("it is listed", || {
        postern(&["list"], "")
            .output()
            .starts_with(&format!("/\tt\t{url}\tworking\t0\t0\t0"))
    });

    let api = cluster[1].api();
    api.put(
        "users/other",
        json!({ "password": "p", "tags": "management" }),
    )
    .expect(201);
    api.put(
        "permissions/%2F/other",
        json!({ "configure": ".*", "write": ".*", "read": "::" }),
    )
    .expect(201);
    let other = cluster[1].web().as_user("other", "p");
    other
        .post("webhook/t", json!({ "url": url }))
        .fails(403, "read");
    other.get("webhook/t").fails(403, "read");
    other
        .delete(&format!("webhook/t?url={url}"))
        .fails(403, "read");
    assert_eq!(
        api.as_user("other", "p").get("webhooks").expect(200),
        json!([])
    );

    postern(&["delete", "t", &url, "--yes"], "").output();
    assert_eq!(postern(&["list"], "").output(), "");
}

#[test]
fn only_listed_addresses_are_connected_to_and_no_redirect_is_followed() {
    let (mut cluster, [listed, other]) = (Cluster::start(1), [(); 2].map(|()| Endpoint::start()));
    let web = cluster[1].web();
    let by_name = |endpoint: &Endpoint| endpoint.url().replace("127.0.0.1", "localhost");
    let assert_refused = |url: String, words| {
        web.post("webhook/t", json!({ "url": url }))
            .fails(403, words)
    };
    let mut restart_with = |hosts: &str| {
        cluster[1].stop();
        cluster.set("outbound_hosts", hosts);
        cluster[1].start();
    };
    assert_refused(listed.url(), "outbound_hosts");
    restart_with(&format!("127.0.0.1:{}", listed.port));
    assert_refused(other.url(), "outbound_hosts");
    assert_refused(by_name(&other), "outbound_hosts");
    assert_refused(listed.url().replace("127.0.0.1", "0x7f.2"), "127.0.0.2");

    listed.answer(&format!(
        "307 Temporary Redirect\r\nLocation: {}",
        other.url()
    ));
    for (topic, url) in [("by-address", listed.url()), ("by-name", by_name(&listed))] {
        register(&web, topic, json!({ "url": url }));
        publish(&web, topic, "m");
        assert!(
            error_of(&web, topic)
                .contains("307 Temporary Redirect, and redirects are not followed")
        );
    }

    // As when a name comes to lead somewhere else, both now lead to an address that is not allowed.
    restart_with("*, 127.0.0.2");
    let connections = listed.connections();
    for topic in ["by-address", "by-name"] {
        assert!(error_of(&web, topic).contains("not public"));
    }
    assert_eq!(
        [listed.connections(), other.connections()],
        [connections, 0]
    );
}

#[test]
fn an_endpoints_certificate_is_checked() {
    let folder = scratch_folder();
    let ([authority, certificate, key], [_, strangers, strangers_key]) =
        (issue(folder.path(), "ours"), issue(folder.path(), "theirs"));
    let cluster = Cluster::start_with(1, &[LOOPBACK[0], ("outbound_ca_file", &authority)]);
    let web = cluster[1].web();
    let [trusted, stranger] = [
        Endpoint::with_tls(&certificate, &key),
        Endpoint::with_tls(&strangers, &strangers_key),
    ];
    for (topic, endpoint) in [("trusted", &trusted), ("stranger", &stranger)] {
        register(
            &web,
            topic,
            json!({ "url": endpoint.url().replace("http", "https") }),
        );
        publish(&web, topic, "m");
    }
    assert_eq!(trusted.call(1).body, "m");
    assert!(error_of(&web, "stranger").contains("certificate"));
    assert!(stranger.calls().is_empty());
}

#[test]
fn a_failing_message_is_retried_and_then_dead_lettered_and_can_be_redriven() {
    let (cluster, [endpoint, alarm]) = (
        Cluster::start_with(1, LOOPBACK),
        [(); 2].map(|()| Endpoint::start()),
    );
    let web = cluster[1].web();
    retry_quickly(&cluster, 2);
    let queue = register(&web, "t", json!({ "url": endpoint.url() }));
    register(&web, &format!("{queue}.dlq"), json!({ "url": alarm.url() }));
    endpoint.answer("400 Bad Request");
    publish(&web, "t", "m");
    let shown = shown_once(&web, "t", |shown| shown["messages"]["dead_letters"] == 1);
    assert_eq!(
        [
            &shown["state"],
            &shown["failures_in_a_row"],
            &shown["last_error"]
        ],
        [
            &json!("failing"),
            &json!(3),
            &json!("it answered 400 Bad Request")
        ]
    );
    let attempts = Vec::from_iter(
        endpoint
            .calls()
            .into_iter()
            .map(|call| call.headers["x-postern-attempt"].clone()),
    );
    assert_eq!(attempts, ["1", "2", "3"]);
    assert_eq!(
        peek(&web, shown["dead_letter_queue"].as_str().unwrap()),
        json!(["m"])
    );
    assert_eq!(alarm.call(1).body, "m");
    assert_eq!(
        cluster
            .metrics()
            .sum("postern_webhook_failures", &format!("{queue}\"")),
        Some(3.0)
    );

    endpoint.answer("200 OK");
    web.post(&format!("api/queues/redrive?queue={queue}"), "")
        .expect(200);
    let shown = shown_once(&web, "t", |shown| {
        shown["state"] == "working" && shown["messages"]["waiting"] == 0
    });
    assert_eq!(
        shown["messages"],
        json!({ "waiting": 0, "delayed": 0, "dead_letters": 0 })
    );
    assert_eq!(endpoint.calls().len(), 4);
}

#[test]
fn calls_are_bounded_and_an_endpoint_that_is_down_is_slowed_and_holds_up_no_other() {
    let (cluster, [stuck, slow, sound]) = (
        Cluster::start_with(1, LOOPBACK),
        [(); 3].map(|()| Endpoint::start()),
    );
    let web = cluster[1].web();
    retry_quickly(&cluster, -1);
    register(
        &web,
        "slow",
        json!({ "url": slow.url(), "timeout": "50ms" }),
    );
    let queue = register(
        &web,
        "t",
        json!({ "url": stuck.url(), "concurrency": 3, "timeout": "1m" }),
    );
    register(&web, "t", json!({ "url": sound.url() }));
    stuck.hold_answers();
    slow.hold_answers();
    publish(&web, "slow", "m");
    (0..100).for_each(|number| publish(&web, "t", &number.to_string()));
    sound.call(100);
    stuck.call(3);
    assert!(error_of(&web, "slow").contains("did not answer within 50ms"));
    assert_eq!(stuck.calls().len(), 3);

    stuck.answer("503 Service Unavailable");
    shown_once(&web, "t", |shown| shown["state"] == "slowed");
    let before = stuck.calls().len();
    (100..200).for_each(|number| publish(&web, "t", &number.to_string()));
    sound.call(200);
    assert!(
        stuck.calls().len() < before + 100,
        "its backlog is not tried as fast as it can be"
    );
    stuck.answer("200 OK");
    cluster.wait_for_queue(&queue, "acked_total", 200);
    assert_eq!(
        BTreeSet::from_iter(stuck.calls().into_iter().map(|call| call.body)).len(),
        200
    );
}

#[test]
fn nothing_is_lost_with_a_node_and_the_database_and_a_clean_stop_repeats_nothing() {
    let (mut cluster, endpoint) = (Cluster::start_with(3, LOOPBACK), Endpoint::start());
    let queue = register(
        &cluster[1].web(),
        "t",
        json!({ "url": endpoint.url(), "concurrency": 4, "timeout": "1m" }),
    );
    let wait_until_sent = |web: &Web| {
        shown_once(web, "t", |shown| {
            shown["messages"] == json!({ "waiting": 0, "delayed": 0, "dead_letters": 0 })
        })
    };
    let send_to_a_held_endpoint = |cluster: &Cluster, numbers: std::ops::Range<usize>| {
        let (owner, before) = (cluster.owner_of(&queue), endpoint.calls().len());
        let web = cluster[cluster.others::<2>(owner)[0]].web();
        endpoint.hold_answers();
        numbers.for_each(|number| publish(&web, "t", &number.to_string()));
        endpoint.call(before + 4);
        (owner, web)
    };

    let (owner, web) = send_to_a_held_endpoint(&cluster, 0..20);
    cluster[owner].process().signal(Signal::TERM);
    wait_until("it is stopping", || {
        cluster[owner].process().log().contains("stopping")
    });
    endpoint.answer("200 OK");
    assert!(cluster[owner].process().wait().success());
    wait_until_sent(&web);
    let attempts = Value::from_iter(endpoint.calls().iter().map(|call| json!(call.headers)));
    assert_eq!(each(&attempts, "x-postern-attempt"), json!(vec!["1"; 20]));
    cluster[owner].start();

    let (owner, web) = send_to_a_held_endpoint(&cluster, 20..40);
    cluster[owner].kill();
    cluster.postgres.crash();
    endpoint.answer("200 OK");
    cluster.postgres.resume();
    endpoint.call(44);
    wait_until_sent(&web);
    let bodies = BTreeSet::from_iter(
        endpoint
            .calls()
            .iter()
            .map(|call| call.body.parse::<usize>().unwrap()),
    );
    assert_eq!(bodies, (0..40).collect());
}

#[test]
fn endpoints_that_hang_take_neither_all_the_calls_nor_all_the_memory() {
    let cluster = Cluster::start_with(1, LOOPBACK);
    let (web, [hanging, sound]) = (cluster[1].web(), [(); 2].map(|()| Endpoint::start()));
    hanging.hold_answers();
    for number in 0..6 {
        let url = format!("{}{number}", hanging.url());
        register(
            &web,
            "small",
            json!({ "url": url, "concurrency": 100, "timeout": "1m" }),
        );
    }
    (0..100).for_each(|_| publish(&web, "small", "m"));
    hanging.call(506);
    register(&web, "sound", json!({ "url": sound.url() }));
    publish(&web, "sound", "m");
    sound.call(1);
    assert_eq!(hanging.calls().len(), 506);
    hanging.answer("200 OK");

    // The system takes its connections, and nothing reads them.
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", deaf.local_addr().unwrap());
    register(&web, "large", json!({ "url": url, "timeout": "1m" }));
    cluster.postgres.sql(
        "SELECT postern.publish('', 'large', repeat('x', 15000000)) FROM generate_series(1, 6)",
    );
    assert!(error_of(&web, "large").contains("stopped reading"));
}
