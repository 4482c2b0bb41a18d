//! Parts of the sentences in which operators are told what will happen, and what did.

use std::fmt::Display;

const MOST_NAMED: usize = 5;

pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Such as `queues "a", "b" and 7 more`.
pub fn named(noun: &str, names: &[impl AsRef<str>]) -> String {
    let first = names
        .iter()
        .take(MOST_NAMED)
        .map(|name| format!("{:?}", name.as_ref()));
    let first = Vec::from_iter(first).join(", ");
    match names.len() {
        1 => format!("{noun} {first}"),
        count if count <= MOST_NAMED => format!("{noun}s {first}"),
        count => format!("{noun}s {first} and {} more", count - MOST_NAMED),
    }
}
