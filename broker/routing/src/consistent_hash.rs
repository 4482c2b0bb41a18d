//! Routes each key to one destination, in proportion to the weights in the bindings' keys.
//!
//! Each destination draws a score for the key, and the best wins. So a key moves only to a destination that is
//! added, or from one that is removed, and every node agrees with no ring to share.

use std::collections::BTreeMap;

use postern_catalog::Id;
use postern_protocol::Message;
use postern_protocol::routing::{Hashed, binding_weight};
use sha2::{Digest, Sha256};

use crate::router::{Destinations, Route, Router};

pub struct ConsistentHash {
    hashed: Hashed,
    /// By destination and binding. As in RabbitMQ, only a destination's first binding counts.
    weights: BTreeMap<Id, BTreeMap<Id, f64>>,
}

impl ConsistentHash {
    pub fn new(hashed: Hashed) -> Self {
        Self {
            hashed,
            weights: BTreeMap::new(),
        }
    }

    fn choose(&self, key: &[u8]) -> Option<Id> {
        let digest = Sha256::digest(key);
        let seed = u64::from_be_bytes(std::array::from_fn(|index| digest[index]));
        let score = |(id, weights): (&Id, &BTreeMap<Id, f64>)| {
            Some((*id, draw(seed, *id).ln() / weights.values().next()?))
        };
        let scores = self.weights.iter().filter_map(score);
        Some(scores.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }
}

impl Router for ConsistentHash {
    fn add(&mut self, route: &Route) {
        if let Some(weight) = binding_weight(&route.binding.routing_key) {
            self.weights
                .entry(route.to)
                .or_default()
                .insert(route.id, weight.into());
        }
    }

    fn remove(&mut self, route: &Route) {
        if let Some(weights) = self.weights.get_mut(&route.to) {
            weights.remove(&route.id);
            if weights.is_empty() {
                self.weights.remove(&route.to);
            }
        }
    }

    fn route(&self, _: &str, message: &Message) -> Destinations {
        let chosen = self.choose(&self.hashed.bytes_of(message));
        chosen.into_iter().collect()
    }

    fn uses_keys(&self) -> bool {
        false
    }
}

/// Uniform between 0 and 1, by SplitMix64. A change here would move every key.
fn draw(seed: u64, Id(id): Id) -> f64 {
    let mut bits = seed.wrapping_add(id.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (bits ^ (bits >> 31)) as f64 / u64::MAX as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choices(weights: &[f64]) -> Vec<u64> {
        let router = ConsistentHash {
            hashed: Hashed::RoutingKey,
            weights: (0..)
                .map(Id)
                .zip(weights.iter().map(|weight| [(Id(0), *weight)].into()))
                .collect(),
        };
        (0..10_000)
            .map(|key| router.choose(key.to_string().as_bytes()).unwrap().0)
            .collect()
    }

    #[test]
    fn keys_follow_the_weights_and_move_only_to_a_newcomer() {
        let before = choices(&[1.0, 1.0, 3.0]);
        let after = choices(&[1.0, 1.0, 3.0, 5.0]);
        for (id, share) in [(0, 1000), (1, 1000), (2, 3000), (3, 5000)] {
            let count = after.iter().filter(|chosen| **chosen == id).count();
            assert!(count.abs_diff(share) < 150);
        }
        let mut pairs = before.iter().zip(&after);
        assert!(pairs.all(|(before, after)| before == after || *after == 3));
    }
}
