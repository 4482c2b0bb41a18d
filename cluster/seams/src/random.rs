//! Random numbers for ids and names, and secrets.

use std::sync::Arc;

use parking_lot::Mutex;
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[derive(Clone)]
pub struct Random(Option<Arc<Mutex<StdRng>>>);

impl Random {
    pub fn system() -> Self {
        Self(None)
    }

    /// Its clones draw from the same sequence.
    pub fn seeded(seed: u64) -> Self {
        Self(Some(Arc::new(Mutex::new(StdRng::seed_from_u64(seed)))))
    }

    pub fn draw<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        self.0
            .as_ref()
            .map_or_else(rand::random, |seeded| seeded.lock().random())
    }
}

/// For what nobody may guess. It has no handle, so no seed can ever make it predictable.
pub fn secret<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    rand::random()
}
