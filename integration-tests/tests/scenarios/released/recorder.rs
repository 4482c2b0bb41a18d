//! Records a release. Use the oldest PostgreSQL that is supported, since a dump is made for later ones:
//!
//! ```sh
//! RELEASED_POSTERN=/path/to/postern integration-tests/run released::recorder -- --ignored
//! ```

use std::path::Path;
use std::{env, fs};

use postern_integration_tests::{Cluster, Node, scratch_folder, wait_until};
use serde_json::json;

use super::program::Program;
use super::recording::{RaftFolder, Recording};
use super::{catalog, fixtures, messages, shown, stranded, surface, unfinished, upgrade};

/// Without a released program it rehearses with today's, and keeps nothing.
#[test]
#[ignore = "is run once for each release"]
fn a_program_opens_what_is_recorded_of_it() {
    let Some(path) = env::var_os("RELEASED_POSTERN") else {
        return record(&Program::todays(), scratch_folder().path());
    };
    let program = Program(path.into());
    let version = program.version();
    record(&program, &fixtures().join(&version));
    if version == stranded::RELEASE {
        stranded::record(&program);
    }
}

fn record(program: &Program, release: &Path) {
    let recording = record_data(program, &release.join(upgrade::FOLDER));
    // What fails here is the recording's fault, and no later program's.
    upgrade::open_and_check(program, &recording, RaftFolder::Recorded);
    upgrade::open_and_check(program, &recording, RaftFolder::Empty);

    let lines: String = surface::of(program)
        .into_iter()
        .map(|line| line + "\n")
        .collect();
    fs::write(release.join(surface::FILE), lines).unwrap();
}

fn record_data(program: &Program, folder: &Path) -> Recording {
    let mut cluster = Cluster::new(1);
    let mut notes = json!({});
    cluster.set("admin_password", "guest");
    // A statement that is held up must still be waiting at the kill.
    cluster.set("database_timeout", "10m");

    cluster.set("raft_snapshot_interval", "1");
    program.start(&mut cluster[1]);
    notes["keys"][catalog::IN_SNAPSHOT] = catalog::fill(&cluster[1], catalog::IN_SNAPSHOT);
    notes["leased_id"] = unfinished::lease_a_message(&cluster[1]);
    wait_until("the snapshot has every entry", || {
        entries_after_snapshot(&cluster[1]) == 0
    });
    cluster[1].stop();

    cluster.set("raft_snapshot_interval", "1000000");
    program.start(&mut cluster[1]);
    notes["keys"][catalog::IN_LOG] = catalog::fill(&cluster[1], catalog::IN_LOG);
    let _consumer = messages::fill(&cluster);
    unfinished::declare(&cluster[1]);
    notes["api"] = shown::by_the_api(&cluster[1]);
    assert!(cluster[1].metrics().get("postern_raft_snapshot_index") > 0);
    assert!(entries_after_snapshot(&cluster[1]) > 30);

    unfinished::begin_and_kill(&mut cluster);
    notes["views"] = shown::by_the_views(&cluster.postgres, 0);
    Recording::save(folder, &cluster.postgres, &cluster[1].data_dir(), notes)
}

fn entries_after_snapshot(node: &Node) -> u64 {
    let metrics = node.metrics();
    metrics.get("postern_raft_applied_index") - metrics.get("postern_raft_snapshot_index")
}
