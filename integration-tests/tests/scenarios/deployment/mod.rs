//! The files in `deploy/`, read by the real tools. Only hosts, ports, paths and the pace are changed.

mod alerts;
mod compose;
mod live_stack;
mod prometheus;
mod samples;
mod site;

use std::path::{Path, PathBuf};

use serde_json::Value;

const PASSWORD: &str = "a-password";

fn deployed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../deploy")
        .join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(deployed(name)).unwrap()
}

#[track_caller]
fn swap(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from} is not in {text}");
    text.replace(from, to)
}

#[track_caller]
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
