use std::thread;

use postern_integration_tests::{Cluster, run};
use serde_json::json;

use super::{publish, settle, take};

#[test]
fn a_key_carries_its_users_permissions_until_it_is_revoked() {
    let mut cluster = Cluster::start_with(3, &[("admin_password", "guest")]);
    let (api, anyone) = (cluster[1].api(), cluster[2].web());
    api.put("users/shop", json!({ "password": "shop's password" }))
        .expect(201);
    api.put(
        "permissions/%2F/shop",
        json!({ "configure": "^shop", "write": ".*", "read": "^shop" }),
    )
    .expect(201);
    let created = api
        .post("keys", json!({ "user": "shop", "name": "checkout" }))
        .expect(201);
    let key = created["key"].as_str().unwrap();
    run(
        &mut cluster[3].command(&["keys", "register", "shop", "from-tinymq"]),
        b"my-old-key\n",
    )
    .output();
    api.post(
        "keys",
        json!({ "user": "guest", "name": "again", "key": "my-old-key" }),
    )
    .fails(409, "registered");

    let bearer = |key: &str| anyone.with("Authorization", &format!("Bearer {key}"));
    for web in [
        bearer(key),
        bearer("my-old-key"),
        anyone.as_user("", key),
        anyone.as_user("x", "my-old-key"),
        anyone.as_user("shop", "shop's password"),
    ] {
        publish(&web, "shop", "m");
        settle(&web, "ack", &take(&web, "shop"), "").expect(200);
        web.post("publish/other", "m").fails(403, "configure");
        web.post("api/groups", json!({ "topic": "other", "group": "shop" }))
            .fails(403, "read");
    }
    for web in [
        anyone.clone(),
        bearer("wrong"),
        anyone.as_user("shop", "wrong"),
    ] {
        web.get("consume/shop").fails(401, "log in");
    }
    anyone.get("healthz").expect(200);
    api.with("Authorization", &format!("Bearer {key}"))
        .get("whoami")
        .expect(401);
    let stored = [
        api.get("keys").body,
        cluster
            .postgres
            .sql("SELECT encode(record, 'escape') FROM postern.catalog"),
    ];
    for text in stored
        .into_iter()
        .chain(cluster.nodes.iter_mut().map(|node| node.process().log()))
    {
        assert!(!text.contains(key) && !text.contains("my-old-key"));
    }

    let web = bearer(key);
    let poll = thread::spawn(move || web.get("consume/shop?timeout=50s").status);
    cluster.wait_for_queue("shop", "consumers", 1);
    run(
        &mut cluster[3].command(&["keys", "revoke", created["id"].as_str().unwrap()]),
        b"",
    )
    .output();
    bearer(key).get("consume/shop").expect(401);
    publish(&bearer("my-old-key"), "shop", "not for the revoked key");
    assert_eq!(poll.join().unwrap(), 403);
    let message = take(&bearer("my-old-key"), "shop");
    assert_eq!(message["retry_count"], 0);

    // Storing a message again is as good as publishing one.
    api.put(
        "permissions/%2F/shop",
        json!({ "configure": "", "write": "", "read": "^shop" }),
    )
    .expect(204);
    settle(&bearer("my-old-key"), "ack", &message, "").expect(200);
    bearer("my-old-key")
        .post("requeue", &message)
        .fails(403, "write");
    api.delete("users/shop").expect(204);
    assert_eq!(api.get("keys").expect(200), json!([]));
}

#[test]
fn guesses_at_keys_are_slowed_and_lock_out_no_key_in_use() {
    let cluster = Cluster::start_with(1, &[("admin_password", "secret")]);
    let api = cluster[1].api().as_user("guest", "secret");
    api.post(
        "keys",
        json!({ "user": "guest", "name": "old", "key": "a-chosen-key" }),
    )
    .expect(201);
    let poll = |key: &str| {
        cluster[1]
            .web()
            .with("Authorization", &format!("Bearer {key}"))
            .get("consume/t")
            .status
    };
    assert_eq!(poll("a-chosen-key"), 204);
    assert!((0..20).any(|guess| poll(&format!("guess-{guess}")) == 429));
    assert_eq!(poll("a-chosen-key"), 204);
}
