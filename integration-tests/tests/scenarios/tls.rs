//! TLS on every listener, between peers, and to the database.

use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use postern_integration_tests::{
    Cluster, Finished, Node, ordinary_user, run, scratch_folder, wait_until,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use ureq::tls::{Certificate, TlsConfig};

/// Writes an authority, and a certificate and key for loopback. Returns the three paths.
pub fn issue(folder: &Path, name: &str) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let (authority, key) = (
        CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap(),
        KeyPair::generate().unwrap(),
    );
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    [
        ("ca", authority.pem()),
        ("crt", certificate.pem()),
        ("key", key.serialize_pem()),
    ]
    .map(|(extension, pem)| {
        let path = folder.join(name).with_extension(extension);
        std::fs::write(&path, pem).unwrap();
        // PostgreSQL insists on both.
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        chown(&path, ordinary_user(), None).unwrap();
        path.to_str().unwrap().to_owned()
    })
}

pub fn secured(socket: TcpStream, authority: &str) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(authority).unwrap())
        .unwrap();
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
    StreamOwned::new(
        ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap(),
        socket,
    )
}

/// The body of a success.
fn get(address: &str, path: &str, authority: &str) -> Option<String> {
    let roots = [Certificate::from_pem(&std::fs::read(authority).unwrap()).unwrap()];
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = TlsConfig::builder()
        .root_certs(roots.into())
        .unversioned_rustls_crypto_provider(provider)
        .build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .build()
        .new_agent();
    agent
        .get(format!("https://{address}/{path}"))
        .call()
        .ok()?
        .body_mut()
        .read_to_string()
        .ok()
}

fn postern(node: &Node, arguments: &str, input: &str) -> Finished {
    let mut command = node.command(&Vec::from_iter(arguments.split(' ')));
    command.env("POSTERN_ADDRESS", format!("tls://{}", node.address()));
    run(
        command.env(
            "POSTERN_MANAGEMENT_URL",
            node.management_url().replace("http", "https"),
        ),
        input.as_bytes(),
    )
}

#[test]
fn a_cluster_works_with_nothing_in_the_clear() {
    let (folder, mut cluster) = (scratch_folder(), Cluster::new(3));
    let ([authority, certificate, key], [stranger, ..]) =
        (issue(folder.path(), "ours"), issue(folder.path(), "theirs"));
    cluster.postgres.sql(&format!(
        "ALTER SYSTEM SET ssl_cert_file = '{certificate}'; ALTER SYSTEM SET ssl_key_file = '{key}';
         ALTER SYSTEM SET ssl = on; SELECT pg_reload_conf()"
    ));
    wait_until("the database takes TLS", || {
        cluster.postgres.sql("SHOW ssl") == "on"
    });
    let url = format!(
        "{}?sslmode=verify-full&sslrootcert=",
        cluster.postgres.url()
    );
    cluster.set("database_url", &format!("{url}{stranger}"));
    run(&mut cluster[1].command(&["serve"]), b"").fails_with("certificate");
    cluster.set("database_url", &format!("{url}{authority}"));
    [
        ("tls_cert_file", &certificate),
        ("tls_key_file", &key),
        ("tls_ca_file", &authority),
    ]
    .iter()
    .for_each(|(key, path)| cluster.set(key, path));
    cluster[3].set("plain_listeners", "Metrics");
    cluster.nodes.iter_mut().for_each(Node::spawn);
    cluster[3].wait_until_ready();
    for id in [1, 2] {
        wait_until("the node is ready", || {
            get(&cluster[id].settings["metrics_addr"], "readyz", &authority).is_some()
        });
        assert_ne!(cluster[id].probe("readyz"), Some(200));
    }

    // Far larger than TLS buffers. It takes a link between nodes each time.
    let large = "x".repeat(1_000_000);
    postern(&cluster[1], "publish --queue q", "first").output();
    postern(&cluster[2], "publish --queue q", &large).output();
    assert!(
        get(
            &cluster[2].settings["http_addr"],
            "consume/q?auto_ack=true",
            &authority
        )
        .unwrap()
        .contains("first")
    );
    assert_eq!(
        postern(&cluster[3], "consume --queue q --count 1", "")
            .output()
            .trim_end()
            .trim_matches('"'),
        large
    );
    postern(
        &cluster[2],
        &format!(
            "bench --duration 1s --amqp tls://{}",
            cluster[2].amqp_address()
        ),
        "",
    )
    .output();
    postern(&cluster[1], "status", "").output();
    postern(
        &cluster[1],
        &format!("users list --data-dir {}", cluster[1].data_dir().display()),
        "",
    )
    .output();
    let sessions = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'postern'";
    assert_eq!(cluster.postgres.sql(sessions), "t");

    for command in ["status", "publish --queue q"] {
        postern(
            &cluster[1],
            &format!("{command} --tls-ca-file {stranger}"),
            "m",
        )
        .fails_with("certificate");
        assert!(
            !run(
                &mut cluster[1].command(&Vec::from_iter(command.split(' '))),
                b"m"
            )
            .status
            .success()
        );
    }
}

#[test]
fn unusable_files_and_untrusted_peers_are_named() {
    let (folder, mut cluster) = (scratch_folder(), Cluster::new(2));
    let ([_, certificate, key], [stranger, _, other_key]) =
        (issue(folder.path(), "ours"), issue(folder.path(), "theirs"));
    let serve = |options: &[&str]| {
        run(
            cluster[1]
                .command(&["serve", "--tls-cert-file"])
                .args(options),
            b"",
        )
    };
    serve(&[&certificate]).fails_with("needs tls_key_file");
    serve(&[&certificate, "--tls-key-file", "missing"]).fails_with("cannot read \"missing\"");
    serve(&[&key, "--tls-key-file", &key]).fails_with("holds no certificate");
    serve(&[&certificate, "--tls-key-file", &other_key])
        .fails_with("cannot be used with tls_cert_file");
    [
        ("tls_cert_file", &certificate),
        ("tls_key_file", &key),
        ("tls_ca_file", &stranger),
    ]
    .iter()
    .for_each(|(key, path)| cluster.set(key, path));
    cluster.nodes.iter_mut().for_each(Node::spawn);
    wait_until("it says why it waits", || {
        cluster[1]
            .process()
            .log()
            .contains("invalid peer certificate")
    });
}
