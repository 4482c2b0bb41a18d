//! The threads that actors run on. They take new actors in turn.

use std::sync::atomic::{AtomicUsize, Ordering};

use actix::{Arbiter, ArbiterHandle};

pub struct Arbiters {
    all: Vec<ArbiterHandle>,
    turn: AtomicUsize,
}

impl Arbiters {
    pub fn one_per_core() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            all: (0..cores).map(|_| Arbiter::new().handle()).collect(),
            turn: AtomicUsize::new(0),
        }
    }

    pub fn next(&self) -> ArbiterHandle {
        self.all[self.turn.fetch_add(1, Ordering::Relaxed) % self.all.len()].clone()
    }
}
