//! How far changes to the catalog are known to have spread. Both marks only rise.

use std::sync::atomic::{AtomicU64, Ordering};

use postern_catalog::Id;
use tokio::sync::watch;

use crate::replica::Replica;

#[derive(Default)]
pub struct Progress {
    copied: watch::Sender<u64>,
    settled: AtomicU64,
}

impl Progress {
    /// The log index up to which a leader has written the database's copy, and seen that committed.
    pub fn copied(&self) -> u64 {
        *self.copied.borrow()
    }

    pub fn note_copied(&self, position: u64) {
        self.copied.send_if_modified(|copied| {
            let has_risen = position > *copied;
            *copied = position.max(*copied);
            has_risen
        });
    }

    /// Waits until every change that `replica` has applied so far is in the database.
    pub async fn until_copied(&self, replica: &Replica) {
        let index = replica.read().last_durable_index;
        let mut copied = self.copied.subscribe();
        _ = copied.wait_for(|copied| *copied >= index).await;
    }

    /// Objects with a lower id are in the database's copy, and known to every node that holds a lease.
    pub fn settled(&self) -> Id {
        Id(self.settled.load(Ordering::Acquire))
    }

    pub fn note_settled(&self, below: Id) {
        self.settled.fetch_max(below.0, Ordering::AcqRel);
    }
}
