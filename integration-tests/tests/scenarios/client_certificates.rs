//! Login by a client's certificate, and certificates that are renewed while a node serves.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use postern_integration_tests::pipelined::{Amqp1, Event, Pipelined, Purpose};
use postern_integration_tests::{Cluster, Node, Wire, scratch_folder, wait_until};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    IsCa, KeyPair, date_time_ymd,
};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

struct Authority(CertifiedIssuer<'static, KeyPair>);

type Identity = (Certificate, KeyPair);

impl Authority {
    fn new(name: &str) -> Self {
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str, last_year: i32) -> Identity {
        let mut subject =
            CertificateParams::new(["127.0.0.1".to_owned(), format!("{name}.example")]).unwrap();
        subject.distinguished_name = DistinguishedName::new();
        subject
            .distinguished_name
            .push(DnType::OrganizationName, "Shop");
        subject.distinguished_name.push(DnType::CommonName, name);
        subject.not_after = date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        (subject.signed_by(&key, &self.0).unwrap(), key)
    }

    /// Makes it the node's own authority, and that of its clients.
    fn install(&self, folder: &Path, last_year: i32) {
        let (certificate, key) = self.issue("node", last_year);
        for (file, pem) in [
            ("ca", self.0.pem()),
            ("cert", certificate.pem()),
            ("key", key.serialize_pem()),
        ] {
            fs::write(folder.join(file), pem).unwrap();
        }
    }

    fn connect(
        &self,
        node: &Node,
        identity: Option<&Identity>,
    ) -> Wire<StreamOwned<ClientConnection, std::net::TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = match identity {
            Some((certificate, key)) => builder
                .with_client_auth_cert(
                    vec![certificate.der().clone()],
                    key.serialize_der().try_into().unwrap(),
                )
                .unwrap(),
            None => builder.with_no_client_auth(),
        };
        let session =
            ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
        Wire(StreamOwned::new(
            session,
            Wire::connect(node.amqp_address()).0,
        ))
    }
}

fn start(folder: &Path, more: &[(&str, &str)]) -> Cluster {
    let [ca, cert, key] =
        ["ca", "cert", "key"].map(|file| folder.join(file).to_str().unwrap().to_owned());
    let settings = [
        ("amqp_client_ca_file", &*ca),
        ("tls_cert_file", &cert),
        ("tls_key_file", &key),
        ("plain_listeners", "management,metrics"),
    ];
    let cluster = Cluster::start_with(1, &[&settings, more].concat());
    let names = ["CN=ada,O=Shop", "ada", "ada.example"];
    let users = names.map(|name| json!({ "name": name, "password_hash": "" }));
    let permissions = names.map(
        |name| json!({ "vhost": "/", "user": name, "configure": "", "write": "", "read": "" }),
    );
    cluster[1]
        .api()
        .post(
            "definitions",
            json!({ "users": users, "permissions": permissions }),
        )
        .expect(200);
    cluster
}

#[test]
fn a_trusted_certificate_logs_in_the_user_that_it_names() {
    let (folder, authority) = (scratch_folder(), Authority::new("ours"));
    authority.install(folder.path(), 2400);
    let mut cluster = start(folder.path(), &[]);
    let ada = authority.issue("ada", 2400);
    let external = |node: &Node, identity| authority.connect(node, identity).log_in("EXTERNAL", "");
    assert!(
        external(&cluster[1], None)
            .err()
            .unwrap()
            .starts_with("403")
    );
    let others = [
        authority.issue("eve", 2400),
        authority.issue("ada", 2001),
        Authority::new("theirs").issue("ada", 2400),
    ];
    assert!(
        external(&cluster[1], Some(&others[0]))
            .err()
            .unwrap()
            .contains(r#"user "CN=eve,O=Shop", who does not exist"#)
    );
    assert!(
        others
            .iter()
            .all(|other| external(&cluster[1], Some(other)).is_err())
    );
    assert!(
        authority
            .connect(&cluster[1], None)
            .log_in_as("guest", "guest")
            .is_ok()
    );

    cluster.set("amqp_requires_client_cert", "true");
    for (part, user) in [
        ("distinguished_name", "CN=ada,O=Shop"),
        ("common_name", "ada"),
        ("dns", "ada.example"),
    ] {
        cluster.set("amqp_cert_login_from", part);
        cluster[1].stop();
        cluster[1].start();
        let _open = external(&cluster[1], Some(&ada)).unwrap();
        let listed = cluster[1]
            .api()
            .get("connections?columns=user,ssl,auth_mechanism")
            .expect(200);
        assert_eq!(
            listed,
            json!([{ "user": user, "ssl": true, "auth_mechanism": "EXTERNAL" }])
        );
    }
    assert!(
        authority
            .connect(&cluster[1], None)
            .log_in_as("guest", "guest")
            .is_err()
    );
}

#[test]
fn a_certificate_logs_in_over_amqp_1_0_too() {
    let (folder, authority) = (scratch_folder(), Authority::new("ours"));
    authority.install(folder.path(), 2400);
    let cluster = start(folder.path(), &[]);
    let external = |name: Option<&str>| {
        let Wire(stream) = authority.connect(
            &cluster[1],
            name.map(|name| authority.issue(name, 2400)).as_ref(),
        );
        let mut client = Pipelined::<Amqp1, _>::over(stream, Purpose::Publish { queue: "q" });
        client
            .output
            .splice(..Amqp1::login("PLAIN").len(), Amqp1::login("EXTERNAL"));
        client.next_events().ok()
    };
    assert!(
        matches!(&external(Some("ada")).unwrap()[..], [Event::Ended(frame)] if frame.contains(r#""CN=ada,O=Shop" lacks"#))
    );
    assert_eq!([external(Some("eve")), external(None)], [None, None]);
}

#[test]
fn new_files_count_without_a_restart_and_unusable_ones_are_passed_over() {
    let (folder, old, new) = (
        scratch_folder(),
        Authority::new("old"),
        Authority::new("new"),
    );
    old.install(folder.path(), 2200);
    let mut cluster = start(folder.path(), &[]);
    let connect = |node: &Node, authority: &Authority| {
        authority
            .connect(node, Some(&authority.issue("ada", 2400)))
            .log_in("EXTERNAL", "")
    };
    let mut before = connect(&cluster[1], &old).unwrap();
    let api = cluster[1].api();
    let outlasts = || {
        api.get("health/checks/certificate-expiration/200/years")
            .status
    };
    assert_eq!(outlasts(), 503);

    fs::write(
        folder.path().join("key"),
        KeyPair::generate().unwrap().serialize_pem(),
    )
    .unwrap();
    wait_until("the mismatch is noticed", || {
        cluster[1]
            .process()
            .log()
            .contains("keeping the old TLS certificate")
    });
    assert!(connect(&cluster[1], &old).is_ok());

    new.install(folder.path(), 2400);
    wait_until("the new authority counts", || {
        connect(&cluster[1], &new).is_ok()
    });
    assert!(connect(&cluster[1], &old).is_err());
    assert_eq!((before.open_channel(2), outlasts()), (Ok(()), 200));
}
