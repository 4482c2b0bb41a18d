use postern_integration_tests::{Client, Cluster, Web, each, run, wait_until};
use serde_json::json;

use super::{add_user, bind, declare, publish, ready, rows};

#[test]
fn a_grant_says_what_it_covers_and_the_right_to_browse_takes_nothing() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    ["payments", "payments-archive"]
        .iter()
        .for_each(|queue| declare(&api, queue, json!({})));
    publish(&api, "payments", &["m"]);
    api.put("users/ada", json!({ "password": "ada" }))
        .expect(201);
    let mut grant = json!({ "user": "ada", "right": "messages.browse", "pattern": "payments" });
    let tried = api.post("grants?dry_run=true", &grant).expect(200);
    assert_eq!(
        each(&tried["queues"], "name"),
        json!(["payments", "payments-archive"])
    );
    for words in [
        "no permission in vhost",
        "management tag",
        "payments-archive",
        "^payments$",
    ] {
        assert!(
            tried["warnings"].to_string().contains(words),
            "{words}: {tried}"
        );
    }
    assert_eq!(api.get("grants").expect(200), json!([]));

    api.delete("users/ada").expect(204);
    let ada = add_user(&api, "ada");
    grant["pattern"] = json!("^payments$");
    assert_eq!(api.post("grants", grant).expect(201)["warnings"], json!([]));
    assert_eq!(ready(&ada, "payments"), json!(["m"]));
    ada.get("queues/%2F/payments-archive/messages")
        .fails(403, "messages.browse");
    ada.post(
        "queues/%2F/payments/get",
        json!({ "ackmode": "ack_requeue_true" }),
    )
    .fails(403, "messages.read");
    ada.delete("queues/%2F/payments/messages/queued-0")
        .fails(403, "messages.read");
    let rights = ada.get("queues/%2F/payments").expect(200)["rights"].take();
    assert_eq!(
        (&rights["browse"], &rights["read_messages"]),
        (&json!(true), &json!(false))
    );
    assert_eq!(
        api.get("definitions").expect(200)["grants"][0]["right"],
        "messages.browse"
    );
}

#[test]
fn the_last_administrator_stays_even_if_two_step_down_at_once() {
    let cluster = Cluster::start_with(1, &[("admin_password", "guest")]);
    let api = cluster[1].api();
    api.put("users/guest", json!({ "tags": "management" }))
        .fails(409, "last administrator");
    api.delete("users/guest").fails(409, "last administrator");
    api.post("users/bulk-delete", json!({ "users": ["guest"] }))
        .fails(409, "last administrator");
    api.post(
        "definitions",
        json!({ "users": [{ "name": "guest", "tags": [] }] }),
    )
    .fails(400, "last administrator");
    assert_eq!(
        api.get("users/guest?details=true").expect(200)["is_last_administrator"],
        true
    );

    api.put(
        "users/ada",
        json!({ "password": "ada", "tags": "administrator" }),
    )
    .expect(201);
    let both = [("guest", api.clone()), ("ada", api.as_user("ada", "ada"))];
    let mut statuses = std::thread::scope(|scope| {
        let steps = both.each_ref().map(|(name, api)| {
            scope.spawn(move || {
                api.put(&format!("users/{name}"), json!({ "tags": "" }))
                    .status
            })
        });
        steps.map(|step| step.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [204, 409]);
}

#[test]
fn a_logout_ends_that_cookie_on_every_node_and_no_other() {
    let cluster = Cluster::start(3);
    add_user(&cluster[1].api(), "ada");
    let console = |node: usize| Web::at(cluster[node].api().url).with("X-Postern-Console", "1");
    for user in ["ada", "guest"] {
        let [ended, other] = [1, 2].map(|node| {
            let answer =
                console(node).post("session", json!({ "username": user, "password": user }));
            answer
                .header("set-cookie")
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .to_owned()
        });
        console(2)
            .with("Cookie", &ended)
            .delete("session")
            .expect(204);
        for node in 1..=3 {
            console(node)
                .with("Cookie", &ended)
                .get("whoami")
                .expect(401);
            console(node)
                .with("Cookie", &other)
                .get("whoami")
                .expect(200);
        }
    }
}

#[test]
fn a_revoked_key_is_refused_in_local_mode_too_and_a_new_password_can_end_all_logins() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    add_user(&api, "ada");
    let with_key = |key: &str| {
        cluster[1]
            .web()
            .with("Authorization", &format!("Bearer {key}"))
            .post("publish/t", "1")
            .status
    };
    let generated = api
        .post("keys", json!({ "user": "ada", "name": "new" }))
        .expect(201)["key"]
        .take();
    api.post(
        "keys",
        json!({ "user": "ada", "name": "old", "key": "legacy" }),
    )
    .expect(201);
    let keys = [generated.as_str().unwrap(), "legacy", "never registered"];
    let _connection = Client::log_in(cluster[1].address(), "/", "ada", "ada").unwrap();
    let set_password = |more: &[&str]| {
        run(
            &mut cluster[1].command(&[&["users", "set-password", "ada"], more].concat()),
            b"next\n",
        )
        .stderr
    };

    assert!(set_password(&[]).contains("1 connection and 2 API keys still work"));
    assert_eq!(keys.map(with_key), [202; 3]);
    assert!(set_password(&["--end-logins"]).contains("Ended 1 connection and 2 API keys"));
    assert_eq!(keys.map(with_key), [401, 401, 202]);
    wait_until("the connection is closed", || {
        api.get("connections").expect(200) == json!([])
    });
}

#[test]
fn the_rights_that_are_shown_are_those_that_the_broker_grants() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let ada = add_user(&api, "ada");
    api.put("exchanges/%2F/x", json!({ "type": "fanout" }))
        .expect(201);
    for queue in ["mine", "other"] {
        declare(&api, queue, json!({}));
        bind(&api, "x", queue, "");
    }
    api.put(
        "permissions/%2F/ada",
        json!({ "configure": "", "write": "^mine$", "read": "^x$" }),
    )
    .expect(204);
    let vhosts = ada.get("whoami?rights=true").expect(200)["vhosts"].take();
    assert_eq!(
        vhosts,
        json!([{ "name": "/", "configure": false, "write": true, "read": true, "read_unmasked": false }])
    );
    assert_eq!(
        ada.get("exchanges/%2F/x").expect(200)["rights"],
        json!({ "delete": false, "publish": false, "bind_from": true, "bind_to": false })
    );
    let bindings = ada
        .get("exchanges/%2F/x/bindings/source?rights=true")
        .expect(200);
    assert_eq!(
        rows(&bindings, &["destination", "removable"]),
        json!([["mine", true], ["other", false]])
    );
    assert_eq!(
        ["mine", "other"].map(|queue| ada.delete(&format!("bindings/%2F/e/x/q/{queue}/~")).status),
        [204, 403]
    );
}
