//! `postern serve` and `postern dev`: starting, stopping, and the private database.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use postern_integration_tests::{
    Client, Node, Postgres, free_ports, ordinary_user, postern_program, run, scratch_folder,
    wait_until,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const PID_FILE: &str = "postgresql/server/data/postmaster.pid";

fn has_private_database_running(node: &Node) -> bool {
    node.data_dir().join(PID_FILE).exists()
}

fn survive_a_kill_and_a_stop(serve: impl Fn(&Node) -> Command) {
    let mut node = Node::new(1);
    let start = |node: &mut Node| {
        node.spawn_with(&mut serve(node));
        node.wait_until_ready();
        node.client()
    };
    let mut client = start(&mut node);
    client.declare("q");
    client.publish("q", "before the kill");
    node.kill();
    start(&mut node).publish("q", "before the stop");
    node.stop();
    assert!(!has_private_database_running(&node));
    assert_eq!(
        start(&mut node).drain("q"),
        ["before the kill", "before the stop"]
    );
}

#[test]
fn the_private_database_keeps_messages_for_the_user_who_runs_the_tests() {
    survive_a_kill_and_a_stop(|node| node.command(&["serve"]));
}

#[test]
fn the_private_database_keeps_messages_for_an_ordinary_user() {
    // That user may be unable to enter the build folder.
    let folder = scratch_folder();
    let program = folder.path().join("postern");
    run(Command::new("cp").arg(postern_program()).arg(&program), b"").output();
    survive_a_kill_and_a_stop(|node| {
        let mut command = Command::new(&program);
        command.arg("serve").envs(
            node.command(&[])
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        if let Some(id) = ordinary_user() {
            command.uid(id).gid(id).current_dir("/");
        }
        command
    });
}

#[test]
fn a_private_database_that_is_killed_is_started_again() {
    let mut node = Node::new(1);
    node.start();
    let mut client = node.client();
    client.declare("q");
    client.publish("q", "before");
    let pid_file = std::fs::read_to_string(node.data_dir().join(PID_FILE)).unwrap();
    let pid = Pid::from_raw(pid_file.lines().next().unwrap().parse().unwrap()).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    wait_until("it is back", || {
        node.process().log().contains("ready again")
    });
    client.publish("q", "after");
    assert_eq!(client.drain("q"), ["before", "after"]);
}

#[test]
fn a_stop_logs_no_error_while_the_private_database_shuts_down() {
    let mut node = Node::new(1);
    node.start();
    node.stop();
    // PostgreSQL ends its sessions first, and then waits for the last of its log to be archived.
    let slow_shutdown = "archive_mode = on\narchive_command = 'sleep 2'\n";
    let settings = node
        .data_dir()
        .join(PID_FILE)
        .with_file_name("postgresql.auto.conf");
    std::fs::write(settings, slow_shutdown).unwrap();
    node.start();
    node.stop();
    let log = node.process().log();
    assert!(
        log.contains("the private PostgreSQL has stopped") && !log.contains("ERROR"),
        "{log}"
    );
}

#[test]
fn dev_runs_three_nodes_and_stops_them_with_their_database() {
    let mut dev = Node::new(1);
    dev.spawn_with(&mut dev.command(&["dev", "--nodes", "3"]));
    wait_until("it says that it is ready", || {
        dev.process().log().contains("Ready.")
    });
    let first_port: u16 = dev.address().rsplit(':').next().unwrap().parse().unwrap();
    let addresses = [0, 1, 2].map(|offset| format!("127.0.0.1:{}", first_port + offset));
    assert!(
        addresses
            .iter()
            .all(|address| dev.process().log().contains(address))
    );
    let [mut first, mut second, mut third] = addresses
        .each_ref()
        .map(|at| Client::log_in(at, "/", "guest", "guest").unwrap());
    first.declare("q");
    second.publish("q", "m");
    assert_eq!(third.drain("q"), ["m"]);
    drop((first, second, third));
    dev.stop();
    assert!(
        !has_private_database_running(&dev)
            && addresses
                .iter()
                .all(|address| TcpStream::connect(address).is_err())
    );
}

#[test]
fn a_node_that_cannot_start_says_what_to_do() {
    let mut node = Node::new(1);
    let serve = |node: &Node, flags: &[&str]| run(node.command(&["serve"]).args(flags), b"");
    let port = free_ports(1);
    node.set(
        "database_url",
        &format!("postgres://postern:hunter2@127.0.0.1:{port}/postgres"),
    );
    node.spawn();
    wait_until("the node says why it waits", || {
        node.process()
            .log()
            .contains("Check that PostgreSQL is running")
    });
    node.stop();
    assert!(!node.process().log().contains("hunter2"));

    let postgres = Postgres::start();
    serve(
        &node,
        &["--database-url", &format!("{}-missing", postgres.url())],
    )
    .fails_with("does not exist");
    serve(&node, &["--login-timeout", "soon"]).fails_with("login-timeout");
    serve(&node, &["--native-addr", &format!("0.0.0.0:{port}")]).fails_with("admin_password");
    let _taken = TcpListener::bind(node.address()).unwrap();
    serve(&node, &[]).fails_with("choose another native_addr");
}

#[test]
fn a_node_that_waits_for_its_peers_is_alive_not_ready_and_stops_cleanly() {
    let mut cluster = postern_integration_tests::Cluster::new(3);
    let node = &mut cluster[2];
    node.set("log_format", "json");
    node.spawn();
    wait_until("it says what it waits for", || {
        node.process()
            .log()
            .contains("waiting for every founding node")
    });
    assert_eq!(
        [node.probe("healthz"), node.probe("readyz")],
        [Some(200), Some(503)]
    );
    node.stop();
    for line in node.process().log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string());
    }
}
