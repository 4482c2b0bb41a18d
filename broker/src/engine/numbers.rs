//! Numbers for connections, attachments and moves.

use std::sync::atomic::{AtomicU64, Ordering};

use postern_seams::Random;

/// Counts from a random start, so that no other node or run gives out the same.
pub struct UniqueNumbers(AtomicU64);

impl UniqueNumbers {
    pub fn new(random: &Random) -> Self {
        Self(AtomicU64::new(random.draw::<u64>() >> 1))
    }

    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}
