//! How a queue tells the relay that its commit has left rows for other queues.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use postern_catalog::QueueId;
use tokio::sync::Notify;

#[derive(Default)]
pub struct RelayRequests {
    dead_letters_added: Notify,
    handoffs_added: Notify,
    destinations: Mutex<BTreeSet<QueueId>>,
}

impl RelayRequests {
    pub fn note_dead_letters(&self) {
        self.dead_letters_added.notify_one();
    }

    pub async fn dead_letters_added(&self) {
        self.dead_letters_added.notified().await;
    }

    pub fn note_handoffs(&self, destinations: impl Iterator<Item = QueueId>) {
        self.destinations.lock().extend(destinations);
        self.handoffs_added.notify_one();
    }

    /// Waits for new handoff rows, and returns the queues that they are for.
    pub async fn handoffs_added(&self) -> BTreeSet<QueueId> {
        self.handoffs_added.notified().await;
        std::mem::take(&mut self.destinations.lock())
    }
}
