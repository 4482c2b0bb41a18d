//! Loads settings from each source, as a user would give them.

use std::time::Duration;

use clap::Parser;

use super::keys::KEYS;
use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    settings: SettingsArgs,
}

const CLUSTER: &str = "database_url = 'postgres://u:hunter2@db/x'\ncluster_secret = 'hunter2'\n";

fn load(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    flags: &[&str],
) -> Result<Settings, SettingsError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("postern.toml");
    std::fs::write(&path, file).unwrap();
    let program = ["postern", "--config", path.to_str().unwrap()];
    let args = Command::parse_from(program.iter().chain(flags));
    let environment = variables
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    Settings::from_sources(&Sources::gather(&args.settings, environment)?)
}

fn from_file(file: impl AsRef<[u8]>) -> Settings {
    load(file, &[], &[]).unwrap()
}

#[track_caller]
fn assert_mentions(result: Result<Settings, SettingsError>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

#[test]
fn defaults_are_one_local_node() {
    let settings = from_file("");
    assert!(settings.is_local_mode());
    assert!(settings.peers.is_empty() && settings.database_url.is_none());
    assert_eq!(settings.native_addr.to_string(), "127.0.0.1:5678");
    assert_eq!(settings.advertised_host, "127.0.0.1");
    assert_eq!(settings.native_ack_timeout, Duration::from_secs(30));
    assert_eq!(settings.log_level, LogLevel::Info);
    assert_eq!(settings.log_format, LogFormat::Text);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = "node_id = 2\nmax_connections = 2\nraft_snapshot_interval = 2";
    let variables = [("POSTERN_NODE_ID", "3"), ("POSTERN_MAX_CONNECTIONS", "3")];
    let settings = load(file, &variables, &["--node-id", "4"]).unwrap();
    assert_eq!(settings.node_id, 4);
    assert_eq!(settings.max_connections, 3);
    assert_eq!(settings.raft_snapshot_interval, 2);
}

#[test]
fn a_size_takes_either_kind_of_unit_however_it_is_typed() {
    for (text, bytes) in [("2048", 2048), ("+2\u{a0}kib", 2048), (" 3MB ", 3_000_000)] {
        assert_eq!(parse::size(text), Ok(bytes));
    }
    for text in [
        "",
        "KiB",
        "1023B",
        "-2KiB",
        "1GiB",
        "16m",
        "99999999999999GB",
    ] {
        assert!(parse::size(text).is_err(), "{text}");
    }
}

#[test]
fn an_error_names_the_key_and_its_source() {
    let in_file = load("node_id = 0", &[], &[]);
    assert_mentions(in_file, &["node_id", "postern.toml", "1 to 65535"]);
    let in_variable = load("", &[("POSTERN_NODE_ID", "65536")], &[]);
    assert_mentions(in_variable, &["node_id", "POSTERN_NODE_ID"]);
    let in_flag = load("", &[], &["--login-timeout", "10"]);
    assert_mentions(in_flag, &["login_timeout", "--login-timeout", "unit"]);
    let empty = load("", &[("POSTERN_ADMIN_PASSWORD", "")], &[]);
    assert_mentions(empty, &["admin_password", "empty"]);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (file, cause) in [
        ("nod_id = 1", "unknown key \"nod_id\""),
        ("[postern]\nnode_id = 1", "no sections"),
        ("node_id = 1\nNODE_ID = 2", "twice"),
        ("\nlog_level = “info”", "line 2 (log_level)"),
        ("log_level = 'loud'", "error, warn, info, debug, trace"),
        ("write_timeout = '0s'", "from 1ms"),
        ("write_timeout = '500years'", "to 24d"),
        ("native_addr = '5678'", "and a port"),
        ("native_addr = 'localhost:15672'", "its own port"),
        ("admin_password = 'a\u{a0}b'", "non-breaking"),
        ("node_id\u{a0}= 1", "non-breaking"),
        ("node_id = 1.5", "whole number"),
        ("data_dir = '~/data'", "shell"),
        ("n\0o\0", "UTF-8"),
    ] {
        assert_mentions(load(file, &[], &[]), &[cause]);
    }
    assert_mentions(load("#".repeat(2 << 20), &[], &[]), &["1 MiB"]);
}

#[test]
fn an_untidy_file_reads_as_the_clean_one() {
    let text = "node_id = 7\nlog_format = 'json'\nnative_addr = '127.0.0.1:1'\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    let files: [Vec<u8>; 5] = [
        marked.as_str().into(),
        text.replace('\n', "\r\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        " Node_ID = ' 7 ' \nlog-format='JSON'\nNATIVE_ADDR = ' LocalHost:1'".into(),
    ];
    for file in files {
        assert_eq!(from_file(file), from_file(text));
    }
}

#[test]
fn only_unknown_variables_draw_a_warning() {
    let variables = [
        ("POSTERN_PORT", "tcp://10.0.0.1:1"),
        ("POSTERN_PASSWORD", "x"),
        ("HOME", "/"),
    ];
    let warnings = load("", &variables, &[]).unwrap().warnings;
    let expected = "the variable \"POSTERN_PORT\" is not a setting and is ignored";
    assert_eq!(warnings, [expected]);
}

#[test]
fn nothing_echoes_a_secret() {
    for file in [
        "admin_password = hunter2",
        "admin_password = \"hunter2",
        "admin_password = \"hunter2\\q\"",
        "admin_password: hunter2",
        "admin_password = 'hunter2 '",
        "admin_password = ['hunter2']",
        "admin_password = 'hunter2'\nadmin_password = 'hunter2'",
        "admin_pasword = 'hunter2'",
        "database_url = 'host=db password=hunter2'",
        "peers = 'postgres://u:hunter2@db/x'",
    ] {
        let error = load(file, &[], &[]).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
    assert!(!format!("{:?}", from_file(CLUSTER)).contains("hunter2"));
}

#[test]
fn peers_give_the_advertised_host() {
    let with_peers = |peers| from_file(format!("{CLUSTER}node_id = 2\npeers = {peers}"));
    let settings = with_peers("' 1 = a:1, 2=[fd00::2]:2,'");
    let expected = [(1, "a:1".into()), (2, "[fd00::2]:2".into())];
    assert_eq!(settings.peers, expected.into());
    assert_eq!(settings.advertised_host, "fd00::2");
    assert!(settings.warnings[0].contains("peer_addr"));
    assert_eq!(settings, with_peers("['1=a:1', '2=[fd00::2]:2']"));
}

#[test]
fn a_cluster_must_be_complete_and_consistent() {
    assert_mentions(load("peers = '1=a:1'", &[], &[]), &["needs database_url"]);
    let without_secret = load("peers = '1=a:1'\ndatabase_url = 'postgres://db'", &[], &[]);
    assert_mentions(without_secret, &["needs cluster_secret"]);
    for (peers, cause) in [
        ("2=a:1,3=b:1", "one of 2, 3"),
        ("1=a:1,1=b:1", "id 1 appears twice"),
        ("1=a:1,2=A:1", "same address"),
        ("1=a:1,2=b", "entry 2"),
    ] {
        assert_mentions(load(CLUSTER, &[], &["--peers", peers]), &[cause]);
    }
}

#[test]
fn a_key_that_would_have_no_effect_names_the_one_that_it_needs() {
    let (client_ca, oauth) = ("amqp_client_ca_file", "oauth_resource_server_id");
    for (key, value, needed) in [
        ("amqp_requires_client_cert", "true", client_ca),
        ("amqp_cert_login_from", "'common_name'", client_ca),
        ("oauth_issuer", "'https://login.invalid'", oauth),
        ("oauth_verifies_audience", "false", oauth),
        ("oauth_scope_claims", "['roles']", oauth),
        ("oauth_username_claims", "['email']", oauth),
        (oauth, "'rabbitmq'", "just one of oauth_issuer"),
    ] {
        let refused = load(format!("{key} = {value}"), &[], &[]);
        assert_mentions(refused, &[key, &format!("needs {needed}")]);
    }
}

#[test]
fn only_a_password_allows_listening_beyond_loopback() {
    for (key, _) in from_file("").addresses() {
        let file = format!("{key} = '0.0.0.0:1'");
        assert_mentions(load(&file, &[], &[]), &[key, "set admin_password"]);
        let with_password = load(&file, &[], &["--admin-password", "x"]).unwrap();
        assert!(!with_password.is_local_mode());
    }
}

#[test]
fn every_key_is_documented_with_its_default() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md"))
        .unwrap();
    for key in KEYS {
        let default = key.default.map(|default| format!(" `{default}` |"));
        let row = format!("| `{}` |{}", key.name, default.unwrap_or_default());
        assert!(page.contains(&row), "docs/settings.md lacks {row}");
    }
    let table = page
        .lines()
        .skip_while(|line| *line != "## Keys")
        .skip(1)
        .take_while(|line| !line.starts_with('#'));
    let mut listed = table.filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let unknown = listed.find(|name| !KEYS.iter().any(|key| key.name == *name));
    assert_eq!(unknown, None);
}
