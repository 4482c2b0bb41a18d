//! Reads commands, flags and settings from a program's help, which is all that a released one tells of them.

use super::program::Program;

/// Of one command and all below it.
pub fn facts(program: &Program, path: &[&str]) -> Vec<String> {
    let help = program.output(&[path, &["-h"]].concat());
    let command = [&["command", "postern"], path].concat().join(" ");
    let mut found = vec![command.clone()];
    for section in help.split("\n\n") {
        let Some((heading, body)) = section.split_once(":\n") else {
            continue;
        };
        for (index, entry) in entries(body).iter().enumerate() {
            let name = entry.split_whitespace().next().unwrap();
            match heading {
                "Commands" if name == "help" => {}
                "Commands" => found.extend(facts(program, &[path, &[name]].concat())),
                "Arguments" => found.extend(with_notes(
                    format!("{command} argument {}", index + 1),
                    entry,
                )),
                _ if heading.starts_with("Settings") => {
                    found.extend(
                        flags(entry).flat_map(|flag| with_notes(format!("setting {flag}"), entry)),
                    );
                    found.extend(flags(entry).map(|flag| format!("{command} {flag}")));
                }
                _ => found.extend(
                    flags(entry).flat_map(|flag| with_notes(format!("{command} {flag}"), entry)),
                ),
            }
        }
    }
    found
}

/// A line that is indented further than any flag continues the entry before it.
fn entries(section: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in section.lines().filter(|line| !line.trim().is_empty()) {
        match entries.last_mut() {
            Some(entry) if line.starts_with("        ") => entry.push_str(line),
            _ => entries.push(line.to_owned()),
        }
    }
    entries
}

/// The short and the long one.
fn flags(entry: &str) -> impl Iterator<Item = &str> {
    entry
        .split_whitespace()
        .take_while(|word| word.starts_with('-'))
        .map(|word| word.trim_end_matches(','))
}

/// The subject, and a fact for each note in brackets, such as `[default: 30s]`.
fn with_notes(subject: String, entry: &str) -> Vec<String> {
    let note = |label: &str| {
        Some(
            entry
                .split_once(&format!("[{label}: "))?
                .1
                .split_once(']')?
                .0,
        )
    };
    let mut facts = Vec::new();
    if let Some(default) = note("default") {
        facts.push(format!("{subject} default {default}"));
    }
    if let Some(variable) = note("env") {
        facts.push(format!(
            "{subject} variable {}",
            variable.split('=').next().unwrap()
        ));
    }
    if let Some(values) = note("possible values") {
        facts.extend(
            values
                .split(", ")
                .map(|value| format!("{subject} value {value}")),
        );
    }
    facts.push(subject);
    facts
}
