//! A host's time of day. It runs with virtual time, and can be set forward or back.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use postern_protocol::Timestamp;
use postern_seams::Clock;

use crate::chance::Chance;

/// In microseconds since 1970.
const START_OF_RUN: u64 = 1_800_000_000_000_000;

#[derive(Clone)]
pub struct WallClock {
    chance: Chance,
    error_micros: Arc<AtomicI64>,
}

impl WallClock {
    pub fn new(chance: &Chance) -> Self {
        Self {
            chance: chance.clone(),
            error_micros: Arc::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        let true_time = START_OF_RUN + self.chance.elapsed().as_micros() as u64;
        Timestamp(true_time.saturating_add_signed(self.error_micros.load(Relaxed)))
    }

    pub fn jump(&self, millis: i64) {
        self.error_micros.fetch_add(1000 * millis, Relaxed);
    }

    pub fn seam(&self) -> Clock {
        let clock = self.clone();
        Clock::reading(move || clock.now())
    }
}
