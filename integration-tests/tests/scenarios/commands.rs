//! `postern publish`, `consume` and `bench`.

use std::collections::BTreeSet;
use std::process::Stdio;

use postern_integration_tests::{Cluster, Node, run, wait_for, wait_until};
use serde_json::{Value, json};

use crate::database::stall_inserts;

#[test]
fn any_lines_come_out_as_they_went_in() {
    let cluster = Cluster::start(1);
    let command = |arguments: &[&str], input: &[u8]| run(&mut cluster[1].command(arguments), input);
    command(
        &["publish", "--queue", "q"],
        b"\"quoted\"\n\n\xff\x00binary\r\n12\nleft\nno newline",
    )
    .output();
    assert_eq!(
        command(&["consume", "--queue", "q", "--count", "4"], b"").stdout,
        b"\"quoted\"\n\n\xff\x00binary\r\n12\n"
    );
    let mut client = cluster[1].client();
    client.consume("q", 1);
    let next = client.delivery();
    assert_eq!(
        json!([next["body"], next["redelivered"]]),
        json!(["left", false])
    );
}

#[test]
fn publish_names_the_line_that_failed() {
    let cluster = Cluster::start(1);
    let command = |arguments: &[&str], input: &[u8]| run(&mut cluster[1].command(arguments), input);
    command(
        &["publish", "--queue", "q", "--json"],
        b"{\"a\": 1}\n{oops\n3\n",
    )
    .fails_with("line 2 was not published");
    assert_eq!(cluster[1].client().drain("q"), [json!({ "a": 1 })]);
    command(&["publish", "--queue", "q"], &[b'x'; 2 << 20]).fails_with("does not fit");
    command(&["publish", "--exchange", "e"], b"m\n").fails_with("there is no exchange");
    cluster[1].client().declare_fanout("e", &[]);
    command(&["publish", "--exchange", "e"], b"m\n").fails_with("no queue takes it");
    command(&["publish", "--queue", "q", "--password", "wrong"], b"").fails_with("ERR_AUTH_FAILED");
    run(&mut Node::new(1).command(&["consume", "--queue", "q"]), b"").fails_with("postern dev");
}

#[test]
fn bench_accounts_for_every_message_and_cleans_up() {
    let cluster = Cluster::start(1);
    let amqp = format!(
        "--amqp {} --publishers 2 --consumers 2",
        cluster[1].amqp_address()
    );
    let large = format!("{amqp} --size 140000 --window 5 --queue-type classic");
    let [queues, fanout, topics, keys] = [
        "--queues 3",
        "--queues 3 --fanout",
        "--queues 2 --topic-bindings 120",
        "--fanout --keys 7",
    ]
    .map(|options| format!("{amqp} {options}"));
    for options in [
        &queues,
        &fanout,
        &topics,
        &keys,
        "--queues 2",
        "--publishers 3 --consumers 2 --window 50",
        "--encoding json --rate 2000 --size 24",
        &amqp,
        &large,
    ] {
        let mut bench = cluster[1].command(&["bench", "--json", "--messages", "1000"]);
        let report: Value =
            serde_json::from_str(&run(bench.args(options.split(' ')), b"").output()).unwrap();
        assert_eq!(
            ["confirmed", "received", "duplicates", "lost"].map(|key| report[key].clone()),
            [1000, if options == fanout { 3000 } else { 1000 }, 0, 0]
        );
        assert!(report["delivery_latency_ms"]["p99"].as_f64() > Some(0.0));
    }
    let bench = |options: &[&str]| run(cluster[1].command(&["bench", "--amqp"]).args(options), b"");
    bench(&[cluster[1].amqp_address(), "--password", "wrong"]).fails_with("403");
    bench(&[cluster[1].address()]).fails_with("not AMQP");
    wait_until("the temporary queues are gone", || {
        cluster.postgres.rows_in("queues") == 0
    });
    for verb in ["--fill", "--drain"] {
        bench(&[
            cluster[1].amqp_address(),
            verb,
            "q",
            "--messages",
            "500",
            "--publishers",
            "3",
        ])
        .output();
    }
    cluster.wait_for_queue("q", "acked_total", 500);
}

#[test]
fn bench_fails_when_a_message_does_not_arrive() {
    let cluster = Cluster::start(1);
    let (mut thief, stall) = (cluster[1].client(), stall_inserts(&cluster, "true"));
    let mut command = cluster[1].command(&["bench", "--messages", "10"]);
    let bench = std::thread::spawn(move || run(&mut command, b""));
    let queue = wait_for("its queue exists", || {
        Some(
            cluster
                .metrics()
                .0
                .split_once("queue=\"")?
                .1
                .split_once('"')?
                .0
                .to_owned(),
        )
    });
    thief.send("CONSUME", json!({ "queueName": queue }));
    cluster.wait_for_queue(&queue, "consumers", 2);
    drop(stall);
    bench
        .join()
        .unwrap()
        .fails_with("1 confirmed messages did not arrive");
}

#[test]
fn consume_into_a_blocked_pipe_kills_no_message() {
    let cluster = Cluster::start_with(1, &[("native_ack_timeout", "2s")]);
    let lines: BTreeSet<_> = (0..400).map(|number| format!("{number:0500}")).collect();
    cluster[1].client().declare("q");
    cluster[1].client().publish_all("q", lines.clone());
    let mut command = cluster[1].command(&["consume", "--queue", "q", "--idle-timeout", "2s"]);
    let consume = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("it has begun", || {
        cluster.metrics().of_queue("q", "delivered_total") > Some(0)
    });
    cluster.wait_for_queue("q", "consumers", 0);
    cluster.wait_for_queue("q", "messages_unacked", 0);
    let output = consume.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect::<BTreeSet<_>>()
            == lines
    );
    assert_eq!(cluster.postgres.rows_in("messages"), 0);
}

#[test]
fn a_refused_login_names_the_user_and_says_how_to_give_another() {
    let cluster = Cluster::start(1);
    let mut command = cluster[1].command(&["cluster", "status"]);
    command.envs([("POSTERN_USER", "ada"), ("POSTERN_PASSWORD", "wrong")]);
    run(&mut command, b"").fails_with("tried the user \"ada\"; give --user and --ask-password");
}
