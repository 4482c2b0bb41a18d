//! One topic's name, or a wildcard topic.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Topic;
use crate::matches_with_wildcards;

/// A topic's name, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct TopicPattern(String);

impl TryFrom<String> for TopicPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Topic::try_from(text.replace('*', "-")).map(|_| Self(text))
    }
}

impl Deref for TopicPattern {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl TopicPattern {
    pub fn has_wildcard(&self) -> bool {
        self.0.contains('*')
    }

    /// `None` if it has a wildcard.
    pub fn topic(&self) -> Option<Topic> {
        self.0.clone().try_into().ok()
    }

    /// Groups and dead-letter topics hold second copies, so a wildcard takes them in only if it is spelt like them.
    pub fn matches(&self, name: &str) -> bool {
        let holds_dead_letters = |name| Topic::source_of_dead_letters(name).is_some();
        (!name.contains("::") || self.0.contains("::"))
            && (!holds_dead_letters(name) || holds_dead_letters(&self.0))
            && matches_with_wildcards(self.0.split('*'), name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_leaves_out_groups_and_dead_letters_unless_it_names_them() {
        let topics = ["a.b", "a.b::g", "a.b.dlq"];
        for (pattern, expected) in [
            ("*", [true, false, false]),
            ("a.*", [true, false, false]),
            ("a.*::g", [false, true, false]),
            ("a.b::g", [false, true, false]),
            ("*.dlq", [false, false, true]),
            ("a-*", [false; 3]),
        ] {
            let pattern = TopicPattern::try_from(pattern.to_owned()).unwrap();
            let found = topics.map(|name| pattern.matches(name));
            assert_eq!(found, expected, "{pattern:?}");
        }
    }
}
