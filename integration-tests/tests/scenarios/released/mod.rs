//! What a release has stored still opens, and what it offered is still there.
//!
//! `fixtures` has a folder for each release, which `recorder` makes by running that release's program.
//! `catalog`, `messages` and `unfinished` each put a part of it there, and check that part.

mod catalog;
mod help;
mod messages;
mod program;
mod recorder;
mod recording;
mod shown;
mod stranded;
mod surface;
mod unfinished;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use postern_integration_tests::{Web, wait_for};
use serde_json::Value;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios/released/fixtures")
}

/// The folder of each.
fn releases() -> Vec<PathBuf> {
    let folders: Vec<_> = fs::read_dir(fixtures())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!folders.is_empty(), "no release is recorded");
    folders
}

#[track_caller]
fn end_of_move(api: &Web, vhost: &str, name: &str) -> Value {
    wait_for("the move has ended", || {
        let known = api.get(&format!("moves/{vhost}/{name}")).expect(200);
        (known["state"] != "running" && !known["moved"].is_null()).then_some(known)
    })
}
