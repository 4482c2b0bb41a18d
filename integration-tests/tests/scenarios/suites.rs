//! Runs the suites that are written in other languages. Each starts clusters of its own.

use std::process::Command;

use postern_integration_tests::{postern_program, run};

fn play(folder: &str, program: &str, arguments: &[&str]) {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(format!("{}/../{folder}", env!("CARGO_MANIFEST_DIR")));
    let finished = run(command.env("POSTERN_PROGRAM", postern_program()), b"");
    println!(
        "{}{}",
        finished.stderr,
        String::from_utf8_lossy(&finished.stdout)
    );
    assert!(finished.status.success());
}

#[test]
fn the_go_sdk() {
    // Go's cache would not notice a new broker.
    play("protocol/clients/go", "go", &["test", "-count=1", "./..."]);
}

#[test]
fn the_node_sdk() {
    play("protocol/clients/node", "npm", &["test"]);
}

#[test]
fn the_console_in_chromium() {
    play("integration-tests/console", "npm", &["test"]);
}

#[test]
fn the_guides_examples() {
    let pytest = [
        "-m",
        "pytest",
        "--quiet",
        "--maxfail=2",
        "--noconftest",
        "test_guides.py",
    ];
    let python = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../target/amqp-clients/venv/bin/python"
    );
    play("integration-tests/amqp", python, &pytest);
}
