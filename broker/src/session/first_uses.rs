//! Of the clients that use a missing queue at the same moment, one declares it while the others wait.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// A vhost's name, and a queue's.
type QueueName = (String, String);

/// Bounded by the clients, each of which has one entry at most for each of its requests.
#[derive(Clone, Default)]
pub struct FirstUses(Arc<Mutex<BTreeMap<QueueName, CancellationToken>>>);

/// The other clients go on when this is dropped.
pub struct FirstUse {
    all: FirstUses,
    queue: QueueName,
}

impl FirstUses {
    /// `None` once another client's first use has ended, whether or not it declared the queue.
    pub async fn begin_or_wait(&self, vhost: &str, name: &str) -> Option<FirstUse> {
        let ended = match self.0.lock().entry((vhost.into(), name.into())) {
            Entry::Occupied(under_way) => under_way.get().clone(),
            Entry::Vacant(free) => {
                let queue = free.key().clone();
                free.insert(CancellationToken::new());
                return Some(FirstUse {
                    all: self.clone(),
                    queue,
                });
            }
        };
        ended.cancelled().await;
        None
    }
}

impl Drop for FirstUse {
    fn drop(&mut self) {
        if let Some(ended) = self.all.0.lock().remove(&self.queue) {
            ended.cancel();
        }
    }
}
