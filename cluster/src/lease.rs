//! A node's right to serve clients. While it holds, the node has applied every change that was answered.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// How long a lease lasts, and so how long the leader waits before it gives away a silent node's queues.
pub const LEASE: Duration = Duration::from_millis(1500);

/// When the lease ends.
pub struct NodeLease(watch::Sender<Instant>);

impl NodeLease {
    pub fn expired() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }

    pub fn holds(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }

    /// Whether its renewals have come through lately.
    pub fn is_fresh(&self) -> bool {
        Instant::now() + LEASE / 2 < *self.0.borrow()
    }

    pub fn extend_to(&self, ends: Instant) {
        self.0.send_replace(ends);
    }

    pub async fn held(&self) {
        let mut ends = self.0.subscribe();
        _ = ends.wait_for(|ends| Instant::now() < *ends).await;
    }
}
