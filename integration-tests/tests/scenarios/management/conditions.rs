use postern_integration_tests::{Cluster, run};
use serde_json::{Value, json};

use super::add_user;

#[test]
fn creating_never_overwrites_and_a_stale_edit_changes_nothing() {
    let cluster = Cluster::start(3);
    let api = cluster[1].api();
    add_user(&api, "ada");
    api.put("vhosts/shop", "").expect(201);
    type Version = fn(u64) -> Value;
    let policy: Version =
        |number| json!({ "pattern": "^q", "definition": { "max-length": number } });
    let kinds: [(&str, &str, Version); 6] = [
        (
            "users/bob",
            "users",
            |number| json!({ "password_hash": "", "tags": format!("t{number}") }),
        ),
        (
            "vhosts/new",
            "vhosts",
            |number| json!({ "description": number.to_string() }),
        ),
        (
            "permissions/shop/ada",
            "permissions",
            |number| json!({ "configure": "", "write": "", "read": number.to_string() }),
        ),
        ("policies/%2F/new", "policies", policy),
        ("operator-policies/%2F/new", "operator-policies", policy),
        (
            "masking-rules/%2F/new",
            "masking-rules",
            |number| json!({ "queues": [format!("q{number}")], "fields": [{ "in": "routing_key" }] }),
        ),
    ];
    for (path, list, version) in kinds {
        let etags = || {
            Vec::from_iter(
                api.get(&format!("{list}?details=true"))
                    .expect(200)
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| item["etag"].as_str().unwrap().to_owned()),
            )
        };
        let others = etags();
        let etag = || etags().into_iter().find(|etag| !others.contains(etag));
        let at_once = |header: &str, value: &str, first: u64| {
            let put = |node: usize| {
                cluster[node]
                    .api()
                    .with(header, value)
                    .put(path, version(first + node as u64))
                    .status
            };
            let mut statuses = std::thread::scope(|scope| {
                [1, 2, 3]
                    .map(|node| scope.spawn(move || put(node)))
                    .map(|put| put.join().unwrap())
            });
            statuses.sort_unstable();
            statuses
        };
        assert_eq!(at_once("If-None-Match", "*", 0), [201, 412, 412], "{path}");
        let first = etag().unwrap();
        if list != "permissions" {
            api.with("If-None-Match", "*")
                .put(&format!("{path}%20"), version(9))
                .fails(412, "exists already");
        }
        assert_eq!(api.get(path).header("etag"), Some(&*first));

        assert_eq!(at_once("If-Match", &first, 10), [204, 412, 412], "{path}");
        api.with("If-Match", &first)
            .delete(path)
            .fails(412, "has changed");
        api.put(path, version(20)).expect(204);
        let last = etag().unwrap();
        api.with("If-Match", &last).delete(path).expect(204);
        api.with("If-Match", &last)
            .put(path, version(21))
            .fails(412, "has been deleted");
        assert_eq!(etag(), None);
    }
    for (path, body) in [
        ("queues/%2F/q", "{}"),
        ("exchanges/%2F/x", r#"{"type":"topic"}"#),
    ] {
        api.with("If-None-Match", "*").put(path, body).expect(201);
        api.with("If-None-Match", "*")
            .put(path, body)
            .fails(412, "exists already");
        api.with("If-Match", "stale")
            .delete(path)
            .fails(400, "neither If-Match");
        api.put(path, body).expect(204);
    }
    run(
        &mut cluster[2].command(&["users", "add", "ada "]),
        b"other\n",
    )
    .fails_with("exists");
    run(
        &mut cluster[2].command(&["users", "grant", "ada", "--if-new"]),
        b"",
    )
    .fails_with("exists already");
}
