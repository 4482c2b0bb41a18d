//! Every route, as every kind of user, and searched for a masked value.

use std::collections::BTreeSet;

use postern_integration_tests::{Client, Cluster, Response, Web, wait_for};
use serde_json::{Value, json};

use super::{browse, publish_to, start_move};

const SECRET: &str = "4242-SECRET";

/// Each user's name, which starts with its letter in the table; its tags; its permissions in `/`; and its grant.
const USERS: [(&str, &str, Option<&str>, bool); 8] = [
    ("untagged", "", Some(".*"), true),
    ("outsider", "management", None, true),
    ("looker", "management", Some(""), false),
    ("reader", "management", Some(""), true),
    ("worker", "management", Some(".*"), false),
    ("policymaker", "policymaker", Some(""), false),
    ("monitor", "monitoring", None, false),
    ("administrator", "administrator", Some(".*"), false),
];
const TAGGED: &str = "olrwpma";
const SEES_VHOST: &str = "lrwpma";

const BINDING: &str = r#"{"routing_key":"new"}"#;
const SHOVEL: &str = r#"{"value":{"src-uri":"amqp://","src-queue":"open","dest-uri":"amqp://","dest-queue":"q","src-delete-after":"queue-length"}}"#;

/// The request, with its variable parts in braces; its body; and the letters of the users who may make it.
#[rustfmt::skip]
const ROUTES: &[(&str, &str, &str)] = &[
    ("GET whoami", "", "uolrwpma"),
    ("GET overview", "", TAGGED),
    ("GET cluster-name", "", TAGGED),
    ("GET history", "", "ma"),
    ("GET nodes", "", "ma"),
    ("GET nodes/{postern@1}", "", "ma"),
    ("GET cluster/members", "", "ma"),
    ("PUT cluster/members/{9}", "", "a"),
    ("DELETE cluster/members/{9}", "", "a"),
    ("PUT cluster/members/{9}/drain", "", "a"),
    ("DELETE cluster/members/{9}/drain", "", "a"),
    ("POST rebalance/queues", "", "a"),
    ("GET health/checks/alarms", "", TAGGED),
    ("GET health/checks/local-alarms", "", TAGGED),
    ("GET health/checks/is-in-service", "", TAGGED),
    ("GET health/checks/ready-to-serve-clients", "", TAGGED),
    ("GET health/checks/virtual-hosts", "", TAGGED),
    ("GET health/checks/node-is-quorum-critical", "", TAGGED),
    ("GET health/checks/below-node-connection-limit", "", TAGGED),
    ("GET health/checks/port-listener/{PORT}", "", TAGGED),
    ("GET health/checks/protocol-listener/{amqp}", "", TAGGED),
    ("GET aliveness-test/{%2F}", "", SEES_VHOST),
    ("GET vhosts", "", TAGGED),
    ("GET vhosts/{%2F}", "", SEES_VHOST),
    ("PUT vhosts/{spare}", "", "a"),
    ("DELETE vhosts/{spare}", "", "a"),
    ("GET users", "", "a"),
    ("GET users/{spare}", "", "a"),
    ("PUT users/{spare}", r#"{"tags":"x"}"#, "a"),
    ("DELETE users/{spare}", "", "a"),
    ("GET permissions", "", "a"),
    ("GET vhosts/{%2F}/permissions", "", "a"),
    ("GET users/{spare}/permissions", "", "a"),
    ("GET permissions/{%2F}/{spare}", "", "a"),
    ("PUT permissions/{%2F}/{spare}", r#"{"configure":"","write":"","read":""}"#, "a"),
    ("DELETE permissions/{%2F}/{spare}", "", "a"),
    ("GET users/without-permissions", "", "a"),
    ("POST users/bulk-delete", r#"{"users":["spare"]}"#, "a"),
    ("GET topic-permissions", "", "a"),
    ("GET vhosts/{%2F}/topic-permissions", "", "a"),
    ("GET users/{spare}/topic-permissions", "", "a"),
    ("GET topic-permissions/{%2F}/{spare}", "", "a"),
    ("PUT topic-permissions/{%2F}/{spare}", r#"{"exchange":"x","write":"","read":""}"#, "a"),
    ("DELETE topic-permissions/{%2F}/{spare}", "", "a"),
    ("DELETE topic-permissions/{%2F}/{spare}/{x}", "", "a"),
    ("GET vhost-limits", "", TAGGED),
    ("GET vhost-limits/{%2F}", "", SEES_VHOST),
    ("PUT vhost-limits/{spare}/{max-queues}", r#"{"value":9}"#, "a"),
    ("DELETE vhost-limits/{spare}/{max-queues}", "", "a"),
    ("GET user-limits", "", "a"),
    ("GET user-limits/{spare}", "", "a"),
    ("PUT user-limits/{spare}/{max-channels}", r#"{"value":9}"#, "a"),
    ("DELETE user-limits/{spare}/{max-channels}", "", "a"),
    ("POST vhosts/{spare}/deletion/protection", "", "a"),
    ("DELETE vhosts/{spare}/deletion/protection", "", "a"),
    ("GET operator-policies", "", "pa"),
    ("GET operator-policies/{%2F}", "", "pa"),
    ("GET operator-policies/{%2F}/{spare}", "", "pa"),
    ("PUT operator-policies/{%2F}/{spare}", r#"{"pattern":"^none","definition":{"max-length":1}}"#, "a"),
    ("DELETE operator-policies/{%2F}/{spare}", "", "a"),
    ("GET parameters", "", "pa"),
    ("GET parameters/{operator_policy}", "", "pa"),
    ("GET parameters/{operator_policy}/{%2F}", "", "pa"),
    ("GET parameters/{operator_policy}/{%2F}/{spare}", "", "pa"),
    ("PUT parameters/{vhost-limits}/{spare}/{limits}", r#"{"value":{"max-queues":9}}"#, "a"),
    ("DELETE parameters/{operator_policy}/{%2F}/{spare}", "", "a"),
    ("GET parameters/shovel", "", TAGGED),
    ("GET parameters/shovel/{%2F}", "", SEES_VHOST),
    ("GET global-parameters", "", "pa"),
    ("GET global-parameters/{spare}", "", "pa"),
    ("PUT global-parameters/{spare}", r#"{"value":1}"#, "pa"),
    ("DELETE global-parameters/{spare}", "", "pa"),
    ("PUT cluster-name", r#"{"name":"new"}"#, "a"),
    ("GET version", "", TAGGED),
    ("GET extensions", "", TAGGED),
    ("GET feature-flags", "", TAGGED),
    ("PUT feature-flags/{stream_queue}/enable", "", "a"),
    ("GET deprecated-features", "", TAGGED),
    ("GET deprecated-features/used", "", TAGGED),
    ("GET healthchecks/node", "", TAGGED),
    ("GET health/checks/metadata-store/initialized", "", TAGGED),
    ("GET health/checks/metadata-store/initialized/with-data", "", TAGGED),
    ("GET health/checks/reached-target-cluster-size", "", TAGGED),
    ("GET health/checks/certificate-expiration/{1}/{days}", "", TAGGED),
    ("GET health/checks/quorum-queues-without-elected-leaders/all-vhosts", "", TAGGED),
    ("GET health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{q}", "", TAGGED),
    ("GET health/checks/quorum-queues-without-elected-leaders/vhost/{%2F}", "", SEES_VHOST),
    ("GET health/checks/quorum-queues-without-elected-leaders/vhost/{%2F}/pattern/{q}", "", SEES_VHOST),
    ("GET connections/username/{worker}", "", TAGGED),
    ("DELETE connections/username/{worker}", "", "wa"),
    ("GET keys", "", "a"),
    ("POST keys", r#"{"user":"spare","name":"new"}"#, "a"),
    ("DELETE keys/{KEY}", "", "a"),
    ("GET grants", "", "a"),
    ("POST grants", r#"{"user":"spare","right":"messages.read"}"#, "a"),
    ("DELETE grants/{GRANT}", "", "a"),
    ("GET masking-rules", "", "a"),
    ("PUT masking-rules/{%2F}/{spare}", r#"{"queues":["none"],"fields":[{"in":"header","name":"h"}]}"#, "a"),
    ("DELETE masking-rules/{%2F}/{spare}", "", "a"),
    ("GET audit", "", "a"),
    ("GET policies", "", "pa"),
    ("GET policies/{%2F}", "", "pa"),
    ("GET policies/{%2F}/{spare}", "", "pa"),
    ("PUT policies/{%2F}/{spare}", r#"{"pattern":"^none","definition":{"max-length":1}}"#, "pa"),
    ("DELETE policies/{%2F}/{spare}", "", "pa"),
    ("GET queues", "", TAGGED),
    ("GET queues/{%2F}", "", SEES_VHOST),
    ("GET queues/{%2F}/{q}", "", SEES_VHOST),
    ("GET queues/{%2F}/{q}/history", "", SEES_VHOST),
    ("GET queues/{%2F}/{q}/bindings", "", SEES_VHOST),
    ("PUT queues/{%2F}/{new}", "", "wa"),
    ("DELETE queues/{%2F}/{spare}", "", "wa"),
    ("DELETE queues/{%2F}/{spare}/contents", "", "wa"),
    ("GET exchanges", "", TAGGED),
    ("GET exchanges/{%2F}", "", SEES_VHOST),
    ("GET exchanges/{%2F}/{x}", "", SEES_VHOST),
    ("GET exchanges/{%2F}/{x}/bindings/source", "", SEES_VHOST),
    ("GET exchanges/{%2F}/{x}/bindings/destination", "", SEES_VHOST),
    ("PUT exchanges/{%2F}/{new}", r#"{"type":"topic"}"#, "wa"),
    ("DELETE exchanges/{%2F}/{x}", "", "wa"),
    ("POST exchanges/{%2F}/{x}/publish", r#"{"payload":"m"}"#, "wa"),
    ("GET bindings", "", TAGGED),
    ("GET bindings/{%2F}", "", SEES_VHOST),
    ("GET bindings/{%2F}/e/{x}/{q}/{spare}", "", SEES_VHOST),
    ("POST bindings/{%2F}/e/{x}/{q}/{spare}", BINDING, "wa"),
    ("GET bindings/{%2F}/e/{x}/{q}/{spare}/{k}", "", SEES_VHOST),
    ("DELETE bindings/{%2F}/e/{x}/{q}/{spare}/{k}", "", "wa"),
    ("GET connections", "", TAGGED),
    ("GET vhosts/{%2F}/connections", "", SEES_VHOST),
    ("GET connections/{CONNECTION}", "", "wma"),
    ("GET connections/{CONNECTION}/channels", "", "wma"),
    ("DELETE connections/{CONNECTION}", "", "wa"),
    ("GET channels", "", TAGGED),
    ("GET vhosts/{%2F}/channels", "", SEES_VHOST),
    ("GET channels/{CONNECTION%20(1)}", "", "wma"),
    ("GET consumers", "", TAGGED),
    ("GET consumers/{%2F}", "", SEES_VHOST),
    ("GET queues/{%2F}/{q}/messages", "", "ra"),
    ("GET queues/{%2F}/{q}/messages?state=delayed", "", "ra"),
    ("DELETE queues/{%2F}/{q}/messages/{POSITION}", "", "a"),
    ("POST queues/{%2F}/{q}/messages/{POSITION}/ready", "", "a"),
    ("POST queues/{%2F}/{q}/get", r#"{"ackmode":"ack_requeue_true","encoding":"auto"}"#, "ra"),
    ("POST queues/{%2F}/{q}/get", r#"{"ackmode":"reject_requeue_true","truncate":25}"#, "ra"),
    ("POST queues/{%2F}/{q}/get", r#"{"ackmode":"ack_requeue_false"}"#, "a"),
    ("POST queues/{%2F}/{q}/get", r#"{"ackmode":"reject_requeue_false"}"#, "a"),
    ("GET queues/{%2F}/{log}/stream", "", "ra"),
    ("GET moves", "", TAGGED),
    ("POST moves", r#"{"vhost":"/","queue":"open","to_queue":"q","reason":"r"}"#, "wa"),
    ("GET moves/{%2F}/{stuck}", "", SEES_VHOST),
    ("DELETE moves/{%2F}/{stuck}", "", "wa"),
    ("GET shovels", "", TAGGED),
    ("GET shovels/{%2F}", "", SEES_VHOST),
    ("GET shovels/vhost/{%2F}/{stuck}", "", SEES_VHOST),
    ("DELETE shovels/vhost/{%2F}/{stuck}", "", "wa"),
    ("GET parameters/shovel/{%2F}/{stuck}", "", SEES_VHOST),
    ("PUT parameters/shovel/{%2F}/{USER}", SHOVEL, "wa"),
    ("DELETE parameters/shovel/{%2F}/{stuck}", "", "wa"),
    ("POST queues/{%2F}/{open}/import", "", "a"),
    ("GET all-configuration", "", "a"),
    ("POST all-configuration", r#"{"queues":[]}"#, "a"),
    ("GET definitions", "", "a"),
    ("POST definitions", r#"{"queues":[]}"#, "a"),
    ("GET definitions/{%2F}", "", "a"),
    ("POST definitions/{%2F}", r#"{"queues":[]}"#, "a"),
];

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
        cluster.start_all();
        let api = cluster[1].api();
        for (name, tags, permission, has_grant) in USERS {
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
            if has_grant {
                api.post("grants", json!({ "user": name, "right": "messages.read" }))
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
                { "vhost": "/", "name": "cards", "queues": ["q", "log", "t"], "fields": fields },
                { "vhost": "/", "name": "spare", "queues": ["none"], "fields": fields },
            ],
            "policies": [{ "vhost": "/", "name": "spare", "pattern": "^none", "definition": { "max-length": 1 } }],
            "exchanges": [{ "vhost": "/", "name": "x", "type": "direct" }],
            "queues": [queue("q", json!({})), queue("open", json!({})), queue("spare", json!({})), queue("log", json!({ "x-queue-type": "stream" }))],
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
        let names = ["KEY", "GRANT", "POSITION", "CONNECTION", "PORT", "USER"]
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
        if method != "GET" && response.status < 300 {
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
        10,
        "three peeks, two browses, four gets and a stream read"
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
