//! Decides which failures are worth a line in the log, since calls are retried many times a second.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use postern_catalog::NodeId;
use tokio::time::Instant;

/// Nodes that start together miss each other for a moment.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LATER_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct WarningThrottle(Mutex<HashMap<NodeId, Instant>>);

impl WarningThrottle {
    pub fn is_due(&self, peer: NodeId) -> bool {
        let mut all = self.0.lock();
        let now = Instant::now();
        let next = all.entry(peer).or_insert(now + FIRST_PAUSE);
        let is_due = *next <= now;
        if is_due {
            *next = now + LATER_PAUSE;
        }
        is_due
    }

    pub fn forget(&self, peer: NodeId) {
        self.0.lock().remove(&peer);
    }
}
