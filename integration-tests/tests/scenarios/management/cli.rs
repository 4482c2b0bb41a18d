use postern_integration_tests::{Cluster, Finished, Node, each, run, scratch_folder, wait_until};
use serde_json::{Value, json};

use super::{add_user, declare, ready};

fn postern(node: &Node, words: &str) -> Finished {
    run(
        &mut node.command(&words.split(' ').collect::<Vec<_>>()),
        b"",
    )
}

#[test]
fn messages_are_sent_browsed_read_moved_and_purged_with_honest_exit_codes() {
    let cluster = Cluster::start(1);
    let (api, postern) = (cluster[1].api(), |words: &str| postern(&cluster[1], words));
    let json = |words: &str| {
        postern(&format!("{words} --json"))
            .output()
            .parse::<Value>()
            .unwrap()
    };
    declare(&api, "q", json!({}));
    declare(
        &api,
        "small",
        json!({ "x-max-length": 1, "x-overflow": "reject-publish" }),
    );
    declare(&api, "log", json!({ "x-queue-type": "stream" }));
    for body in ["\u{1b}[2J\u{9b}", "b", "c", "d"] {
        assert!(
            postern(&format!(
                "send --queue q --header a=1 --property priority=2 {body}"
            ))
            .stderr
            .contains(r#"Confirmed. Stored in queue "q"."#)
        );
    }
    postern("send --exchange amq.topic m").fails_with("returned with 312 NO_ROUTE");
    for output in [
        postern("browse q").output(),
        postern("browse q --json").output(),
    ] {
        assert!(
            output.contains("[2J") && !output.contains(['\u{1b}', '\u{9b}']),
            "{output}"
        );
    }
    assert!(
        postern("queues ^q")
            .output()
            .starts_with("/\tq\tclassic\tpostern@1\t4\t0\t")
    );
    assert_eq!(json("queues --top messages")[0]["name"], "q");
    assert!(
        postern("exchanges --vhost /")
            .output()
            .contains("/\tamq.topic\ttopic\t")
    );

    postern("read q --mode remove").fails_with("1 message would be: Deleted for good.");
    assert_eq!(
        json("read q --mode remove --yes")[0]["properties"],
        json!({ "priority": 2, "headers": { "a": "1" } })
    );
    postern("move q --to-queue small --yes").fails_with("--reason");
    postern("move q --to-queue small --yes --reason test")
        .fails_with("Moved 1 of 3 messages, and stopped: queue \"small\" is full");
    postern("send --queue small m").fails_with(r#"Refused by the full queue "small""#);
    assert_eq!(
        json("move q --to-queue log --yes --reason test")["moved"],
        2
    );
    assert_eq!(
        each(&json("read log --from 1")["messages"], "payload"),
        json!(["d"])
    );
    assert_eq!(
        each(&json("read log --from 5m")["messages"], "offset"),
        json!([0, 1])
    );
    postern("read log --mode requeue").fails_with("stream");

    postern("masking set all json:secret header:a:last4 --queue *").output();
    assert!(
        postern("browse small")
            .stderr
            .contains("Values are masked by all")
    );
    postern("purge small").fails_with("add --yes");
    assert_eq!(ready(&api, "small"), json!(["••••"]));
    postern("purge small --yes --reason tidy").output();
    assert!(
        postern("audit --limit 1")
            .output()
            .ends_with("\tguest\tqueue.purge\t/\tsmall\t\ttidy\n")
    );
    postern("purge absent --yes").fails_with("no queue");
    assert!(
        postern("completions bash")
            .output()
            .contains("--to-exchange")
    );
}

#[test]
fn status_fails_while_a_node_is_down_and_definitions_pass_through_files() {
    let mut cluster = Cluster::start(3);
    assert_eq!(
        postern(&cluster[1], "status")
            .output()
            .lines()
            .filter(|line| line.contains("\tup\t"))
            .count(),
        3
    );
    add_user(&cluster[1].api(), "ada");
    let as_ada = |password: &[u8]| {
        run(
            &mut cluster[1].command(&["queues", "--user", "ada", "--ask-password"]),
            password,
        )
    };
    as_ada(b"wrong\n").fails_with("log in");
    as_ada(b"ada\n").output();

    let (folder, source) = (
        scratch_folder(),
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/scenarios/management/definitions.json"
        ),
    );
    let definitions = |words: &[&str]| {
        run(
            &mut cluster[2].command(&[&["definitions"], words].concat()),
            b"",
        )
    };
    assert!(
        definitions(&["import", source])
            .output()
            .contains("exchanges\tlottery in shop\t")
    );
    definitions(&["import", source, "--strict"]).fails_with("not all");
    let file = folder.path().join("export.json");
    definitions(&["export", file.to_str().unwrap()]).output();
    assert_eq!(
        definitions(&["import", file.to_str().unwrap()])
            .output()
            .lines()
            .count(),
        1
    );
    assert!(
        postern(&cluster[3], "users")
            .output()
            .contains("ada\tmonitoring")
    );

    cluster[3].kill();
    wait_until("the status says so", || {
        let status = postern(&cluster[1], "status");
        status.status.code() == Some(1) && status.stderr.contains("postern@3 does not answer")
    });
}
