//! Regular expressions over names, in RabbitMQ's syntax, PCRE.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Steps and not time, so that every node gives up on the same names. After the group, a pattern cannot raise it.
const STEP_LIMIT: &str = "(*LIMIT_MATCH=10000)(?:)";

/// A regular expression that may match any part of a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    engine: Engine,
}

#[derive(Clone, Debug)]
enum Engine {
    /// Takes most patterns, and never has to give up.
    Linear(Regex),
    Backtracking(pcre2::bytes::Regex),
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidPattern(String);

impl Pattern {
    /// A name that takes too many steps does not match.
    pub fn matches(&self, name: &str) -> bool {
        match &self.engine {
            Engine::Linear(regex) => regex.is_match(name),
            Engine::Backtracking(regex) => regex.is_match(name.as_bytes()).unwrap_or(false),
        }
    }

    /// What matches just this text, within a pattern.
    pub fn escape(text: &str) -> String {
        regex::escape(text)
    }
}

impl TryFrom<String> for Pattern {
    type Error = InvalidPattern;

    fn try_from(text: String) -> Result<Self, InvalidPattern> {
        let linear = RegexBuilder::new(&text)
            .size_limit(MAX_COMPILED_BYTES)
            .build();
        let engine = match linear {
            Ok(regex) if !reads_otherwise_in_pcre(&text) => Engine::Linear(regex),
            // A stored pattern must open, even if only the linear engine takes it.
            linear => {
                backtracking(&text).or_else(|error| linear.map(Engine::Linear).or(Err(error)))?
            }
        };
        Ok(Self { text, engine })
    }
}

/// The linear engine has meanings of its own for these: word boundaries, sets within sets, and repeated repetitions.
fn reads_otherwise_in_pcre(text: &str) -> bool {
    let others = [
        r"\<", r"\>", r"\v", "&&", "--", "~~", "++", "*+", "?+", "}+",
    ];
    others.iter().any(|other| text.contains(other))
}

fn backtracking(text: &str) -> Result<Engine, InvalidPattern> {
    // RabbitMQ's PCRE takes the hyphen in `[\w-.]` literally, and PCRE2 refuses it.
    static ESCAPE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(\\[dDsSwW])-|\\.").ok());
    let literal_hyphen = |found: &Captures<'_>| match found.get(1) {
        Some(class) => format!(r"{}\-", class.as_str()),
        None => found[0].to_owned(),
    };
    let text = ESCAPE.as_ref().map_or(text.into(), |escape| {
        escape.replace_all(text, literal_hyphen)
    });
    let compiled = pcre2::bytes::RegexBuilder::new()
        .utf(true)
        .ucp(true)
        .build(&format!("{STEP_LIMIT}{text}"));
    compiled.map(Engine::Backtracking).map_err(|error| {
        // Its offset would count the limit too.
        let message = error.to_string();
        InvalidPattern(
            message
                .splitn(3, ": ")
                .last()
                .unwrap_or_default()
                .to_owned(),
        )
    })
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        Pattern::try_from(text.to_owned()).unwrap()
    }

    #[test]
    fn patterns_mean_what_they_mean_in_pcre() {
        for (text, matching, other) in [
            (r"^(?!amq\.).*", "jobs", "amq.gen"),
            (r"^{username}-.*|^shared$", "{username}-a", "ada-a"),
            (r"^\Qa.b\E$", "a.b", "a-b"),
            (r"^[\w-.]+$", "a-b.c", "a/b"),
            (r"^a\-b\/c\_d$", "a-b/c_d", "a-b/c-d"),
            (r"^jobs\Z", "jobs", "jobs2"),
            (r"^(\w+)\.\1$", "a.a", "a.b"),
            (r"(?<=eu\.)orders", "eu.orders", "us.orders"),
            (r"^\<a\>$", "<a>", "a"),
            (r"^(a++a|b)$", "b", "aa"),
            (r"^[a&&b]$", "&", "c"),
            (r"^\\w-(?=x)", r"\w-x", "a-x"),
        ] {
            assert!(
                pattern(text).matches(matching) && !pattern(text).matches(other),
                "{text}"
            );
        }
    }

    #[test]
    fn a_pattern_of_the_first_release_keeps_its_meaning() {
        assert!(pattern(r"^\u{e9}\w+$").matches("été"));
        assert!(pattern(r"^(a+)+b|c$").matches(&format!("{}c", "a".repeat(200))));
    }

    #[test]
    fn backtracking_ends_at_a_limit_that_a_pattern_cannot_raise() {
        let costly = pattern(r"^(?=a)(a+)+b|c$");
        assert!(costly.matches("aaac") && !costly.matches(&format!("{}c", "a".repeat(200))));
        assert!(Pattern::try_from("(*LIMIT_MATCH=9999999)a".to_owned()).is_err());
        let error = Pattern::try_from("(a".to_owned()).unwrap_err();
        assert_eq!(error.to_string(), "missing closing parenthesis");
    }
}
