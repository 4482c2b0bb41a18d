//! Login by OAuth 2 token, against a provider of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode};
use postern_integration_tests::{
    Client, Cluster, Node, Web, Wire, long_text, scratch_folder, short_text, wait_until,
};
use rcgen::KeyPair;
use serde_json::{Value, json};

const RESOURCE_SERVER: (&str, &str) = ("oauth_resource_server_id", "rabbitmq");

struct Signer(&'static str, KeyPair);

impl Signer {
    fn new(id: &'static str) -> Self {
        Self(id, KeyPair::generate().unwrap())
    }

    fn key(&self) -> EncodingKey {
        EncodingKey::from_ec_pem(self.1.serialize_pem().as_bytes()).unwrap()
    }

    fn key_set(&self) -> Value {
        let mut key = json!(Jwk::from_encoding_key(&self.key(), Algorithm::ES384).unwrap());
        key["kid"] = json!(self.0);
        json!({ "keys": [{ "kty": "unknown" }, key] })
    }

    fn sign(&self, changes: Value) -> String {
        let header = Header {
            kid: Some(self.0.into()),
            ..Header::new(Algorithm::ES384)
        };
        encode(&header, &claims(changes), &self.key()).unwrap()
    }
}

fn in_seconds(seconds: i64) -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs() as i64
        + seconds
}

fn claims(changes: Value) -> Value {
    let mut claims = json!({ "sub": "ada", "aud": ["other", "rabbitmq"], "exp": in_seconds(3600), "scope": "openid rabbitmq.configure:%2F/{sub}-*" });
    claims
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    claims
}

/// Returns the issuer's URL.
fn serve_provider(key_set: Arc<Mutex<Value>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let configuration = json!({ "jwks_uri": format!("{url}/keys") });
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&socket)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let is_discovery = head[0].starts_with("GET /realm/.well-known/openid-configuration ");
            let body = if is_discovery {
                configuration.clone()
            } else {
                key_set.lock().unwrap().clone()
            };
            _ = write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}");
        }
    });
    format!("{url}/realm/")
}

fn log_in(node: &Node, token: &str) -> Result<Wire, String> {
    Wire::connect(node.amqp_address()).log_in_as("", token)
}

fn may_declare(wire: &mut Wire, queue: &str) -> bool {
    wire.declare(1, queue);
    let is_declared = wire.next_method().is_ok();
    if !is_declared {
        wire.send(1, [20, 41], &[]);
        wire.open_channel(1).unwrap();
    }
    is_declared
}

fn renew(wire: &mut Wire, token: &str) -> Result<(u16, [u16; 2]), String> {
    wire.send(
        0,
        [10, 70],
        &[&long_text(token), &short_text("it is about to expire")],
    );
    wire.next_method()
}

#[test]
fn a_token_gives_its_scopes_on_every_protocol_while_keys_rotate() {
    let (first, second) = (Signer::new("first"), Signer::new("second"));
    let key_set = Arc::new(Mutex::new(first.key_set()));
    let issuer = serve_provider(key_set.clone());
    let settings = [
        RESOURCE_SERVER,
        ("oauth_issuer", &issuer),
        ("admin_password", "guest"),
        ("max_wrong_passwords", "100"),
        ("oauth_scope_claims", "realm_access.roles"),
        (
            "oauth_scope_aliases",
            "operator=rabbitmq.tag:management rabbitmq.write:*/* rabbitmq.read:*/*",
        ),
        ("oauth_username_claims", "preferred_username"),
    ];
    let mut cluster = Cluster::start_with(1, &settings);
    let node = &cluster[1];
    let token = first.sign(json!({}));
    let mut wire = log_in(node, &token).unwrap();
    assert_eq!(
        ["ada-jobs", "eve-jobs"].map(|queue| may_declare(&mut wire, queue)),
        [true, false]
    );
    assert!(Client::log_in(node.address(), "/", "anyone", &token).is_ok());

    let bearing =
        |web: Web, token: &str| Web::at(web.url).with("Authorization", &format!("Bearer {token}"));
    let operator = first
        .sign(json!({ "preferred_username": "bob", "realm_access": { "roles": ["operator"] } }));
    assert_eq!(
        [&token, &operator].map(|token| bearing(node.web(), token)
            .post("publish/ada-jobs", "m")
            .status),
        [403, 202]
    );
    assert_eq!(
        [&token, &operator].map(|token| bearing(node.api(), token).get("queues/%2F").status),
        [403, 200]
    );
    let api = bearing(node.api(), &operator);
    assert_eq!(
        api.get("whoami").expect(200),
        json!({ "name": "bob", "tags": ["management"] })
    );
    api.get("users").expect(403);
    api.with("X-Postern-Console", "1")
        .post(
            "session",
            json!({ "username": "bob", "password": operator }),
        )
        .expect(401);

    let public_key_as_secret =
        EncodingKey::from_secret(first.1.public_key_pem().as_bytes()).unwrap();
    for (bad, answer) in [
        (first.sign(json!({ "exp": in_seconds(-5) })), "403"),
        (first.sign(json!({ "nbf": in_seconds(600) })), "403"),
        (first.sign(json!({ "aud": "other" })), "403"),
        (Signer::new("first").sign(json!({})), "403"),
        (
            encode(
                &Header::default(),
                &claims(json!({})),
                &public_key_as_secret,
            )
            .unwrap(),
            "403",
        ),
        (
            format!("eyJhbGciOiJub25lIn0.{}.", token.split('.').nth(1).unwrap()),
            "403",
        ),
        (
            first.sign(json!({ "scope": "rabbitmq.read:shop/* read:*/*" })),
            "530",
        ),
    ] {
        assert_eq!(&log_in(node, &bad).err().unwrap()[..3], answer);
    }

    *key_set.lock().unwrap() = second.key_set();
    let rotated = second.sign(json!({}));
    wait_until("the new key is known", || log_in(node, &rotated).is_ok());
    assert!(log_in(node, &token).is_err());
    let log = cluster[1].process().log();
    assert!(log.contains("it has expired") && !log.contains("eyJ"));
}

#[test]
fn a_connection_lasts_as_long_as_its_token_is_renewed() {
    let (folder, signer) = (scratch_folder(), Signer::new("only"));
    let file = folder.path().join("key.pem");
    std::fs::write(&file, signer.1.public_key_pem()).unwrap();
    let cluster = Cluster::start_with(
        1,
        &[RESOURCE_SERVER, ("oauth_key_file", file.to_str().unwrap())],
    );
    let token = signer.sign(json!({}));
    let [mut renewed, mut expiring, mut hijacked] =
        [(); 3].map(|()| log_in(&cluster[1], &token).unwrap());
    assert!(!may_declare(&mut renewed, "reports"));

    let brief = signer.sign(json!({ "exp": in_seconds(8) }));
    let wider = signer.sign(json!({ "scope": ["rabbitmq.configure:*/reports"] }));
    assert_eq!(
        [
            renew(&mut renewed, &brief),
            renew(&mut expiring, &brief),
            renew(&mut renewed, &wider)
        ],
        [const { Ok((0, [10, 71])) }; 3]
    );
    let refusal = renew(&mut hijacked, &signer.sign(json!({ "sub": "eve" })));
    assert_eq!(
        refusal.unwrap_err(),
        "530 NOT_ALLOWED - the new token is refused: it names another user"
    );
    assert_eq!(
        expiring.next_method().unwrap_err(),
        "320 CONNECTION_FORCED - the login's token has expired"
    );
    assert_eq!(
        ["reports", "ada-jobs"].map(|queue| may_declare(&mut renewed, queue)),
        [true, false]
    );
}
