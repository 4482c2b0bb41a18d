//! Every route, as every kind of user, and searched for a masked value.

use std::collections::BTreeSet;

use postern_integration_tests::{Client, Cluster, Response, Web, wait_for};
use serde_json::{Value, json};

use super::route_table::{ROUTES, SHOVEL, USERS};
use super::{browse, publish_to, start_move};

const SECRET: &str = "4242-SECRET";

/// A broker that has something for every route to act on.
struct Fixture {
    cluster: Cluster,
    api: Web,
    connection: Option<Client>,
}

impl Fixture {
    fn new() -> Self {
        let mut cluster = Cluster::new(1);
        cluster.set("peers", &format!("1={}", cluster[1].settings["peer_addr"]));
        cluster.set("cluster_secret", "so that others may join");
        cluster.set("outbound_hosts", "127.0.0.1");
        cluster.start_all();
        let api = cluster[1].api();
        for (name, tags, permission, grant) in USERS {
            api.put(
                &format!("users/{name}"),
                json!({ "password": name, "tags": tags }),
            )
            .expect(201);
            if let Some(all) = permission {
                api.put(
                    &format!("permissions/%2F/{name}"),
                    json!({ "configure": all, "write": all, "read": all }),
                )
                .expect(201);
            }
            if let Some(right) = grant {
                api.post("grants", json!({ "user": name, "right": right }))
                    .expect(201);
            }
        }
        let mut fixture = Self {
            cluster,
            api,
            connection: None,
        };
        fixture.restore();
        fixture
    }

    fn restore(&mut self) {
        let fields = json!([{ "in": "json", "name": "card" }, { "in": "header", "name": "card" }, { "in": "property", "name": "app_id" }]);
        let queue = |name, arguments| json!({ "vhost": "/", "name": name, "arguments": arguments });
        let definitions = json!({
            "vhosts": [{ "name": "spare" }],
            "users": [{ "name": "spare", "password_hash": "" }],
            "permissions": [{ "vhost": "/", "user": "spare", "configure": "", "write": "", "read": "" }],
            "topic_permissions": [{ "vhost": "/", "user": "spare", "exchange": "x", "write": "", "read": "" }],
            "global_parameters": [{ "name": "spare", "value": 1 }],
            "parameters": [{ "component": "operator_policy", "vhost": "/", "name": "spare", "value": { "pattern": "^none", "definition": { "expires": 1 } } }],
            "masking_rules": [
                { "vhost": "/", "name": "cards", "queues": ["q", "log", "t", "ordered"], "fields": fields },
                { "vhost": "/", "name": "spare", "queues": ["none"], "fields": fields },
            ],
            "policies": [{ "vhost": "/", "name": "spare", "pattern": "^none", "definition": { "max-length": 1 } }],
            "exchanges": [{ "vhost": "/", "name": "x", "type": "direct" }],
            "queues": [queue("q", json!({})), queue("open", json!({})), queue("spare", json!({})), queue("ordered", json!({ "x-ordered-by": "header:card" })), queue("log", json!({ "x-queue-type": "stream" }))],
            "schedules": [{ "vhost": "/", "name": "spare", "interval": "24h", "routing_key": "spare" }],
            "bindings": [{ "vhost": "/", "source": "x", "destination": "spare", "destination_type": "queue", "routing_key": "k" }],
        });
        self.api.post("definitions", definitions).expect(200);
        self.api.put("cluster/members/9", "");
        self.api
            .post("keys", json!({ "user": "spare", "name": "spare" }))
            .expect(201);
        self.api.delete("queues/%2F/q/contents").expect(204);
        for (queue, delay) in [("q", 0), ("q", 0), ("q", 3_600_000), ("log", 0)] {
            let properties =
                json!({ "app_id": SECRET, "headers": { "card": SECRET, "x-delay": delay } });
            publish_to(
                &self.api,
                "amq.default",
                queue,
                &json!({ "card": SECRET, "rest": "x".repeat(20) }).to_string(),
                properties,
            );
        }
        if self.api.get("moves/%2F/stuck").status == 404 {
            super::publish(&self.api, "open", &["unroutable"]);
            super::end_of(
                &self.api,
                &start_move(
                    &self.api,
                    "open",
                    json!({ "to_exchange": "x", "name": "stuck" }),
                ),
            );
            self.api.delete("queues/%2F/open/contents").expect(204);
        }
        self.connection = Client::log_in(self.cluster[1].address(), "/", "worker", "worker").ok();
    }

    fn filled(&self, path: &str, user: &str) -> String {
        let last = |list: Value, field| {
            list.as_array().unwrap().last().unwrap()[field]
                .as_str()
                .unwrap()
                .to_owned()
        };
        let socket = self.connection.as_ref().unwrap().stream();
        let fill = |name| match name {
            "KEY" => last(self.api.get("keys").expect(200), "id"),
            "GRANT" => last(
                json!([self
                    .api
                    .post(
                        "grants",
                        json!({ "user": "spare", "right": "messages.read" })
                    )
                    .expect(201)]),
                "id",
            ),
            "POSITION" => last(browse(&self.api, "q", "state=delayed"), "position"),
            "DELAYED" => last(browse(&self.api, "q", "state=delayed"), "id"),
            "CONNECTION" => {
                format!(
                    "{}%20-%3E%20{}",
                    socket.local_addr().unwrap(),
                    socket.peer_addr().unwrap()
                )
            }
            "PORT" => socket.peer_addr().unwrap().port().to_string(),
            _ => user.to_owned(),
        };
        let names = [
            "KEY",
            "GRANT",
            "POSITION",
            "DELAYED",
            "CONNECTION",
            "PORT",
            "USER",
        ]
        .into_iter()
        .filter(|name| path.contains(name));
        names.fold(path.replace(['{', '}'], ""), |path, name| {
            path.replace(name, &fill(name))
        })
    }

    /// What a change has used up is there again afterwards.
    fn call(&mut self, user: &str, request: &str, body: &str) -> Response {
        let (method, path) = request.split_once(' ').unwrap();
        let response = self
            .api
            .as_user(user, user)
            .call(method, &self.filled(path, user), body);
        let only_looks = method == "GET"
            || ["search", "trial", "dry_run"]
                .iter()
                .any(|word| path.contains(word));
        if !only_looks && response.status < 300 {
            self.restore();
        }
        response
    }
}

fn without_names(path: &str) -> String {
    let part = |part: &'_ str| {
        if part.starts_with('{') {
            "{}".to_owned()
        } else {
            part.to_owned()
        }
    };
    path.split('?')
        .next()
        .unwrap()
        .split('/')
        .map(part)
        .collect::<Vec<_>>()
        .join("/")
}

#[test]
fn every_route_answers_only_those_who_may_call_it() {
    let mut fixture = Fixture::new();
    let document = fixture.api.get("openapi.json").expect(200);
    let routes = document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| *path != "/api/session");
    let methods =
        |(path, methods): (&String, &Value)| {
            Vec::from_iter(
                methods.as_object().unwrap().keys().map(|method| {
                    format!("{} {}", method.to_uppercase(), without_names(&path[5..]))
                }),
            )
        };
    assert_eq!(
        BTreeSet::from_iter(ROUTES.iter().map(|route| without_names(route.0))),
        routes.flat_map(methods).collect()
    );

    let mut wrong = Vec::new();
    for (request, body, allowed) in ROUTES {
        let (method, path) = request.split_once(' ').unwrap();
        assert_eq!(
            Web::at(fixture.api.url.clone())
                .call(method, &fixture.filled(path, "nobody"), body)
                .status,
            401,
            "{request}"
        );
        for (user, ..) in USERS {
            let Response { status, body, .. } = fixture.call(user, request, body);
            // Another user's connection is not even shown to exist.
            let is_refused = status == 403 || (status == 404 && request.contains("CONNECTION"));
            if !(if allowed.contains(&user[..1]) {
                status < 300
            } else {
                is_refused
            }) {
                wrong.push(format!("{request} as {user}: {status} {body:.200}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    let search = fixture
        .api
        .as_user("worker", "worker")
        .post("search/%2F", "")
        .expect(200);
    assert_eq!(
        (&search["examined"], &search["total"]),
        (&json!(0), &json!(0))
    );
    for list in [
        "vhosts",
        "queues",
        "exchanges",
        "bindings",
        "connections",
        "channels",
        "consumers",
        "moves",
        "shovels",
    ] {
        assert_eq!(
            fixture
                .api
                .as_user("outsider", "outsider")
                .get(list)
                .expect(200),
            json!([]),
            "{list}"
        );
    }
}

#[test]
fn no_route_shows_a_masked_value_until_it_is_granted() {
    let mut fixture = Fixture::new();
    let topic = fixture.cluster[1]
        .web()
        .as_user("administrator", "administrator");
    topic.get("consume/t?group=g").expect(204);
    topic
        .post("publish/t", json!({ "card": SECRET }))
        .expect(202);
    for _ in 0..3 {
        topic
            .post("requeue", topic.get("consume/t?timeout=50s").body)
            .expect(202);
    }
    wait_for("it is a dead letter", || {
        (topic.get("consume/t.dlq?peek=true").status == 200).then_some(())
    });
    let mut worker = fixture.cluster[1].client();
    worker
        .publish_with("ordered", 1, json!({ "headers": { "card": SECRET } }))
        .unwrap();
    worker.consume("ordered", 1);
    let failing = worker.delivery();
    worker.nack(&failing, true);
    worker.delivery();
    let showing = |fixture: &mut Fixture| {
        let from_covered = SHOVEL.replace(r#""open""#, r#""t::g""#);
        let others = [
            ("PUT parameters/shovel/%2F/leak", &*from_covered, ""),
            ("GET queues/%2F/q/messages?state=bad", "", ""),
            ("POST queues/%2F/q/get", "{", ""),
        ];
        let peeks = [
            "consume/q?peek=true",
            "consume/t?peek=true&group=g",
            "api/queues/peek?queue=t.dlq",
        ];
        let mut showing = Vec::from_iter(
            peeks
                .into_iter()
                .filter(|path| topic.get(path).body.contains(SECRET))
                .map(str::to_owned),
        );
        let routes = ROUTES.iter().chain(&others).filter(|(request, body, _)| {
            fixture
                .call("administrator", request, body)
                .body
                .contains(SECRET)
        });
        showing.extend(routes.map(|route| route.0.to_owned()));
        showing
    };
    assert_eq!(showing(&mut fixture), [""; 0]);
    topic
        .post("api/queues/redrive?queue=t", "")
        .fails(403, "masking rule \"cards\"");
    fixture
        .api
        .post(
            "moves",
            json!({ "vhost": "/", "queue": "q", "to_queue": "open", "reason": "r" }),
        )
        .fails(403, "\"cards\"");

    fixture
        .api
        .post(
            "grants",
            json!({ "user": "administrator", "right": "messages.read.unmasked" }),
        )
        .expect(201);
    assert_eq!(
        showing(&mut fixture).len(),
        12,
        "three peeks, two browses, four gets, two searches and a stream read"
    );
    assert!(
        !fixture
            .cluster
            .postgres
            .sql("SELECT * FROM postern.audit_trail")
            .contains(SECRET)
    );
    assert!(!fixture.cluster[1].process().log().contains(SECRET));
}
