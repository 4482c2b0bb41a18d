//! The one source of all that is left to chance in a run, and the record of what happened.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

/// Its clones draw from one sequence, and add to one trace.
#[derive(Clone)]
pub struct Chance {
    state: Arc<Mutex<(StdRng, DefaultHasher)>>,
    started: Instant,
}

impl Chance {
    pub fn new(seed: u64) -> Self {
        Self {
            state: Arc::new(Mutex::new((
                StdRng::seed_from_u64(seed),
                DefaultHasher::new(),
            ))),
            started: Instant::now(),
        }
    }

    /// In virtual time, since the run began.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn among(&self, range: Range<u64>) -> u64 {
        self.state.lock().0.random_range(range)
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.among(0..count) == 0
    }

    pub fn pick<T: Copy>(&self, all: &[T]) -> T {
        all[self.among(0..all.len() as u64) as usize]
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.among(range))
    }

    /// Of a packet or a disk: mostly none or short, and now and then long enough to be overtaken.
    pub fn latency(&self) -> Duration {
        match self.among(0..100) {
            0 => self.millis(2..30),
            roll => Duration::from_millis(roll % 2),
        }
    }

    pub async fn lag(&self) {
        match self.latency() {
            Duration::ZERO => tokio::task::yield_now().await,
            latency => sleep(latency).await,
        }
    }

    pub fn note(&self, event: impl Hash + Debug) {
        tracing::trace!(?event);
        (self.elapsed(), event).hash(&mut self.state.lock().1);
    }

    /// Of every event that was noted, with its time.
    pub fn trace(&self) -> u64 {
        self.state.lock().1.finish()
    }
}
