//! A queue and a stream whose states have passed over live rows. After a switchover, one release went on
//! reading from the old primary, and took an empty page to mean that the messages were gone.

use std::path::PathBuf;

use postern_integration_tests::{Cluster, Node, Postgres, each, wait_until};
use serde_json::{Value, json};

use super::fixtures;
use super::program::Program;
use super::recording::{RaftFolder, Recording};
use crate::database::wait_for_waiter;

pub const RELEASE: &str = "0.1.0";
const IN_QUEUE: u64 = 101;
const IN_STREAM: u64 = 20;

fn folder() -> PathBuf {
    fixtures().join(RELEASE).join("stranded")
}

#[test]
fn what_a_switchover_left_stranded_is_delivered_after_the_upgrade() {
    for raft_folder in [RaftFolder::Recorded, RaftFolder::Empty] {
        let mut cluster = Recording::at(&folder()).restore(raft_folder).cluster;
        cluster[1].start();
        assert_eq!(
            cluster[1].client().drain("queue"),
            Vec::from_iter(0..=IN_QUEUE)
        );
        for series in ["messages_ready", "bytes"] {
            cluster.wait_for_queue("queue", series, 0);
        }

        // A new message takes the next offset, and not a stranded one's.
        cluster[1].client().publish("stream", IN_STREAM);
        let messages = whole_stream(&cluster[1]);
        let numbers = 0..=IN_STREAM;
        assert_eq!(each(&messages, "offset"), Value::from_iter(numbers.clone()));
        assert_eq!(
            each(&messages, "payload"),
            Value::from_iter(numbers.map(|number| number.to_string()))
        );
        cluster.wait_for_queue("stream", "messages_ready", IN_STREAM + 1);
    }
}

pub fn record(program: &Program) {
    let mut cluster = Cluster::new(1);
    let mut standby = Postgres::empty();
    standby.follow(&cluster.postgres);
    let hosts = format!(
        "127.0.0.1:{},127.0.0.1:{}",
        cluster.postgres.port, standby.port
    );
    cluster.set(
        "database_url",
        &format!("postgres://postern@{hosts}/postgres"),
    );
    cluster.set("database_timeout", "10m");
    program.start(&mut cluster[1]);
    // Only a leader's readers ever write, to delete old keys, and that error would send them to the new primary.
    // With the deletion held up, this node reads as any follower would.
    let mut lock = cluster.postgres.session();
    lock.execute("BEGIN; LOCK postern.seen_keys IN EXCLUSIVE MODE");
    wait_for_waiter(&cluster.postgres, "relation");
    let mut client = cluster[1].client();
    client.declare("queue");
    client.declare_with("stream", json!({ "x-queue-type": "stream" }));
    client.publish("queue", "taken before");
    assert_eq!(client.drain("queue"), ["taken before"]);

    switch_over(&cluster.postgres, &standby);
    client.publish_all("queue", 0..IN_QUEUE);
    let consumer = client.consume("queue", 1);
    client.publish("queue", "overtakes them");
    assert_eq!(
        client.take_acked()["body"],
        "overtakes them",
        "the program has not stranded the queue"
    );
    client.ok("CANCEL", json!({ "consumerTag": consumer }));
    client.publish("queue", IN_QUEUE);
    for number in 0..IN_STREAM {
        client.publish("stream", number);
    }
    cluster[1].kill();
    let recording = Recording::save(&folder(), &standby, &cluster[1].data_dir(), json!({}));

    // With one database and a new start, only what is stored can be at fault.
    let mut cluster = recording.restore(RaftFolder::Recorded).cluster;
    program.start(&mut cluster[1]);
    assert_eq!(cluster[1].client().drain("queue"), [IN_QUEUE]);
    assert!(
        whole_stream(&cluster[1])[0]["offset"] != 0,
        "the program has not stranded the stream"
    );
    assert_eq!(cluster.postgres.rows_in("messages"), IN_QUEUE + IN_STREAM);
}

/// The old primary stays up, and keeps its sessions.
fn switch_over(primary: &Postgres, standby: &Postgres) {
    primary.sql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
    wait_until("the primary is read-only", || {
        primary.sql("SHOW transaction_read_only") == "on"
    });
    let end = primary.sql("SELECT pg_current_wal_flush_lsn()");
    let has_caught_up = format!("SELECT pg_last_wal_replay_lsn() >= '{end}'");
    wait_until("the standby has caught up", || {
        standby.sql(&has_caught_up) == "t"
    });
    assert_eq!(standby.sql("SELECT pg_promote()"), "t");
}

fn whole_stream(node: &Node) -> Value {
    node.api()
        .get("queues/%2F/stream/stream?start=first")
        .expect(200)["messages"]
        .take()
}
