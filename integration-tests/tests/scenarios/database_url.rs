//! `database_url` means what it means to psql, and TLS to the database is never weaker than it asks.

mod certificates;
mod site;

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use postern_integration_tests::{Client, Node, free_ports, wait_until};
use serde_json::json;

use self::certificates::{Authority, subject, write_private};
use self::site::{SECRET, Site};

/// Conditions on a session.
const ENCRYPTED: &str = "ssl";
const PLAIN: &str = "NOT ssl";
const ON_SOCKET: &str = "client_addr IS NULL";

#[test]
fn hosts_and_ports_are_read_as_psql_reads_them() {
    let mut site = Site::new();
    let (port, closed, folder) = (
        site.postgres.port,
        free_ports(1),
        site.folder().display().to_string(),
    );
    let query = |query: String| format!("postgresql://broker@/postgres?{query}");
    site.accepts_as_psql_does(&query(format!("host={folder}&port={port}")), ON_SOCKET);
    site.accepts_as_psql_does(
        &query(format!("host=127.0.0.1,127.0.0.1&port={closed},{port}")),
        PLAIN,
    );
    site.accepts_as_psql_does(
        &query(format!("hostaddr=127.0.0.1,127.0.0.1&port={closed},{port}")),
        PLAIN,
    );
    // A socket has no TLS, whatever the mode.
    let mixed = query(format!(
        "host=127.0.0.1,{folder}&port={closed},{port}&sslmode=require"
    ));
    site.accepts_as_psql_does(&mixed, ON_SOCKET);
    site.refuses_as_psql_does(
        &query(format!(
            "host={folder},{folder},{folder}&port={closed},{port}"
        )),
        "numbers",
    );

    site.variables = [
        ("PGHOST", format!("{folder},{folder}")),
        ("PGPORT", format!("{closed},{port}")),
    ]
    .into();
    site.accepts_as_psql_does("postgres://broker@/postgres", ON_SOCKET);
}

#[test]
fn a_password_needs_no_more_escapes_than_in_psql_and_is_never_shown() {
    let mut site = Site::new();
    site.admit("host", "scram-sha-256");
    let server = format!("127.0.0.1:{}/postgres", site.postgres.port);
    let password = format!("{SECRET}?a#b+c");
    site.postgres
        .sql(&format!("ALTER ROLE broker PASSWORD '{password}'"));
    site.accepts_as_psql_does(&format!("postgres://broker:{password}@{server}"), PLAIN);
    site.accepts_as_psql_does(
        &format!("postgres://broker@{server}?password={password}"),
        PLAIN,
    );

    let file = write_private(
        site.folder(),
        &format!("*:1:*:*:other\n127.0.0.1:*:postgres:broker:{password}\n"),
    );
    site.accepts_as_psql_does(
        &format!("postgres://broker@{server}?passfile={file}"),
        PLAIN,
    );

    site.refuses_as_psql_does(&site.url(""), "password authentication failed");
    site.refuses(
        &format!("postgres://broker:{SECRET}/{SECRET}@{server}"),
        "%2F",
    );
    site.refuses(
        &site.url(&format!("password=a&{SECRET}")),
        "the parameter after the password is unknown",
    );
}

#[test]
fn the_spellings_of_sqlx_still_work_and_an_unknown_parameter_gets_a_warning() {
    let (mut site, authority) = Site::with_tls();
    site.admit("hostssl", "scram-sha-256");
    site.postgres
        .sql(&format!("ALTER ROLE broker PASSWORD '{SECRET}@ x'"));
    let (server, authority) = (
        format!("127.0.0.1:{}/postgres", site.postgres.port),
        authority.path(),
    );
    let log = site.accepts(
        &format!(
            "POSTGRES://broker:{SECRET}@%20x@{server}?ssl-mode=VERIFY-FULL&ssl-ca={authority}&token={SECRET}\
             &statement-cache-capacity=50&options[search_path]=a,+b&options=-c+geqo%3Doff&application_name=a+b#note"
        ),
        "ssl AND application_name = 'a b'",
    );
    assert!(log.contains("the parameter \"token\" is unknown"), "{log}");

    site.variables
        .insert("PGSSLROOTCERT", fs::read_to_string(authority).unwrap());
    site.accepts(
        &format!("postgres://broker@{server}?sslmode=verify-ca&password={SECRET}@+x"),
        ENCRYPTED,
    );
    site.refuses(
        &site.url(&format!("password={SECRET}@%20x&options[no_such]=1")),
        "no_such",
    );
}

#[test]
fn a_service_gives_what_the_url_leaves_out() {
    let mut site = Site::new();
    let services = "[shop]\nuser=broker\napplication_name=shop\n[strict]\nsslmode=require\n";
    site.variables
        .insert("PGSERVICEFILE", write_private(site.folder(), services));
    let url = format!(
        "postgres://127.0.0.1:{}/postgres?service=shop",
        site.postgres.port
    );
    site.accepts_as_psql_does(&url, "application_name = 'shop'");
    site.refuses_as_psql_does(&site.url("service=strict"), "does not take TLS");
    site.refuses_as_psql_does(&site.url("service=absent"), "no service file");
}

#[test]
fn connect_timeout_is_how_long_a_silent_host_is_given() {
    let mut site = Site::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!(
        "{},127.0.0.1:{}",
        silent.local_addr().unwrap(),
        site.postgres.port
    );
    let started = Instant::now();
    site.spawn(&format!(
        "postgres://broker@{hosts}/postgres?connect_timeout=5"
    ));
    wait_until("it has gone on to the second host", || {
        site.sessions("count(*)") != "0"
    });
    assert!(started.elapsed() >= Duration::from_secs(5));
}

#[test]
fn no_demand_for_safety_ends_in_plain_text() {
    let mut site = Site::new();
    site.refuses_as_psql_does(&site.url("ssl=true"), "does not take TLS");
    site.refuses_as_psql_does(&site.url("requiressl=1"), "does not take TLS");
    site.refuses_as_psql_does(&site.url("channel_binding=require"), "has no TLS");
    site.refuses_as_psql_does(&site.url("gssencmode=require"), "sslmode=verify-full");
    for query in [
        "ssl_mode=verify-full",
        "sslMode=require",
        "sslrootcert=system",
        "sslnegotiation=direct",
    ] {
        site.refuses(&site.url(query), "does not take TLS");
    }
    site.refuses(&site.url("useSSL=true"), "seems to ask for TLS");
    site.refuses(
        &site.url("require_auth=scram-sha-256"),
        "does not allow none",
    );
    for (variable, value, reason) in [
        ("PGSSLMODE", "verify-ful", "sslmode must be one of"),
        ("PGREQUIRESSL", "1", "does not take TLS"),
        ("PGCHANNELBINDING", "require", "has no TLS"),
    ] {
        site.variables = [(variable, value.to_owned())].into();
        site.refuses_as_psql_does(&site.url(""), reason);
    }
}

#[test]
fn the_private_database_is_deaf_to_demands_meant_for_another() {
    let mut node = Node::new(1);
    let mut command = node.command(&["serve"]);
    command.envs(["PGSSLMODE", "PGCHANNELBINDING", "PGGSSENCMODE"].map(|name| (name, "require")));
    command.envs([
        ("PGREQUIREAUTH", "md5"),
        ("PGSERVICE", "absent"),
        ("PGSSLROOTCERT", "system"),
    ]);
    node.spawn_with(&mut command);
    node.wait_until_ready();
    node.stop();
}

#[test]
fn only_the_named_authority_is_trusted() {
    let (mut site, ours) = Site::with_tls();
    let theirs = Authority::new(site.folder(), "theirs");
    // The server's authority is one of the system's.
    site.variables.insert("SSL_CERT_FILE", ours.path().into());
    for mode in ["require", "verify-ca", "verify-full"] {
        let url = site.url(&format!("sslmode={mode}&sslrootcert="));
        site.refuses_as_psql_does(
            &format!("{url}{}", theirs.path()),
            "no authority in sslrootcert",
        );
        site.accepts_as_psql_does(&format!("{url}{}", ours.path()), ENCRYPTED);
    }
    site.refuses(
        &site.url(&format!(
            "sslmode=require&sslrootcert={}.absent",
            ours.path()
        )),
        "cannot read",
    );

    let defaults = site.folder().join(".postgresql");
    fs::create_dir(&defaults).unwrap();
    fs::copy(theirs.path(), defaults.join("root.crt")).unwrap();
    site.refuses(&site.url("sslmode=require"), "no authority in sslrootcert");
}

#[test]
fn the_systems_authorities_count_only_with_the_right_name() {
    let (mut site, ours) = Site::with_tls();
    site.variables.insert("SSL_CERT_FILE", ours.path().into());
    site.accepts(
        &site.url("sslrootcert=system&sslmode=verify-full"),
        ENCRYPTED,
    );
    site.accepts(&site.url("sslmode=verify-full"), ENCRYPTED);
    site.refuses(
        &site.url("sslrootcert=system&sslmode=require"),
        "set sslmode=verify-full",
    );
    for query in ["sslrootcert=system", "sslmode=verify-ca"] {
        let url = site.url(&format!("{query}&host=other.invalid&hostaddr=127.0.0.1"));
        site.refuses(&url, "not for \"other.invalid\"");
    }
    site.variables.insert(
        "SSL_CERT_FILE",
        Authority::new(site.folder(), "theirs").path().into(),
    );
    site.refuses(
        &site.url("sslrootcert=system"),
        "none of the system's authorities",
    );
}

#[test]
fn names_dates_and_revocations_are_checked_as_psql_checks_them() {
    let (mut site, ours) = Site::with_tls();
    let url = site.url("hostaddr=127.0.0.1&host=db.invalid&sslmode=verify-full&sslrootcert=");
    let full = format!("{url}{}", ours.path());
    site.refuses_as_psql_does(&full, "it is for [\"127.0.0.1\"]");
    site.accepts_as_psql_does(&full.replace("verify-full", "verify-ca"), ENCRYPTED);

    site.serve(&ours.issue(subject("db.invalid", &["other.invalid"])));
    site.refuses_as_psql_does(&full, "not for \"db.invalid\"");
    site.serve(&ours.issue(subject("db.invalid", &[])));
    site.accepts_as_psql_does(&full, ENCRYPTED);

    site.accepts(
        &format!("{full}&sslcrl={}", ours.revocation_list(false)),
        ENCRYPTED,
    );
    site.refuses_as_psql_does(
        &format!("{full}&sslcrl={}", ours.revocation_list(true)),
        "revoked",
    );
    fs::rename(
        ours.revocation_list(true),
        site.folder().join("0123abcd.r0"),
    )
    .unwrap();
    site.refuses(
        &format!("{full}&sslcrldir={}", site.folder().display()),
        "revoked",
    );

    let mut expired = subject("db.invalid", &[]);
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    site.serve(&ours.issue(expired));
    site.refuses_as_psql_does(&full, "has expired");

    // As a bare `openssl req -x509` makes it.
    let self_signed = Authority::new(site.folder(), "db.invalid");
    site.serve(&self_signed.own);
    site.accepts_as_psql_does(&format!("{url}{}", self_signed.path()), ENCRYPTED);
    site.refuses_as_psql_does(&full, "CA:TRUE");
}

#[test]
fn a_certificate_of_version_1_encrypts_and_is_trusted_only_by_itself() {
    let (mut site, ours) = Site::with_tls();
    let old = ours.issue_version_1("127.0.0.1");
    site.serve(&old);
    site.accepts_as_psql_does(&site.url(""), ENCRYPTED);
    site.accepts_as_psql_does(
        &site.url("sslmode=require&ssl_max_protocol_version=TLSv1.2"),
        "version = 'TLSv1.2'",
    );
    site.refuses(
        &site.url(&format!("sslmode=verify-ca&sslrootcert={}", ours.path())),
        "X.509 version 1",
    );
    site.accepts(
        &site.url(&format!(
            "sslmode=verify-full&sslrootcert={}",
            old.certificate
        )),
        ENCRYPTED,
    );
}

#[test]
fn allow_and_prefer_try_the_other_way_and_require_does_not() {
    let (mut site, _) = Site::with_tls();
    site.accepts(&site.url("sslnegotiation=direct"), ENCRYPTED);
    site.accepts_as_psql_does(&site.url("sslmode=allow"), PLAIN);
    site.admit("hostssl", "trust");
    site.accepts_as_psql_does(&site.url("sslmode=allow"), ENCRYPTED);
    site.configure(&[("ssl_max_protocol_version", "TLSv1.2")]);
    site.refuses_as_psql_does(
        &site.url("sslmode=require&ssl_min_protocol_version=TLSv1.3"),
        "TLS failed",
    );

    site.admit("hostnossl", "trust");
    assert!(
        site.accepts(&site.url(""), PLAIN)
            .contains("without TLS, as sslmode=prefer allows")
    );
    site.refuses_as_psql_does(&site.url("ssl=true"), "pg_hba.conf");
}

#[test]
fn channel_binding_and_require_auth_hold_the_server_to_a_method() {
    let (mut site, _) = Site::with_tls();
    let bound = site.url("channel_binding=require");
    site.refuses_as_psql_does(&bound, "does not offer it");
    site.admit("host", "password");
    site.refuses_as_psql_does(&bound, "does not offer it");
    site.refuses(
        &site.url("require_auth=!password"),
        "does not allow password",
    );
    site.accepts(&site.url("require_auth=password"), ENCRYPTED);

    site.admit("host", "md5");
    site.accepts_as_psql_does(&bound, ENCRYPTED);
    site.refuses_as_psql_does(
        &format!("{bound}&password=wrong"),
        "password authentication failed",
    );
    site.accepts(
        &site.url("require_auth=scram-sha-256&sslmode=disable"),
        PLAIN,
    );
    site.postgres.sql(&format!(
        "SET password_encryption = md5; ALTER ROLE broker PASSWORD '{SECRET}'"
    ));
    site.accepts(&site.url("require_auth=md5"), ENCRYPTED);
}

#[test]
fn a_client_certificate_logs_in_or_the_error_says_why_not() {
    let (mut site, ours) = Site::with_tls();
    site.refuses(
        &site.url("sslcertmode=require"),
        "asked for no client certificate",
    );
    site.configure(&[("ssl_ca_file", ours.path())]);
    site.admit("hostssl", "cert");
    let url = site.url("sslmode=require");
    let with = |certificate: &str, key: &str| format!("{url}&sslcert={certificate}&sslkey={key}");
    let client = ours.issue_version_1("broker");
    site.accepts(
        &with(&client.certificate, &client.key),
        "client_dn = '/CN=broker'",
    );

    let stranger = Authority::new(site.folder(), "theirs").issue(subject("broker", &[]));
    site.refuses(
        &with(&stranger.certificate, &stranger.key),
        "does not accept the client certificate",
    );
    site.refuses(
        &with(&client.certificate, &stranger.key),
        "sslkey is not the key of sslcert",
    );
    let encrypted = fs::read_to_string(&client.key)
        .unwrap()
        .replace("PRIVATE", "ENCRYPTED PRIVATE");
    site.refuses(
        &with(
            &client.certificate,
            &write_private(site.folder(), &encrypted),
        ),
        "openssl pkey",
    );

    let defaults = site.folder().join(".postgresql");
    fs::create_dir(&defaults).unwrap();
    fs::copy(&client.certificate, defaults.join("postgresql.crt")).unwrap();
    fs::copy(&client.key, defaults.join("postgresql.key")).unwrap();
    site.accepts(&format!("{url}&sslcertmode=require"), ENCRYPTED);
    site.refuses(
        &format!("{url}&sslcertmode=disable"),
        "requires a valid client certificate",
    );
}

#[test]
fn large_messages_cross_verified_tls_and_a_renewed_authority_needs_no_restart() {
    let (mut site, old) = Site::with_tls();
    assert!(site.starts(&site.url(&format!("sslmode=verify-full&sslrootcert={}", old.path()))));
    let mut client = Client::with_options(site.node.address(), json!({ "maxFrameSize": 16 << 20 }));
    let large = "x".repeat(8_000_000);
    client.declare("q");
    client.publish("q", &*large);

    let new = Authority::new(site.folder(), "new");
    fs::copy(new.path(), old.path()).unwrap();
    site.serve(&new.issue_for_loopback());
    site.postgres.crash();
    site.postgres.resume();
    client.publish("q", "after");
    // Not `assert_eq`, which would print the bodies.
    assert!(client.drain("q") == [&*large, "after"]);
}

#[test]
fn the_doctor_says_whether_tls_is_used_and_verified() {
    let (site, authority) = Site::with_tls();
    let verifying = format!("sslmode=verify-full&sslrootcert={}", authority.path());
    for (query, said) in [
        ("sslmode=disable", "does not use TLS"),
        ("sslmode=prefer", "uses TLS, and stays"),
        (&verifying, "certificate is verified"),
    ] {
        let mut doctor =
            postern_integration_tests::postern(&["doctor", "--database-url", &site.url(query)]);
        let report = postern_integration_tests::run(&mut doctor, b"").output();
        assert!(report.contains(said), "{report}");
    }
}
