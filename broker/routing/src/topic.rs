//! Routes by patterns of dot-separated words, where `*` is one word and `#` is any number.
//!
//! The patterns form a trie, and a key walks all of its matching branches at once. So the cost is at most
//! the key's words times the trie's nodes, however many `#` there are.

use std::collections::HashMap;

use postern_catalog::Binding;
use postern_protocol::{Dialect, Message};

use crate::router::{Bound, Destinations, Route, Router, distinct};

#[derive(Default)]
pub struct Topic {
    trie: Trie,
    for_empty_key: Bound,
}

/// The empty key is one empty word to a native binding, and no word at all to an AMQP one.
fn matches_empty_key(binding: &Binding) -> bool {
    let pattern = &binding.routing_key;
    let words = Vec::from_iter(pattern.split('.').filter(|word| *word != "#"));
    match binding.dialect {
        Dialect::Native => matches!(words[..], [] | ["" | "*"]),
        _ => pattern.is_empty() || words.is_empty(),
    }
}

/// A branch stays when its bindings have gone, until the exchange is compiled anew.
struct Trie(Vec<Branch>);

#[derive(Default)]
struct Branch {
    /// Indexes of the branches that follow, by the pattern's next word.
    words: HashMap<String, usize>,
    is_hash: bool,
    bound: Bound,
}

impl Default for Trie {
    fn default() -> Self {
        Self(vec![Branch::default()])
    }
}

impl Trie {
    /// What is bound with this pattern.
    fn at(&mut self, pattern: &str) -> &mut Bound {
        let mut at = 0;
        for word in pattern.split('.') {
            let fresh = self.0.len();
            at = *self.0[at].words.entry(word.to_owned()).or_insert(fresh);
            if at == fresh {
                self.0.push(Branch {
                    is_hash: word == "#",
                    ..Branch::default()
                });
            }
        }
        &mut self.0[at].bound
    }

    fn matching(&self, key: &str) -> Destinations {
        let mut active = self.with_empty_hashes([0].into_iter());
        for word in key.split('.') {
            active = self.with_empty_hashes(active.iter().flat_map(|at| {
                let branch = &self.0[*at];
                let itself = branch.is_hash.then_some(at);
                let next = [branch.words.get(word), branch.words.get("*"), itself];
                next.into_iter().flatten().copied()
            }));
        }
        let ends = active
            .into_iter()
            .map(|at| &self.0[at].bound)
            .filter(|bound| !bound.is_empty());
        distinct(ends.flat_map(|bound| bound.destinations().iter().copied()))
    }

    /// Adds the branches that are reached by letting `#` stand for no words.
    fn with_empty_hashes(&self, reached: impl Iterator<Item = usize>) -> Vec<usize> {
        let hashes_after =
            |at| std::iter::successors(Some(at), |at: &usize| self.0[*at].words.get("#").copied());
        let mut all: Vec<_> = reached.flat_map(hashes_after).collect();
        all.sort_unstable();
        all.dedup();
        all
    }
}

impl Router for Topic {
    fn add(&mut self, Route { to, binding, .. }: &Route) {
        self.trie.at(&binding.routing_key).add(*to);
        if matches_empty_key(binding) {
            self.for_empty_key.add(*to);
        }
    }

    fn remove(&mut self, Route { to, binding, .. }: &Route) {
        self.trie.at(&binding.routing_key).remove(*to);
        if matches_empty_key(binding) {
            self.for_empty_key.remove(*to);
        }
    }

    fn route(&self, key: &str, _: &Message) -> Destinations {
        if key.is_empty() {
            self.for_empty_key.destinations().clone()
        } else {
            self.trie.matching(key)
        }
    }
}

#[cfg(test)]
mod tests {
    use postern_catalog::Id;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
        match pattern {
            [] => key.is_empty(),
            ["#", rest @ ..] => (0..=key.len()).any(|skipped| by_definition(rest, &key[skipped..])),
            [word, rest @ ..] => {
                key.first().is_some_and(|first| ["*", first].contains(word))
                    && by_definition(rest, &key[1..])
            }
        }
    }

    fn words() -> impl Strategy<Value = Vec<&'static str>> {
        let word = prop::sample::select(vec!["a", "b", "", "a*", "*", "#"]);
        prop::collection::vec(word, 1..6)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn the_trie_agrees_with_the_definition(patterns in prop::collection::vec(words(), 1..20), key in words()) {
            let mut topic = Trie::default();
            (0..).zip(&patterns).for_each(|(queue, pattern)| topic.at(&pattern.join(".")).add(Id(queue)));
            let expected = (0..).zip(&patterns).filter(|(_, pattern)| by_definition(pattern, &key));
            prop_assert_eq!(topic.matching(&key.join(".")), expected.map(|(queue, _)| Id(queue)).collect());
        }
    }

    #[test]
    fn a_pattern_of_many_hashes_is_not_exponential() {
        let mut topic = Trie::default();
        topic.at(&format!("{}x", "#.".repeat(100))).add(Id(1));
        assert!(topic.matching(&"a.".repeat(120)).is_empty());
        assert_eq!(*topic.matching(&format!("{}x", "a.".repeat(120))), [Id(1)]);
    }
}
