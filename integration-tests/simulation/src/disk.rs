//! A node's data folder. It outlives the process, and a write that the process did not live to see may be in it or not.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use postern_cluster::{Batch, DiskError, Indexes, Storage};
use tokio::time::sleep;

use crate::chance::Chance;

pub struct Disk {
    chance: Chance,
    contents: Mutex<Contents>,
    /// How many faults slow it down.
    pub slowed: AtomicUsize,
}

#[derive(Default)]
struct Contents {
    values: BTreeMap<&'static str, Vec<u8>>,
    log: BTreeMap<u64, Vec<u8>>,
}

impl Disk {
    pub fn new(chance: &Chance) -> Self {
        Self {
            chance: chance.clone(),
            contents: Mutex::default(),
            slowed: AtomicUsize::new(0),
        }
    }

    pub fn wipe(&self) {
        *self.contents.lock() = Contents::default();
    }

    fn apply(&self, batch: Batch) {
        let mut contents = self.contents.lock();
        contents.values.extend(batch.values);
        if let Some(indexes) = batch.removed {
            contents.log.extract_if(indexes, |_, _| true).for_each(drop);
        }
        contents.log.extend(batch.entries);
    }
}

impl Storage for Disk {
    fn write(&self, batch: Batch) -> BoxFuture<'_, Result<(), DiskError>> {
        Box::pin(async {
            self.chance.lag().await;
            if self.slowed.load(Relaxed) > 0 {
                sleep(self.chance.millis(20..300)).await;
            }
            self.apply(batch);
            self.chance.lag().await;
            Ok(())
        })
    }

    fn value(&self, key: &str) -> Result<Option<Vec<u8>>, DiskError> {
        Ok(self.contents.lock().values.get(key).cloned())
    }

    fn entries(&self, indexes: Indexes) -> Result<Vec<Vec<u8>>, DiskError> {
        let contents = self.contents.lock();
        Ok(contents
            .log
            .range(indexes)
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    fn last_entry(&self) -> Result<Option<Vec<u8>>, DiskError> {
        Ok(self.contents.lock().log.values().next_back().cloned())
    }
}
