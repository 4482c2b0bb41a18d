//! Today's program on what each release left at a `kill -9`.

use postern_integration_tests::wait_until;
use serde_json::Value;

use super::program::Program;
use super::recording::{RaftFolder, Recording, Restored};
use super::{catalog, fixtures, messages, releases, shown, unfinished};

pub const FOLDER: &str = "killed";
/// Each serving node of 0.1.0 shares this advisory lock, whatever today's program calls its own.
const RELEASED_SERVING_LOCK: i64 = i64::from_be_bytes(*b"postern\0");

fn recordings() -> impl Iterator<Item = Recording> {
    releases()
        .into_iter()
        .map(|release| Recording::at(&release.join(FOLDER)))
}

#[test]
fn a_releases_database_and_raft_folder_open_with_everything_in_them() {
    for recording in recordings() {
        open_and_check(&Program::todays(), &recording, RaftFolder::Recorded);
    }
}

#[test]
fn a_releases_database_alone_opens_with_everything_in_it() {
    for recording in recordings() {
        open_and_check(&Program::todays(), &recording, RaftFolder::Empty);
    }
}

#[test]
fn a_node_refuses_to_migrate_while_a_released_one_serves() {
    let recording = Recording::at(&fixtures().join("0.1.0").join(FOLDER));
    let mut cluster = recording.restore(RaftFolder::Recorded).cluster;
    let released_migrations = cluster.postgres.rows_in("migrations");
    let mut released_node = cluster.postgres.session();
    released_node.execute(&format!(
        "SELECT pg_advisory_lock_shared({RELEASED_SERVING_LOCK})"
    ));

    cluster[1].spawn();
    assert_eq!(cluster[1].process().wait().code(), Some(1));
    assert!(cluster[1].process().log().contains("stop every node"));
    assert_eq!(cluster.postgres.rows_in("migrations"), released_migrations);

    released_node.execute("SELECT pg_advisory_unlock_all()");
    cluster[1].start();
    assert!(cluster.postgres.rows_in("migrations") > released_migrations);
    assert_eq!(cluster[1].client().drain("expiring"), ["still fresh"]);
}

#[test]
fn a_role_that_could_publish_gets_the_new_forms_of_publishing_and_nothing_else() {
    let recording = Recording::at(&fixtures().join("0.1.0").join(FOLDER));
    let mut cluster = recording.restore(RaftFolder::Recorded).cluster;
    cluster.postgres.sql(
        "CREATE ROLE \"the app\"; CREATE ROLE onlooker; GRANT USAGE ON SCHEMA postern TO \"the app\", onlooker;
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA postern TO \"the app\"",
    );
    cluster[1].start();
    let is_denied = |role: &str, call: &str| {
        let statement = format!("SET ROLE \"{role}\"; SELECT postern.{call}");
        let ran = cluster.postgres.try_sql(&statement);
        ran.stderr.contains("permission denied")
    };
    let mut client = cluster[1].client();
    client.declare("new");
    client.consume("new", 1);
    for call in [
        "publish('', 'new', '1'::jsonb)",
        "publish('', 'new', '1'::json, priority => 1)",
        "publish_many('', 'new', ARRAY[1])",
    ] {
        assert!(is_denied("onlooker", call), "{call}");
        assert!(!is_denied("the app", call), "{call}");
        assert_eq!(client.take_acked()["body"], 1);
    }
    for call in ["ack('')", "cancel(NULL)", "replay_failed(1)"] {
        assert!(is_denied("the app", call), "{call}");
    }
}

/// The first release showed null in place of AMQP's headers, which was wrong.
fn without_null_headers(mut views: Value) -> Value {
    for row in views["message_contents"].as_array_mut().unwrap() {
        let row = row.as_object_mut().unwrap();
        row.retain(|column, value| column != "headers" || !value.is_null());
    }
    views
}

pub fn open_and_check(program: &Program, recording: &Recording, raft_folder: RaftFolder) {
    let Restored {
        mut cluster,
        shift_seconds,
    } = recording.restore(raft_folder);
    let notes = &recording.notes;
    // The checks log in with the recorded password, which this must not replace.
    cluster.set("admin_password", "only for a new database");
    program.start(&mut cluster[1]);

    // These come first, since the other checks add to the audit trail and take the messages.
    shown::assert_kept(
        &without_null_headers(notes["views"].clone()),
        &shown::by_the_views(&cluster.postgres, shift_seconds),
        "views",
    );
    unfinished::check(&cluster, &notes["leased_id"], raft_folder);
    shown::assert_kept(&notes["api"], &shown::by_the_api(&cluster[1]), "api");

    messages::check(&cluster);
    for name in [catalog::IN_SNAPSHOT, catalog::IN_LOG] {
        catalog::check(&cluster[1], name, &notes["keys"][name]);
    }
    let left =
        "SELECT count(*) FROM postern.message_metadata WHERE vhost = '/' AND queue <> 'stream'";
    wait_until("no message is left over", || {
        cluster.postgres.number(left) == 0
    });
}
