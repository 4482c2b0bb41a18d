//! Decides which failures are worth a line in the log, since calls are retried many times a second.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::NodeId;

/// Nodes that start together miss each other for a moment.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LATER_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Complaints(Mutex<HashMap<NodeId, Instant>>);

impl Complaints {
    pub fn is_due(&self, peer: NodeId) -> bool {
        let (mut all, now) = (self.0.lock(), Instant::now());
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
