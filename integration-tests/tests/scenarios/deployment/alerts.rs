//! The stock alerts, their own tests, and the runbook to which they link.

use std::collections::BTreeSet;
use std::process::Command;

use postern_integration_tests::{postern, run};

use super::{deployed, read};

const RUNBOOK: &str = "docs/guides/runbook.md";

#[test]
fn promtool_passes_a_test_of_every_alert() {
    let promtool = |arguments: [&str; 2], file| {
        run(
            Command::new("promtool")
                .args(arguments)
                .arg(deployed("prometheus").join(file)),
            b"",
        )
        .output()
    };
    promtool(["check", "config"], "prometheus.yml");
    promtool(["test", "rules"], "alerts.test.yml");
    // A case that expects an alert is written as a block, and one that expects none on one line.
    let named = |file, key: &str| {
        BTreeSet::from_iter(
            read(file)
                .lines()
                .filter_map(|line| Some(line.trim().strip_prefix(key)?.to_owned())),
        )
    };
    let alerts = named("prometheus/alerts.yml", "- alert: ");
    assert!(!alerts.is_empty());
    assert_eq!(named("prometheus/alerts.test.yml", "- alertname: "), alerts);
}

#[test]
fn every_alert_links_to_its_own_section_of_the_runbook() {
    let rules = read("prometheus/alerts.yml");
    let mut alerts = BTreeSet::new();
    for rule in rules.split("- alert: ").skip(1) {
        let name = rule.lines().next().unwrap();
        let link = format!("runbook_url: {RUNBOOK}#{}\n", name.to_lowercase());
        assert!(rule.contains(&link), "{name} lacks {link}");
        alerts.insert(name);
    }
    assert!(!alerts.is_empty());
    let runbook = read(&format!("../{RUNBOOK}"));
    let sections = runbook.lines().filter_map(|line| line.strip_prefix("### "));
    assert_eq!(BTreeSet::from_iter(sections), alerts);
}

/// The words of a shell command, in which only single quotes may enclose spaces.
fn words_of(command: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, piece) in command.split('\'').enumerate() {
        if index % 2 == 1 {
            words.push(piece);
        } else {
            words.extend(piece.split_whitespace());
        }
    }
    words
}

#[test]
fn the_commands_and_flags_that_the_runbook_and_the_alerts_name_exist() {
    let pages = read(&format!("../{RUNBOOK}")) + &read("prometheus/alerts.yml");
    // Each stands on a line of its own, or between backticks.
    let commands: BTreeSet<&str> = pages
        .split(['\n', '`'])
        .filter_map(|piece| piece.trim().strip_prefix("postern "))
        .map(|command| command.split(" #").next().unwrap())
        .collect();
    assert!(commands.len() > 20);
    for command in commands {
        // Help is printed only if every word before it was understood.
        let help = run(postern(&words_of(command)).arg("--help"), b"");
        assert!(help.status.success(), "postern {command}: {}", help.stderr);
    }
}
